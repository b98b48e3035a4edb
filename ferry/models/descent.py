"""One gradient step, in a form that a CUDA graph can hold."""

from collections.abc import Iterable

import torch
from torch import Tensor, nn


class Descent:
    """Adam on some parameters. No gradient is computed for any other."""

    saved = ("_moments",)

    def __init__(self, parameters: Iterable[nn.Parameter], rate: float, epsilon: float = 1e-8) -> None:
        self._parameters = list(parameters)
        first = self._parameters[0]
        # A graph would freeze a plain number.
        own_rate = first.new_tensor(rate) if first.is_cuda else rate
        self._adam = torch.optim.Adam(self._parameters, own_rate, eps=epsilon, fused=True, capturable=first.is_cuda)

    def set_rate(self, rate: float) -> None:
        group = self._adam.param_groups[0]
        group["lr"] = group["lr"].fill_(rate) if isinstance(group["lr"], Tensor) else rate

    def step(self, loss: Tensor) -> Tensor:
        """Lower the scalar `loss`, and return it."""
        for parameter, gradient in zip(self._parameters, torch.autograd.grad(loss, self._parameters), strict=True):
            # Fused Adam needs each gradient laid out as its parameter is.
            is_alike = gradient.stride() == parameter.stride()
            parameter.grad = gradient if is_alike else torch.empty_like(parameter).copy_(gradient)
        self._adam.step()
        return loss

    @property
    def _moments(self) -> dict[int, dict[str, Tensor]]:
        """Adam's state without its options, which belong to the device."""
        return self._adam.state_dict()["state"]

    @_moments.setter
    def _moments(self, state: dict[int, dict[str, Tensor]]) -> None:
        self._adam.load_state_dict(self._adam.state_dict() | {"state": state})
