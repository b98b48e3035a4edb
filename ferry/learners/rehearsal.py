"""Training a planner's guide for value, in the model. A few plans a round say little about most states."""

from torch import Tensor

from ferry.data.replay import Replay, Rows, minibatches
from ferry.data.spaces import Spaces
from ferry.learners.actor_critic import BURST_UPDATES
from ferry.learners.choosing import actor_critic_for
from ferry.learners.settings import LearnerSettings
from ferry.models.critic import Critic
from ferry.models.links import Chain
from ferry.models.world import World, imagine

REAL_ROWS, IMAGINED_ROWS = 48, 80
"""Of each batch."""
ROLLOUT_STEPS = 5


class Rehearsal:
    """Trains `guide` in place. `first` are rows whose rewards set the critic's unit."""

    saved = ("_update",)

    def __init__(self, guide: Chain, spaces: Spaces, settings: LearnerSettings, first: Rows) -> None:
        critic = Critic(spaces.observation_size, spaces.action_size, settings.width, settings.chosen_value_scale())
        critic.standardise, self._discount = guide.actor.standardise, settings.discount
        self._update = actor_critic_for(spaces)(guide, critic.to(first.rewards.device), settings)
        self._update.calibrate(first.rewards)

    def values(self, states: Tensor) -> Tensor:
        return self._update.values(states)

    def run(self, world: World, rows: Rows, updates: int, move_actor: bool = True) -> None:
        real, count = Replay.holding(rows), BURST_UPDATES * IMAGINED_ROWS // ROLLOUT_STEPS
        for _ in range(-(-updates // BURST_UPDATES)):
            imagined = imagine(self._update.actor, world, rows.draw(count).observations, ROLLOUT_STEPS)
            samples = [
                real.sample(BURST_UPDATES * REAL_ROWS, self._discount, 1),
                Replay.holding(imagined, lanes=count).sample(BURST_UPDATES * IMAGINED_ROWS, self._discount, 1),
            ]
            self._update.train(minibatches(samples, BURST_UPDATES), move_actor)
