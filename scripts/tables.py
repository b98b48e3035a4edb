"""Rewrite the tables in docs/results.md and the README, and the plot, from the raw files in results/."""

import re
from collections.abc import Callable
from pathlib import Path
from statistics import fmean

import learner_tables
import numpy as np
import speed_tables
from matplotlib.figure import Figure
from measure import RAW
from raw import Row, markdown

from ferry.base.files import write_text
from ferry.report.statistics import mean_interval
from ferry.report.summary import number

PAGES = (Path("docs/results.md"), Path("README.md"))
PLOT = Path("docs/steps.png")
CLOSE_TO_SOURCE = 0.9
LARGEST_ERROR = 0.15
NOT_RUN = "not run"
STUDIED, SOURCE_LEARNERS = ("cheetah-armature", "cheetah-three-legs"), ("sac", "ppo")
FILMED, QUADRUPED = [job.task for job in RAW.jobs if job.method == "unadapted"], "quadruped-realistic"

ROWS = list(RAW.read().values())


def select(**wanted: str) -> list[Row]:
    return [row for row in ROWS if all(row[key] == value for key, value in wanted.items())]


def figures(rows: list[Row], policy: str) -> list[float]:
    """Return success rates where the task has them, and returns otherwise."""
    key = f"{policy}_success" if rows[0]["source_success"] else f"{policy}_return"
    return [float(row[key]) for row in rows if row[key]]


def shown(rows: list[Row], value: float) -> str:
    return f"{min(max(value, 0), 1):.0%}" if rows[0]["source_success"] else number(value)


def mean(rows: list[Row], policy: str = "translated") -> str:
    if not rows:
        return NOT_RUN
    return shown(rows, fmean(values)) if (values := figures(rows, policy)) else "cannot run"


def share(rows: list[Row], policy: str = "translated") -> float:
    return fmean(figures(rows, policy) or [0]) / fmean(figures(rows, "source"))


def with_interval(rows: list[Row]) -> str:
    if len(rows) < 2:
        return mean(rows)
    interval = mean_interval(np.array(figures(rows, "translated")))
    return f"**{mean(rows)}** ({shown(rows, interval['low'])} to {shown(rows, interval['high'])})"


def largest(rows: list[Row], key: str) -> str:
    return f"{max(int(row[key]) for row in rows):,}"


def error(row: Row) -> float:
    return (float(row["predicted_return"]) - float(row["translated_return"])) / abs(float(row["source_return"]))


def benchmark_tasks() -> dict[str, list[Row]]:
    return {row["task"]: select(suite="benchmark", task=row["task"]) for row in select(suite="benchmark")}


def label(task: str, rows: list[Row]) -> str:
    return (
        f"`{task}`" + " (success)" * bool(rows[0]["source_success"]) + " †" * (share(rows, "direct") >= CLOSE_TO_SOURCE)
    )


def headline() -> str:
    return markdown(
        ["Task", "Source", "Direct", "DCC", "ferry", "Share of source"],
        (
            [
                label(task, rows),
                mean(rows, "source"),
                mean(rows, "direct"),
                mean(select(suite="dcc", task=task)),
                mean(rows),
                f"{share(rows):.0%}",
            ]
            for task, rows in benchmark_tasks().items()
        ),
    )


def benchmark() -> str:
    return markdown(
        ["Task", "Source", "Direct", "`dcc`", "ferry", "By seed", "Share", "Steps", "Seconds", "MiB"],
        (
            [
                label(task, rows),
                mean(rows, "source"),
                mean(rows, "direct"),
                mean(select(suite="dcc", task=task)),
                with_interval(rows),
                "; ".join(mean([row]) for row in rows),
                f"{share(rows):.0%}",
                *(largest(rows, key) for key in ("target_steps", "translate_seconds", "translate_mebibytes")),
            ]
            for task, rows in benchmark_tasks().items()
        ),
    )


def studied(header: str, variants: dict[str, dict[str, str]]) -> str:
    whole = {"suite": "benchmark", "seed": "0"}
    lines = [
        ["the source policy, in the source", *(mean(select(task=task, **whole), "source") for task in STUDIED)],
        ["`direct`", *(mean(select(task=task, **whole), "direct") for task in STUDIED)],
        *(
            [name, *(mean(select(task=task, **keys)) for task in STUDIED)]
            for name, keys in ({"ferry": whole} | variants).items()
        ),
    ]
    return markdown([header, *(f"`{task}`" for task in STUDIED)], lines)


def rivals() -> str:
    return studied(
        "Method",
        {
            "`dcc`": {"suite": "dcc"},
            "`dcc`, 50,000 steps": {"suite": "rivals", "method": "dcc"},
            "`randomized`": {"method": "randomized"},
            "`finetune` (sees target reward)": {"method": "finetune"},
            "`scratch` (sees target reward)": {"method": "scratch"},
        },
    )


def parts() -> str:
    return studied(
        "Variant", {f"without `{row['without']}`": {"without": row["without"]} for row in select(suite="parts")}
    )


def imported() -> str:
    def line(name: str, **seed: str) -> list[str]:
        own, copied = (select(suite=suite, task="cheetah-armature", **seed) for suite in ("benchmark", "imported"))
        source = fmean(figures(own, "source"))
        carried = (f"{mean(rows)} ({fmean(figures(rows, 'translated')) / source:.0%})" for rows in (own, copied))
        return [name, mean(own, "source"), mean(copied, "source"), *carried]

    lines = [*(line(row["seed"], seed=row["seed"]) for row in select(suite="imported")), line("Mean")]
    return markdown(["Seed", "Source", "Its copy", "Carried with its critic", "Carried from ONNX"], lines)


def sources() -> str:
    lines = (
        [
            f"`{learner}`",
            mean(rows, "source"),
            mean(rows, "direct"),
            mean(rows),
            "; ".join(mean([row]) for row in rows),
            f"{share(rows):.0%}",
        ]
        for learner in SOURCE_LEARNERS
        if (rows := select(suite=f"from-{learner}"))
    )
    return markdown(["Learner", "Source", "Direct", "ferry", "By seed", "Share"], lines)


def cameras() -> str:
    return markdown(
        ["Task, seed 0", "Source", "Before any target data", "ferry", "Without the source's renders", "`dcc`"],
        (
            [
                label(task, rows),
                mean(rows, "source"),
                mean(select(task=task, method="unadapted")),
                mean(rows),
                mean(select(task=task, without="renders")),
                mean(select(suite="dcc", task=task)),
            ]
            for task in FILMED
            if (rows := select(suite="benchmark", task=task, seed="0"))
        ),
    )


def logs() -> str:
    cases = {
        "20,000 steps of the recording policy": "logs-once",
        "three rounds of 5,000": "logs-in-rounds",
        "20,000 steps, untidy": "logs-untidy",
        "20,000 steps without noise": "logs-noise-free",
    }
    lines = (
        [
            name,
            mean(rows, "source"),
            mean(rows, "direct"),
            mean(rows),
            "; ".join(mean([row]) for row in rows),
            f"{share(rows):.0%}",
            "; ".join(f"{error(row):+.0%}" for row in rows),
        ]
        for name, task in cases.items()
        if (rows := select(task=task))
    )
    return markdown(["Logs", "Source", "Direct", "ferry", "By seed", "Share", "Prediction's error"], lines)


def quadruped() -> str:
    def line(name: str, **seed: str) -> list[str]:
        rows, direct = select(suite="benchmark", task=QUADRUPED, **seed), select(suite="sighted", **seed)
        each = ["; ".join(f"{error(row):+.0%}" for row in rows), "; ".join(row["learning_falls"] for row in rows)]
        return [name, mean(rows, "source"), mean(direct, "direct"), mean(rows), f"{share(rows):.0%}", *each]

    seeds = [row["seed"] for row in select(suite="benchmark", task=QUADRUPED)]
    header = ["Seed", "Source", "Direct", "ferry", "Share", "Prediction's error", "Falls and limit hits in learning"]
    return markdown(header, [*(line(seed, seed=seed) for seed in seeds), line("All")])


def rates() -> str:
    ratios = [
        float(row["translated_rate"]) / float(row["source_rate"])
        for row in select(method="ferry")
        if row["source_rate"] and row["chosen"].startswith("refined")
    ]
    span = f"{min(ratios):.2f} to {max(ratios):.2f}"
    return f"In the {len(ratios)} runs that record it, a refined policy's action rate was {span} times the source's."


def verdicts() -> str:
    lines = (
        [
            f"`{row['task']}`",
            *(mean([row], policy) for policy in ("source", "direct", "translated")),
            f"{error(row):+.0%}",
            f"`{row['verdict']}`",
        ]
        for row in select(suite="unseen") + select(suite="hopeless")
    )
    return markdown(["Target", "Source", "Direct", "ferry", "Prediction's error", "Verdict"], lines)


def calibration() -> str:
    rows = select(suite="benchmark") + select(suite="unseen")
    close, poor = [row for row in rows if abs(error(row)) < LARGEST_ERROR], [row for row in rows if share([row]) < 0.5]
    flattered = sum(row["verdict"] == "transferred" for row in poor)
    return (
        f"The prediction was within {LARGEST_ERROR:.0%} of the source's return on {len(close)} of {len(rows)} runs "
        f"({len(close) / len(rows):.0%}).\n"
        f"Runs under half of source: {len(poor)}, of which {flattered} were called `transferred`."
    )


def plot() -> None:
    figure = Figure(figsize=(9, 3.2), layout="constrained")
    for axes, task in zip(figure.subplots(1, len(STUDIED), sharey=True), STUDIED, strict=True):
        rows = select(task=task, seed="0", without="")
        rows = [row for row in rows if not row["suite"].startswith(("imported", "from-"))]
        for method in dict.fromkeys(row["method"] for row in rows):
            points = sorted(
                (int(row["target_steps"]), float(row["translated_return"])) for row in rows if row["method"] == method
            )
            axes.plot(*zip(*points, strict=True), "o-", label=method)
        for policy, style in (("source", "--"), ("direct", ":")) if rows else ():
            axes.axhline(figures(rows, policy)[0], color="grey", linestyle=style, label=policy)
        axes.set(title=task, xlabel="target steps", ylabel="return", xlim=0)
    figure.legend(*axes.get_legend_handles_labels(), loc="outside right center", frameon=False)
    figure.savefig(PLOT, dpi=110)


OF_TRANSFER = (
    headline,
    benchmark,
    rivals,
    parts,
    imported,
    sources,
    cameras,
    logs,
    quadruped,
    rates,
    verdicts,
    calibration,
)
TABLES: dict[str, Callable[[], str]] = {
    each.__name__: each for each in (*OF_TRANSFER, *learner_tables.TABLES, *speed_tables.TABLES)
}

if __name__ == "__main__":
    for page in PAGES:
        marked = r"(<!-- (\w+) -->\n).*?(<!-- end -->)"
        text = re.sub(
            marked,
            lambda found: f"{found[1]}{TABLES[found[2]]()}\n{found[3]}",
            page.read_text("utf-8"),
            flags=re.DOTALL,
        )
        write_text(page, text)
    if select(suite="budgets"):
        plot()
