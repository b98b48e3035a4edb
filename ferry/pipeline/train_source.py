"""Stage 1: train the source policy, fetch it from the cache, or import the user's."""

import os
import shutil
from collections.abc import Mapping
from dataclasses import asdict
from importlib.metadata import version
from itertools import islice
from pathlib import Path
from typing import Any

import platformdirs
from filelock import FileLock, Timeout

from ferry.base.console import say
from ferry.base.errors import FerryError, require_choice
from ferry.base.files import atomic_path, hash_path, hash_value, read_json, remove, write_json
from ferry.base.randomness import seed_stream, stream
from ferry.domains.domain import Domain
from ferry.domains.rollout import score
from ferry.learners.catalogue import LEARNERS
from ferry.learners.exploration import greedy, uniform
from ferry.learners.training import train
from ferry.models.compute import repeatable
from ferry.models.policy_file import read_critic, read_policy, write_policy
from ferry.pipeline.run import COPIES, Run, require_same_layout
from ferry.pipeline.task import SourceSettings

CURVE = "curve.json"
REFERENCE_STEPS = 16_000


def settings(run: Run, options: Mapping[str, Any]) -> SourceSettings:
    chosen = run.task.settings.source.with_options(steps=options.get("steps"))
    require_choice("learner", chosen.learner, LEARNERS)
    return chosen


def inputs(run: Run) -> dict[str, Any]:
    given = _given_policy(run)
    return {"source": run.source_fingerprint, "given_policy": given and hash_path(given)}


def produce(run: Run, settings: SourceSettings, folder: Path) -> dict[str, Any]:
    if given := _given_policy(run):
        _import(run, given, folder / "source")
        origin = "imported"
    else:
        origin = _fetch_or_train(run, settings, folder / "source")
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


def cache_folder() -> Path:
    return Path(os.environ.get("FERRY_CACHE") or platformdirs.user_cache_dir("ferry")).expanduser()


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


def _import(run: Run, given: Path, destination: Path) -> None:
    policy = read_policy(given, run.device)
    with Domain(run.source) as domain:
        require_same_layout(policy.spaces, "source.policy", domain.spaces, "the source")
        bounds = [(spaces.action_low, spaces.action_high) for spaces in (policy.spaces, domain.spaces)]
        if bounds[0] != bounds[1]:
            raise FerryError(
                f"source.policy acts within {bounds[0]}, and the source within {bounds[1]}. "
                "Make source.env the environment that the policy was trained in."
            )
    write_policy(destination, policy, read_critic(given, run.device))


def _fetch_or_train(run: Run, settings: SourceSettings, destination: Path) -> str:
    key = {
        "source": run.source_fingerprint,
        "settings": settings.model_dump(mode="json"),
        "seed": run.seed,
        "device": run.device.type,
        "versions": [version(name) for name in ("policy-ferry", "mujoco")],
    }
    entry = cache_folder() / "sources" / hash_value(key)[:24]
    entry.parent.mkdir(parents=True, exist_ok=True)
    lock = FileLock(entry.with_suffix(".lock"))
    try:
        lock.acquire(timeout=0)
    except Timeout:
        say("Another run is training this same source policy; waiting for it.")
        lock.acquire()
    try:
        was_cached = _is_usable(entry, run)
        if not was_cached:
            remove(entry)
            _train(run, settings, entry)
        shutil.copytree(entry, destination)
    finally:
        lock.release()
    return "from the cache" if was_cached else "trained"


def _is_usable(entry: Path, run: Run) -> bool:
    try:
        read_policy(entry, run.device)
        read_json(entry / CURVE)
        return read_critic(entry, run.device) is not None
    except (FerryError, OSError):
        return False


def _train(run: Run, settings: SourceSettings, entry: Path) -> None:
    with (
        repeatable(run.seed, "source training"),
        Domain(run.source, settings.settings.environments) as training,
        Domain(run.source, COPIES) as testing,
    ):
        learning = LEARNERS[settings.learner](training, settings.steps, settings.settings, run.seed, run.device)
        best, curve = train(learning, settings.steps, testing, run.seed)
    with atomic_path(entry) as partial:
        write_policy(partial, best.policy, best.critic)
        write_json(partial / CURVE, [asdict(point) for point in curve])
