"""Turning a wanted hand position into joint angles."""

import mujoco
import numpy as np
from scipy.linalg import lapack

DAMPING = 1e-4
POSTURE_PULL = 0.3


class HandController:
    """Damped least-squares inverse kinematics that keeps the site "hand" pointing down.

    The arm's joints are the model's first `len(posture)`; spare freedom is spent on staying near `posture` (radians).
    """

    def __init__(self, model: mujoco.MjModel, posture: np.ndarray) -> None:
        self._model, self._posture = model, posture
        self._scratch = mujoco.MjData(model)
        self._site = model.site("hand").id
        self._jacobian = np.zeros((6, model.nv))
        self._damping = DAMPING * np.eye(5)

    def solve(self, angles: np.ndarray, position: np.ndarray, iterations: int) -> np.ndarray:
        """Return joint angles near `angles` that put the hand at `position`, (3,) in metres."""
        model, data, joints = self._model, self._scratch, len(angles)
        for _ in range(iterations):
            data.qpos[:joints] = angles
            mujoco.mj_kinematics(model, data)
            mujoco.mj_comPos(model, data)
            mujoco.mj_jacSite(model, data, self._jacobian[:3], self._jacobian[3:], self._site)
            # Turning about the vertical is left free, so five of the six rows count.
            jacobian = self._jacobian[:5, :joints]
            pointing = data.site_xmat[self._site, 2::3]
            error = np.concatenate([position - data.site_xpos[self._site], (-pointing[1], pointing[0])])
            pull = POSTURE_PULL * (self._posture - angles)
            # NumPy's solve spends several times as long on its checks as on so small a system.
            effort = lapack.dgesv(jacobian @ jacobian.T + self._damping, error - jacobian @ pull)[2]
            angles = angles + pull + jacobian.T @ effort
        return angles
