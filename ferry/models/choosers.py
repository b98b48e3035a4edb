"""The classical learners' links. Each values every discrete action, and takes the best."""

from collections.abc import Sequence
from itertools import accumulate, combinations_with_replacement
from operator import mul

import torch
from torch import Tensor

from ferry.models.links import Link
from ferry.models.networks import Standardiser, chosen


class Valuer(Link):
    def values(self, states: Tensor) -> Tensor:
        """Map (batch, observation_size) to each action's value, (batch, action_size)."""
        raise NotImplementedError

    def forward(self, observations: Tensor, signal: Tensor) -> tuple[Tensor, Tensor]:
        return chosen(self.values(signal[:, : self.sizes["observation_size"]])), signal[:, :0]


class Table(Valuer):
    """A row for each combination of whole readings. Each reading takes `counts` values from its entry in `firsts`."""

    entries: Tensor
    ranges: Tensor
    strides: Tensor

    def __init__(self, observation_size: int, action_size: int, firsts: list[int], counts: list[int]) -> None:
        super().__init__()
        self.sizes = {"observation_size": observation_size, "action_size": action_size}
        self.sizes |= {"firsts": firsts, "counts": counts}
        *strides, rows = accumulate(counts, mul, initial=1)
        self.register_buffer("entries", torch.zeros(rows, action_size))
        self.register_buffer("ranges", torch.tensor([firsts, counts]), persistent=False)
        self.register_buffer("strides", torch.tensor(strides), persistent=False)

    def rows(self, states: Tensor) -> Tensor:
        """Return (batch,) indices. A translated state need not be whole, or in range, and takes the nearest."""
        places = (states.round().long() - self.ranges[0]).clamp(min=0).minimum(self.ranges[1] - 1)
        return (places * self.strides).sum(dim=1)

    def values(self, states: Tensor) -> Tensor:
        return self.entries[self.rows(states)]


class Forest(Valuer):
    """Regression trees. An action's value is the sum of its own trees' leaves. A leaf's branches lead to itself."""

    saved = ("sizes",)

    columns: Tensor
    levels: Tensor
    """A branch's threshold, or a leaf's value."""
    branches: Tensor
    roots: Tensor
    owners: Tensor
    """(trees, action_size): each tree's weight in each action's value."""

    def __init__(self, observation_size: int, action_size: int, trees: int, nodes: int, depth: int) -> None:
        super().__init__()
        self.sizes = {"observation_size": observation_size, "action_size": action_size}
        self.sizes |= {"trees": trees, "nodes": nodes, "depth": depth}
        self.register_buffer("columns", torch.zeros(nodes, dtype=torch.int32))
        self.register_buffer("levels", torch.zeros(nodes))
        self.register_buffer("branches", torch.zeros(nodes, 2, dtype=torch.int32))
        self.register_buffer("roots", torch.zeros(trees, dtype=torch.int32))
        self.register_buffer("owners", torch.zeros(trees, action_size))

    def become(self, forests: Sequence[Forest], weight: float = 1.0) -> None:
        """Make it `weight` times the sum of `forests`."""
        offsets = torch.tensor([0, *(len(each.levels) for each in forests)]).cumsum(dim=0).tolist()
        parts = [
            (each.columns, each.levels, each.branches + offset, each.roots + offset, weight * each.owners)
            for each, offset in zip(forests, offsets, strict=False)
        ]
        depth, device = max(each.sizes["depth"] for each in forests), self.levels.device
        self.columns, self.levels, self.branches, self.roots, self.owners = (
            torch.cat([piece.to(device) for piece in pieces]) for pieces in zip(*parts, strict=True)
        )
        self.sizes = self.sizes | {"trees": len(self.roots), "nodes": len(self.levels), "depth": depth}

    def values(self, states: Tensor) -> Tensor:
        nodes, branches = self.roots.long().expand(states.shape[0], -1), self.branches.flatten()
        for _ in range(self.sizes["depth"]):
            nodes = branches[2 * nodes + (states.gather(1, self.columns[nodes].long()) > self.levels[nodes])].long()
        return self.levels[nodes] @ self.owners


class Basis(Valuer):
    """Values that are linear in `size` fixed functions of the standardised state, and a constant.

    Each row of `shapes` is a Gaussian's centre, or a monomial's powers.
    """

    shapes: Tensor
    width: Tensor
    weights: Tensor

    def __init__(self, observation_size: int, action_size: int, kind: str, size: int) -> None:
        super().__init__()
        self.sizes = {"observation_size": observation_size, "action_size": action_size, "kind": kind, "size": size}
        self.standardise = Standardiser(observation_size)
        self.register_buffer("shapes", torch.zeros(size, observation_size))
        self.register_buffer("width", torch.ones(()))
        self.register_buffer("weights", torch.zeros(size + 1, action_size))

    def suit(self, states: Tensor) -> None:
        """Lay the functions out over (rows, observation_size): the lowest powers, or centres that cover the rows."""
        self.standardise.observe(states)
        if self.sizes["kind"] == "polynomial":
            self.shapes.copy_(_lowest_powers(*self.shapes.shape))
            return
        points = self.standardise(states)
        gaps = points.square().sum(dim=1)
        farthest = gaps.argmin()
        for index in range(len(self.shapes)):
            self.shapes[index] = points[farthest]
            distances = (points - points[farthest]).square().sum(dim=1)
            gaps = gaps.minimum(distances) if index else distances
            farthest = gaps.argmax()
        self.width.copy_(torch.where(gaps.max() > 0, gaps.max().sqrt(), 1.0))

    def features(self, states: Tensor) -> Tensor:
        """Return (batch, size + 1)."""
        points = self.standardise(states)
        if self.sizes["kind"] == "polynomial":
            functions = (points[:, None] ** self.shapes).prod(dim=2)
        else:
            squares = points.square().sum(1, keepdim=True) - 2 * points @ self.shapes.T + self.shapes.square().sum(1)
            functions = (-squares / (2 * self.width**2)).exp()
        return torch.cat([functions, torch.ones_like(points[:, :1])], dim=1)

    def values(self, states: Tensor) -> Tensor:
        return self.features(states) @ self.weights


def _lowest_powers(count: int, columns: int) -> Tensor:
    terms = (term for degree in range(1, count + 1) for term in combinations_with_replacement(range(columns), degree))
    return torch.stack([torch.bincount(torch.tensor(next(terms)), minlength=columns) for _ in range(count)])
