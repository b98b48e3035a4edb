"""Which of the target's joints plays which of the source's, from names and the kinematic trees."""

from difflib import SequenceMatcher
from functools import cache
from typing import NamedTuple

import numpy as np
from scipy.optimize import linear_sum_assignment

from ferry.data.skeleton import WORLD, Joint, Skeleton

NAME, TREE = "name", "tree"
NAME_WEIGHT = 0.2
OPPOSED = -0.5


class Partner(NamedTuple):
    source: int
    sign: float
    basis: str


def match_joints(source: Skeleton, target: Skeleton, given: dict[int, Partner | None]) -> dict[int, Partner]:
    """Return the source joint for each target joint that has one. A source joint's first partner is its main one.

    `given` stands as it is. An extra limb counts as a copy of its likest neighbour; a link past the end of the
    source's chain stands for nothing.
    """
    partners = dict(given)

    def pair(ours: int, theirs: int, basis: str) -> None:
        opposed = source.joints[ours].axis @ target.joints[theirs].axis < OPPOSED
        partners.setdefault(theirs, Partner(ours, -1.0 if opposed else 1.0, basis))

    for ours, theirs in _namesakes(source, target).items():
        pair(ours, theirs, NAME)

    @cache
    def likeness(ours: int, theirs: int) -> float:
        """Return how alike two joints are, together with all that they carry."""
        if source.joints[ours].kind != target.joints[theirs].kind:
            return 0.0
        below = table(source.children(ours), target.children(theirs))
        return _likeness(source, ours, target, theirs) + float(below[linear_sum_assignment(below, maximize=True)].sum())

    def table(ours: list[int], theirs: list[int]) -> np.ndarray:
        return np.array([[likeness(one, other) for other in theirs] for one in ours]).reshape(len(ours), len(theirs))

    for parent in (WORLD, *range(len(target.joints))):
        above = Partner(WORLD, 1.0, "") if parent == WORLD else partners.get(parent)
        if above is None:
            continue
        children, candidates = target.children(parent), source.children(above.source)
        taken = {partner.source for child in children if (partner := partners.get(child))}
        free = [child for child in candidates if child not in taken]
        waiting = [child for child in children if child not in partners]
        scores = table(free, waiting)
        for row, column in zip(*linear_sum_assignment(scores, maximize=True), strict=True):
            if scores[row, column]:
                pair(free[row], waiting[column], TREE)
        for child, column in zip(children, table(candidates, children).T, strict=True):
            if column.any():
                pair(candidates[column.argmax()], child, TREE)
    return {theirs: partner for theirs, partner in partners.items() if partner}


def _namesakes(source: Skeleton, target: Skeleton) -> dict[int, int]:
    """Map source joints to target joints of the same name, unless the trees show that the names mislead.

    One arm's joint1 is often another's joint0.
    """
    by_name = {joint.name.lower(): index for index, joint in enumerate(target.joints)}
    found: dict[int, int] = {}
    for ours, joint in enumerate(source.joints):
        theirs = by_name.get(joint.name.lower())
        if theirs is not None and target.joints[theirs].kind == joint.kind:
            lineage = target.lineage(theirs)
            if len(lineage) == len(source.lineage(ours)) or found.get(joint.parent) in lineage:
                found[ours] = theirs
    return found


def _likeness(source: Skeleton, ours: int, target: Skeleton, theirs: int) -> float:
    one, other = source.joints[ours], target.joints[theirs]
    offsets = _offset(source, one), _offset(target, other)
    gap = np.linalg.norm(offsets[0] - offsets[1]) / (np.linalg.norm(offsets, axis=1).sum() + 1e-6)
    return 2 - gap + abs(one.axis @ other.axis) + NAME_WEIGHT * SequenceMatcher(None, one.name, other.name).ratio()


def _offset(skeleton: Skeleton, joint: Joint) -> np.ndarray:
    return joint.anchor - skeleton.joints[joint.parent].anchor if joint.parent != WORLD else np.zeros(3)
