"""Stage 2: record source transitions, and the first target transitions."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

from ferry.base.console import progress_bar
from ferry.base.errors import FerryError
from ferry.base.files import hash_path
from ferry.base.randomness import seed_stream, stream
from ferry.data.logs.inspection import faults
from ferry.data.spaces import Spaces
from ferry.data.store import write_dataset
from ferry.data.transitions import Transitions, concatenate
from ferry.domains.domain import Domain
from ferry.domains.rollout import Behaviour, Step, record, rollout
from ferry.learners.exploration import greedy, noisy, uniform
from ferry.models.policy import Policy
from ferry.pipeline.run import COPIES, Run
from ferry.pipeline.task import CollectSettings
from ferry.transfer.direct import direct_policy

FIRST_SHARE = 0.1
LARGEST_SHARE = 0.8
TARGET_NOISE = 0.15
# From nearly clean to nearly random, so that the models also know the states that a shifted policy blunders into.
SOURCE_NOISE = np.geomspace(0.05, 1.2, COPIES)


def settings(run: Run, options: Mapping[str, Any]) -> CollectSettings:
    chosen = run.task.settings.collect.with_options(
        **{name: options.get(name) for name in CollectSettings.model_fields}
    )
    budget = run.task.settings.target.steps
    if chosen.target_transitions and chosen.target_transitions > LARGEST_SHARE * budget:
        raise FerryError(
            f"{chosen.target_transitions:,} target transitions would leave translate too little of the budget of "
            f"{budget:,} steps. Ask for at most {int(LARGEST_SHARE * budget):,}, or raise target.steps."
        )
    # A bad log shows now, and not after the source has trained.
    _ = run.logs
    return chosen


def inputs(run: Run) -> dict[str, Any]:
    layouts = run.task.log_layouts()
    return run.fingerprints() | {
        "logs": [
            [
                each.model_dump(exclude={"path", "frames"}),
                hash_path(Path(each.path)),
                each.frames and hash_path(Path(each.frames)),
            ]
            for each in layouts
        ],
        "budget": run.task.settings.target.steps,
        "correspondence": run.task.settings.translate.correspondence.model_dump(),
    }


def produce(run: Run, settings: CollectSettings, folder: Path) -> dict[str, Any]:
    policy, generator = run.policy("source"), stream(run.seed, "collection noise")
    wanted = settings.target_transitions or int(FIRST_SHARE * run.task.settings.target.steps)

    def behaviour(policy: Policy | None, spaces: Spaces, noise: np.ndarray) -> Behaviour:
        if policy is None or settings.policy == "random":
            return uniform(spaces, generator)
        return greedy(policy) if settings.policy == "trained" else noisy(policy, noise, generator)

    with progress_bar("collect-data", settings.source_transitions + wanted, "step") as bar:
        with Domain(run.source, COPIES) as domain:
            steps = rollout(domain, behaviour(policy, domain.spaces, SOURCE_NOISE), seed_stream(run.seed, "collection"))
            source = record(_counted(steps, bar, settings.source_transitions), settings.source_transitions)
        with run.target_view("collect-data") as view:
            acting = behaviour(direct_policy(policy, run.correspondence), view.spaces, np.array([TARGET_NOISE]))
            while (missing := wanted - sum(map(len, view.episodes))) and view.remaining > 1:
                bar.update(len(view.episode(acting, missing).transitions))
    logged = [_for_transfer(log.data) for log in run.logs]
    target = concatenate([*view.episodes, *logged])
    for name, data, recipe in (("source", source, run.source), ("target", target, run.target)):
        origin = f"{name} {recipe.settings.env}, {settings.policy} policy, seed {run.seed}"
        write_dataset(folder / "data" / f"{name}.h5", replace(data, origin=origin))
    return {
        "source_transitions": len(source),
        "target_transitions": len(target),
        "target_steps": view.spent,
        "logs": [
            [f"{len(data):,} of those are from {log.data.origin}.", *log.notes, *faults(log)]
            for data, log in zip(logged, run.logs, strict=True)
        ],
    }


def describe(results: dict[str, Any]) -> str:
    counts = f"{results['source_transitions']:,} source and {results['target_transitions']:,} target transitions."
    return "\n  ".join([counts, *map(" ".join, results["logs"])])


def _for_transfer(log: Transitions) -> Transitions:
    """Leave out rewards, and each terminal row that stands in for its own successor."""
    is_still = (log.observations == log.next_observations).all(axis=1) & (log.frames == log.next_frames)
    return replace(log, rewards=None).keeping(~(log.terminated & is_still))


def _counted(steps: Iterable[Step], bar: tqdm, limit: int) -> Iterator[Step]:
    for step in steps:
        bar.update(min(len(step.episodes), limit - bar.n))
        yield step
