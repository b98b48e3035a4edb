"""Stage 2: record source transitions, and the first target transitions."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from ferry.base.console import progress_bar
from ferry.base.errors import FerryError
from ferry.base.randomness import stream
from ferry.data.store import write_dataset
from ferry.data.transitions import Transitions, concatenate
from ferry.domains.domain import Recipe
from ferry.domains.herd import quickest_domain
from ferry.domains.rollout import Behaviour, uniform
from ferry.domains.target_view import TargetView
from ferry.learners.exploration import greedy, noisy
from ferry.models.policy import Policy
from ferry.pipeline.recording import Recording
from ferry.pipeline.run import COPIES, Run
from ferry.pipeline.task import CollectSettings
from ferry.transfer.direct import direct_policy
from ferry.transfer.exploring import exploring

FIRST_SHARE = 0.1
LARGEST_SHARE = 0.8
THREADS = min(torch.get_num_threads(), 4)
"""For the physics. It is read here, since a stage leaves PyTorch one thread."""


def source_noise(copies: int) -> np.ndarray:
    """From nearly clean to nearly random, so that the models know the states that a shifted policy blunders into."""
    return np.geomspace(0.05, 1.2, copies)


def settings(run: Run, options: Mapping[str, Any]) -> CollectSettings:
    chosen = run.task.settings.collect.with_options(
        **{name: options.get(name) for name in CollectSettings.model_fields}
    )
    run.require_source_reward()
    budget = run.task.settings.target.budget
    if chosen.target_transitions and chosen.target_transitions > LARGEST_SHARE * budget:
        raise FerryError(
            f"{chosen.target_transitions:,} target transitions would leave translate too little of the budget of "
            f"{budget:,} steps. Ask for at most {int(LARGEST_SHARE * budget):,}, or raise target.steps."
        )
    return chosen


def inputs(run: Run) -> dict[str, Any]:
    task = run.task.settings
    if not task.target.budget:
        return {"source": run.source_fingerprint, "budget": 0}
    return run.fingerprints() | {
        "budget": task.target.budget,
        "correspondence": task.translate.correspondence.model_dump(),
        "noise": [task.translate.noise, task.translate.noise_smoothing],
    }


def target_steps(run: Run, settings: CollectSettings, planned: Mapping[str, int]) -> int:
    """Resets and stop actions come on top."""
    return settings.target_transitions or int(FIRST_SHARE * run.task.settings.target.budget)


def produce(run: Run, settings: CollectSettings, folder: Path) -> dict[str, Any]:
    policy, generator, wanted = (
        run.policy("source"),
        stream(run.seed, "collection noise"),
        target_steps(run, settings, {}),
    )

    def write(name: str, data: Transitions, recipe: Recipe) -> None:
        origin = f"{name} {recipe.settings.env}, {settings.policy} policy, seed {run.seed}"
        write_dataset(
            folder / "data" / f"{name}.h5", replace(data, origin="source.logs" if recipe.stand_in else origin)
        )

    def in_source(copies: int) -> Behaviour:
        if settings.policy == "random":
            return uniform(policy.spaces, generator)
        return greedy(policy) if settings.policy == "trained" else noisy(policy, source_noise(copies), generator)

    def in_target(view: TargetView, direct: Policy | None) -> Behaviour:
        if settings.policy == "random" or not (direct or view.spaces.limits):
            return uniform(view.spaces, generator)
        if direct and settings.policy == "trained":
            return greedy(direct)
        return exploring(direct, view, run.task.settings.translate, generator)

    with progress_bar("collect-data", settings.source_transitions + wanted, "step") as bar:
        if run.has_source_environment:
            rows = settings.source_transitions
            with quickest_domain(run.source, COPIES, THREADS, rows) as domain:
                source = Recording(domain, run.seed, generator).run(in_source(domain.copies), rows, bar.update)
        else:
            source = run.source_logs.sample(settings.source_transitions, generator)
            bar.update(settings.source_transitions)
        write("source", source, run.source)
        results = {"source_transitions": len(source), "target_transitions": 0, "target_steps": 0, "incidents": {}}
        if not wanted:
            return results
        with run.target_view("collect-data") as view:
            direct = direct_policy(policy, run.correspondence)
            while (missing := wanted - sum(map(len, view.episodes))) > 0 and view.remaining > 1:
                bar.update(len(view.episode(in_target(view, direct), missing).transitions))
            write("target", target := concatenate(view.episodes), run.target)
    return results | {"target_transitions": len(target), "target_steps": view.spent, "incidents": dict(view.incidents)}


def describe(results: dict[str, Any]) -> str:
    return f"{results['source_transitions']:,} source and {results['target_transitions']:,} target transitions."
