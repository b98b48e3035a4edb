"""Other bodies, made by editing an environment's own model."""

import math
import tempfile
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import mujoco

from ferry.base.errors import FerryError, explained, require_choice
from ferry.domains.loading import innermost
from ferry.domains.settings import Limb


@contextmanager
def with_limbs(env: Any, limbs: list[Limb]) -> Iterator[Path]:
    """Yield a temporary copy of the model file, with `limbs` added. The nth limb's names start with `copy<n>_`."""
    original = getattr(innermost(env), "fullpath", None)
    if original is None:
        raise FerryError(
            "target.shift.extra_limbs needs an environment that is built on Gymnasium's MujocoEnv and takes xml_file. "
            "Otherwise, add the limb to your own model."
        )
    with (
        explained("Cannot add target.shift.extra_limbs to the model", "Add the limb to a model file of your own."),
        warnings.catch_warnings(action="ignore"),
    ):
        spec = mujoco.MjSpec.from_file(original)
        for number, limb in enumerate(limbs, 1):
            _attach(spec, limb, f"copy{number}_")
        # The new file lies elsewhere, and must still find the original's assets.
        spec.meshdir, spec.texturedir = (str(Path(original).parent / name) for name in (spec.meshdir, spec.texturedir))
        spec.compile()
        text = spec.to_xml()
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "model.xml"
        path.write_text(text, encoding="utf-8")
        yield path


def _attach(spec: mujoco.MjSpec, limb: Limb, prefix: str) -> None:
    names = [body.name for body in spec.bodies[1:] if body.name]
    donor = spec.copy()
    body = donor.body(require_choice("body", limb.like, names))
    parent = spec.body(require_choice("body", limb.parent, names)) if limb.parent else spec.body(limb.like).parent
    if limb.offset:
        body.pos = limb.offset
    half = math.radians(limb.turn) / 2
    parent.add_frame(quat=[math.cos(half), 0, 0, math.sin(half)]).attach_body(body, prefix, "")
