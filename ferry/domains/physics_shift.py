"""Shifts of a MuJoCo model's physics.

They edit the compiled model and then recompute its derived constants. That serves every environment with a model,
including those that have no model file or that edit the model after loading it.
"""

from collections.abc import Callable

import mujoco
import numpy as np

from ferry.base.errors import FerryError, require_choice
from ferry.domains.description import driven_joints, motor_names
from ferry.domains.settings import WHOLE_MODEL, Shift

SHIFTED_FIELDS = (
    "body_mass",
    "geom_friction",
    "pair_friction",
    "dof_armature",
    "dof_damping",
    "actuator_gear",
    "actuator_gainprm",
    "actuator_biasprm",
    "jnt_range",
)
TOUCHING = (
    '<mujoco><worldbody><geom size="1"/><body pos="0 0 1"><freejoint/><geom size="1"/></body></worldbody></mujoco>'
)
COMPARED = (
    ("body", "nbody", {"mass": "masses", "pos": "offsets"}),
    (
        "joint",
        "njnt",
        {"armature": "armatures", "damping": "damping", "stiffness": "stiffness", "range": "joint ranges"},
    ),
    ("geom", "ngeom", {"friction": "friction", "size": "sizes"}),
    ("actuator", "nactuator", {"gear": "gears", "gainprm": "gains"}),
)


def shifts_physics(shift: Shift) -> bool:
    return bool(shift.gravity) or any(getattr(shift, key) for key in PART_SHIFTS)


def shift_physics(model: mujoco.MjModel, shift: Shift) -> Callable[[mujoco.MjModel], bool]:
    """Apply `shift` to `model` in place, and return a test of whether a model still has the shifted values."""
    before = _shiftable_values(model)
    for key, apply in PART_SHIFTS.items():
        # The whole model first, so that a named part's armature overrides it.
        for part, value in sorted(getattr(shift, key).items(), key=lambda entry: entry[0] != WHOLE_MODEL):
            try:
                apply(model, part, value)
            except FerryError as error:
                raise FerryError(f"In target.shift.{key}: {error}") from None
    if len(shift.gravity) not in (0, 1, 3) or (len(shift.gravity) == 1 and shift.gravity[0] < 0):
        raise FerryError("Give target.shift.gravity as a downward pull in m/s², such as 9.81, or as [x, y, z].")
    if shift.gravity:
        model.opt.gravity[:] = shift.gravity if len(shift.gravity) == 3 else [0, 0, -shift.gravity[0]]
    mujoco.mj_setConst(model, mujoco.MjData(model))
    after = _shiftable_values(model)
    changed = before != after
    return lambda later: np.array_equal(_shiftable_values(later)[changed], after[changed])


def physics_differences(first: mujoco.MjModel, second: mujoco.MjModel) -> dict[str, list[str]]:
    """For each quantity, return the named parts that both models have and in which it differs."""
    found = {}
    for kind, count, quantities in COMPARED:
        parts = [
            {(part := getattr(model, kind)(index)).name: part for index in range(getattr(model, count))}
            for model in (first, second)
        ]
        for field, title in quantities.items():
            values = {
                name: (getattr(parts[0][name], field), getattr(parts[1][name], field))
                for name in parts[0]
                if name and name in parts[1]
            }
            found[title] = [
                _change(name, *pair)
                for name, pair in values.items()
                if pair[0].shape != pair[1].shape or not np.allclose(*pair)
            ]
    for field in ("gravity", "timestep"):
        before, after = (np.atleast_1d(getattr(model.opt, field)) for model in (first, second))
        found[field] = [_change("", before, after).strip()] * (not np.allclose(before, after))
    return {title: changes for title, changes in found.items() if changes}


def _change(name: str, before: np.ndarray, after: np.ndarray) -> str:
    entry = np.argmax(before != after) if before.shape == after.shape else 0
    return f"{name} {before[entry]:.3g} to {after[entry]:.3g}"


def _shiftable_values(model: mujoco.MjModel) -> np.ndarray:
    return np.concatenate([model.opt.gravity, *(getattr(model, field).ravel() for field in SHIFTED_FIELDS)])


def _scale_mass(model: mujoco.MjModel, part: str, factor: float) -> None:
    bodies = _select("body", part, [model.body(index).name for index in range(model.nbody)])
    _require_effect(model.body_mass[bodies] * (model.body_dofnum[model.body_weldid[bodies]] > 0), part, "moving mass")
    model.body_mass[bodies] *= factor
    model.body_inertia[bodies] *= factor


def _set_armature(model: mujoco.MjModel, part: str, armature: float) -> None:
    # Armature is a rotor's inertia, so "the whole model" leaves a free root and passive joints alone.
    joints = list(driven_joints(model).values()) if part == WHOLE_MODEL else _joints(model, part)
    _require_effect(np.ones(len(joints)), part, "joint driven by a motor")
    model.dof_armature[np.isin(model.dof_jntid, joints)] = armature
    model.actuator_armature[_motors_on(model, joints)] = 0  # It would add to the joint's.


def _scale_damping(model: mujoco.MjModel, part: str, factor: float) -> None:
    joints = _joints(model, part)
    freedoms, motors = np.isin(model.dof_jntid, joints), _motors_on(model, joints)
    terms = [(field, freedoms) for field in (model.dof_damping, model.dof_dampingpoly)]
    terms += [(field, motors) for field in (model.actuator_damping, model.actuator_dampingpoly)]
    _require_effect(np.concatenate([field[rows] for field, rows in terms], axis=None), part, "damping")
    for field, rows in terms:
        field[rows] *= factor


def _motors_on(model: mujoco.MjModel, joints: list[int]) -> np.ndarray:
    return np.array([motor for motor, joint in driven_joints(model).items() if joint in joints], int)


def _scale_joint_range(model: mujoco.MjModel, part: str, factor: float) -> None:
    joints = [joint for joint in _joints(model, part) if model.jnt_limited[joint]]
    _require_effect(model.jnt_range[joints], part, "joint limit")
    for joint in joints:
        # About the rest pose, so that a joint that rests at one end of its range does not start outside it.
        is_ball = model.jnt_type[joint] == int(mujoco.mjtJoint.mjJNT_BALL)
        rest = 0 if is_ball else np.clip(model.qpos0[model.jnt_qposadr[joint]], *model.jnt_range[joint])
        model.jnt_range[joint] = rest + factor * (model.jnt_range[joint] - rest)


def _scale_gear(model: mujoco.MjModel, part: str, factor: float) -> None:
    motors = _select("motor", part, motor_names(model))
    _require_effect(model.actuator_gear[model.actuator_outadr[motors]], part, "motor")
    for motor in motors:
        if model.actuator_biastype[motor] in (int(mujoco.mjtBias.mjBIAS_AFFINE), int(mujoco.mjtBias.mjBIAS_SO3)):
            # A servo's gear would move its set point too; only its strength should change.
            for field in (model.actuator_gainprm, model.actuator_biasprm, model.actuator_forcerange):
                field[motor] *= factor
        else:
            model.actuator_gear[model.actuator_outadr[motor] :][: model.actuator_outnum[motor]] *= factor


def _scale_friction(model: mujoco.MjModel, part: str, factor: float) -> None:
    if part == WHOLE_MODEL:
        model.geom_friction[:] *= factor
        model.pair_friction[:] *= factor
        return
    names = [(model.geom(geom).name, model.body(body).name) for geom, body in enumerate(model.geom_bodyid)]
    require_choice("body or geom", part, {name for pair in names for name in pair if name})
    geoms = [geom for geom, pair in enumerate(names) if part in pair]
    pairs = np.isin(model.pair_geom1, geoms) | np.isin(model.pair_geom2, geoms)
    model.pair_friction[pairs] *= factor
    touching = [_take_over_contacts(model, geom, factor) for geom in geoms]
    _require_effect(np.append(pairs, touching), part, "contact")


def _take_over_contacts(model: mujoco.MjModel, geom: int, factor: float) -> bool:
    """Scale the friction that `geom` really meets; return False if it touches nothing.

    MuJoCo mixes the friction of two geoms unless one has priority. Priority brings that geom's softness and
    contact dimensions too, so it first takes on the values of its main contact: the ground's, if it can touch that.
    """
    collides = (model.geom_contype & model.geom_conaffinity[geom]) | (model.geom_conaffinity & model.geom_contype[geom])
    welds = model.body_weldid[model.geom_bodyid]
    partners = np.flatnonzero((collides != 0) & (welds != welds[geom]))
    if not partners.size:
        return False
    partner = max(partners, key=lambda other: (welds[other] == 0, model.geom_friction[other, 0]))
    both = [geom, int(partner)]
    deciding = [index for index in both if model.geom_priority[index] == model.geom_priority[both].max()]
    model.geom_friction[geom] = factor * _mixed_friction(model, model.geom_friction[deciding])
    model.geom_condim[geom] = model.geom_condim[deciding].max()
    model.geom_solref[geom], model.geom_solimp[geom] = _mixed_softness(model, deciding)
    model.geom_priority[geom] = model.geom_priority[partners].max() + 1
    return True


def _mixed_friction(model: mujoco.MjModel, frictions: np.ndarray) -> np.ndarray:
    if model.opt.fricmix == int(mujoco.mjtFricMix.mjFRICMIX_GEOMETRIC):
        return frictions.prod(axis=0) ** (1 / len(frictions))
    return frictions.min(axis=0) if model.opt.fricmix == int(mujoco.mjtFricMix.mjFRICMIX_MIN) else frictions.max(axis=0)


def _mixed_softness(model: mujoco.MjModel, geoms: list[int]) -> tuple[np.ndarray, np.ndarray]:
    """Return the solref and solimp of their contact, from two balls that overlap and have their values."""
    pair = mujoco.MjModel.from_xml_string(TOUCHING)
    pair.opt.solmix = model.opt.solmix
    pair.geom_solref[:], pair.geom_solimp[:] = model.geom_solref[geoms], model.geom_solimp[geoms]
    mujoco.mj_fwdPosition(pair, data := mujoco.MjData(pair))
    return data.contact.solref[0].copy(), data.contact.solimp[0].copy()


def _joints(model: mujoco.MjModel, part: str) -> list[int]:
    return _select("joint", part, [model.joint(index).name for index in range(model.njnt)])


def _select(kind: str, part: str, names: list[str]) -> list[int]:
    if part != WHOLE_MODEL:
        require_choice(kind, part, {name for name in names if name})
    return [index for index, name in enumerate(names) if part in (name, WHOLE_MODEL)]


def _require_effect(values: np.ndarray, part: str, quantity: str) -> None:
    if not values.any():
        owner = "The model" if part == WHOLE_MODEL else repr(part)
        raise FerryError(f"{owner} has no {quantity}, so this shift would change nothing. Remove it or name a part.")


PART_SHIFTS: dict[str, Callable[[mujoco.MjModel, str, float], None]] = {
    "mass_scale": _scale_mass,
    "friction_scale": _scale_friction,
    "armature": _set_armature,
    "damping_scale": _scale_damping,
    "gear_scale": _scale_gear,
    "joint_range_scale": _scale_joint_range,
}
