"""Behaviour cloning: the logs' actions, by regression. It needs no rewards."""

from collections.abc import Callable, Iterable

from torch import Tensor
from torch.nn import functional

from ferry.data.replay import Batch
from ferry.learners.actor_critic import Bounds
from ferry.learners.off_policy import Update
from ferry.learners.offline import Offline
from ferry.models.descent import Descent, require_finite
from ferry.models.fitting import fit_pairs
from ferry.models.graphs import Graphs
from ferry.models.links import Actor, Chooser

RATE = 1e-3


def copying_loss(actor: Actor, states: Tensor, actions: Tensor) -> Tensor:
    if isinstance(actor, Chooser):
        return functional.cross_entropy(actor.drives(states), actions.argmax(dim=1))
    return functional.mse_loss(actor(states, states)[0], actions)


def imitate(
    actor: Actor, states: Tensor, actions: Tensor, steps: int, advance: Callable[[int], object] = lambda steps: None
) -> None:
    """Train `actor` toward `actions` in [-1, 1], from start to finish in `steps` gradient steps."""
    fit_pairs(actor.parameters(), lambda *pairs: copying_loss(actor, *pairs), states, actions, steps, RATE, advance)


class Cloning:
    """An update that has no values."""

    saved = ("_descent",)
    bounds: Bounds = None

    def __init__(self, actor: Actor, rate: float) -> None:
        self._actor, self._descent, self._graphs = actor, Descent(actor.parameters(), rate), Graphs()

    def train(self, batches: Iterable[Batch], move_actor: bool = True) -> None:
        if move_actor:
            for batch in batches:
                loss = self._graphs.run(lambda *pairs: self._descent.step(copying_loss(self._actor, *pairs)), batch[:2])
            require_finite(loss, "the policy")

    def set_learning_rates(self, actor: float, critic: float) -> None:
        self._descent.set_rate(actor)

    def calibrate(self, rewards: Tensor) -> None:
        pass

    def values(self, observations: Tensor) -> None:
        return None


class Bc(Offline):
    takes = ("discount", "width", "batch_size", "learning_rate")
    defaults = Offline.defaults | {"width": 256, "batch_size": 256}
    needs_rewards = False

    def _make_update(self) -> Update:
        return Cloning(self.actor, self.settings.learning_rate)
