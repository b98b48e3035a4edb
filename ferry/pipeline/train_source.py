"""Stage 1: train the source policy, fetch it from the cache, or import the user's."""

import shutil
from collections.abc import Mapping
from dataclasses import asdict
from itertools import islice
from pathlib import Path
from typing import Any

from ferry.base.errors import FerryError, require_choice
from ferry.base.files import hash_path, read_json, write_json
from ferry.base.randomness import seed_stream, stream
from ferry.data.history import windows_of
from ferry.data.replay import Rows
from ferry.data.spaces import Spaces
from ferry.domains.domain import Domain
from ferry.domains.rollout import record, rollout, score
from ferry.learners.catalogue import LEARNERS
from ferry.learners.exploration import greedy, noise_spread, noisy, uniform
from ferry.learners.training import train
from ferry.models.compute import repeatable
from ferry.models.links import Chain
from ferry.models.policy import Policy
from ferry.models.policy_file import HEADER, read_critic, read_policy, write_policy
from ferry.pipeline.cache import cached
from ferry.pipeline.run import COPIES, Run
from ferry.pipeline.task import SourceSettings
from ferry.transfer.effort import Effort
from ferry.transfer.merging import distil

CURVE = "curve.json"
REFERENCE_STEPS = 16_000
COPIED_STEPS = 100_000
COPYING_NOISE = 0.4


def settings(run: Run, options: Mapping[str, Any]) -> SourceSettings:
    chosen = run.task.settings.source.with_options(steps=options.get("steps"))
    require_choice("learner", chosen.learner, LEARNERS)
    return chosen


def inputs(run: Run) -> dict[str, Any]:
    given = _given_policy(run)
    return {"source": run.source_fingerprint, "given_policy": given and hash_path(given)}


def produce(run: Run, settings: SourceSettings, folder: Path) -> dict[str, Any]:
    if given := _given_policy(run):
        origin = _import(run, given, folder / "source")
    else:
        origin = fetch_or_train(run, settings, folder / "source")
    policy = read_policy(folder / "source", run.device)
    with Domain(run.source, COPIES) as domain:
        episodes = min(max(REFERENCE_STEPS // domain.episode_steps, 4), 100)
        seeds = list(islice(seed_stream(run.seed, "reference"), episodes))
        trained = score(domain, greedy(policy), seeds)
        random = score(domain, uniform(domain.spaces, stream(run.seed, "reference actions")), seeds)
    return {
        "origin": origin,
        "source_return": trained.mean_return,
        "source_success": trained.success_rate,
        "random_return": random.mean_return,
        "episode_steps": int(trained.lengths.max()) if trained.timed_out.any() else domain.episode_steps,
        "curve": [] if given else read_json(folder / "source" / CURVE),
    }


def describe(results: dict[str, Any]) -> str:
    success = "" if results["source_success"] is None else f" with {results['source_success']:.0%} success"
    return (
        f"The source policy ({results['origin']}) returns {results['source_return']:,.1f}{success}; "
        f"a random one returns {results['random_return']:,.1f}."
    )


def _given_policy(run: Run) -> Path | None:
    name = run.task.settings.source.policy
    if name is None:
        return None
    beside_task, as_typed = run.task.path.parent / name, Path(name).expanduser()
    if not (beside_task.exists() or as_typed.exists()):
        raise FerryError(f"source.policy is {name!r}, and there is nothing at {beside_task}. Check the path.")
    given = (beside_task if beside_task.exists() else as_typed).resolve()
    if given.parent == run.folder.path.resolve() and given.name in ("source", "translated"):
        raise FerryError(f"source.policy is {name!r}, which this run would replace. Choose another --out.")
    return given


def _import(run: Run, given: Path, destination: Path) -> str:
    policy, critic = read_policy(given, run.device), read_critic(given, run.device)
    _require_same_spaces(policy.spaces, run.correspondence.source.spaces)
    origin = "imported"
    if len(policy.chain.links) > 1:
        policy, error = _as_one_actor(run, policy)
        origin = f"imported, and copied into one network to within {error:.1%} of half an action's range"
    write_policy(destination, policy, critic)
    return origin


def _require_same_spaces(given: Spaces, source: Spaces) -> None:
    remedy = "Make source.env the environment that the policy was trained in."
    layouts = [f"{spaces.observation_size} readings and {spaces.action_size} actions" for spaces in (given, source)]
    if layouts[0] != layouts[1]:
        raise FerryError(f"There are {layouts[0]} in source.policy, and {layouts[1]} in the source. {remedy}")
    names = given.observation_names, source.observation_names
    has_other_keys = given.observation_parts != source.observation_parts
    if has_other_keys or (names[0] != names[1] and sorted(names[0]) == sorted(names[1])):
        raise FerryError(f"source.policy reads {names[0]}, and the source gives {names[1]}. {remedy}")
    bounds = [(spaces.action_low, spaces.action_high) for spaces in (given, source)]
    if bounds[0] != bounds[1]:
        raise FerryError(f"source.policy acts within {bounds[0]}, and the source within {bounds[1]}. {remedy}")


def _as_one_actor(run: Run, policy: Policy) -> tuple[Policy, float]:
    """Transfer starts from a single actor, and a translated policy is a chain of several parts."""
    effort = Effort(run.task.settings.translate.effort)
    with Domain(run.source, COPIES) as domain:
        behaviour = noisy(policy, noise_spread(0, COPYING_NOISE, COPIES), stream(run.seed, "copying noise"))
        data = record(rollout(domain, behaviour, seed_stream(run.seed, "copying")), max(effort.of(COPIED_STEPS), 100))
    rows = Rows.of(data, run.device)
    actions = rows.actions.new_tensor(policy.act(windows_of(data, policy.chain.history)[0]))
    actor, error = distil(rows.observations, actions, effort)
    return Policy(Chain([actor]), policy.spaces, {"discount": policy.notes["discount"]}), error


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
        "settings": settings.model_dump(mode="json"),
        "seed": run.seed,
        "device": run.device.type,
    }
    _, was_cached = cached("sources" if kind is Domain else kind.__name__, key, make, fetch)
    return "from the cache" if was_cached else "trained"
