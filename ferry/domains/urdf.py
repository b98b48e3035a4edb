"""A URDF file as a MuJoCo model with motors, meshes and coupled joints."""

import os
from pathlib import Path
from xml.etree import ElementTree

import mujoco

from ferry.base.errors import FerryError, explained

MESH_SUFFIXES = (".stl", ".obj", ".msh")
MOVING = ("revolute", "continuous", "prismatic")
ROTOR_INERTIA = 1e-3
"""For each unit of effort. URDF has no armature, and a light link that is driven without any turns unstable."""


def read_urdf(path: Path, effort: float | None) -> mujoco.MjSpec:
    """Each joint that follows no other gets a torque motor, within its limit or else within `effort`."""
    with explained(f"Cannot read {path}", "Check that it is a URDF file."):
        robot = ElementTree.parse(path).getroot()
    if any("xacro" in element.tag for element in robot.iter()):
        raise FerryError(f"{path} has xacro macros. Expand them first: xacro {path.name} > robot.urdf")
    for link in robot.findall("link"):
        for visual in link.findall("visual"):
            link.remove(visual)
    for mesh in robot.iter("mesh"):
        mesh.set("filename", str(_find_mesh(mesh.get("filename", ""), path)))
    joints = [joint for joint in robot.findall("joint") if joint.get("type") in MOVING]
    mimics = {joint.get("name"): mimic for joint in joints if (mimic := joint.find("mimic")) is not None}
    spec = mujoco.MjSpec.from_string(ElementTree.tostring(robot, "unicode"))
    spec.compiler.balanceinertia, spec.strippath = True, False
    for joint in joints:
        name, limit = joint.get("name"), joint.find("limit")
        if (mimic := mimics.get(name)) is not None:
            coupling = spec.add_equality(
                type=mujoco.mjtEq.mjEQ_JOINT, objtype=mujoco.mjtObj.mjOBJ_JOINT, name1=name, name2=mimic.get("joint")
            )
            coupling.data[:5] = float(mimic.get("offset", 0)), float(mimic.get("multiplier", 1)), 0, 0, 0
            continue
        largest = (0 if limit is None else float(limit.get("effort", 0))) or effort
        if not largest:
            raise FerryError(
                f"In {path}, the joint {name!r} has no effort limit. Add one, or pass effort= to RobotEnv."
            )
        spec.add_actuator(
            name=name, target=name, trntype=mujoco.mjtTrn.mjTRN_JOINT, ctrllimited=True, ctrlrange=[-largest, largest]
        )
        spec.joint(name).armature = ROTOR_INERTIA * largest
    # Neighbouring links overlap at their joint. MuJoCo ignores that, except where the parent is fixed to the world.
    spec.compiler.fusestatic = False
    for body in spec.bodies[1:]:
        for child in body.bodies:
            spec.add_exclude(bodyname1=body.name, bodyname2=child.name)
    return spec


def _find_mesh(name: str, urdf: Path) -> Path:
    """Resolve `package://` against the folders around the file and ROS's search paths."""
    folder = urdf.resolve().parent
    if name.startswith("package://"):
        package, _, inner = name.removeprefix("package://").partition("/")
        searched = [
            Path(each)
            for key in ("ROS_PACKAGE_PATH", "AMENT_PREFIX_PATH")
            for each in os.environ.get(key, "").split(os.pathsep)
            if each
        ]
        around = [folder, *folder.parents]
        places = [root / share / package / inner for root in around + searched for share in ("", "share")]
        # A package's folder is often renamed, or copied without it.
        places += [root / inner for root in around[:3]]
    else:
        places = [folder / name.removeprefix("file://")]
    found = next(filter(Path.is_file, places), None)
    if not found:
        raise FerryError(
            f"Cannot find the mesh {name!r} of {urdf}. Put its folder beside the file, or name its parent in "
            "ROS_PACKAGE_PATH."
        )
    if found.suffix.lower() not in MESH_SUFFIXES:
        raise FerryError(
            f"The collision mesh {found} is in a format that MuJoCo cannot read. Convert it to STL or OBJ."
        )
    return found
