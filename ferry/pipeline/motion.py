"""Asking before a real machine moves."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from datetime import timedelta

from ferry.base.console import say
from ferry.base.errors import FerryError
from ferry.pipeline.run import Run


def plan(run: Run, stage: str, steps: int) -> str:
    period = run.target_spaces.control_period or run.source_spaces.control_period
    time = f"{timedelta(seconds=round(steps * period))} of robot time" if period else "an unknown robot time"
    return f"{stage} moves {run.target.settings.env} for up to {steps:,} steps: {time}, plus its resets."


def describe_limits(run: Run) -> str:
    limits, settings = run.target_spaces.limits, run.target.limits
    assert limits is not None and settings is not None  # noqa: PT018
    stop = (
        "holds the last command"
        if limits.stop_action is None
        else f"is [{', '.join(f'{each:g}' for each in limits.stop_action)}]"
    )
    unset = [key for key in ("actions", "action_change", "readings") if not getattr(settings, key)]
    return f"The stop action {stop}." + f" target.limits sets no {' and no '.join(unset)}." * bool(unset)


def require_consent(run: Run, steps: Mapping[str, int], allowed: bool) -> None:
    """`steps` are those of each stage that is about to run."""
    plans = [plan(run, stage, each) for stage, each in steps.items() if each]
    if plans and not allowed:
        remedy = "Nothing has moved. Clear the area, and pass --allow-motion."
        raise FerryError("\n".join(["The target is hardware.", *plans, describe_limits(run), remedy]))


@contextmanager
def moving(run: Run, stage: str, steps: int) -> Iterator[None]:
    if not (run.target.machine and steps):
        yield
        return
    say(f"{plan(run, stage, steps)} {describe_limits(run)}")
    with run.target.machine.moving():
        yield
