"""Time every command on a robot that nothing was tuned for, at one size and at ten times that.

The rows go to results/scaling.csv. The larger size has the default transitions, target steps and episodes.
"""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import tyro
from raw import RawFile, Row, timed

from ferry.base.files import remove, write_text

TASK = """
source = {{ env = "Humanoid-v5", steps = {steps} }}
target = {{ env = "Humanoid-v5", steps = {budget}, shift = {{ mass_scale = {{ torso = 1.5 }} }} }}
collect = {{ source_transitions = {transitions} }}
translate = {{ effort = {effort}, rounds = 6 }}
evaluate = {{ episodes = {episodes}, videos = 1 }}
"""
SIZES = ("1", "10")
ACTING = """import ferry, sys
policy, data = ferry.load_policy(sys.argv[1]), ferry.load_dataset(sys.argv[2])
for observation in data.observations:
    policy(observation)"""
COMMANDS = {
    "init": "init Humanoid-v5 --out {folder}/new.toml",
    "check": "check {task}",
    **{
        stage: stage + " {task} --out {run} --device cpu"
        for stage in ("train-source", "collect-data", "translate", "evaluate", "run")
    },
    "export": "export {run} --force",
    "data info": "data info {data}",
    "data convert": "data convert {data} {folder}/other.hdf5",
    "data mix": "data mix {data} {data} --out {folder}/mixed.h5",
    "load_policy, load_dataset and an action for each row": "",
}


class Job(NamedTuple):
    command: str
    size: str


RAW = RawFile("scaling.csv", [Job(command, size) for size in SIZES for command in COMMANDS])


def measure(job: Job) -> Row:
    folder, size = Path("runs/table", f"scaling-{job.size}").resolve(), int(job.size)
    task, run, data = folder / "task.toml", folder / "run", folder / "run/data/source.h5"
    if job.command == "init":
        remove(folder)
        sizes = {"steps": 10_000, "budget": 2000, "transitions": 10_000, "effort": 0.1, "episodes": 5}
        write_text(task, TASK.format(**{name: size * each for name, each in sizes.items()}))
    words = [word.format(folder=folder, task=task, run=run, data=data) for word in COMMANDS[job.command].split()]
    arguments = ["-m", "ferry", *words] if words else ["-c", ACTING, run / "translated", data]
    return timed(*arguments, FERRY_CACHE=str(folder / "cache"))


def main(sizes: tuple[str, ...] = ()) -> None:
    """Each command needs those before it, so a size always runs whole."""
    RAW.fill(RAW.chosen(again=True, size=sizes), measure, ThreadPoolExecutor(1))


if __name__ == "__main__":
    tyro.cli(main)
