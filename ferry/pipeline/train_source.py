"""Stage 1: train the source policy, fetch it from the cache, or import the user's."""

import shutil
from collections.abc import Mapping
from dataclasses import asdict
from itertools import islice
from pathlib import Path
from typing import Any

from ferry.base.errors import FerryError, require_choice
from ferry.base.files import read_json, write_json
from ferry.base.randomness import seed_stream, stream
from ferry.domains.domain import Domain
from ferry.domains.rollout import Behaviour, Scores, score
from ferry.learners.catalogue import LEARNERS
from ferry.learners.exploration import greedy, uniform
from ferry.learners.training import train
from ferry.models.compute import repeatable
from ferry.models.policy_file import HEADER, read_critic, read_policy, write_policy
from ferry.pipeline import given_policy
from ferry.pipeline.cache import cached
from ferry.pipeline.run import COPIES, Run
from ferry.pipeline.task import SourceSettings

CURVE = "curve.json"
REFERENCE_STEPS = 16_000


def settings(run: Run, options: Mapping[str, Any]) -> SourceSettings:
    chosen = run.task.settings.source.with_options(steps=options.get("steps"))
    require_choice("learner", chosen.learner, LEARNERS)
    return chosen


def inputs(run: Run) -> dict[str, Any]:
    return {"source": run.source_fingerprint, "given_policy": given_policy.hashes(run)}


def target_steps(run: Run, settings: SourceSettings, planned: Mapping[str, int]) -> int:
    return 0


def produce(run: Run, settings: SourceSettings, folder: Path) -> dict[str, Any]:
    origin = _import(run, folder / "source") if settings.policy else fetch_or_train(run, settings, folder / "source")
    trained, random = reference_scores(run, greedy(read_policy(folder / "source", run.device)))
    with Domain(run.source) as domain:
        episode_steps = int(trained.lengths.max()) if trained.timed_out.any() else domain.episode_steps
    return {
        "origin": origin,
        "source_return": trained.mean_return,
        "source_success": trained.success_rate,
        "random_return": random.mean_return,
        "episode_steps": episode_steps,
        "curve": [] if settings.policy else read_json(folder / "source" / CURVE),
    }


def reference_scores(
    run: Run, behaviour: Behaviour, copies: int = COPIES, steps: int = REFERENCE_STEPS
) -> tuple[Scores, Scores]:
    """Score `behaviour`, and random actions, from the same starts in the source."""
    with Domain(run.source, copies) as domain:
        seeds = list(islice(seed_stream(run.seed, "reference"), min(max(steps // domain.episode_steps, 4), 100)))
        random = uniform(domain.spaces, stream(run.seed, "reference actions"))
        return score(domain, behaviour, seeds), score(domain, random, seeds)


def describe(results: dict[str, Any]) -> str:
    success = "" if results["source_success"] is None else f" with {results['source_success']:.0%} success"
    return (
        f"The source policy ({results['origin']}) returns {results['source_return']:,.1f}{success}; "
        f"a random one returns {results['random_return']:,.1f}."
    )


def _import(run: Run, destination: Path) -> str:
    given = given_policy.read_given(run)
    scores, random = reference_scores(run, given.behaviour, given.copies)
    given_policy.require_better_than_random(run, given, scores, random)
    if given.policy:
        write_policy(destination, given.policy, given.critic)
        return "imported"
    policy, error = given_policy.copy_into_network(run, given)
    write_policy(destination, policy)
    return (
        f"imported with a return of {scores.mean_return:,.1f}, and copied into one network "
        f"to within {error:.1%} of half an action's range"
    )


def fetch_or_train(run: Run, settings: SourceSettings, destination: Path, kind: type[Domain] = Domain) -> str:
    """Put a policy that was trained in this `kind` of domain at `destination`, and say where it came from."""

    def make(entry: Path) -> None:
        with (
            repeatable(run.seed, "source training"),
            kind(run.source, settings.settings.environments) as training,
            kind(run.source, COPIES) as testing,
        ):
            learning = LEARNERS[settings.learner](training, settings.steps, settings.settings, run.seed, run.device)
            best, curve = train(learning, settings.steps, testing, run.seed)
        write_policy(entry, best.policy, best.critic)
        write_json(entry / CURVE, [asdict(point) for point in curve])

    def fetch(entry: Path) -> None:
        read_policy(entry, run.device)
        read_json(entry / CURVE)
        if read_critic(entry, run.device) is None and "critic" in read_json(entry / HEADER):
            raise FerryError(f"{entry} has lost its critic.")
        shutil.copytree(entry, destination)

    key = {
        "source": run.source_fingerprint,
        "settings": settings.model_dump(mode="json", exclude={"normalizer"}),
        "seed": run.seed,
        "device": run.device.type,
    }
    _, was_cached = cached("sources" if kind is Domain else kind.__name__, key, make, fetch)
    return "from the cache" if was_cached else "trained"
