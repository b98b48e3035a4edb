"""Stage 4: score source, direct and translated on the same starts, and write the page and the videos.

Apart from the rivals that are marked so, only this stage reads the target's reward.
"""

from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

from ferry.base.console import progress_bar
from ferry.base.errors import FerryError
from ferry.base.randomness import seed_stream, stream
from ferry.domains.domain import Domain, Recipe, require_camera
from ferry.domains.rendering.film import RAYS, best_renderer
from ferry.domains.rollout import Behaviour, uniform
from ferry.domains.simulator import Simulator
from ferry.learners.exploration import greedy, noisy
from ferry.models.policy import Policy
from ferry.pipeline.collect_data import source_noise
from ferry.pipeline.run import COPIES, Run
from ferry.pipeline.task import EvaluateSettings
from ferry.report.beliefs import Witness
from ferry.report.footage import PANEL_PIXELS, RAY_PIXELS, Performance, perform
from ferry.report.normalised import normalised_score
from ferry.report.statistics import summarise
from ferry.report.summary import POLICIES, as_text, summary
from ferry.report.videos import Imagine, write_videos
from ferry.transfer.direct import direct_policy

EPISODES, HARDWARE_EPISODES = 50, 10
LIKENESS_STEPS = 12_000
LIKENESS_EPISODE_STEPS = 200


def settings(run: Run, options: Mapping[str, Any]) -> EvaluateSettings:
    given = {name: options.get(name) for name in EvaluateSettings.model_fields}
    chosen = run.task.settings.evaluate.with_options(**given)
    if chosen.camera is not None:
        for recipe in [run.source] * run.has_source_environment + [run.target] * run.has_target_environment:
            require_camera(recipe, chosen.camera)
    return chosen.with_options(episodes=chosen.episodes or (HARDWARE_EPISODES if run.target.machine else EPISODES))


def inputs(run: Run) -> dict[str, Any]:
    return run.fingerprints() | {"name": run.task.name, "description": run.task.settings.description}


def target_steps(run: Run, settings: EvaluateSettings, planned: Mapping[str, int]) -> int:
    has_failed = "translate" not in planned and run.results("translate")["verdict"] == "failed"
    if not run.has_target_environment or (has_failed and not settings.policies):
        return 0
    with Domain(run.target, blind=True) as domain:
        return len(set(settings.policies) or {"translated"}) * (settings.episodes or 0) * (domain.episode_steps + 1)


def produce(run: Run, settings: EvaluateSettings, folder: Path) -> dict[str, Any]:
    source, translated = run.policy("source"), run.policy("translated")
    policies = {"direct": direct_policy(source, run.correspondence), "translated": translated}
    entrants: dict[str, tuple[Recipe, Callable[[int], Behaviour]]] = (
        {"source": (run.source, partial(_greedy, source))} if run.has_source_environment else {}
    )
    unmeasured = {
        name: reason for name, policy in policies.items() if (reason := _why_not(run, settings, name, policy))
    }
    unmeasured |= {} if entrants else {"source": "there is no source environment"}
    entrants |= {
        name: (run.target, partial(_greedy, policy))
        for name, policy in policies.items()
        if policy and name not in unmeasured
    }
    if "random" in settings.policies and run.has_target_environment:
        entrants["random"] = run.target, lambda seed: uniform(run.target_spaces, stream(seed, "random policy"))
    seeds = list(islice(seed_stream(run.seed, "evaluation"), settings.episodes))
    names, filming = source.spaces.observation_names, settings.videos > 0
    has_eyes = translated.encoder and "translated" in entrants
    witnesses = {"translated": Witness(translated, names, filming)} if has_eyes else {}
    with progress_bar("evaluate", len(entrants) * len(seeds), "episode") as bar:
        performances = {
            name: perform(name, recipe, behaviour, seeds, bar.update, witnesses.get(name))
            for name, (recipe, behaviour) in entrants.items()
        }
    performances = _with_true_rewards(run, performances)
    scored = {name: each for name, each in performances.items() if each.is_paid}
    unmeasured |= dict.fromkeys(performances.keys() - scored.keys(), "the target pays no reward")
    imagine = _imagination(run, source) if witnesses and filming else None
    videos, note = write_videos(folder / "videos", performances, settings.videos, settings.camera, imagine)
    listed, reference = dict.fromkeys([*POLICIES, *performances]), run.results("train-source")["reference_returns"]
    results = {
        "results": {name: summarise(scored[name].scores) if name in scored else None for name in listed},
        "normalised_scores": {
            name: normalised_score(each.scores.mean_return, reference) for name, each in scored.items() if reference
        },
        "unmeasured": {name: unmeasured[name] for name in listed if name in unmeasured},
        "returns": {name: performance.scores.returns.tolist() for name, performance in scored.items()},
        "conduct": {name: performances[name].conduct if name in performances else None for name in listed},
        "videos": videos,
        "video_note": note,
        "start_note": _start_note(performances.values(), len(seeds)),
        "state_errors": witnesses["translated"].state_errors() if witnesses else {},
        "renderer": picture.renderer if (picture := translated.spaces.picture) else None,
    }
    report = summary(run.task.name, run.seed, run.results("translate"), results)
    from ferry.report.page import write_page  # No other stage should wait for matplotlib.

    write_page(folder / "report.html", report, run.task.settings.description, run.results("train-source"))
    return results


def describe(results: dict[str, Any]) -> str:
    notes = [f"  {note}" for note in (results["start_note"], results["video_note"]) if note]
    return "\n".join(["Means, with 95% intervals:", as_text(results["results"], results["unmeasured"]), *notes])


def _greedy(policy: Policy, seed: int) -> Behaviour:
    return greedy(policy)


def _why_not(run: Run, settings: EvaluateSettings, name: str, policy: Policy | None) -> str | None:
    """Say why the policy is not run in the target, if it is not."""
    if not run.has_target_environment:
        return "there is no target environment, so nothing was measured"
    if policy is None:
        return "the target lacks readings or motors that the source policy needs"
    if settings.policies:
        return None if name in settings.policies else "it is not among the policies that were asked for"
    if run.target.machine and (name == "direct" or policy.notes["verdict"] == "failed"):
        kind = "direct transfer" if name == "direct" else "a failed policy"
        return f"{kind} runs on hardware only with --policies {name}"
    return None


def _with_true_rewards(run: Run, performances: dict[str, Performance]) -> dict[str, Performance]:
    """A target that gives 0 at every step is a stub, unless it is the source's environment or reports success."""
    theirs = {name: each for name, each in performances.items() if name != "source"}
    is_stub = run.target.settings.env != run.source.settings.env or run.target.machine
    if is_stub and not any(each.has_paid_something or each.scores.successes is not None for each in theirs.values()):
        return performances | {name: replace(each, is_paid=False) for name, each in theirs.items()}
    return performances


def _imagination(run: Run, policy: Policy) -> Imagine | None:
    """Return a way to draw the source at any state, unless it cannot be drawn."""
    with Simulator(run.source, seed_stream(run.seed, "likeness")) as simulator, suppress(FerryError):
        studio = simulator.studio(run.task.settings.translate.camera, seed_stream(run.seed, "likeness"))
        acting = noisy(policy, source_noise(COPIES), stream(run.seed, "likeness noise"))
        shot = studio.shoot(acting, round(LIKENESS_STEPS / studio.cost), LIKENESS_EPISODE_STEPS)
        return partial(studio.pictures, shot, size=RAY_PIXELS if best_renderer() == RAYS else PANEL_PIXELS)
    return None


def _start_note(performances: Iterable[Performance], episodes: int) -> str | None:
    distinct = min((performance.distinct_starts for performance in performances), default=episodes)
    if distinct == episodes:
        return None
    return (
        f"The {episodes} episodes had only {distinct} distinct first observation(s), so the intervals say nothing "
        "of other starts. Make reset() draw the start from its seed."
    )
