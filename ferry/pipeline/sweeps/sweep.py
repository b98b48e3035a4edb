"""`ferry sweep`: train each source once, run the rest, and compare them."""

import os
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from ferry.base.console import progress_bar, say
from ferry.base.errors import FerryError
from ferry.base.files import read_json, sole_use
from ferry.base.settings import read_toml
from ferry.pipeline.request import STAGE_NAMES
from ferry.pipeline.run_folder import REPORT, RunFolder
from ferry.pipeline.sweeps.cluster import connected
from ferry.pipeline.sweeps.plan import Job, SweepSettings, plan
from ferry.pipeline.sweeps.worker import LOG, Order, carry_out
from ferry.report.comparison import PAGE, Entry, write_comparison
from ferry.transfer.verdict import Scale

MOST_IN_FLIGHT = 256
"""Runs that a cluster is given at a time."""

Worker = Callable[[Order, Path, Path], str | None]
"""Takes an order, its run folder and a folder for its source's cache. Returns why it failed, if it did."""


def sweep(
    given: Path | Mapping[str, Any], out: Path | None, workers: int | None, ray: str | None, device: str, videos: int
) -> list[dict[str, Any]]:
    """Return a row for each run, failed ones too."""
    if workers is not None and (workers < 1 or ray):
        raise FerryError("--workers is the number of local processes. Give 1 or more, or with --ray leave it out.")
    if isinstance(given, Path) and not given.is_file():
        raise FerryError(f"There is no sweep file at {given}. Write one with tasks = [...], or check the path.")
    name, folder = (given.stem, given.resolve().parent) if isinstance(given, Path) else ("sweep", Path.cwd())
    tables = read_toml(given) if isinstance(given, Path) else given
    jobs, out = plan(SweepSettings.parse(tables, f"The sweep {name}"), folder), (out or Path("runs/sweeps", name))
    sources = {job.place: job.source_name(folder) for job in jobs}
    failures: dict[Path, str | None] = {}
    with sole_use(out), _workers(ray, folder, out.resolve()) as work:
        pool = ThreadPoolExecutor(MOST_IN_FLIGHT if ray else workers or _cores())

        def do(job: Job, stages: tuple[str, ...]) -> str | None:
            home = out.resolve() / "sources" / sources[job.place]
            return work(Order(job, stages, device, videos), out.resolve() / "runs" / job.place, home)

        def train(source: str) -> dict[Path, str]:
            """Return the failures. A run may fail here for its target's sake, so the next one then has a try."""
            failed = {}
            for job in (job for job in jobs if sources[job.place] == source):
                if not (failure := do(job, STAGE_NAMES[:1])):
                    break
                failed[job.place] = failure
            return failed

        def run(job: Job) -> str | None:
            # Every source is ahead of every run in the pool's queue, so this never waits for one that has not begun.
            return trained[sources[job.place]].result().get(job.place) or do(job, STAGE_NAMES)

        trained = {source: pool.submit(train, source) for source in dict.fromkeys(sources.values())}
        running = {pool.submit(run, job): job for job in jobs}
        try:
            with progress_bar("sweep", len(jobs), "run") as bar:
                for future in as_completed(running):
                    place = running[future].place
                    failures[place] = future.result()
                    say(f"{place}: " + (f"failed. {failures[place]}" if failures[place] else "done."))
                    bar.update()
        finally:
            pool.shutdown(wait=False, cancel_futures=True)
        rows = write_comparison(out, name, [_entry(job, out, failures[job.place]) for job in jobs])
    failed = sum(map(bool, failures.values()))
    say(f"{len(jobs) - failed} of {len(jobs)} runs finished." + f" Each folder has a {LOG}." * bool(failed))
    say(f"Next: open {out / PAGE}")
    return rows


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@contextmanager
def _workers(ray: str | None, folder: Path, out: Path) -> Iterator[Worker]:
    if ray:
        with connected(ray, folder, out) as cluster:
            yield cluster.carry_out
    else:
        yield lambda order, run, cache: carry_out(order, folder, run)


def _entry(job: Job, out: Path, failure: str | None) -> Entry:
    place = Path("runs", job.place)
    known = job.task, job.method, job.variant, job.seed, place
    if failure:
        return Entry(*known, failure)
    report, records = (
        read_json(out / place / REPORT),
        [RunFolder(out / place).record(name) or {} for name in STAGE_NAMES],
    )
    trained, result = records[0]["results"], report["results"]["translated"]
    scale = Scale(trained["random_return"], trained["source_return"], trained["episode_steps"])
    score = result and scale.score(result["return"]["mean"], report["evidence"]["episode_steps"])
    return Entry(*known, None, report, score, records[2]["seconds"])
