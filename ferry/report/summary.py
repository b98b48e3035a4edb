"""The content of report.json, and its figures as people read them."""

from typing import Any

from ferry.base.files import format_header

FORMAT_VERSION = 1
POLICIES = ("source", "direct", "translated")


def summary(task: str, seed: int, translated: dict[str, Any], evaluated: dict[str, Any] | None) -> dict[str, Any]:
    """Join the results of translate and evaluate. Until evaluate has run, each result is None."""
    header = format_header("report", FORMAT_VERSION) | {"task": task, "seed": seed}
    return header | translated | (evaluated or {"results": dict.fromkeys(POLICIES)})


def number(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.1f}" if abs(value) >= 10 else f"{value:.3g}"


def return_text(interval: dict[str, float]) -> str:
    return f"{number(interval['mean'])} ({number(interval['low'])} to {number(interval['high'])})"


def success_text(interval: dict[str, float] | None) -> str:
    return "not reported" if interval is None else "{mean:.0%} ({low:.0%} to {high:.0%})".format(**interval)


def as_text(results: dict[str, Any]) -> str:
    lines = []
    for name, result in results.items():
        success = f"success {success_text(result['success'])}" if result["success"] else ""
        lines.append(f"  {name:12}return {return_text(result['return']):30}{success}".rstrip())
    return "\n".join(lines)
