"""Where a MuJoCo scene's parts are, which is all that it takes to draw it."""

import mujoco
import numpy as np


def read_pose(data: mujoco.MjData) -> np.ndarray:
    """Return joint positions and then mocap frames, as (nq + 7 * nmocap,)."""
    return np.concatenate([data.qpos, data.mocap_pos.ravel(), data.mocap_quat.ravel()])


def set_pose(model: mujoco.MjModel, data: mujoco.MjData, pose: np.ndarray) -> None:
    turns = model.nq + 3 * model.nmocap
    data.qpos[:], data.mocap_pos.flat, data.mocap_quat.flat = pose[: model.nq], pose[model.nq : turns], pose[turns:]
    for stage in (mujoco.mj_kinematics, mujoco.mj_comPos, mujoco.mj_camlight, mujoco.mj_flex, mujoco.mj_tendon):
        stage(model, data)


def resample(model: mujoco.MjModel, poses: np.ndarray, positions: np.ndarray) -> np.ndarray:
    """Return the poses at fractional `positions` along `poses`, turning rotations the short way round."""
    earlier = positions.astype(int).clip(max=len(poses) - 1)
    later = (earlier + 1).clip(max=len(poses) - 1)
    blended, velocity = poses[earlier], np.zeros(model.nv)
    for pose, next_pose, share in zip(blended, poses[later], positions - earlier, strict=True):
        mujoco.mj_differentiatePos(model, velocity, 1, pose[: model.nq], next_pose[: model.nq])
        mujoco.mj_integratePos(model, pose[: model.nq], velocity, share)
    return blended


def loose_pieces(model: mujoco.MjModel) -> list[np.ndarray]:
    """Return the columns of a pose for each piece that moves apart from the others, such as a robot or an object."""
    joints = np.searchsorted(model.jnt_qposadr, np.arange(model.nq), side="right") - 1
    trees = model.dof_treeid[model.jnt_dofadr[joints]]
    markers = model.ntree + np.arange(model.nmocap)
    owners = np.concatenate([trees, markers.repeat(3), markers.repeat(4)])
    return [np.flatnonzero(owners == owner) for owner in np.unique(owners)]
