"""Blending datasets by whole episodes."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ferry.base.errors import FerryError
from ferry.data.transitions import Transitions, concatenate

SHARE_TOLERANCE = 0.05


def mix(
    datasets: Sequence[Transitions], shares: Sequence[float], size: int | None, generator: np.random.Generator
) -> tuple[Transitions, list[int]]:
    """Return `size` transitions, or as many as the shares allow, and how many each dataset gave. No episode repeats."""
    if len(shares) != len(datasets) or not all(0 < share < np.inf for share in shares):
        raise FerryError(
            f"There are {len(datasets)} datasets and the shares {list(shares)}. Give one above 0 for each."
        )
    parts = np.array(shares) / sum(shares)
    most = min(len(data) / part for data, part in zip(datasets, parts, strict=True))
    if size is not None and not 0 < size <= round(most):
        raise FerryError(f"These shares allow from 1 to {round(most):,} transitions. Ask for that many.")
    pieces = [_draw(data, part * (size or most), generator) for data, part in zip(datasets, parts, strict=True)]
    counts = [len(piece) for piece in pieces]
    if np.abs((reached := np.array(counts) / sum(counts)) - parts).max() > SHARE_TOLERANCE:
        raise FerryError(
            f"Whole episodes give the shares {reached.round(2).tolist()}, far from those asked for. "
            "Ask for those, or use more episodes."
        )
    if any(piece.rewards is None for piece in pieces) and any(piece.rewards is not None for piece in pieces):
        raise FerryError(
            "Only some of the datasets have rewards, and the blend would lose them. Mix those of one kind."
        )
    return replace(concatenate(pieces), origin=" + ".join(data.origin for data in datasets)), counts


def _draw(data: Transitions, count: float, generator: np.random.Generator) -> Transitions:
    episodes = np.cumsum(data.ages == 0) - 1
    order = generator.permutation(episodes[-1] + 1)
    taken = np.abs(np.bincount(episodes)[order].cumsum() - count).argmin() + 1
    return data[np.isin(episodes, order[:taken])]
