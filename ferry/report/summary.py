"""The content of report.json, and its figures as people read them."""

from collections.abc import Sequence
from typing import Any

from ferry.base.files import format_header
from ferry.transfer.correspondence import Correspondence, Match

FORMAT_VERSION = 1
POLICIES = ("source", "direct", "translated")


def summary(task: str, seed: int, translated: dict[str, Any], evaluated: dict[str, Any] | None) -> dict[str, Any]:
    """Join the results of translate and evaluate. Until evaluate has run, each result is None."""
    header = format_header("report", FORMAT_VERSION) | {"task": task, "seed": seed}
    return header | translated | (evaluated or {"results": dict.fromkeys(POLICIES)})


def correspondence_table(found: Correspondence) -> dict[str, list[dict[str, Any]]]:
    """List each target column with what it stands for, and then the source's columns that nothing stands for."""
    ours, theirs = found.source.spaces, found.target.spaces
    return {
        "readings": _matches(found.readings, ours.observation_names, theirs.observation_names)
        if found.readings
        else [],
        "actions": _matches(found.actions, ours.action_names, theirs.action_names),
    }


def _matches(matches: Sequence[Match], ours: Sequence[str], theirs: Sequence[str]) -> list[dict[str, Any]]:
    rows: list[dict[str, Any]] = [{"target": name, "source": None} for name in theirs]
    for match in matches:
        rows[match.target] = match._asdict() | {"target": theirs[match.target], "source": ours[match.source]}
    matched = {match.source for match in matches}
    return rows + [{"target": None, "source": name} for index, name in enumerate(ours) if index not in matched]


def number(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.1f}" if abs(value) >= 10 else f"{value:.3g}"


def return_text(interval: dict[str, float]) -> str:
    return f"{number(interval['mean'])} ({number(interval['low'])} to {number(interval['high'])})"


def success_text(interval: dict[str, float] | None) -> str:
    return "not reported" if interval is None else "{mean:.0%} ({low:.0%} to {high:.0%})".format(**interval)


def incidents_text(counts: dict[str, int]) -> str:
    if not counts["episodes"]:
        return ""
    more = {
        "reading_limit_hits": "{:,} ended at a reading's limit.",
        "cut_short": "{:,} went clearly worse or got stuck, and were cut short.",
        "action_range_hits": "The limits held {:,} step(s) to an action's range.",
        "action_change_hits": "The limits slowed {:,} step(s).",
    }
    opening = f"Of {counts['episodes']:,} episodes of learning, {counts['falls']:,} ended in a fall."
    return " ".join([opening, *(text.format(counts[key]) for key, text in more.items() if counts[key])])


def source_notes(trained: dict[str, Any]) -> list[str]:
    """Return what else there is to say of the source policy, from the results of train-source."""
    notes, found = [], trained["findings"]
    if trained["logged_return"] is not None:
        notes.append(f"The episodes of source.logs return {number(trained['logged_return'])} on average.")
    if errors := found.get("model_errors"):
        ahead = sorted({1, *range(5, len(errors), 5), len(errors)})
        notes += [
            f"The planner returns {number(found['planner_return'])}, and the network that is saved in its place "
            f"{number(found['copy_return'])}, from the same starts.",
            "The model's error, in deviations of the state, by steps ahead: "
            + ", ".join(f"{errors[steps - 1]:.2f} at {steps}" for steps in ahead)
            + ".",
        ]
    return notes


def as_text(results: dict[str, Any], unmeasured: dict[str, str]) -> str:
    lines = []
    for name, result in results.items():
        if result is None:
            lines.append(f"  {name:12}no result: {unmeasured[name]}")
            continue
        success = f"success {success_text(result['success'])}" if result["success"] else ""
        lines.append(f"  {name:12}return {return_text(result['return']):30}{success}".rstrip())
    return "\n".join(lines)
