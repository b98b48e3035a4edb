"""Reading a skeleton from a MuJoCo model. It holds no masses, gains or cameras."""

import mujoco
import numpy as np

from ferry.data.skeleton import WORLD, Joint, Skeleton
from ferry.domains.description import driven_joints, motor_names

KINDS = {int(getattr(mujoco.mjtJoint, f"mjJNT_{kind.upper()}")): kind for kind in ("free", "ball", "slide", "hinge")}


def read_skeleton(model: mujoco.MjModel) -> Skeleton:
    rest = mujoco.MjData(model)
    mujoco.mj_kinematics(model, rest)
    points = np.concatenate([rest.xpos, rest.site_xpos])
    links = model.body_weldid[np.concatenate([np.arange(model.nbody), model.site_bodyid])]
    joints = []
    for index, body in enumerate(model.jnt_bodyid):
        anchor, marked = rest.xanchor[index].copy(), points[links == body]
        joints.append(
            Joint(
                name=model.joint(index).name or str(index),
                kind=KINDS[int(model.jnt_type[index])],
                parent=_carrier(model, index),
                axis=rest.xaxis[index].copy(),
                anchor=anchor,
                tip=marked[np.linalg.norm(marked - anchor, axis=1).argmax()],
                rest=float(model.qpos0[model.jnt_qposadr[index]]),
            )
        )
    names = motor_names(model)
    return Skeleton(tuple(joints), {names[motor]: joint for motor, joint in driven_joints(model).items()})


def _carrier(model: mujoco.MjModel, joint: int) -> int:
    freedom = model.dof_parentid[model.jnt_dofadr[joint]]
    return int(model.dof_jntid[freedom]) if freedom >= 0 else WORLD
