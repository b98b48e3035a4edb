"""Model-based offline policy optimisation (Yu et al., 2020): SAC in a model of the logs, charged for its doubts."""

from functools import cached_property

from ferry.data.replay import Batch
from ferry.learners.learner import Lesson
from ferry.learners.offline_sac import OfflineSac
from ferry.models.dynamics import RewardModel
from ferry.models.ensemble import ROUND_STEPS, Ensemble
from ferry.models.fitting import fit
from ferry.models.world import World, imagine

REWARD_RATE = 3e-3
MODEL_SHARE = 0.08
"""Of the learner's updates, the most that one round of a model's training takes."""
LOGGED_SHARE = 0.5
"""Of each batch. With much less, the policy learns the models' errors."""
USES = 8
"""How often each imagined row is learned from."""
KEPT_ROWS = 200_000
PENALTY = 2.0
"""In typical rewards, for twice the usual doubt, at a `caution` of 1."""


class Mopo(OfflineSac):
    takes = (*(key for key in OfflineSac.takes if key != "return_steps"), "caution", "members", "horizon")
    defaults = OfflineSac.defaults | {"horizon": 5}
    fits_a_model = True
    saved = (*OfflineSac.saved, "_ensemble", "_reward")

    def __init__(self, lesson: Lesson) -> None:
        super().__init__(lesson)
        self._ensemble = Ensemble(self.logged, self.settings.members).to(lesson.device)
        self._reward = RewardModel(self.logged).to(lesson.device)

    def _capacity(self) -> int:
        return KEPT_ROWS

    @cached_property
    def _world(self) -> World:
        return World.around(self._ensemble, self._reward, self.logged)

    def study(self) -> None:
        if not self.done:
            steps = min(ROUND_STEPS, max(round(MODEL_SHARE * self.total), 50))
            self._ensemble.learn(self.logged, steps)
            fit(self._reward.parameters(), self._reward.loss, self.logged, 3 * steps, REWARD_RATE)
        super().study()

    def samples(self, count: int) -> list[Batch]:
        settings, logged = self.settings, round(LOGGED_SHARE * count)
        starts = self.logged.draw(max(count // USES // settings.horizon, 1)).observations
        rows = imagine(self.update.draw, self._world, starts, settings.horizon)
        # No more than the usual doubt is free, or ending an episode would pay.
        doubts = (self._ensemble.doubt(rows.observations, rows.actions) - 1).relu()
        penalties = PENALTY * settings.caution * self.update.critic.reward_unit * doubts
        self.replay.add(rows._replace(rewards=rows.rewards - penalties))
        return [*super().samples(logged), self.replay.sample(count - logged, settings.discount, 1)]
