"""Matching columns from data alone, by how they move together under random actions.

A column's signature is its correlation with every other column, at a few lags. That holds through any change of order,
units or offset, and a change of sign shows in it as a change of sign.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import chain, product

import numpy as np
from scipy.optimize import linear_sum_assignment

from ferry.data.transitions import Transitions
from ferry.transfer.correspondence import DATA, POSITION, TASK_FILE, Correspondence, Match

LAGS = 4
OPENING_STEPS = 8
SWEEPS = 12
FAMILIARITY = 0.01
"""What it is worth to agree with the names: enough to settle a tie between a robot's mirror images."""
MOST_COPIES = 3
LEAST_COPY_AGREEMENT = 0.8
START_FACTORS = {False: 5.0, True: 2.5}
"""How many times wider or narrower starts must be to show other units: for readings with names, and without."""


@dataclass(frozen=True)
class Signature:
    """Channels are the readings, then the actions."""

    readings: int
    mean: np.ndarray
    scale: np.ndarray
    links: np.ndarray
    """(channels, channels, features): how each pair moves together."""
    lean: np.ndarray
    """(channels, features): drift from the start, and skew. They tell a system from its own negative."""

    @classmethod
    def of(cls, data: Transitions) -> Signature:
        columns = np.hstack([data.observations, data.spaces.normalise(data.actions)]).astype(float)
        mean, scale = columns.mean(axis=0), columns.std(axis=0)
        scale = np.where(scale > 1e-6 * np.maximum(np.abs(mean), 1e-3), scale, np.inf)
        values = (columns - mean) / scale
        ages = data.ages
        lagged = []
        for lag in range(LAGS):
            later = np.flatnonzero(ages >= lag)
            lagged.append(values[later].T @ values[later - lag] / max(len(later), 1))
        links = np.stack([*lagged, *(each.T for each in lagged[1:])], axis=-1)
        drift = [values[ages == age].sum(axis=0) / max((ages == age).sum(), 1) for age in range(OPENING_STEPS)]
        lean = np.column_stack([*drift, np.tanh((values**3).mean(axis=0))]) / OPENING_STEPS**0.5
        return cls(data.spaces.observation_size, mean, scale, links, lean)


@dataclass(frozen=True)
class Pairing:
    """Channels of the source and of the target, pair by pair, with the sign between them."""

    ours: np.ndarray
    theirs: np.ndarray
    signs: np.ndarray


def agreement(source: Signature, target: Signature, found: Correspondence) -> float:
    """Return how alike the signatures are through `found`: 1 if the same, and about 0 if unrelated."""
    return _agreement(source, target, _pairing(source, target, found))


def match_by_data(source: Signature, target: Signature, known: Correspondence) -> Correspondence:
    """Return the correspondence under which the signatures agree best. The task file's matches stand."""
    familiar = _pairing(source, target, known)
    pinned = _pairing(source, target, known, only=TASK_FILE)
    allowed = np.equal.outer(*(np.arange(len(each.mean)) < each.readings for each in (source, target)))
    allowed[pinned.ours], allowed[:, pinned.theirs] = False, False
    allowed[pinned.ours, pinned.theirs] = True

    def worth(pairing: Pairing) -> float:
        triples = [set(zip(each.ours, each.theirs, each.signs, strict=True)) for each in (pairing, familiar)]
        return _agreement(source, target, pairing) + FAMILIARITY * len(triples[0] & triples[1]) / len(pairing.ours)

    def search(allowed: np.ndarray, *more_starts: Pairing) -> Pairing:
        starts = chain(more_starts, _starts(source, target, familiar, allowed))
        return max((_settle(source, target, start, allowed) for start in starts), key=worth)

    pairings = [search(allowed)]
    # What is left of the target may be a copy of a part of the source, such as a further leg.
    for _ in range(MOST_COPIES):
        allowed[:, pairings[-1].theirs] = False
        if allowed.any(axis=0).sum() < 2:
            break
        copies = search(allowed, pairings[0])
        if _agreement(source, target, copies) < LEAST_COPY_AGREEMENT:
            break
        pairings.append(copies)
    triples = [triple for each in pairings for triple in zip(each.ours, each.theirs, each.signs, strict=True)]
    readings, actions = [], []
    for ours, theirs, sign in triples:
        if ours < source.readings:
            readings.append(Match(int(ours), int(theirs), DATA, float(sign)))
        else:
            actions.append(Match(int(ours - source.readings), int(theirs - target.readings), DATA, float(sign)))
    return replace(known, readings=_keeping(known.readings, readings), actions=_keeping(known.actions, actions))


def in_source_units(found: Correspondence, source: Signature, target: Signature) -> Correspondence:
    """Give each matched reading the gain and offset that make its mean and spread the source's."""

    def convert(match: Match) -> Match:
        spreads = source.scale[match.source], target.scale[match.target]
        gain = np.sign(match.gain) * (spreads[0] / spreads[1] if np.isfinite(spreads).all() else 1)
        return match._replace(
            gain=float(gain), offset=float(source.mean[match.source] - gain * target.mean[match.target])
        )

    return replace(found, readings=tuple(map(convert, found.readings)))


def starts_differ(known: Correspondence, reference: Transitions, probe: Transitions) -> bool:
    """Whether episodes start at such other readings that their units must differ. Physics has no say in a start."""
    ours, theirs = (data.observations[data.ages == 0] for data in (reference, probe))
    for match in known.readings if len(theirs) >= 8 else ():
        one, other = ours[:, match.source], match.gain * theirs[:, match.target]
        typical, is_nameless = reference.observations[:, match.source].std() + 1e-9, match.basis == POSITION
        ratio = (other.std() + typical / 20) / (one.std() + typical / 20)
        margin = 4 * max(one.std(), other.std()) / len(other) ** 0.5 + typical / 4
        if max(ratio, 1 / ratio) > START_FACTORS[is_nameless] or (
            is_nameless and abs(one.mean() - other.mean()) > margin
        ):
            return True
    return False


def _keeping(known: tuple[Match, ...], found: list[Match]) -> tuple[Match, ...]:
    """Keep the known match where the user gave it, or where the data only confirms it."""
    by_target = {match.target: match for match in known}
    same = {
        match.target: earlier
        for match in found
        if (earlier := by_target.get(match.target))
        and (earlier.basis == TASK_FILE or (earlier.source, earlier.gain) == (match.source, match.gain))
    }
    return tuple(same.get(match.target, match) for match in found)


def _pairing(source: Signature, target: Signature, found: Correspondence, only: str | None = None) -> Pairing:
    triples = [
        (match.source + first[0], match.target + first[1], np.sign(match.gain))
        for matches, first in ((found.readings, (0, 0)), (found.actions, (source.readings, target.readings)))
        for match in matches
        if only in (None, match.basis)
    ]
    return Pairing(*np.array(triples, int).reshape(-1, 3).T)


def _agreement(source: Signature, target: Signature, pairing: Pairing) -> float:
    ours, theirs, signs = pairing.ours, pairing.theirs, pairing.signs
    # A column agrees with itself whatever it is.
    apart = ~np.eye(len(ours), dtype=bool)
    one = np.append(source.links[np.ix_(ours, ours)][apart], source.lean[ours])
    signed = target.links[np.ix_(theirs, theirs)] * np.outer(signs, signs)[..., None]
    other = np.append(signed[apart], target.lean[theirs] * signs[:, None])
    return float(2 * one @ other / (one @ one + other @ other + 1e-12))


def _starts(source: Signature, target: Signature, familiar: Pairing, allowed: np.ndarray) -> Iterator[Pairing]:
    """Yield pairings to improve: what is known, its actions alone, and guesses that need no knowledge."""
    is_action = familiar.ours >= source.readings
    for chosen in (is_action, ~is_action, np.ones_like(is_action)):
        if chosen.any():
            yield Pairing(familiar.ours[chosen], familiar.theirs[chosen], familiar.signs[chosen])
    gaps = np.square(_profile(source)[:, None] - _profile(target)[None]).sum(axis=-1)
    ours, theirs = _assign(-gaps, allowed)
    yield _with_signs(source, target, ours, theirs)
    # One right pair is enough to grow from, so try a few motors against all that are alike.
    for motor, sign in product(range(source.readings, min(source.readings + 2, len(source.mean))), (1, -1)):
        for partner in target.readings + np.argsort(gaps[motor, target.readings :])[:8]:
            yield Pairing(np.array([motor]), np.array([partner]), np.array([sign]))


def _profile(signature: Signature) -> np.ndarray:
    """Return (channels, features) that hold through any reordering or change of sign of the others."""
    channels = np.arange(len(signature.mean))
    strongest = np.abs(signature.links) * (channels[:, None] != channels)[..., None]
    kinds = np.split(strongest, [signature.readings], axis=1)
    return np.hstack(
        [signature.links[channels, channels], *(kind.max(axis=1) for kind in kinds), np.abs(signature.lean)]
    )


def _settle(source: Signature, target: Signature, pairing: Pairing, allowed: np.ndarray) -> Pairing:
    """Match every channel by its links to the pairs so far, again and again."""
    selves = [each.links.diagonal().T for each in (source, target)]
    unlike = np.square(selves[0][:, None] - selves[1][None]).sum(axis=-1)
    for _ in range(SWEEPS):
        fit, energies = _fit(source, target, pairing), _energies(source, target, pairing)
        ours, theirs = _assign(2 * np.abs(fit) - np.add.outer(*energies) - unlike, allowed)
        if np.array_equal(ours, pairing.ours) and np.array_equal(theirs, pairing.theirs):
            break
        pairing = Pairing(ours, theirs, np.where(fit[ours, theirs] < 0, -1, 1))
    resigned = _with_signs(source, target, pairing.ours, pairing.theirs)
    return max(pairing, resigned, key=lambda each: _agreement(source, target, each))


def _rows(signature: Signature, partners: np.ndarray, signs: np.ndarray) -> np.ndarray:
    """Return each channel's links to `partners` other than itself, and its lean."""
    channels = np.arange(len(signature.mean))
    links = signature.links[:, partners] * (signs * (channels[:, None] != partners))[..., None]
    return np.hstack([links.reshape(len(channels), -1), signature.lean])


def _fit(source: Signature, target: Signature, pairing: Pairing) -> np.ndarray:
    return _rows(source, pairing.ours, np.abs(pairing.signs)) @ _rows(target, pairing.theirs, pairing.signs).T


def _energies(source: Signature, target: Signature, pairing: Pairing) -> list[np.ndarray]:
    sides = (source, pairing.ours), (target, pairing.theirs)
    return [np.square(_rows(side, partners, pairing.signs)).sum(axis=1) for side, partners in sides]


def _assign(scores: np.ndarray, allowed: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    ours, theirs = linear_sum_assignment(np.where(allowed, scores, -1e6), maximize=True)
    return ours[allowed[ours, theirs]], theirs[allowed[ours, theirs]]


def _with_signs(source: Signature, target: Signature, ours: np.ndarray, theirs: np.ndarray) -> Pairing:
    """Choose all signs at once, as the leading eigenvector of the pairs' agreement in sign."""
    accord = (source.links[np.ix_(ours, ours)] * target.links[np.ix_(theirs, theirs)]).sum(axis=-1)
    np.fill_diagonal(accord, 0)
    leans = (source.lean[ours] * target.lean[theirs]).sum(axis=1)
    leader = np.linalg.eigh(np.block([[accord, leans[:, None]], [leans, 0]]))[1][:, -1]
    return Pairing(ours, theirs, np.where(leader[:-1] * leader[-1] < 0, -1, 1))
