"""Stage 4: score source, direct and translated on the same starts, and write the page and the videos.

Apart from the rivals that are marked so, only this stage reads the target's reward.
"""

from collections.abc import Iterable, Mapping
from itertools import islice
from pathlib import Path
from typing import Any

from ferry.base.console import progress_bar
from ferry.base.errors import require_choice
from ferry.base.randomness import seed_stream
from ferry.domains.domain import close
from ferry.domains.loading import mujoco_model
from ferry.domains.rendering.rig import camera_names
from ferry.pipeline.run import Run
from ferry.pipeline.task import EvaluateSettings
from ferry.report.footage import Performance, perform
from ferry.report.page import write_page
from ferry.report.statistics import summarise
from ferry.report.summary import as_text, summary
from ferry.report.videos import write_videos
from ferry.transfer.direct import direct_policy


def settings(run: Run, options: Mapping[str, Any]) -> EvaluateSettings:
    given = {name: options.get(name) for name in EvaluateSettings.model_fields}
    chosen = run.task.settings.evaluate.with_options(**given)
    if chosen.camera is not None:
        for recipe in (run.source, run.target):
            env = recipe.make()
            close(env)
            model = mujoco_model(env)
            require_choice("camera", chosen.camera, camera_names(model) if model else [])
    return chosen


def inputs(run: Run) -> dict[str, Any]:
    return run.fingerprints() | {"name": run.task.name, "description": run.task.settings.description}


def produce(run: Run, settings: EvaluateSettings, folder: Path) -> dict[str, Any]:
    source, translated = run.policy("source"), run.policy("translated")
    entrants = {
        "source": (run.source, source),
        "direct": (run.target, direct_policy(source, run.correspondence)),
        "translated": (run.target, translated),
    }
    runnable = {name: (recipe, policy) for name, (recipe, policy) in entrants.items() if policy}
    seeds = list(islice(seed_stream(run.seed, "evaluation"), settings.episodes))
    with progress_bar("evaluate", len(runnable) * len(seeds), "episode") as bar:
        performances = {name: perform(recipe, policy, seeds, bar.update) for name, (recipe, policy) in runnable.items()}
    videos, note = write_videos(folder / "videos", performances, settings.videos, settings.camera)
    results = {
        "results": {name: summarise(performances[name].scores) if name in performances else None for name in entrants},
        "returns": {name: performance.scores.returns.tolist() for name, performance in performances.items()},
        "videos": videos,
        "video_note": note,
        "start_note": _start_note(performances.values(), len(seeds)),
    }
    report = summary(run.task.name, run.seed, run.results("translate"), results)
    write_page(folder / "report.html", report, run.task.settings.description, run.results("train-source"))
    return results


def describe(results: dict[str, Any]) -> str:
    notes = [f"  {note}" for note in (results["start_note"], results["video_note"]) if note]
    return "\n".join(["Means, with 95% intervals:", as_text(results["results"]), *notes])


def _start_note(performances: Iterable[Performance], episodes: int) -> str | None:
    distinct = min(performance.distinct_starts for performance in performances)
    if distinct == episodes:
        return None
    return (
        f"The {episodes} episodes had only {distinct} distinct first observation(s), so the intervals say nothing "
        "of other starts. Make reset() draw the start from its seed."
    )
