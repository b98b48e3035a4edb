"""What every stage command is told."""

import shlex
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import tyro

from ferry.base.errors import FerryError

STAGE_NAMES = ("train-source", "collect-data", "translate", "evaluate")
TaskName = Annotated[tyro.conf.Positional[str], tyro.conf.arg(metavar="TASK")]
UNSTATED_DEFAULT = tyro.conf.arg(help_behavior_hint="")
"""For an option whose help text gives the default, in place of "(default: None)"."""


@dataclass(frozen=True)
class Request:
    task: TaskName
    """A built-in task (see `ferry tasks`), or the path of a TOML file."""
    out: Annotated[Path | None, UNSTATED_DEFAULT] = None
    """The run folder. By default, runs/<task>/seed-<n>, or runs/<task>/<method>/seed-<n> for a rival."""
    seed: int = 0
    """The same seed repeats a run exactly on the same CPU."""
    device: str = "auto"
    """Where networks run: cpu, cuda, cuda:N, or auto for a GPU in the work that gains from one."""
    method: Annotated[str | None, UNSTATED_DEFAULT] = None
    """ferry (the default), dcc, direct, unadapted, randomized, finetune, scratch, mpc, an offline learner such as
    td3-bc, or your own module:function."""
    overwrite: bool = False
    """Start afresh in the folder of another run or method. Its results move to replaced/."""
    allow_motion: bool = False
    """Let it move a target with hardware = true. Without this, it only says how long that would take."""

    def __post_init__(self) -> None:
        if self.seed < 0:
            raise FerryError(f"--seed is {self.seed}. Give 0 or more.")

    def folder(self, task_name: str, rival: str | None) -> Path:
        default = Path("runs", task_name, (rival or "").replace(":", "-"), f"seed-{self.seed}")
        return self.out.expanduser() if self.out else default

    def next_step(self, stage: str, folder: Path) -> str:
        later = STAGE_NAMES[STAGE_NAMES.index(stage) + 1 :]
        return f"Next: {self.command(later[0])}" if later else f"Next: open {folder / 'report.html'}"

    def command(self, stage: str) -> str:
        """Return the command line that runs `stage` on this same run."""
        words = ["ferry", stage, self.task]
        for name in ("out", "seed", "device", "method"):
            if getattr(self, name) != getattr(Request, name):
                words += [f"--{name}", str(getattr(self, name))]
        return shlex.join(words)
