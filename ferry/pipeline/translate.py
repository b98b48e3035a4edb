"""Stage 3: learn the translators, spending the rest of the target's budget."""

import inspect
import pkgutil
from collections.abc import Mapping
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from ferry.base.console import progress_bar
from ferry.base.errors import FerryError
from ferry.base.files import hash_path, read_json, write_json
from ferry.base.randomness import seed_stream, stream
from ferry.data.replay import Rows
from ferry.data.store import read_dataset, write_dataset
from ferry.data.transitions import Transitions, concatenate
from ferry.domains.simulator import Simulator
from ferry.models.compute import repeatable
from ferry.models.policy_file import WEIGHTS, read_critic, read_weights, write_policy, write_weights
from ferry.pipeline.cache import cached
from ferry.pipeline.methods import find_method
from ferry.pipeline.run import Run
from ferry.report.summary import correspondence_table
from ferry.transfer import source_models
from ferry.transfer.effort import Effort
from ferry.transfer.probing import probe_source
from ferry.transfer.problem import Problem, Source
from ferry.transfer.settings import TranslateSettings
from ferry.transfer.source_models import SourceModels
from ferry.transfer.verdict import Scale, judge

FEWEST_STEPS = 15
REFERENCE_SHARE = 0.12
"""Random source steps, as a share of the source policy's."""


def settings(run: Run, options: Mapping[str, Any]) -> TranslateSettings:
    chosen = run.task.settings.translate.with_options(method=options.get("method"))
    find_method(chosen.method, run)
    return chosen


def inputs(run: Run) -> dict[str, Any]:
    return run.fingerprints() | {"budget": run.task.settings.target.steps, "method_code": _method_code(run)}


def produce(run: Run, settings: TranslateSettings, folder: Path) -> dict[str, Any]:
    path, trained, method = run.folder.path, run.results("train-source"), find_method(settings.method, run)
    with (
        Simulator(run.source, seed_stream(run.seed, "source starts")) as simulator,
        run.target_view("translate", spent=run.results("collect-data")["target_steps"]) as view,
    ):
        if view.remaining < FEWEST_STEPS:
            raise FerryError(f"Only {view.remaining} target steps are left. Collect fewer, or raise target.steps.")
        data = read_dataset(path / "data/source.h5")
        reference = probe_source(simulator, max(int(REFERENCE_SHARE * len(data)), 500), stream(run.seed, "reference"))
        models = _source_models(run, data, reference, settings.effort)
        source = Source(
            run.policy("source"), read_critic(path / "source", run.device), data, reference, simulator, models
        )
        with progress_bar("translate", method.planned_updates(settings, view.remaining), "update") as bar:

            def advance(updates: int) -> None:
                # How much learning the readings take shows only on the way.
                bar.total = max(bar.total, bar.n + updates)
                bar.update(updates)

            first, effort = read_dataset(path / "data/target.h5"), Effort(settings.effort, advance)
            outcome = method.carry(Problem(source, view, first, run.correspondence, settings, run.seed, effort))
            bar.total = bar.n
    verdict = judge(
        outcome.evidence, Scale(trained["random_return"], trained["source_return"], trained["episode_steps"])
    )
    results = {"method": settings.method, "saw_target_reward": method.sees_target_reward}
    results |= asdict(verdict) | {"target_steps": view.spent}
    outcome.policy.notes |= results
    write_policy(folder / "translated", outcome.policy)
    origin = f"target {run.target.settings.env}, the rounds of translate, seed {run.seed}"
    write_dataset(folder / "data/rounds.h5", replace(concatenate(view.episodes), origin=origin))
    return results | {
        "chosen": outcome.chosen,
        "findings": outcome.findings,
        "correspondence": correspondence_table(outcome.correspondence),
        "trials": outcome.trials,
    }


def describe(results: dict[str, Any]) -> str:
    verdict = f"Verdict: {results['verdict']}, after {results['target_steps']:,} target steps. {results['reason']}"
    return "\n  ".join([verdict, *results["findings"]])


def _method_code(run: Run) -> str | None:
    """Hash the file of a user's method, so that an edited one runs again."""
    if ":" not in run.method:
        return None
    find_method(run.method, run)
    return hash_path(Path(inspect.getfile(pkgutil.resolve_name(run.method.partition(":")[0]))))


def _source_models(run: Run, data: Transitions, reference: Transitions, share: float) -> SourceModels:
    """Every shift of one source needs the same models, so runs share them."""
    with repeatable(run.seed, "source models"):
        models = SourceModels(Rows.of(data, run.device), Rows.of(reference, run.device))

    def make(entry: Path) -> None:
        with (
            repeatable(run.seed, "source model training"),
            progress_bar("source models", source_models.planned_updates(Effort(share)), "update") as bar,
        ):
            models.learn(Effort(share, bar.update))
        entry.mkdir()
        write_json(entry / "sha256.json", write_weights(entry / WEIGHTS, models))

    key = {
        "source": run.source_fingerprint,
        "data": hash_path(run.folder.path / "data/source.h5"),
        "effort": share,
        "seed": run.seed,
        "device": run.device.type,
    }
    cached("models", key, make, lambda entry: read_weights(entry / WEIGHTS, read_json(entry / "sha256.json"), models))
    return models
