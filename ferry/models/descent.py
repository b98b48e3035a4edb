"""One gradient step, in a form that a CUDA graph can hold."""

from collections.abc import Iterable

import torch
from torch import Tensor, nn

from ferry.base.errors import FerryError

MOMENTUM, SCALE_MOMENTUM = 0.9, 0.999


def require_finite(loss: Tensor, learner: str) -> None:
    if not loss.isfinite():
        raise FerryError(
            f"Training diverged: the loss of {learner} is not finite. Look for a reading or reward that has run away, "
            "and lower any learning_rate that you have set."
        )


class Descent:
    """Adam on some parameters. No gradient is computed for any other.

    It calls the fused kernel itself, since `torch.optim` takes longer to get there than the kernel takes to run.
    """

    saved = ("_moments",)

    def __init__(self, parameters: Iterable[nn.Parameter], rate: float, epsilon: float = 1e-8) -> None:
        self._parameters: list[Tensor] = list(parameters)
        self._means, self._squares = (list(map(torch.zeros_like, self._parameters)) for _ in range(2))
        # A table or a forest has no parameters, and is only given a critic.
        first, self._epsilon = next(iter(self._parameters), torch.zeros(())), epsilon
        self._count = first.new_zeros(())
        # A graph would freeze a plain number.
        self._rate: Tensor | float = first.new_tensor(rate) if first.is_cuda else rate

    def set_rate(self, rate: float) -> None:
        self._rate = self._rate.fill_(rate) if isinstance(self._rate, Tensor) else rate

    def step(self, loss: Tensor) -> Tensor:
        """Lower the scalar `loss`, and return it."""
        pairs = zip(self._parameters, torch.autograd.grad(loss, self._parameters), strict=True)
        self.apply(
            [slope if slope.stride() == own.stride() else torch.empty_like(own).copy_(slope) for own, slope in pairs]
        )
        return loss

    @torch.no_grad()
    def apply(self, gradients: list[Tensor]) -> None:
        """Step down `gradients`, each laid out as its parameter is."""
        torch._fused_adam_(
            *(self._parameters, gradients, self._means, self._squares, [], [self._count.add_(1)] * len(gradients)),
            lr=self._rate,
            beta1=MOMENTUM,
            beta2=SCALE_MOMENTUM,
            weight_decay=0.0,
            eps=self._epsilon,
            amsgrad=False,
            maximize=False,
        )

    @property
    def _moments(self) -> list[Tensor]:
        return [self._count, *self._means, *self._squares]

    @_moments.setter
    def _moments(self, stored: list[Tensor]) -> None:
        for ours, theirs in zip(self._moments, stored, strict=True):
            ours.copy_(theirs)
