"""The report's curves, as images that go inside the page."""

import base64
import io
import textwrap
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, PercentFormatter

COLOURS = {"source": "#5b6470", "direct": "#d9822b", "translated": "#1f6fc5", "random": "#9a6fb0"}


def learning_curve(curve: list[dict[str, Any]]) -> str:
    is_online = curve[0]["steps"] > 0
    axes = _axes("source steps" if is_online else "updates or rounds", "return")
    steps = [point["steps" if is_online else "progress"] for point in curve]
    lines = axes.plot(steps, [point["mean_return"] for point in curve], ".-", color=COLOURS["source"], label="return")
    if curve[0]["success_rate"] is not None:
        twin = axes.twinx()
        rates = [point["success_rate"] for point in curve]
        lines += twin.plot(steps, rates, ".:", color="#2e9158", label="success")
        twin.set_ylim(-0.03, 1.03)
        twin.yaxis.set_major_formatter(PercentFormatter(1))
        twin.legend(handles=lines, frameon=False, loc="lower right")
    return _as_address(axes)


def model_errors(errors: list[float]) -> str:
    axes = _axes("steps ahead", "error, in deviations of the state")
    axes.plot(range(1, len(errors) + 1), errors, ".-", color=COLOURS["source"])
    axes.set_ylim(bottom=0)
    return _as_address(axes)


def transfer_curve(trials: list[dict[str, Any]], source_return: float) -> str:
    axes = _axes("target steps used", "predicted return")
    axes.axhline(source_return, color=COLOURS["source"], linestyle="--", linewidth=1, label="source")
    for label, marker in (("direct", "o"), ("exploring", "o"), ("choosing", "o"), ("predicting", "*"), ("logged", "s")):
        shown = [t for t in trials if label == ("direct" if t["candidate"] == "direct" else t["purpose"])]
        if shown:
            axes.plot(
                [trial["target_steps"] for trial in shown],
                [trial["translated_return"] for trial in shown],
                marker,
                color=COLOURS["direct" if label == "direct" else "translated"],
                markerfacecolor="none" if label == "exploring" else None,
                markersize=8 if marker == "*" else 4,
                label=label,
            )
    axes.legend(frameon=False, ncols=3, loc="lower center", bbox_to_anchor=(0.5, 1), columnspacing=1, handletextpad=0.3)
    return _as_address(axes)


def episode_returns(returns: dict[str, list[float]]) -> str:
    axes = _axes("episodes, from worst to best", "measured return")
    for name, values in returns.items():
        axes.plot(np.arange(1, len(values) + 1), sorted(values), ".-", color=COLOURS[name], label=name)
    axes.legend(frameon=False, ncols=3, loc="lower center", bbox_to_anchor=(0.5, 1))
    return _as_address(axes)


def state_errors(errors: dict[str, float]) -> str:
    axes = _axes("root mean square error, in the source's deviations", "")
    axes.barh(range(len(errors)), list(errors.values()), color=COLOURS["translated"])
    axes.set_yticks(range(len(errors)), list(errors), fontsize=min(9, 150 / len(errors)), parse_math=False)
    axes.xaxis.set_major_formatter("{x:g}")
    axes.invert_yaxis()
    return _as_address(axes)


def scores(intervals: dict[str, dict[str, float]]) -> str:
    axes = _axes("score", "")
    for place, each in enumerate(intervals.values()):
        ends = [each.get(end, each["mean"]) for end in ("low", "high")]
        axes.plot(ends, [place] * 2, linewidth=8, alpha=0.3, color=COLOURS["translated"])
        axes.plot(each["mean"], place, "|", markersize=14, markeredgewidth=2, color=COLOURS["translated"])
    axes.axvline(1, color=COLOURS["source"], linestyle="--", linewidth=1)
    labels = [textwrap.fill(name, 30, max_lines=3) for name in intervals]
    axes.set_yticks(range(len(labels)), labels, fontsize=min(9, 60 / len(labels)), parse_math=False)
    axes.xaxis.set_major_formatter("{x:g}")
    axes.set_ylim(len(labels) - 0.5, -0.5)
    return _as_address(axes)


def _axes(x_label: str, y_label: str) -> Axes:
    axes = Figure(figsize=(4.8, 3.2), layout="constrained").subplots()
    axes.set(xlabel=x_label, ylabel=y_label)
    axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    axes.spines[["top", "right"]].set_visible(False)
    return axes


def _as_address(axes: Axes) -> str:
    figure, image = axes.get_figure(root=True), io.BytesIO()
    assert figure is not None
    figure.savefig(image, format="png", dpi=160)
    return f"data:image/png;base64,{base64.b64encode(image.getvalue()).decode()}"
