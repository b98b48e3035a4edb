"""Problems that the user can fix."""

import difflib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager


class FerryError(Exception):
    """A problem the user can fix; the command line prints it without a traceback."""


def describe_unknown(kind: str, given: str, choices: Iterable[str]) -> str:
    """Say that `given` is no known `kind`, and what would work."""
    names = sorted(choices)
    close = difflib.get_close_matches(given.lower(), names, n=1)
    hint = f" Did you mean {close[0]!r}?" if close else ""
    return f"Unknown {kind} {given!r}.{hint} Choose from: {', '.join(names) or '(there are none)'}."


def require_choice(kind: str, given: str, choices: Iterable[str]) -> str:
    """Return `given` if it is among `choices`; otherwise raise an error that lists them."""
    names = list(choices)
    if given not in names:
        raise FerryError(describe_unknown(kind, given, names))
    return given


@contextmanager
def explained(problem: str, remedy: str) -> Iterator[None]:
    """Turn any failure of a user's code or file into a FerryError that keeps the cause."""
    try:
        yield
    except FerryError:
        raise
    except Exception as error:
        raise FerryError(f"{problem} ({type(error).__name__}: {error}). {remedy}") from error
