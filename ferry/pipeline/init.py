"""`ferry init`: a commented task file, and for a model file the functions to fill in."""

import json
import os
import re
import shlex
import textwrap
from collections.abc import Sequence
from pathlib import Path

import jinja2
import mujoco

from ferry.base.console import say
from ferry.base.errors import FerryError
from ferry.base.files import locate, write_text
from ferry.base.settings import names_function
from ferry.domains.description import driven_joints, joint_state_names, motor_names
from ferry.domains.domain import Domain, Recipe
from ferry.domains.loading import mujoco_model
from ferry.domains.robot import is_urdf, load_model
from ferry.domains.settings import EnvironmentSettings

MODEL_SUFFIXES = (".xml", ".mjcf", ".urdf", ".xacro")
TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("ferry.pipeline"),
    trim_blocks=True,
    keep_trailing_newline=True,
    undefined=jinja2.StrictUndefined,
)


def init(source: str, out: Path | None) -> Path:
    """`source` is a Gymnasium id, a "module:function", or a model file. `out` is the task file, or its folder."""
    is_model = Path(source).suffix.lower() in MODEL_SUFFIXES and not names_function(source)
    name = re.sub(r"\W+", "-", Path(source).stem if is_model else re.split("[/:]", source)[-1]).lower()
    out = out if out and out.suffix.lower() == ".toml" else (out or Path()) / f"{name}.toml"
    files = _for_model(locate(source, Path(), "model file"), out) if is_model else _for_environment(source, out)
    if taken := [str(path) for path in files if path.exists()]:
        raise FerryError(f"{' and '.join(taken)} would be overwritten. Choose another --out, or remove it first.")
    for path, text in files.items():
        write_text(path, text)
        say(f"Wrote {path}")
    say(f"Next: edit {'them' if is_model else 'it'}, and run: ferry check {shlex.quote(str(out))}")
    return out


def _for_environment(source: str, out: Path) -> dict[Path, str]:
    with Domain(Recipe(EnvironmentSettings(env=source), out.parent.resolve())) as domain:
        spaces, model = domain.spaces, mujoco_model(domain.instances[0].env)
    return {out: _task(source, model, spaces.observation_names, spaces.action_names, None)}


def _for_model(path: Path, out: Path) -> dict[Path, str]:
    # The suffix keeps the module from hiding another, and the prefix makes any name an identifier.
    model, module = load_model(path), re.sub(r"\W", "_", re.sub(r"^(?=\d)", "robot_", out.stem)) + "_task"
    joint = model.joint(next(iter(driven_joints(model).values()), model.njnt - 1))
    goal = float(joint.range @ [0.25, 0.75]) if joint.limited else 0.5
    readings, relative = joint_state_names(model), os.path.relpath(path, out.parent)
    code = TEMPLATES.get_template("robot.py.jinja").render(
        body=_quoted(_last_moving_body(model)),
        joint=_quoted(readings[joint.qposadr[0]]),
        goal=round(goal, 3),
        is_urdf=is_urdf(path),
    )
    return {
        out: _task(f"{module}:make", model, readings, motor_names(model), relative),
        out.with_name(f"{module}.py"): code,
    }


def _task(
    env: str, model: mujoco.MjModel | None, readings: Sequence[str], actions: Sequence[str], model_file: str | None
) -> str:
    lists = (f"{kind}: {', '.join(names)}" for kind, names in (("Readings", readings), ("Actions", actions)))
    return TEMPLATES.get_template("task.toml.jinja").render(
        env=_quoted(env),
        model=model_file and _quoted(model_file),
        is_factory=names_function(env),
        has_physics=bool(model),
        body=_quoted(_last_moving_body(model)) if model else "",
        columns="\n".join(textwrap.fill(each, 110, initial_indent="# ", subsequent_indent="#   ") for each in lists),
    )


def _last_moving_body(model: mujoco.MjModel) -> str:
    return model.body(int(model.jnt_bodyid[-1])).name if model.njnt else ""


def _quoted(text: str) -> str:
    """A JSON string is also one in TOML and in Python."""
    return json.dumps(text, ensure_ascii=False)
