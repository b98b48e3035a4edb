"""A sweep's report: a row for each run, and interquartile means as a page, Markdown and LaTeX."""

import csv
import io
import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from ferry.base.files import write_text
from ferry.report import plots
from ferry.report.page import template
from ferry.report.statistics import middle_mean_interval
from ferry.report.summary import POLICIES, number

PAGE = "report.html"
ALL_TASKS = "all tasks"
HEADER = ("Task", "Method", "Settings", "Runs", "Failed", "Score", "Return", "Success")
LATEX = {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "|": r"\textbar{}"}
LATEX |= {"<": r"\textless{}", ">": r"\textgreater{}", "[": "{[}", "*": "{*}"} | {
    each: f"\\{each}" for each in "&%$#_{}"
}


class Entry(NamedTuple):
    task: str
    method: str
    settings: str
    seed: int
    folder: Path
    """From the sweep's."""
    error: str | None
    report: dict[str, Any] | None = None
    score: float | None = None
    """The translated policy's measured return: 0 is a random policy's in the source, and 1 the source policy's."""
    translate_seconds: float | None = None

    def row(self) -> dict[str, Any]:
        report, row = self.report or {}, self._asdict() | {"folder": self.folder.as_posix()}
        del row["report"]
        for name in POLICIES:
            result = report.get("results", {}).get(name) or {}
            row |= {f"{name}_{key}": (result.get(key) or {}).get("mean") for key in ("return", "success")}
        return row | {key: report.get(key) for key in ("verdict", "predicted_return", "target_steps")}


def write_comparison(folder: Path, name: str, entries: Sequence[Entry]) -> list[dict[str, Any]]:
    """Write runs.csv, table.md, table.tex and the page. Return the CSV's rows."""
    rows, groups = [entry.row() for entry in entries], defaultdict(list)
    has_several = len({row["task"] for row in rows}) > 1
    for overall in (True, False)[not has_several :]:
        for row in rows:
            groups[overall, ALL_TASKS if overall else row["task"], row["method"], row["settings"]].append(row)
    lines = [
        [*key[1:], str(len(group)), str(sum(bool(row["error"]) for row in group)), *_cells(group, key[0])]
        for key, group in groups.items()
    ]
    scores = {
        ", ".join(filter(None, key[2:])): interval
        for key, group in groups.items()
        if key[0] == has_several and (interval := _interval(group, "score"))
    }
    write_text(folder / "runs.csv", _as_csv(rows))
    write_text(folder / "table.md", _as_markdown(lines))
    write_text(folder / "table.tex", _as_latex(lines))
    plot = plots.scores(scores) if scores else None
    write_text(
        folder / PAGE, template("comparison.html").render(name=name, header=HEADER, lines=lines, rows=rows, plot=plot)
    )
    return rows


def _interval(rows: list[dict[str, Any]], column: str) -> dict[str, float] | None:
    by_task = defaultdict(list)
    for row in rows:
        if row[column] is not None:
            by_task[row["task"]].append(row[column])
    return middle_mean_interval(list(by_task.values())) if by_task else None


def _cells(rows: list[dict[str, Any]], spans_tasks: bool) -> list[str]:
    """Returns of different tasks cannot be pooled."""
    cells = []
    for column, show in (
        ("score", "{:.2f}".format),
        ("translated_return", number),
        ("translated_success", "{:.0%}".format),
    ):
        found = None if spans_tasks and column != "score" else _interval(rows, column)
        spread = f" ({show(found['low'])} to {show(found['high'])})" if found and "low" in found else ""
        cells.append(show(found["mean"]) + spread if found else "")
    return cells


def _as_csv(rows: list[dict[str, Any]]) -> str:
    writer = csv.writer(text := io.StringIO(), lineterminator="\n")
    writer.writerow(rows[0])
    # A spreadsheet would run text that starts as a formula does.
    writer.writerows(
        [re.sub(r"^(?=[=+\-@\t\r])", "'", cell) if isinstance(cell, str) else cell for cell in row.values()]
        for row in rows
    )
    return text.getvalue()


def _as_markdown(lines: list[list[str]]) -> str:
    escaped = [[re.sub(r"([\\`*_\[\]<>|&$~])", r"\\\1", " ".join(cell.split())) for cell in line] for line in lines]
    return "".join(f"| {' | '.join(line)} |\n" for line in [HEADER, ["---"] * len(HEADER), *escaped])


def _as_latex(lines: list[list[str]]) -> str:
    header, *body = (
        " & ".join(" ".join(cell.split()).translate(str.maketrans(LATEX)) for cell in line) + r" \\"
        for line in [HEADER, *lines]
    )
    return "\n".join(
        [r"\begin{tabular}{lllrrrrr}", r"\hline", header, r"\hline", *body, r"\hline", r"\end{tabular}", ""]
    )
