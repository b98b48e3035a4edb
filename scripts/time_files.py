"""Time loading a million transitions, and a step of exported policies. Write results/files.csv."""

import csv
import io
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import h5py
import numpy as np
import tyro

import ferry
from ferry.base.files import write_text
from ferry.models.imports.onnx_file import OnnxPolicy

RAW = Path("results/files.csv")
ROWS, READINGS, ACTIONS, EPISODE_STEPS = 1_000_000, 17, 6, 1000
TIMED_STEPS = 2000
LOAD = """
import sys, time
start = time.perf_counter()
import ferry
data = ferry.load_dataset(sys.argv[1])
seconds, peak = time.perf_counter() - start, open("/proc/self/status").read().partition("VmHWM:")[2].split()[0]
print(seconds, int(peak) // 1024, sum(column.nbytes for column in data.columns().values()) // 2**20)
"""


def main(runs: tyro.conf.Positional[tuple[Path, ...]]) -> None:
    """Measure on Linux.

    Args:
        runs: Finished run folders whose policies to export.
    """
    rows = [["what", "seconds", "peak_mebibytes", "data_mebibytes"]]
    with tempfile.TemporaryDirectory() as scratch:
        for name, path in write_datasets(Path(scratch)).items():
            seconds, *sizes = subprocess.check_output([sys.executable, "-c", LOAD, path], text=True).split()
            rows.append([f"load {name}", f"{float(seconds):.2f}", *sizes])
        rows += [[f"step {run.name}", f"{step_seconds(run, Path(scratch)):.6f}", "", ""] for run in runs]
    csv.writer(text := io.StringIO(), lineterminator="\n").writerows(rows)
    write_text(RAW, text.getvalue())
    print(text.getvalue())


def write_datasets(folder: Path) -> dict[str, Path]:
    generator = np.random.default_rng(0)
    with h5py.File(folder / "bare.hdf5", "w") as file:
        for name, shape in (("observations", (ROWS, READINGS)), ("actions", (ROWS, ACTIONS)), ("rewards", ROWS)):
            file[name] = generator.standard_normal(shape, np.float32)
        file["timeouts"] = np.arange(1, ROWS + 1) % EPISODE_STEPS == 0
    for kind in ("ferry", "d4rl", "minari"):
        ferry.convert_dataset(folder / "bare.hdf5", folder / kind, format=kind)
    return {"d4rl without successors": folder / "bare.hdf5"} | {
        kind: folder / kind for kind in ("d4rl", "ferry", "minari")
    }


def step_seconds(run: Path, folder: Path) -> float:
    """Return the median time from an observation to an action, on one thread."""
    spaces = ferry.load_policy(run / "translated").spaces
    exported = OnnxPolicy(ferry.export(run, folder / "policy.onnx", force=True), spaces)
    data, times = ferry.load_dataset(run / "data/rounds.h5"), []
    readings = data.as_stored().observations
    for row in range(min(TIMED_STEPS, len(data))):
        observation = spaces.unflatten(readings[row], None if data.frames is None else data.frames[row])
        start = time.perf_counter()
        exported(observation)
        times.append(time.perf_counter() - start)
    return float(np.median(times))


if __name__ == "__main__":
    tyro.cli(main)
