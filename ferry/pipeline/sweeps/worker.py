"""One run in a process of its own, so that a crash of its environment takes no other with it."""

import json
import os
import subprocess
import sys
from dataclasses import asdict, dataclass
from pathlib import Path

from ferry.base.errors import FerryError
from ferry.pipeline.request import Request
from ferry.pipeline.sweeps.plan import Job

LOG = "sweep.log"
ATTEMPTS = 3
QUOTED_CHARACTERS = 1000
ERROR_MARK = "error: "


@dataclass(frozen=True)
class Order:
    job: Job
    stages: tuple[str, ...]
    device: str
    videos: int


def carry_out(order: Order, folder: Path, out: Path, cache: Path | None = None) -> str | None:
    """Run it into `out`, with its task found from `folder`. Return why it failed, if it did."""
    out.mkdir(parents=True, exist_ok=True)
    command = [sys.executable, "-m", __name__, str(folder), str(out)]
    # Each run keeps to its one core.
    environment = {"OMP_NUM_THREADS": "1"} | os.environ | ({"FERRY_CACHE": str(cache)} if cache else {})
    for _ in range(ATTEMPTS):
        with (out / LOG).open("wb") as log:
            given = json.dumps(asdict(order), default=str).encode()
            status = subprocess.run(command, input=given, stdout=log, stderr=log, env=environment).returncode
        if status != -9:  # Only a kill from outside says nothing about the run itself.
            break
    if not status:
        return None
    printed = (out / LOG).read_text("utf-8", "replace")
    if status == 1 and f"\n{ERROR_MARK}" in printed:
        return printed.rpartition(f"\n{ERROR_MARK}")[2].strip()[:QUOTED_CHARACTERS]
    return (
        f"Its process ended with status {status}, after: {printed.strip()[-QUOTED_CHARACTERS:].rpartition(chr(10))[2]}"
    )


def main(folder: str, out: str) -> None:
    from ferry.pipeline.stages import execute

    given = json.load(sys.stdin)
    job = Job(**given["job"])
    try:
        request = Request(job.task, Path(out), job.seed, given["device"], job.method)
        execute(request, job.load(Path(folder)), tuple(given["stages"]), {"videos": given["videos"]})
    except (FerryError, OSError) as error:
        sys.exit(f"\n{ERROR_MARK}{error}")


if __name__ == "__main__":
    main(*sys.argv[1:])
