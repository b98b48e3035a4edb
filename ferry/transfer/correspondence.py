"""Which of the target's readings and motors stand for which of the source's, before any data is seen."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ferry.base.errors import FerryError, describe_unknown
from ferry.base.names import NAMELESS
from ferry.data.skeleton import Skeleton
from ferry.data.spaces import Spaces
from ferry.transfer.settings import Corrections
from ferry.transfer.trees import NAME, Partner, match_joints

TASK_FILE, POSITION, DATA = "task file", "position", "data"


class Robot(NamedTuple):
    """All that is known of a domain without moving it."""

    spaces: Spaces
    skeleton: Skeleton | None


class Match(NamedTuple):
    """The source's column is `gain` times the target's, plus `offset`."""

    source: int
    target: int
    basis: str
    gain: float = 1.0
    offset: float = 0.0
    weight: float = 1.0
    """Its say among several target columns that stand for the same source column."""


@dataclass(frozen=True)
class Correspondence:
    """A source column's first match is its main one."""

    source: Robot
    target: Robot
    readings: tuple[Match, ...]
    actions: tuple[Match, ...]

    @property
    def missing_readings(self) -> list[int]:
        return sorted(set(range(self.source.spaces.observation_size)) - {match.source for match in self.readings})

    @property
    def is_usable(self) -> bool:
        """Whether the source policy can run through it."""
        return bool(self.actions) and not self.missing_readings

    @property
    def needs_sight(self) -> bool:
        """Whether only the target's image can give some of the source's state."""
        return bool(self.target.spaces.picture and self.missing_readings)

    def reading_map(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the weight (source, target) and bias that make source readings of the target's, averaging copies."""
        return _averaging(self.readings, self.source.spaces.observation_size, self.target.spaces.observation_size)

    def action_map(self) -> np.ndarray:
        """Return the weight (source, target) that averages the target's commands. Its signs send commands back."""
        return _averaging(self.actions, self.source.spaces.action_size, self.target.spaces.action_size)[0]


def main_matches(matches: Sequence[Match]) -> dict[int, Match]:
    return {match.source: match for match in reversed(matches)}


def correspond(source: Robot, target: Robot, corrections: Corrections) -> Correspondence:
    """Match by the task file, then names, then the kinematic trees; what is left, by position if the counts agree."""
    ours, theirs = source.spaces, target.spaces
    joint_names = [
        [joint.name for joint in robot.skeleton.joints] if robot.skeleton else [] for robot in (source, target)
    ]
    given_joints = _given("joint", corrections.joints, *joint_names)
    reading_partners: dict[str, tuple[str, Partner]] = {}
    action_partners: dict[str, tuple[str, Partner]] = {}
    if source.skeleton and target.skeleton:
        motors = {joint: name for name, joint in source.skeleton.motors.items()}
        for index, partner in match_joints(source.skeleton, target.skeleton, given_joints).items():
            prefix, counterpart = f"{joint_names[1][index]}.", f"{joint_names[0][partner.source]}."
            for name in theirs.observation_names:
                if name.startswith(prefix):
                    reading_partners[name] = counterpart + name.removeprefix(prefix), partner
            for name, joint in target.skeleton.motors.items():
                if joint == index and partner.source in motors:
                    action_partners[name] = motors[partner.source], partner
    unpaired = {joint_names[1][index] for index, partner in given_joints.items() if partner is None}
    motors_of = target.skeleton.motors.items() if target.skeleton else ()
    left_out = {name for name in theirs.observation_names if name.rpartition(".")[0] in unpaired}
    idle = {name for name, joint in motors_of if joint_names[1][joint] in unpaired}
    readings = _match_columns(
        "reading", ours.observation_names, theirs.observation_names, corrections.readings, reading_partners, left_out
    )
    actions = _match_columns(
        "action", ours.action_names, theirs.action_names, corrections.actions, action_partners, idle
    )
    return Correspondence(source, target, readings, actions)


def _match_columns(
    kind: str,
    ours: Sequence[str],
    theirs: Sequence[str],
    corrections: Mapping[str, str],
    through_joints: dict[str, tuple[str, Partner]],
    left_out: set[str],
) -> tuple[Match, ...]:
    partners = _given(kind, corrections, ours, theirs)
    for name in left_out & set(theirs):
        partners.setdefault(theirs.index(name), None)
    for name, (counterpart, partner) in through_joints.items():
        if name in theirs and counterpart in ours:
            partners.setdefault(theirs.index(name), partner._replace(source=ours.index(counterpart)))
    named = {name.lower(): index for index, name in enumerate(ours) if not NAMELESS.fullmatch(name)}
    for index, name in enumerate(theirs):
        if name.lower() in named:
            partners.setdefault(index, Partner(named[name.lower()], 1.0, NAME))
    free = sorted(set(range(len(ours))) - {partner.source for partner in partners.values() if partner})
    waiting = [index for index in range(len(theirs)) if index not in partners]
    if len(free) == len(waiting):
        partners |= {index: Partner(column, 1.0, POSITION) for index, column in zip(waiting, free, strict=True)}
    matches = [
        Match(partner.source, index, partner.basis, partner.sign) for index, partner in partners.items() if partner
    ]
    # A namesake is the main match, even where the task file gives its column a copy.
    return tuple(sorted(matches, key=lambda match: match.basis != NAME))


def _given(
    kind: str, table: Mapping[str, str], ours: Sequence[str], theirs: Sequence[str]
) -> dict[int, Partner | None]:
    """Read one table of the task file's corrections."""

    def find(side: str, name: str, names: Sequence[str]) -> int:
        lowered = [each.lower() for each in names]
        if name.strip().lower() not in lowered:
            raise FerryError(f"In translate.correspondence.{kind}s: {describe_unknown(f'{side} {kind}', name, names)}")
        return lowered.index(name.strip().lower())

    def partner(name: str) -> Partner | None:
        sign = -1.0 if name.startswith("-") else 1.0
        return Partner(find("source", name.removeprefix("-"), ours), sign, TASK_FILE) if name else None

    return {find("target", key, theirs): partner(value.strip()) for key, value in table.items()}


def _averaging(matches: Sequence[Match], sources: int, targets: int) -> tuple[np.ndarray, np.ndarray]:
    weight, bias, total = np.zeros((sources, targets)), np.zeros(sources), np.full(sources, 1e-30)
    for match in matches:
        weight[match.source, match.target] = match.weight * match.gain
        bias[match.source] += match.weight * match.offset
        total[match.source] += match.weight
    return weight / total[:, None], bias / total
