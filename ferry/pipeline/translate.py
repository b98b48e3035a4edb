"""Stage 3: learn the translators, spending the rest of the target's budget."""

import re
from collections.abc import Callable, Mapping
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import Any

from torch import nn

from ferry.base.console import progress_bar, say
from ferry.base.errors import FerryError
from ferry.base.files import hash_path
from ferry.base.randomness import seed_stream, stream
from ferry.data.logs.inspection import faults
from ferry.data.replay import Rows
from ferry.data.store import read_dataset, write_dataset
from ferry.data.transitions import Transitions, concatenate
from ferry.domains.domain import require_camera
from ferry.domains.simulator import Simulator
from ferry.models.backbones import build_backbone
from ferry.models.compute import repeatable
from ferry.models.policy import Policy
from ferry.models.policy_file import read_critic, write_policy
from ferry.pipeline.cache import remember
from ferry.pipeline.methods import find_method, method_code
from ferry.pipeline.run import Run
from ferry.report.summary import correspondence_table, incidents_text
from ferry.transfer import source_models
from ferry.transfer.effort import Effort
from ferry.transfer.probing import probe_source
from ferry.transfer.problem import Problem, Source
from ferry.transfer.settings import OWN_METHOD, TranslateSettings
from ferry.transfer.source_models import SourceModels
from ferry.transfer.verdict import Scale, judge

FEWEST_STEPS = 15
REFERENCE_SHARE = 0.12
"""Random source steps, as a share of the source policy's."""


def settings(run: Run, options: Mapping[str, Any]) -> TranslateSettings:
    chosen = run.task.settings.translate.with_options(method=options.get("method"))
    find_method(chosen.method, run)
    run.require_source_reward()
    # A bad log shows now, and not after the source has trained.
    if not (run.logs or run.task.settings.target.budget):
        raise FerryError(
            "The target has no steps and no logs, so there is nothing to learn from. Give it an env and steps; or run "
            "`ferry train-source` and `ferry export --collect`, record with that file, and list the log in target.logs."
        )
    if chosen.camera is not None:
        require_camera(run.source, chosen.camera)
    if isinstance(chosen.pretrained, str):
        chosen = chosen.with_options(pretrained=str(run.task.path.parent / Path(chosen.pretrained).expanduser()))
    if run.correspondence.needs_sight:
        # A missing library or file shows now, and not after the source has trained.
        with repeatable(run.seed, "check"):
            build_backbone(chosen.encoder, chosen.pretrained, 3, 1)
    return chosen


def inputs(run: Run) -> dict[str, Any]:
    weights = run.task.settings.translate.pretrained
    return run.fingerprints() | {
        "budget": run.task.settings.target.budget,
        "logs": run.task.log_hashes("target"),
        "method_code": method_code(run),
        "pretrained_weights": hash_path(run.task.path.parent / weights) if isinstance(weights, str) else None,
    }


def target_steps(run: Run, settings: TranslateSettings, planned: Mapping[str, int]) -> int:
    spent = planned["collect-data"] if "collect-data" in planned else run.results("collect-data")["target_steps"]
    return run.task.settings.target.budget - spent


def produce(run: Run, settings: TranslateSettings, folder: Path) -> dict[str, Any]:
    path, trained, method = run.folder.path, run.results("train-source"), find_method(settings.method, run)
    with (
        Simulator(run.source, seed_stream(run.seed, "source starts")) as simulator,
        run.target_view("translate", spent=run.results("collect-data")["target_steps"]) as view,
    ):
        if view.is_live and view.remaining < FEWEST_STEPS:
            raise FerryError(f"Only {view.remaining} target steps are left. Collect fewer, or raise target.steps.")
        data = read_dataset(path / "data/source.h5")
        reference = probe_source(simulator, max(int(REFERENCE_SHARE * len(data)), 500), stream(run.seed, "reference"))
        models, shared = _source_models(run, data, reference, settings.effort), partial(_remember, run, settings.effort)
        critic = read_critic(path / "source", run.device)
        source = Source(run.policy("source", learns=True), critic, data, reference, simulator, models, shared)
        with progress_bar("translate", method.planned_updates(settings, view.remaining), "update") as bar:

            def advance(updates: int) -> None:
                # How much learning the readings take shows only on the way.
                bar.total = max(bar.total, bar.n + updates)
                bar.update(updates)

            collected = [read_dataset(path / "data/target.h5")] if view.is_live else []
            first, effort = concatenate([*collected, *run.logged]), Effort(settings.effort, advance)
            earlier = None if view.is_live else _last_result(run)
            outcome = method.carry(
                Problem(source, view, first, run.correspondence, settings, run.seed, effort, earlier)
            )
            bar.total = bar.n
    doubts = ["The source is known only by its logs, so its returns are estimates."] * simulator.is_learned
    verdict = judge(
        replace(outcome.evidence, doubts=[*outcome.evidence.doubts, *doubts]),
        Scale(trained["random_return"], trained["source_return"], trained["episode_steps"]),
    )
    results = {"method": settings.method, "saw_target_reward": method.sees_target_reward}
    results |= asdict(verdict) | {"target_steps": view.spent}
    for name, policy in outcome.rounds.items():
        notes = {"discount": policy.notes["discount"], "round": name}
        write_policy(
            folder / "rounds" / re.sub(r"\W+", "-", name), Policy(policy.chain, policy.spaces, notes, policy.encoder)
        )
    outcome.policy.notes |= results
    write_policy(folder / "translated", outcome.policy)
    if view.episodes:
        origin = f"target {run.target.settings.env}, the rounds of translate, seed {run.seed}"
        write_dataset(folder / "data/rounds.h5", replace(concatenate(view.episodes), origin=origin))
    view.incidents.update(run.results("collect-data")["incidents"])
    return results | {
        "logged_steps": sum(map(len, run.logged)),
        "logs": [
            " ".join([f"{len(data):,} steps are from {data.origin}.", *log.notes, *faults(log)])
            for data, log in zip(run.logged, run.logs, strict=True)
        ],
        "learning": dict(view.incidents),
        "chosen": outcome.chosen,
        "findings": outcome.findings,
        "correspondence": correspondence_table(outcome.correspondence),
        "trials": outcome.trials,
    }


def describe(results: dict[str, Any]) -> str:
    steps = f"{results['target_steps']:,} target steps" + f" and {results['logged_steps']:,} logged" * bool(
        results["logs"]
    )
    verdict = f"Verdict: {results['verdict']}, after {steps}. {results['reason']}"
    return "\n  ".join(
        [verdict, *results["findings"], *results["logs"], *filter(None, [incidents_text(results["learning"])])]
    )


def _last_result(run: Run) -> Policy | None:
    """Return the folder's translated policy within today's limits, if logs were added and all else is the same."""
    record, now = run.folder.record("translate"), inputs(run)
    if not (record and record["settings"]["method"] == run.method == OWN_METHOD and run.folder.is_intact(record)):
        return None
    before, last, spaces = record["inputs"], run.policy("translated", learns=True), run.target_spaces
    targets = [
        {key: value for key, value in each["target"].items() if key not in ("limits", "spaces")}
        for each in (before, now)
    ]
    is_same = before["source"] == now["source"] and targets[0] == targets[1]
    is_same &= last.spaces.model_copy(update={"limits": spaces.limits}) == spaces
    # A log that was mended or taken out may have misled it.
    if is_same and set(before["logs"]) < set(now["logs"]):
        return Policy(last.chain, spaces, last.notes, last.encoder)
    say("Starting afresh: translate goes on from its last result only after logs are added to the same domains.")
    return None


def _source_models(run: Run, data: Transitions, reference: Transitions, share: float) -> SourceModels:
    """Every shift of one source needs the same models, so runs share them."""
    with repeatable(run.seed, "source models"):
        models = SourceModels(Rows.of(data, run.device), Rows.of(reference, run.device))

    def learn() -> None:
        with progress_bar("source models", source_models.planned_updates(Effort(share)), "update") as bar:
            models.learn(Effort(share, bar.update))

    _remember(run, share, "source model", {}, models, learn)
    return models


def _remember(
    run: Run, share: float, name: str, settings: dict[str, Any], module: nn.Module, learn: Callable[[], object]
) -> None:
    key = settings | {
        "source": run.source_fingerprint,
        "data": hash_path(run.folder.path / "data/source.h5"),
        "effort": share,
        "device": run.device.type,
    }
    remember(name, key, run.seed, module, learn)
