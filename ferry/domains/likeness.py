"""The source's pose at a state that it may never have been in."""

import mujoco
import numpy as np
from scipy.spatial import KDTree

NEIGHBOURS = 8
LEAST_FIT = 0.8


def nearest_rows(known: np.ndarray, states: np.ndarray, count: int) -> np.ndarray:
    """Return (states, count) indices into the `known` states."""
    scale = known.std(axis=0) + 1e-9
    return KDTree(known / scale).query(states / scale, [*range(1, count + 1)])[1]


def poses_at(model: mujoco.MjModel, known: np.ndarray, poses: np.ndarray, states: np.ndarray) -> np.ndarray:
    """Return a linear map of `states`, corrected by the nearest of the `known` ones, whose `poses` are given.

    What the state does not tell, such as how far a runner has come, stays as it starts.
    """
    weights = np.linalg.lstsq(np.pad(known, ((0, 0), (0, 1)), constant_values=1).astype(float), poses, 1e-6)[0]

    def linear(states: np.ndarray) -> np.ndarray:
        return states @ weights[:-1] + weights[-1]

    rest = poses - linear(known)
    missed = rest[::20] - rest[nearest_rows(known, known[::20], NEIGHBOURS + 1)[:, 1:]].mean(axis=1)
    is_told = missed.var(axis=0) <= (1 - LEAST_FIT) * poses.var(axis=0)
    told = np.where(is_told, linear(states) + rest[nearest_rows(known, states, NEIGHBOURS)].mean(axis=1), poses[0])
    for pose in told:
        mujoco.mj_normalizeQuat(model, pose[: model.nq])
    return told
