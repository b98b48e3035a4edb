"""G between two arms: the source's pose that puts its tip where the target's is.

No motion shows where an arm's hand is, so this comes from the skeletons.
"""

from dataclasses import dataclass

import numpy as np
import torch
from scipy.spatial.transform import Rotation

from ferry.data.skeleton import WORLD, Joint
from ferry.data.transitions import Transitions
from ferry.models.links import StateTranslator
from ferry.transfer.correspondence import Correspondence, Robot
from ferry.transfer.effort import Effort
from ferry.transfer.source_models import SourceModels
from ferry.transfer.state_map import fit_to_states, learnable_translator

POSES = 20_000
STEPS = 6000
ITERATIONS = 6
DAMPING = 1e-3
NUDGE = 1e-4
POSE_SPREAD = 0.1
"""Radians or metres about each pose that the source policy visits."""
SAME_PLACE = 1e-3
"""Metres."""
LEAST_COSINE = 0.3


@dataclass(frozen=True)
class Arm:
    """The longest chain of driven joints from the world, and the columns of their readings."""

    joints: list[Joint]
    positions: list[int]
    velocities: list[int]
    """Empty unless every joint has one."""

    @classmethod
    def of(cls, robot: Robot) -> Arm | None:
        skeleton, names = robot.skeleton, robot.spaces.observation_names
        if skeleton is None:
            return None
        usable = {index for index in skeleton.motors.values() if f"{skeleton.joints[index].name}.position" in names}
        chains = [chain for joint in (WORLD, *sorted(usable)) if set(chain := skeleton.lineage(joint)) <= usable]
        joints = [skeleton.joints[index] for index in max(chains, key=len)]
        positions, velocities = (
            [names.index(name) for joint in joints if (name := f"{joint.name}.{quantity}") in names]
            for quantity in ("position", "velocity")
        )
        return cls(joints, positions, velocities * (len(velocities) == len(joints))) if joints else None

    def tips(self, poses: np.ndarray) -> np.ndarray:
        """Map (rows, joints) to (rows, 3), in metres."""
        points = np.tile(self.joints[-1].tip, (len(poses), 1))
        for joint, positions in zip(reversed(self.joints), poses.T[::-1], strict=True):
            motion = (positions - joint.rest)[:, None] * joint.axis
            is_hinge = joint.kind == "hinge"
            points = (
                joint.anchor + Rotation.from_rotvec(motion).apply(points - joint.anchor)
                if is_hinge
                else points + motion
            )
        return points

    def jacobians(self, poses: np.ndarray) -> np.ndarray:
        """Return (rows, 3, joints)."""
        nudged = [self.tips(poses + NUDGE * step) for step in np.eye(len(self.joints))]
        return (np.stack(nudged, axis=-1) - self.tips(poses)[..., None]) / NUDGE

    def reach(self, poses: np.ndarray, tips: np.ndarray) -> np.ndarray:
        """Return the poses nearest to `poses` that put the tip at `tips`."""
        for _ in range(ITERATIONS):
            jacobians = self.jacobians(poses)
            effort = np.linalg.solve(
                jacobians @ jacobians.mT + DAMPING * np.eye(3), (tips - self.tips(poses))[..., None]
            )
            poses = poses + (jacobians.mT @ effort)[..., 0].clip(-0.5, 0.5)
        return poses


def differing_arms(found: Correspondence) -> tuple[Arm, Arm] | None:
    """Return both arms, if there are two and the same readings would put their tips in different places."""
    ours, theirs = Arm.of(found.source), Arm.of(found.target)
    if not (ours and theirs):
        return None
    poses = np.linspace(-1, 1, 5)[:, None] * np.ones(len(theirs.joints))
    pairing = found.reading_map()[0][np.ix_(ours.positions, theirs.positions)]
    return (ours, theirs) if np.abs(ours.tips(poses @ pairing.T) - theirs.tips(poses)).max() > SAME_PLACE else None


def retarget(
    found: Correspondence,
    arms: tuple[Arm, Arm],
    probe: Transitions,
    source_data: Transitions,
    models: SourceModels,
    effort: Effort,
) -> StateTranslator:
    """Return a G that moves the source's joints as their partners move, and then brings its tip to the target's."""
    (ours, theirs), (weight, bias) = arms, found.reading_map()
    our_start, their_start = (
        data.observations[data.ages == 0][:, arm.positions].mean(axis=0, keepdims=True, dtype=float)
        for data, arm in ((source_data, ours), (probe, theirs))
    )
    pairing = _aligned(
        weight[np.ix_(ours.positions, theirs.positions)], ours.jacobians(our_start), theirs.jacobians(their_start)
    )

    def source_poses(poses: np.ndarray) -> np.ndarray:
        return ours.reach(our_start + (poses - their_start) @ pairing.T, theirs.tips(poses))

    generator = np.random.default_rng(int(torch.randint(2**31, ())))
    states = generator.choice(source_data.observations, effort.of(POSES)).astype(float)
    readings = (states - bias) @ np.linalg.pinv(weight).T
    visited = states[:, ours.positions]
    poses = theirs.reach(their_start + (visited - our_start) @ pairing, ours.tips(visited))
    readings[:, theirs.positions] = poses = poses + POSE_SPREAD * generator.standard_normal(poses.shape)
    states[:, ours.positions] = source_poses(poses)
    if ours.velocities and theirs.velocities:
        readings[:, theirs.velocities] = speeds = generator.choice(probe.observations[:, theirs.velocities], len(poses))
        states[:, ours.velocities] = (source_poses(poses + NUDGE * speeds) - states[:, ours.positions]) / NUDGE
    slopes = np.linalg.lstsq(np.column_stack([readings, np.ones(len(readings))]), states, rcond=1e-6)[0].T
    inputs, labels = (torch.as_tensor(rows, dtype=torch.float32, device=models.device) for rows in (readings, states))
    translator = learnable_translator(
        (slopes[:, :-1], slopes[:, -1]), probe.spaces, inputs, models.dynamics.standardise
    )
    fit_to_states(translator, inputs, labels, STEPS, effort)
    return translator


def _aligned(pairing: np.ndarray, ours: np.ndarray, theirs: np.ndarray) -> np.ndarray:
    """Give each pair of joints the sign under which they move their tips the same way, where that is clear."""
    directions = [each[0] / (np.linalg.norm(each[0], axis=0) + SAME_PLACE) for each in (ours, theirs)]
    cosines = directions[0].T @ directions[1]
    return np.where(np.abs(cosines) > LEAST_COSINE, np.abs(pairing) * np.sign(cosines), pairing)
