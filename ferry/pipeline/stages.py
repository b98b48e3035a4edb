"""Running stages in order, and never from or onto a stale result."""

import time
from collections.abc import Mapping, Sequence
from importlib.metadata import version
from itertools import dropwhile
from pathlib import Path
from typing import Any, Protocol

from ferry.base.console import say
from ferry.base.errors import FerryError
from ferry.base.files import remove, scratch_path, write_json, writing
from ferry.models.compute import AUTO, choose_device
from ferry.pipeline import collect_data, evaluate, motion, resuming, train_source, translate
from ferry.pipeline.request import STAGE_NAMES, Request
from ferry.pipeline.run import Run
from ferry.pipeline.run_folder import OUTPUTS, REPORT, RunFolder
from ferry.pipeline.task import Task
from ferry.report.summary import summary
from ferry.transfer.settings import OWN_METHOD

LIBRARIES = ("policy-ferry", "torch", "mujoco", "gymnasium", "numpy")


class Stage(Protocol):
    """What each stage's module provides."""

    def settings(self, run: Run, options: Mapping[str, Any]) -> Any:
        """Return the stage's table from the task file, with command-line options laid over it and checked."""

    def inputs(self, run: Run) -> dict[str, Any]:
        """Return whatever else its result depends on, apart from earlier stages' outputs."""

    def target_steps(self, run: Run, settings: Any, planned: Mapping[str, int]) -> int:
        """Return the most steps that it takes in the target. `planned` has those of the stages to run before it."""

    def produce(self, run: Run, settings: Any, folder: Path) -> dict[str, Any]:
        """Write the stage's outputs into `folder`, and return its results as JSON values."""

    def describe(self, results: dict[str, Any]) -> str:
        """Say what came of it."""


STAGES: dict[str, Stage] = dict(zip(STAGE_NAMES, (train_source, collect_data, translate, evaluate), strict=True))


def execute(request: Request, task: Task, names: Sequence[str], options: Mapping[str, Any]) -> Path:
    """Run the stages `names`, skipping those that are up to date. Return the run folder."""
    method = _method(request, task, names)
    folder = RunFolder(request.folder(task.name, None if method == OWN_METHOD else method))
    with Run(task, request.seed, method, folder, choose_device(request.device), request.device.lower() != AUTO) as run:
        _execute(request, run, names, options)
    return folder.path


def _execute(request: Request, run: Run, names: Sequence[str], options: Mapping[str, Any]) -> None:
    task, method, folder = run.task, run.method, run.folder
    # Both domains are built here, so that a mistake in the target shows before the source is trained.
    _ = run.source_spaces if task.settings.target.hardware and names == STAGE_NAMES[:1] else run.correspondence
    if names == ("translate",) and not task.settings.target.budget and _why_stale(run, "collect-data"):
        names = STAGE_NAMES[1:3]  # It moves nothing, and a first log may have changed what the target is taken to be.
    if names[-1] == "translate" and method != OWN_METHOD and not request.out and not folder.record("collect-data"):
        names = STAGE_NAMES[:3]  # A rival's folder is new, and its source comes from the cache.
    settings = {name: STAGES[name].settings(run, {**options, "method": method}) for name in names}
    needed = STAGE_NAMES[: STAGE_NAMES.index(names[0])]
    for earlier in needed:
        if folder.record(earlier) is None:
            raise _too_early(request, names[0], earlier, f"has not run in {folder.path}")
    with folder.claimed(task, request.seed, request.overwrite and not needed):
        other = _recorded_method(folder)
        if other not in (None, method) and not (request.overwrite and "translate" in names):
            raise FerryError(
                f"{folder.path} holds the results of the method {other}. Choose another --out for {method}, "
                "or replace them by passing --overwrite to run or translate."
            )
        for earlier in needed:
            if reason := _why_stale(run, earlier):
                raise _too_early(request, names[0], earlier, reason)
        due = list(dropwhile(lambda name: _is_finished(run, name, settings[name]), names))
        if task.settings.target.hardware:
            steps: dict[str, int] = {}
            for name in due:
                steps[name] = STAGES[name].target_steps(run, settings[name], steps)
            motion.require_consent(run, steps, request.allow_motion)
        for name in names:
            # A stage that runs again may give what it gave before.
            if name in due[:1] or (name in due and not _is_finished(run, name, settings[name])):
                _execute_stage(run, name, settings[name])
            else:
                resuming.abandon(run, name)
                say(f"{name}: up to date, skipped. {STAGES[name].describe(run.results(name))}")
            _refresh_report(run)


def _method(request: Request, task: Task, names: Sequence[str]) -> str:
    """Return the method that was asked for. A stage that does not translate goes on with its folder's."""
    if request.out and not request.method and "translate" not in names:
        return _recorded_method(RunFolder(request.folder(task.name, None))) or task.settings.translate.method
    return task.settings.translate.with_options(method=request.method).method


def _recorded_method(folder: RunFolder) -> str | None:
    record = folder.record("translate")
    return record["settings"]["method"] if record else None


def _is_finished(run: Run, name: str, settings: Any) -> bool:
    record = run.folder.record(name)
    return record is not None and record["settings"] == settings.model_dump(mode="json") and not _why_stale(run, name)


def _execute_stage(run: Run, name: str, settings: Any) -> None:
    stage, start = STAGES[name], time.perf_counter()
    record = {
        "settings": settings.model_dump(mode="json"),
        "inputs": _inputs(run, name),
        "versions": {library: version(library) for library in LIBRARIES},
    }
    with scratch_path(run.folder.path) as scratch:

        def produce() -> dict[str, Any]:
            remove(scratch)
            scratch.mkdir()
            with motion.moving(run, name, stage.target_steps(run, settings, {}) if run.target.machine else 0):
                return stage.produce(run, settings, scratch)

        with writing(scratch):
            results = resuming.carry_out(run, name, record, produce)
        seconds = round(time.perf_counter() - start, 1)
        record |= {"device": str(run.device), "seconds": seconds, "results": results}
        kept_at = run.folder.commit(name, scratch, record)
    run.folder.forget_unfinished(name)
    say(f"{name}: done in {seconds:.0f} s. {stage.describe(results)}")
    for output in (*OUTPUTS[name], *([REPORT] if name in ("translate", "evaluate") else [])):
        if (run.folder.path / output).exists() or output == REPORT:
            say(f"  wrote {run.folder.path / output}")
    if kept_at:
        say(f"  moved the results that this replaces to {kept_at}")


def _inputs(run: Run, name: str) -> dict[str, Any]:
    """Describe a stage as the task file has it, so that one-off options do not make it look stale to later stages."""
    stage, earlier = STAGES[name], map(run.folder.record, STAGE_NAMES[: STAGE_NAMES.index(name)])
    return stage.inputs(run) | {
        "seed": run.seed,
        "task_file": stage.settings(run, {}).model_dump(mode="json"),
        "earlier_outputs": {path: digest for record in earlier if record for path, digest in record["outputs"].items()},
    }


def _why_stale(run: Run, name: str) -> str | None:
    record = run.folder.record(name)
    if record is None:
        return f"has not run in {run.folder.path}"
    changed = [key.replace("_", " ") for key, value in _inputs(run, name).items() if record["inputs"].get(key) != value]
    if changed:
        return f"is out of date (changed since it ran: {', '.join(changed)})"
    return None if run.folder.is_intact(record) else "has outputs that were changed or deleted"


def _too_early(request: Request, name: str, earlier: str, reason: str) -> FerryError:
    return FerryError(
        f"{name} needs {earlier}, which {reason}. The stages are, in order: {', '.join(STAGE_NAMES)}.\n"
        f"Run `{request.command(earlier)}`, or `{request.command('run')}` for all that is missing."
    )


def _refresh_report(run: Run) -> None:
    translated, evaluated = run.folder.record("translate"), run.folder.record("evaluate")
    if translated:
        content = summary(run.task.name, run.seed, translated["results"], evaluated and evaluated["results"])
        write_json(run.folder.path / REPORT, content)
