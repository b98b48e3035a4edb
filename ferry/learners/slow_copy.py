"""A target network."""

import copy

import torch
from torch import Tensor, nn


class SlowCopy[Network: nn.Module]:
    """A copy of `original` whose parameters close a share `rate` of the gap at each `follow`."""

    saved = ("module",)

    def __init__(self, original: Network, rate: float) -> None:
        self.module, self._original, self._rate = copy.deepcopy(original), original, rate
        self._ours: list[Tensor] = list(self.module.parameters())
        self._theirs: list[Tensor] = list(original.parameters())

    def take_statistics(self) -> None:
        for ours, theirs in zip(self.module.buffers(), self._original.buffers(), strict=True):
            ours.copy_(theirs)

    @torch.no_grad()
    def follow(self) -> None:
        torch._foreach_lerp_(self._ours, self._theirs, self._rate)
