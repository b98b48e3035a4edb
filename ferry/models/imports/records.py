"""Reading a pickle as inert records: nothing that it names is ever imported or called."""

import io
import pickle
from collections import OrderedDict, deque
from typing import Any

import numpy as np

from ferry.base.errors import FerryError

PACKAGES = ("numpy", "gym", "gymnasium", "stable_baselines3", "sb3_contrib")
CONTAINERS = {("collections", "OrderedDict"): OrderedDict, ("collections", "deque"): deque}


class Record:
    """What a call would have been given, and the state that its result would then have got."""

    kind = ""
    arguments: tuple[Any, ...] = ()
    state: Any = None

    def __init__(self, *arguments: Any) -> None:
        self.arguments = arguments

    def __setstate__(self, state: Any) -> None:
        self.state = state


class _Reader(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if (module, name) in CONTAINERS:
            return CONTAINERS[module, name]
        if module.partition(".")[0] not in PACKAGES:
            raise FerryError(
                f"It names {module}.{name}, which is not on ferry's allow-list. "
                "Give the file that Stable-Baselines3 wrote."
            )
        return type(name, (Record,), {"kind": name})


def read_records(content: bytes) -> Any:
    return _Reader(io.BytesIO(content)).load()


def as_array(value: Any) -> np.ndarray:
    """Return the numbers in the record of a NumPy array or scalar, or in a plain value."""
    if not isinstance(value, Record):
        return np.asarray(value)
    if value.kind == "_reconstruct":
        _, shape, dtype, is_fortran, content = value.state
        order = "F" if is_fortran else "C"
    elif value.kind == "_frombuffer":
        content, dtype, shape, order, *_ = value.arguments
    else:
        (dtype, content), shape, order = value.arguments, (), "C"
    plain = np.dtype(dtype.arguments[0]).newbyteorder(dtype.state[1])
    return np.frombuffer(content, plain).reshape(shape, order="F" if order == "F" else "C")
