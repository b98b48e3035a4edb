"""The curve of a training run, and the files in which users follow it."""

import csv
import io
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from ferry.base.console import say
from ferry.base.errors import explained
from ferry.base.files import remove, write_text

TABLE, BOARD = "source-training.csv", "tensorboard"
OWN_EVENTS = ".ferry"
"""Ends the names of our files there, since other tools use a folder of that name too."""


class CurvePoint(NamedTuple):
    """Means over a few episodes without exploration. None where the learner or the task has no such figure."""

    steps: int
    progress: int
    """In the learner's own unit: steps, rounds or updates."""
    mean_return: float
    discounted_return: float
    start_value: float | None
    """The learner's own estimate of the discounted return."""
    entropy: float | None
    success_rate: float | None


def summary_writer() -> Any:
    with explained("--tensorboard needs TensorBoard", "Install it with: pip install 'policy-ferry[tensorboard]'"):
        from torch.utils.tensorboard import SummaryWriter
    return SummaryWriter


class Progress:
    """Writes a curve into `folder` as it grows: as CSV, and for TensorBoard if asked."""

    def __init__(self, folder: Path, tensorboard: bool) -> None:
        self._folder, self._tensorboard, self._shown = folder, tensorboard, 0
        for stale in (folder / TABLE, *(folder / BOARD).glob(f"*{OWN_EVENTS}")):
            remove(stale)

    def show(self, curve: Sequence[CurvePoint]) -> None:
        if not curve:
            return
        csv.writer(text := io.StringIO(), lineterminator="\n").writerows([CurvePoint._fields, *curve])
        write_text(self._folder / TABLE, text.getvalue())
        if self._tensorboard and curve[self._shown :]:
            with summary_writer()(self._folder / BOARD, filename_suffix=OWN_EVENTS) as writer:
                for point in curve[self._shown :]:
                    for name, value in list(point._asdict().items())[2:]:
                        if value is not None:
                            writer.add_scalar(name, value, point.progress)
        if not self._shown:
            say(f"The learning curve is in {self._folder / TABLE}")
        self._shown = len(curve)
