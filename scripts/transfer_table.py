"""Run built-in tasks through the command line, keep a row for each run in a CSV file, and print the table."""

import csv
import io
import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor, as_completed
from pathlib import Path
from statistics import fmean
from typing import Any

import tyro

from ferry.base.files import read_json, remove, write_text
from ferry.pipeline.catalogue import built_in_tasks
from ferry.pipeline.run_folder import STAGE_NAMES
from ferry.report.summary import POLICIES, number

Row = dict[str, Any]


def main(
    tasks: tuple[str, ...] = tuple(built_in_tasks()),
    seeds: tuple[int, ...] = (0, 1, 2),
    workers: int = 2,
    raw: Path = Path("results/transfer.csv"),
    print_only: bool = False,
) -> None:
    """Make the table of transfer results.

    Args:
        tasks: The tasks to run. Rows of other tasks and seeds stay in the file.
        seeds: The seeds to run.
        workers: Runs at a time; each takes one core.
        raw: The CSV file.
        print_only: Print the table from the file, and run nothing.
    """
    stored = csv.DictReader(raw.read_text().splitlines()) if raw.exists() else []
    rows = {(row["task"], int(row["seed"])): row for row in stored}
    with ThreadPoolExecutor(workers) as pool:
        jobs = [] if print_only else [pool.submit(measure, task, seed) for task in tasks for seed in seeds]
        for job in as_completed(jobs):
            row = job.result()
            rows[row["task"], row["seed"]] = row
            print(row, file=sys.stderr)
            write_rows(raw, [rows[key] for key in sorted(rows)])
    print(table([rows[key] for key in sorted(rows)]))


def measure(task: str, seed: int) -> Row:
    folder = Path("runs/table") / task / f"seed-{seed}"
    remove(folder)  # A skipped stage would give a false time. Sources still come from the cache.
    costs = {stage: run_stage(stage, task, seed, str(folder)) for stage in STAGE_NAMES}
    report = read_json(folder / "report.json")
    row = {"task": task, "seed": seed}
    for name, result in report["results"].items():
        row[f"{name}_return"] = round(result["return"]["mean"], 1)
        row[f"{name}_success"] = result["success"]["mean"] if result["success"] else ""
    return row | {
        "predicted_return": round(report["predicted_return"], 1),
        "verdict": report["verdict"],
        "chosen": report["chosen"],
        "target_steps": report["target_steps"],
        "translate_seconds": costs["translate"][0],
        "translate_mebibytes": costs["translate"][1],
    }


def run_stage(stage: str, task: str, seed: int, folder: str) -> tuple[int, int]:
    """Return the command's wall time in seconds and its peak memory in MiB."""
    command = [sys.executable, "-m", "ferry", stage, task, "--seed", str(seed), "--out", folder]
    command += ["--videos", "0"] if stage == "evaluate" else []
    start = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as process:
        assert process.stdout is not None
        printed = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"{' '.join(command)} failed:\n{printed}")
    return round(time.perf_counter() - start), usage.ru_maxrss // (2**20 if sys.platform == "darwin" else 2**10)


def write_rows(path: Path, rows: list[Row]) -> None:
    text = io.StringIO()
    writer = csv.DictWriter(text, rows[0], lineterminator="\n")
    writer.writeheader()
    writer.writerows(rows)
    write_text(path, text.getvalue())


def table(rows: list[Row]) -> str:
    lines = [
        "| Task | Source | Direct | Translated | By seed | Share of source | `translate` time | Memory |",
        "|---|---|---|---|---|---|---|---|",
    ]
    for task in dict.fromkeys(row["task"] for row in rows):
        lines.append(f"| {' | '.join(cells([row for row in rows if row['task'] == task]))} |")
    return "\n".join(lines)


def cells(rows: list[Row]) -> list[str]:
    """Summarise one task's runs, by success where it has one and by return otherwise."""

    def column(name: str) -> list[float]:
        return [float(row[name]) for row in rows]

    has_success = rows[0]["source_success"] != ""
    metric, show = ("success", "{:.0%}".format) if has_success else ("return", number)
    return [
        f"`{rows[0]['task']}`" + (" (success)" if has_success else ""),
        *(show(fmean(column(f"{name}_{metric}"))) for name in POLICIES),
        "; ".join(map(show, column(f"translated_{metric}"))),
        f"{fmean(column('translated_return')) / fmean(column('source_return')):.0%}",
        f"{max(column('translate_seconds')):.0f} s",
        f"{max(column('translate_mebibytes')):.0f} MiB",
    ]


if __name__ == "__main__":
    tyro.cli(main)
