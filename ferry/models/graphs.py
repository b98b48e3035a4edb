"""CUDA graphs. A small network's update is a hundred tiny kernels, and launching each takes longer than running it."""

import gc
from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from functools import cache

import torch
from torch import Tensor

WARM_UP_CALLS = 2
"""In which optimisers and libraries make their state, which a recording may not."""
MOST_GRAPHS = 8


class Graphs:
    """Runs steps as they are on a CPU. On CUDA, it records each kind of step once and then replays it.

    A replay runs no Python. So a step may not wait for the GPU or draw on the CPU, and whatever it reads must either
    change in place or be part of its `kind`.
    """

    def __init__(self) -> None:
        self._calls = Counter[Hashable]()
        self._recordings: dict[Hashable, _Recording] = {}

    def run(self, step: Callable[..., Tensor], tensors: Sequence[Tensor], kind: Hashable = None) -> Tensor:
        """Return `step(*tensors)`, without gradients. The next call may overwrite it."""
        if not tensors[0].is_cuda:
            return step(*tensors).detach()
        key = kind, tuple(tensor.shape for tensor in tensors)
        with torch.cuda.device(tensors[0].device):
            if key not in self._recordings:
                if len(self._calls) > MOST_GRAPHS:
                    self._calls.clear()
                    self._recordings.clear()
                self._calls[key] += 1
                if self._calls[key] <= WARM_UP_CALLS:
                    return _warm_up(step, tensors)
                self._recordings[key] = _Recording(step, tensors)
            return self._recordings[key].replay(tensors)


class _Recording:
    def __init__(self, step: Callable[..., Tensor], tensors: Sequence[Tensor]) -> None:
        self._inputs, self._graph = [tensor.clone() for tensor in tensors], torch.cuda.CUDAGraph()
        # Freeing an old graph in mid-recording would spoil it.
        was_collecting = gc.isenabled()
        gc.disable()
        try:
            with torch.cuda.graph(self._graph, stream=_side_stream(tensors[0].device)):
                self._output = step(*self._inputs).detach()
        finally:
            if was_collecting:
                gc.enable()

    def replay(self, tensors: Sequence[Tensor]) -> Tensor:
        torch._foreach_copy_(self._inputs, list(tensors))
        self._graph.replay()
        return self._output


@cache
def _side_stream(device: torch.device) -> torch.cuda.Stream:
    """The default stream cannot be recorded."""
    return torch.cuda.Stream(device)


def _warm_up(step: Callable[..., Tensor], tensors: Sequence[Tensor]) -> Tensor:
    side = _side_stream(tensors[0].device)
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        output = step(*tensors).detach()
    torch.cuda.current_stream().wait_stream(side)
    return output
