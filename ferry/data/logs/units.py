"""The units that robots' readings and commands come in."""

import math
import re

from ferry.base.errors import FerryError

_DEGREE, _TURN = math.pi / 180, 2 * math.pi
_SIZES = {
    "rad": {
        "rad": 1,
        "radian": 1,
        "radians": 1,
        "mrad": 1e-3,
        "deg": _DEGREE,
        "degree": _DEGREE,
        "degrees": _DEGREE,
        "°": _DEGREE,
        "rev": _TURN,
    },
    "m": {"m": 1, "cm": 0.01, "mm": 1e-3, "km": 1e3, "in": 0.0254, "ft": 0.3048},
    "s": {"s": 1, "sec": 1, "seconds": 1, "ms": 1e-3, "us": 1e-6, "µs": 1e-6, "ns": 1e-9, "min": 60, "h": 3600},
    "N": {"n": 1, "kn": 1e3},
    "Nm": {"nm": 1, "n.m": 1, "n*m": 1, "n·m": 1, "n m": 1, "ncm": 0.01, "nmm": 1e-3},
}
_SIMPLE = {name: (kind, size) for kind, sizes in _SIZES.items() for name, size in sizes.items()}
_SHORT = {"rpm": "rev/min", "dps": "deg/s", "mps": "m/s"}


def in_si(unit: str) -> tuple[str, float]:
    """Return the SI unit of the same kind, and how many of those `unit` is. An unknown unit is its own kind."""
    spelled = _SHORT.get(unit.lower(), unit.lower())
    found = re.fullmatch(r"([^/]+?)\s*(?:/\s*(\w+?)(\^2|2|²)?)?", spelled)
    if not found or found[1] not in _SIMPLE or _SIMPLE.get(found[2] or "s", "?")[0] != "s":
        return spelled, 1.0
    (kind, size), power = _SIMPLE[found[1]], bool(found[2]) + bool(found[3])
    return kind + ("", "/s", "/s^2")[power], size / _SIMPLE[found[2] or "s"][1] ** power


def is_unit(text: str) -> bool:
    return in_si(text)[0].partition("/")[0] in _SIZES


def conversion(column: str, have: str | None, want: str | None) -> float:
    """Return what to multiply the column by. One that states no unit is taken to have the wanted one."""
    if not have:
        return 1.0
    kind, size = in_si(have)
    if not want and size != 1:
        raise FerryError(
            f"{column!r} is in {have}, and the unit that it should have is unknown. State that one (an environment's "
            f'in observation_units or action_units), or declare units = {{ "{column}" = "" }} to take it as it is.'
        )
    wanted_kind, wanted_size = in_si(want or have)
    if kind != wanted_kind:
        raise FerryError(
            f"{column!r} is in {have}, which cannot be converted to {want}. Check the column, or declare its units."
        )
    return size / wanted_size
