"""A CSV file in results/ with one row for each job, which several processes may add to."""

import csv
import io
import os
import resource
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Executor
from pathlib import Path
from typing import Any

from filelock import FileLock

from ferry.base.files import write_text

Row = dict[str, Any]


def markdown(header: Sequence[str], lines: Iterable[Sequence[str]]) -> str:
    return "\n".join(f"| {' | '.join(cells)} |" for cells in [header, ["---"] * len(header), *lines])


def mebibytes(usage: resource.struct_rusage) -> int:
    return usage.ru_maxrss // (2**20 if sys.platform == "darwin" else 2**10)


def timed(*arguments: object, **variables: str) -> Row:
    """Run Python with these arguments and environment variables. Return its wall time and peak memory."""
    command, start = [sys.executable, *map(str, arguments)], time.perf_counter()
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, env=os.environ | variables
    ) as child:
        assert child.stdout
        printed = child.stdout.read().decode()
        _, status, usage = os.wait4(child.pid, 0)
    if status:
        raise SystemExit(f"{' '.join(command)} failed:\n{printed[-2000:]}")
    return {"seconds": round(time.perf_counter() - start, 2), "mebibytes": mebibytes(usage)}


class RawFile[Job: tuple[str, ...]]:
    """`jobs` are named tuples of text, which are the first columns."""

    def __init__(self, name: str, jobs: Sequence[Job]) -> None:
        self._path, self.jobs = Path("results", name), jobs

    def read(self) -> dict[Job, Row]:
        stored = csv.DictReader(self._path.read_text().splitlines()) if self._path.exists() else []
        rows = {tuple(row.values())[: len(self.jobs[0])]: row for row in stored}
        return {job: rows[job] for job in self.jobs if job in rows}

    def chosen(self, again: bool, **wanted: Sequence[str]) -> list[Job]:
        """Return the jobs that lack a row, or all `again`, among those with any values that are `wanted`."""
        done = {} if again else self.read()
        jobs = (job for job in self.jobs if job not in done)
        return [job for job in jobs if all(getattr(job, key) in each for key, each in wanted.items() if each)]

    def fill(self, jobs: Sequence[Job], measure: Callable[[Job], Row], pool: Executor) -> None:
        with pool:
            for future in [pool.submit(self._keep, job, measure) for job in jobs]:
                future.result()

    def _keep(self, job: Job, measure: Callable[[Job], Row]) -> None:
        print(row := job._asdict() | measure(job), file=sys.stderr)  # type: ignore[attr-defined]
        with FileLock("runs/table/.lock"):
            rows, text = self.read() | {job: row}, io.StringIO()
            columns = {key: None for each in (row, *rows.values()) for key in each}
            writer = csv.DictWriter(text, columns, lineterminator="\n")
            writer.writeheader()
            writer.writerows(rows[each] for each in self.jobs if each in rows)
            write_text(self._path, text.getvalue())
