"""Stage 3: learn the translators, spending the rest of the target's budget."""

from collections.abc import Mapping
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from ferry.data.store import read_dataset, write_dataset
from ferry.models.policy_file import read_critic, write_policy
from ferry.pipeline.run import Run
from ferry.transfer.method import Source, transfer
from ferry.transfer.settings import TranslateSettings
from ferry.transfer.verdict import Scale


def settings(run: Run, options: Mapping[str, Any]) -> TranslateSettings:
    return run.task.settings.translate


def inputs(run: Run) -> dict[str, Any]:
    return run.fingerprints() | {"budget": run.task.settings.target.steps}


def produce(run: Run, settings: TranslateSettings, folder: Path) -> dict[str, Any]:
    path, reference = run.folder.path, run.results("train-source")
    source = Source(
        policy=run.policy("source"),
        critic=read_critic(path / "source", run.device),
        data=read_dataset(path / "data/source.h5"),
        scale=Scale(reference["random_return"], reference["source_return"], reference["episode_steps"]),
    )
    first_data = read_dataset(path / "data/target.h5")
    with run.target_view("translate", spent=run.results("collect-data")["target_steps"]) as view:
        outcome = transfer(source, view, first_data, settings, run.seed)
    results = asdict(outcome.verdict) | {"target_steps": view.spent}
    outcome.policy.notes |= results
    write_policy(folder / "translated", outcome.policy)
    origin = f"target {run.target.settings.env}, the rounds of translate, seed {run.seed}"
    write_dataset(folder / "data/rounds.h5", replace(outcome.data, origin=origin))
    return results | {"chosen": outcome.chosen, "trials": [asdict(trial) for trial in outcome.trials]}


def describe(results: dict[str, Any]) -> str:
    return f"Verdict: {results['verdict']}, after {results['target_steps']:,} target steps. {results['reason']}"
