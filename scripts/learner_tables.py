"""The tables of results/race.csv, learners.csv and offline.csv."""

from collections import defaultdict
from statistics import fmean
from typing import Any

import from_logs
import race
import solve
from raw import RawFile, Row, markdown

from ferry.report.normalised import known_returns, normalised_score
from ferry.report.summary import number

MEASURES = {
    "value_error": "largest error of a value",
    "regret": "largest loss against the optimal policy",
    "score": "score",
    "success": "success",
}


def cases(*suites: str, raw: RawFile[Any] = solve.RAW) -> dict[tuple[str, str, str], list[Row]]:
    """Return the seeds' rows for each value of the three columns between the suite and the seed."""
    found = defaultdict(list)
    for job, row in raw.read().items():
        if job.suite in suites:
            found[job[1:-1]].append(row)
    return found


def races(peer_name: str = race.PEER) -> str:
    rows, lines = race.RAW.read(), []
    for job, peer in rows.items():
        ours = [row for each, row in rows.items() if each[:2] == (job.learner, race.OURS)]
        if job.side == peer_name and ours:
            goal, seconds = float(peer["best_return"]), float(peer["seconds"])
            arrived = [float(row["seconds"]) if float(row["best_return"]) >= goal else None for row in ours]
            times = (
                number(each) if each else f"never ({number(float(row['best_return']))} at best)"
                for each, row in zip(arrived, ours, strict=True)
            )
            ratios = (f"{seconds / each:.1f}" if each else "none" for each in arrived)
            lines.append(
                [f"`{job.learner}`", peer["env"], number(goal), number(seconds), *map("; ".join, (times, ratios))]
            )
    return markdown(
        ["Learner", "Task", "The peer's best return", "Its seconds", "ferry's, by seed", "Times faster"], lines
    )


def small() -> str:
    def cell(rows: list[Row]) -> str:
        return "; ".join(
            f"{int(row['steps']) / 1000:.0f}"
            if float(row["return"]) >= solve.solved_return(row["task"])
            else f"never ({row['return']})"
            for row in rows
        )

    found = cases("small")
    names = list(dict.fromkeys(name for each in solve.SMALL.values() for name in each))
    lines = (
        [env, number(solve.solved_return(env)), *(cell(found[env, name, ""]) for name in names)] for env in solve.SMALL
    )
    return markdown(["Task", "Solved at", *(f"`{name}`" for name in names)], lines)


def hindsight() -> str:
    found = cases("hindsight")
    lines = (
        [
            f"`{task}`",
            f"`{name}`",
            f"{int(found[task, name, 'future'][0]['steps']):,}",
            *(
                "; ".join(f"{float(row['success']):.0%}" for row in found[task, name, each])
                for each in ("future", "none")
            ),
        ]
        for task, names in solve.SPARSE.items()
        for name in names
        if found[task, name, "future"]
    )
    return markdown(["Source of", "Learner", "Steps", "Success with hindsight, by seed", "Without"], lines)


def classical() -> str:
    lines = (
        [f"`{env}`", f"`{name}` {variant}".strip(), title, "; ".join(row[key] for row in rows)]
        for (env, name, variant), rows in cases("classical").items()
        for key, title in MEASURES.items()
        if rows[0].get(key)
    )
    return markdown(["Task", "Learner", "Measure", "By seed"], lines)


def offline_races() -> str:
    return races(race.OFFLINE_PEER)


def mean(rows: list[Row], key: str = "return") -> float:
    return fmean(float(row[key]) for row in rows)


def by_seed(rows: list[Row], key: str = "return") -> str:
    return "; ".join(number(float(row[key])) for row in rows)


def longest(rows: list[Row]) -> str:
    return f"{max(float(row['seconds']) for row in rows):.0f}"


def offline() -> str:
    reference = known_returns(from_logs.CHEETAH, {}, None)
    assert reference
    lines = (
        [
            f"`{name}`",
            ", ".join(filter(None, (data, variant))),
            number(mean(rows, "logged_return")),
            number(mean(rows)),
            by_seed(rows),
            f"{normalised_score(mean(rows), reference):.1f}",
            longest(rows),
        ]
        for (name, data, variant), rows in cases("offline", "imitation", raw=from_logs.RAW).items()
    )
    return markdown(["Learner", "Data", "Its mean return", "The policy's", "By seed", "Normalised", "Seconds"], lines)


def planning() -> str:
    lines = (
        [
            env,
            f"{from_logs.PLANNED_STEPS[env]:,}",
            variant,
            by_seed(rows, "planner_return"),
            by_seed(rows),
            longest(rows),
        ]
        for (_, env, variant), rows in cases("planning", raw=from_logs.RAW).items()
    )
    return markdown(["Task", "Steps", "Samples", "The planner, by seed", "The saved network", "Seconds"], lines)


def from_source_logs() -> str:
    lines = (
        [
            row["seed"],
            *(number(float(row[key])) for key in ("return", "direct_return", "translated_return")),
            f"{float(row['translated_return']) / float(row['return']):.0%}",
        ]
        for rows in cases("transfer", raw=from_logs.RAW).values()
        for row in rows
    )
    return markdown(["Seed", "Source", "Direct", "ferry", "Share"], lines)


TABLES = (races, small, hindsight, classical, offline_races, offline, planning, from_source_logs)
