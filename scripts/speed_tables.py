"""The tables of results/bench.csv, scaling.csv, gpu.csv and kills.csv."""

from statistics import median

import bench
import gpu
import kills
import scaling
from raw import Row, markdown

from ferry.report.summary import number

OURS = bench.OURS


def rows(work: str, task: str, side: str) -> list[Row]:
    return [row for job, row in bench.RAW.read().items() if job[:3] == (work, task, side)]


def figure(work: str, task: str, side: str, key: str = "seconds") -> float:
    return float(rows(work, task, side)[0][key])


def arrival(row: Row, goal: float) -> float:
    """Return the seconds that it took to reach `goal`, if it did."""
    return float(row["seconds"]) if float(row["best_return"]) >= goal else float("inf")


def td3_races() -> str:
    lines = []
    for task, goal in bench.GOALS.items():
        ours = rows("learning", task, OURS)
        times, env = [arrival(row, goal) for row in ours], f"{ours[0]['env']} to {goal:,}"
        lines.append([env, "ferry, by seed", "; ".join(map(number, times)), ""])
        for side in (bench.PUBLISHED_PEER, *bench.MATCHED_PEERS):
            for row in rows("learning", task, side):
                seconds, best = float(row["total_seconds"]), float(row["best_return"])
                stopped = f", stopped at a best of {number(best)}" * (best < goal)
                ratio = "more than " * (best < goal) + f"{seconds / median(times):.1f}"
                lines.append([env, side, number(seconds) + stopped, ratio])
    return markdown(["Goal", "TD3 of", "Seconds", "ferry's median is faster by"], lines)


def collecting() -> str:
    cases = {
        "States": ("states", "cheetah-armature", OURS),
        "MuJoCo's physics alone, as a bound": ("states", "cheetah-armature", "physics alone"),
        f"{bench.FRAME_SIZE} px frames": ("frames", "cheetah-pixels", OURS),
    }
    lines = []
    for name, (work, task, side) in cases.items():
        ours, theirs = (figure(work, task, each, "per_second") for each in (side, "gymnasium"))
        lines.append([name, f"{ours:,.0f}", f"{theirs:,.0f}", f"{ours / theirs:.1f}"])
    return markdown(["Steps a second", "`collect-data`", "Gymnasium", "Times faster"], lines)


def translating() -> str:
    lines = []
    for task in bench.RIVALLED:
        (theirs,), (ours,) = (rows("translating", task, side) for side in ("dcc", OURS))
        goal, seconds = float(theirs["best_return"]), float(theirs["seconds"])
        passed = arrival(ours, goal)
        outcome = [number(passed), f"{seconds / passed:.1f}"] if passed < float("inf") else ["never", "none"]
        lines.append([f"`{task}`", number(goal), number(seconds), *outcome, number(float(ours["total_seconds"]))])
    header = ["Task", "`dcc`'s return", "Its seconds", "ferry passes it at", "Times faster", "ferry ends at"]
    return markdown(header, lines)


def waiting() -> str:
    def gain(task: str) -> float:
        return figure("sweeping", task, "1") / figure("sweeping", task, "2")

    lines = [
        *([f"`ferry {command}`", f"{figure('starting', command, OURS):.2f} s"] for command in ("--help", "tasks")),
        ["`make demo` after the install, with an empty cache", f"{figure('demo', 'sawyer-push', OURS):.0f} s"],
        ["A sweep's throughput on two workers, against one", f"{gain('sweep'):.2f} times"],
        ["The same for plain arithmetic, this machine's limit", f"{gain('arithmetic'):.2f} times"],
    ]
    return markdown(["On two cores", "Measured"], lines)


def growth() -> str:
    found = scaling.RAW.read()
    lines = (
        [
            f"`{command}`" if words else command,
            *(
                " to ".join(number(float(found[scaling.Job(command, size)][key])) for size in scaling.SIZES)
                for key in ("seconds", "mebibytes")
            ),
        ]
        for command, words in scaling.COMMANDS.items()
    )
    return markdown(["Command", "Seconds, from one size to ten times that", "Peak MiB"], lines)


def gpu_paces() -> str:
    found = gpu.RAW.read()
    lines = (
        [work, *(f"{int(found[gpu.Job(work, device)]['per_second']):,}" for device in ("cuda", "cpu"))]
        for work in gpu.LEARNING
    )
    return markdown(["HalfCheetah, steps or updates a second", "GPU", "One core"], lines)


def gpu_translations() -> str:
    lines = (
        [
            job.work,
            job.device,
            row["seconds"] + (f", {seeing} of them on images" if (seeing := row.get("seeing_seconds")) else ""),
            *(f"{int(row[key]):,}" for key in ("source_return", "translated_return")),
        ]
        for job, row in gpu.RAW.read().items()
        if job.work in gpu.TRANSLATING
    )
    return markdown(["Task", "Device", "Seconds of `translate`", "Source", "ferry"], lines)


def killed() -> str:
    found = kills.RAW.read().values()
    return f"{sum(row['same'] == 'True' for row in found)} of {len(found)} killed runs came through, bit for bit."


TABLES = (td3_races, collecting, translating, waiting, growth, gpu_paces, gpu_translations, killed)
