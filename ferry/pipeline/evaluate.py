"""Stage 4: score source, direct and translated on the same starts, and write the page and the videos.

Apart from the rivals that are marked so, only this stage reads the target's reward.
"""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

from ferry.base.console import progress_bar
from ferry.base.errors import FerryError
from ferry.base.randomness import seed_stream, stream
from ferry.domains.domain import require_camera
from ferry.domains.rendering.film import RAYS, best_renderer
from ferry.domains.simulator import Simulator
from ferry.learners.exploration import noisy
from ferry.models.policy import Policy
from ferry.pipeline.collect_data import SOURCE_NOISE
from ferry.pipeline.run import Run
from ferry.pipeline.task import EvaluateSettings
from ferry.report.beliefs import Witness
from ferry.report.footage import PANEL_PIXELS, RAY_PIXELS, Performance, perform
from ferry.report.page import write_page
from ferry.report.statistics import summarise
from ferry.report.summary import as_text, summary
from ferry.report.videos import Imagine, write_videos
from ferry.transfer.direct import direct_policy

LIKENESS_STEPS = 12_000
LIKENESS_EPISODE_STEPS = 200


def settings(run: Run, options: Mapping[str, Any]) -> EvaluateSettings:
    given = {name: options.get(name) for name in EvaluateSettings.model_fields}
    chosen = run.task.settings.evaluate.with_options(**given)
    if chosen.camera is not None:
        for recipe in (run.source, run.target):
            require_camera(recipe, chosen.camera)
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
    names, filming = source.spaces.observation_names, settings.videos > 0
    witnesses = {"translated": Witness(translated, names, len(seeds), filming)} if translated.encoder else {}
    with progress_bar("evaluate", len(runnable) * len(seeds), "episode") as bar:
        performances = {
            name: perform(recipe, policy, seeds, bar.update, witnesses.get(name))
            for name, (recipe, policy) in runnable.items()
        }
    imagine = _imagination(run, source) if witnesses and filming else None
    videos, note = write_videos(folder / "videos", performances, settings.videos, settings.camera, imagine)
    results = {
        "results": {name: summarise(performances[name].scores) if name in performances else None for name in entrants},
        "returns": {name: performance.scores.returns.tolist() for name, performance in performances.items()},
        "videos": videos,
        "video_note": note,
        "start_note": _start_note(performances.values(), len(seeds)),
        "state_errors": witnesses["translated"].state_errors() if witnesses else {},
        "renderer": picture.renderer if (picture := translated.spaces.picture) else None,
    }
    report = summary(run.task.name, run.seed, run.results("translate"), results)
    write_page(folder / "report.html", report, run.task.settings.description, run.results("train-source"))
    return results


def describe(results: dict[str, Any]) -> str:
    notes = [f"  {note}" for note in (results["start_note"], results["video_note"]) if note]
    return "\n".join(["Means, with 95% intervals:", as_text(results["results"]), *notes])


def _imagination(run: Run, policy: Policy) -> Imagine | None:
    """Return a way to draw the source at any state, unless it cannot be drawn."""
    with Simulator(run.source, seed_stream(run.seed, "likeness")) as simulator, suppress(FerryError):
        studio = simulator.studio(run.task.settings.translate.camera, seed_stream(run.seed, "likeness"))
        acting = noisy(policy, SOURCE_NOISE, stream(run.seed, "likeness noise"))
        shot = studio.shoot(acting, round(LIKENESS_STEPS / studio.cost), LIKENESS_EPISODE_STEPS)
        return partial(studio.pictures, shot, size=RAY_PIXELS if best_renderer() == RAYS else PANEL_PIXELS)
    return None


def _start_note(performances: Iterable[Performance], episodes: int) -> str | None:
    distinct = min(performance.distinct_starts for performance in performances)
    if distinct == episodes:
        return None
    return (
        f"The {episodes} episodes had only {distinct} distinct first observation(s), so the intervals say nothing "
        "of other starts. Make reset() draw the start from its seed."
    )
