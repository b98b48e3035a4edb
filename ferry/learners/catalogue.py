"""The learners, by the name that a task file uses."""

from collections.abc import Callable, Iterator

from ferry.learners.ars import ars
from ferry.learners.td3 import td3
from ferry.learners.training import Checkpoint

LEARNERS: dict[str, Callable[..., Iterator[Checkpoint]]] = {"td3": td3, "ars": ars}
