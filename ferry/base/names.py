"""Names of columns and files, as users write them."""

import re
from collections.abc import Sequence
from fnmatch import fnmatchcase

from ferry.base.errors import FerryError, describe_unknown

NAMELESS = re.compile(r"(observation|action)\[\d+\]")


def matching_columns(patterns: Sequence[str], names: Sequence[str], kind: str = "reading") -> list[int]:
    """Return the places of the names that match any pattern, in any letter case. Each pattern must match some."""
    columns: set[int] = set()
    for pattern in patterns:
        # Names hold brackets, which are no pattern here.
        escaped = pattern.lower().replace("[", "[[]")
        if not (found := {column for column, name in enumerate(names) if fnmatchcase(name.lower(), escaped)}):
            raise FerryError(describe_unknown(kind, pattern, set(names)))
        columns |= found
    return sorted(columns)


def natural_order(name: str) -> list[str | int]:
    """A key that sorts demo_2 before demo_10."""
    return [int(piece) if piece.isdecimal() else piece.lower() for piece in re.split(r"(\d+)", name)]
