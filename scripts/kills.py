"""Kill runs at random moments, run each again, and compare it with one that was left alone.

The rows go to results/kills.csv.
"""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np
import tyro
from raw import RawFile, Row, timed

from ferry.base.files import hash_path, write_text
from ferry.pipeline.request import STAGE_NAMES

TASK = """source = { env = "ferry/SawyerPush-v0", steps = 2000, settings = { width = 32, discount = 0.9 } }
target = { env = "ferry/SawyerPush-v0", steps = 900, shift = { action_rotation = 90 } }
collect = { source_transitions = 5000 }
translate = { rounds = 3, effort = 0.04 }
evaluate = { episodes = 20, videos = 0 }"""
RESULTS = ("source", "data", "translated", "rounds", "report.json")


class Job(NamedTuple):
    run: str


RAW = RawFile("kills.csv", [Job(str(number)) for number in range(50)])


def finished(kill_after: float | None = None) -> tuple[Row, list[str | None]]:
    """Return how a run went, and its results' hashes."""
    with TemporaryDirectory() as cache:
        task, out, row = Path(cache, "task.toml"), Path(cache, "run"), Row()
        write_text(task, TASK)
        arguments = ["-m", "ferry", "run", str(task), "--out", str(out), "--device", "cpu"]
        if kill_after:
            variables = os.environ | {"FERRY_CACHE": cache}
            with suppress(subprocess.TimeoutExpired):
                subprocess.run([sys.executable, *arguments], env=variables, capture_output=True, timeout=kill_after)
            left = [name for name in STAGE_NAMES if not (out / f"stages/{name}.json").exists()]
            row = {"killed_after": round(kill_after, 2), "stage": left[0] if left else "finished"}
        try:
            row["seconds"] = timed(*arguments, FERRY_CACHE=cache)["seconds"]
        except SystemExit as failure:
            print(failure)
        return row, [hash_path(out / name) for name in RESULTS]


def measure(seconds: float, expected: list[str | None], job: Job) -> Row:
    row, hashes = finished(seconds * np.random.default_rng(int(job.run)).random())
    return row | {"same": "seconds" in row and hashes == expected}


def main(workers: int = 2, again: bool = False) -> None:
    """Make the runs that the file lacks, or all `again`."""
    whole, expected = finished()
    RAW.fill(RAW.chosen(again), partial(measure, whole["seconds"], expected), ThreadPoolExecutor(workers))
    rows = RAW.read().values()
    print(f"{sum(row['same'] == 'True' for row in rows)} of {len(rows)} came through, bit for bit.")


if __name__ == "__main__":
    tyro.cli(main)
