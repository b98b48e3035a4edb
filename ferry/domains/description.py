"""Reading an environment's spaces, column names and control period."""

from collections.abc import Iterator, Mapping
from typing import Any

import mujoco
import numpy as np

from ferry.base.errors import FerryError
from ferry.data.spaces import LARGEST_SIDE, MOST_COLUMNS, Part, Picture, Spaces, box_fields, choice_fields, is_image
from ferry.domains.loading import innermost, mujoco_model

OWN_RENDERER = "the environment's own"

_FREE, _BALL = int(mujoco.mjtJoint.mjJNT_FREE), int(mujoco.mjtJoint.mjJNT_BALL)
_POSITIONS = {_FREE: ["x", "y", "z", "qw", "qx", "qy", "qz"], _BALL: ["qw", "qx", "qy", "qz"]}
_VELOCITIES = {_FREE: ["vx", "vy", "vz", "wx", "wy", "wz"], _BALL: ["wx", "wy", "wz"]}
_COMPONENT_UNITS = {kind + axis: unit for kind, unit in (("", "m"), ("v", "m/s"), ("w", "rad/s")) for axis in "xyz"}


# Spaces are told apart by their attributes, so that old Gym's classes work as well as Gymnasium's.
def describe(env: Any, name: str) -> Spaces:
    everything = list(_leaves(env.observation_space, (), name))
    pictures = [_picture(*leaf, name) for leaf in everything]
    leaves = [leaf for leaf, picture in zip(everything, pictures, strict=True) if not picture]
    parts = [Part(keys=keys, size=low.size) for keys, low, _ in leaves]
    if sum(part.size for part in parts) > MOST_COLUMNS:
        raise FerryError(f"{name} has more than {MOST_COLUMNS:,} readings. Give a smaller vector, or bound an image.")
    period, names = getattr(innermost(env), "dt", None), _observation_names(env, parts)
    return Spaces(
        observation_parts=tuple(parts),
        observation_names=tuple(names),
        observation_low=tuple(float(bound) for _, low, _ in leaves for bound in low.flat),
        observation_high=tuple(float(bound) for _, _, high in leaves for bound in high.flat),
        observation_units=_units(env, "observation", names),
        observation_values=_whole_values(env.observation_space),
        **_actions(env, name),
        control_period=float(period) if isinstance(period, int | float | np.floating) and period > 0 else None,
        # Colour before depth, and otherwise the first by name.
        picture=max(filter(None, pictures), key=lambda picture: picture.layout[2], default=None),
    )


def _whole_values(space: Any) -> tuple[tuple[int, int], ...]:
    """Return the first value and the count of each column, or nothing unless all are discrete."""
    if isinstance(getattr(space, "spaces", None), Mapping):
        parts = [_whole_values(space.spaces[key]) for key in sorted(space.spaces)]
        return sum(parts, ()) if all(parts) else ()
    if hasattr(space, "low"):
        if np.dtype(space.dtype).kind == "f" or is_image(space.shape):
            return ()
        firsts, counts = space.low, space.high.astype(float) - space.low + 1
    else:
        flags = np.full(space.shape, 2) if space.shape else space.n
        firsts, counts = getattr(space, "start", 0), getattr(space, "nvec", flags)
    return tuple((int(first), int(count)) for first, count in np.broadcast(firsts, counts))


def _actions(env: Any, name: str) -> dict[str, Any]:
    space = env.action_space
    if hasattr(space, "n") and not space.shape and space.n <= MOST_COLUMNS:
        return choice_fields(int(getattr(space, "start", 0)), int(space.n))
    if not hasattr(space, "low") or not np.issubdtype(space.dtype, np.floating):
        raise FerryError(f"{name} has the action space {space}. ferry needs a Box of floats, or one Discrete.")
    if not (np.isfinite(space.low).all() and np.isfinite(space.high).all()):
        raise FerryError(f"{name} has unbounded actions. Give its action space finite bounds.")
    names = _action_names(env, space.low.size)
    return box_fields(space.low, space.high) | {"action_names": names, "action_units": _units(env, "action", names)}


def _units(env: Any, kind: str, names: list[str]) -> dict[str, str]:
    """Return those that the environment declares, by name or in order, and MuJoCo's for joints."""
    declared, model = getattr(innermost(env), f"{kind}_units", {}), mujoco_model(env)
    known = _joint_units(model) if model else {}
    known |= declared if isinstance(declared, Mapping) else dict(zip(names, declared, strict=False))
    return {name: known[name] for name in names if known.get(name)}


def _joint_units(model: mujoco.MjModel) -> dict[str, str]:
    units: dict[str, str] = {}
    for joint in map(model.joint, range(model.njnt)):
        own = "m" if joint.type[0] == int(mujoco.mjtJoint.mjJNT_SLIDE) else "rad"
        components = {"position": own, "velocity": f"{own}/s"} | _COMPONENT_UNITS
        units |= {f"{joint.name or joint.id}.{component}": unit for component, unit in components.items()}
    return units


def _picture(keys: tuple[str, ...], low: np.ndarray, high: np.ndarray, name: str) -> Picture | None:
    if not (is_image(low.shape) and np.isfinite([low.min(), high.max()]).all()):
        return None
    if max(low.shape) > LARGEST_SIDE:
        raise FerryError(f"{name} gives images of shape {low.shape}. Scale them to at most {LARGEST_SIDE} a side.")
    return Picture(
        keys=keys, shape=low.shape, dtype=low.dtype.name, low=low.min(), high=high.max(), renderer=OWN_RENDERER
    )


def _leaves(space: Any, keys: tuple[str, ...], name: str) -> Iterator[tuple[tuple[str, ...], np.ndarray, np.ndarray]]:
    """Yield the keys and bounds of each array. Keys are sorted, so that two domains agree on the order."""
    if isinstance(getattr(space, "spaces", None), Mapping):
        if not all(isinstance(key, str) for key in space.spaces):
            raise FerryError(f"{name} has the observation keys {list(space.spaces)}. Use strings as keys.")
        for key in sorted(space.spaces):
            yield from _leaves(space.spaces[key], (*keys, key), name)
    elif hasattr(space, "low"):
        yield keys, np.asarray(space.low), np.asarray(space.high)
    elif getattr(space, "shape", None) is not None:
        # Counts and flags are read as plain numbers.
        yield keys, np.full(space.shape, -np.inf), np.full(space.shape, np.inf)
    else:
        raise FerryError(f"{name} observes {space}. ferry needs vectors or images, or dictionaries of them.")


def _observation_names(env: Any, parts: list[Part]) -> list[str]:
    names = [name for part in parts for name in part.names]
    core, model = innermost(env), mujoco_model(env)
    if env.observation_space is not core.observation_space:
        return names  # A wrapper has changed the columns.
    declared = list(getattr(core, "observation_names", ()))
    if len(declared) == len(names) and len(parts) == 1:
        return declared
    structure = getattr(core, "observation_structure", {})
    skipped = structure.get("skipped_qpos", 0)
    if model and (structure.get("qpos"), structure.get("qvel")) == (model.nq - skipped, model.nv):
        joints = joint_state_names(model)[skipped:]
        return (joints + names[len(joints) :])[: len(names)]
    return names


def joint_state_names(model: mujoco.MjModel) -> list[str]:
    """Name each entry of qpos, and then of qvel."""
    return _joint_columns(model, _POSITIONS, "position") + _joint_columns(model, _VELOCITIES, "velocity")


def _joint_columns(model: mujoco.MjModel, components: dict[int, list[str]], single: str) -> list[str]:
    return [
        f"{model.joint(joint).name or joint}.{component}"
        for joint in range(model.njnt)
        for component in components.get(int(model.jnt_type[joint]), [single])
    ]


def _action_names(env: Any, size: int) -> list[str]:
    declared, model = list(getattr(innermost(env), "action_names", ())), mujoco_model(env)
    if len(declared) == size:
        return declared
    if model and model.nu == size:
        return control_names(model)
    return [f"action[{index}]" for index in range(size)]


def driven_joints(model: mujoco.MjModel) -> dict[int, int]:
    """Map each motor that drives a joint directly to that joint."""
    on_joint = model.actuator_trntype == int(mujoco.mjtTrn.mjTRN_JOINT)
    return {int(motor): int(model.actuator_trnid[motor, 0]) for motor in np.flatnonzero(on_joint)}


def motor_names(model: mujoco.MjModel) -> list[str]:
    """Name each motor; one without a name goes by its joint's."""
    joints = {motor: model.joint(joint).name for motor, joint in driven_joints(model).items()}
    return [model.actuator(motor).name or joints.get(motor) or f"action[{motor}]" for motor in range(model.nactuator)]


def control_names(model: mujoco.MjModel) -> list[str]:
    """Name each entry of ctrl. A PID or orientation servo has several."""
    motors = zip(motor_names(model), model.actuator_ctrlnum, strict=True)
    return [f"{name}[{index}]" if count > 1 else name for name, count in motors for index in range(count)]
