"""`ferry export`: one ONNX file, checked against the policy that it came from."""

import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch

from ferry.base.console import say
from ferry.base.errors import FerryError
from ferry.base.files import atomic_path
from ferry.base.randomness import stream
from ferry.data.store import read_dataset
from ferry.models.compute import repeatable
from ferry.models.export import write_onnx
from ferry.models.imports.onnx_file import OnnxPolicy
from ferry.models.links import ImportedActor
from ferry.models.policy import Policy
from ferry.models.policy_file import open_policy
from ferry.pipeline.catalogue import find_task
from ferry.pipeline.request import Request

CHECKED_STEPS = 2000
MADE_UP_STEPS = 200
TOLERANCE, CAMERA_TOLERANCE = 1e-3, 5e-3
"""Of half an action's range. An encoder magnifies rounding."""
RECORDED = {"translated": "data/rounds.h5", "source": "data/source.h5"}


def export(given: str | Policy, out: Path | None, seed: int, normalizer: Path | None, force: bool) -> Path:
    """`given` is a policy, its folder or archive, a run folder, or a task that has run in its usual folder."""
    if isinstance(given, Policy):
        path, policy = Path("policy"), given
    else:
        path = _find_policy(given, seed)
        policy = open_policy(path, torch.device("cpu"), normalizer)
    if policy.notes.get("verdict") == "failed" and not force:
        raise FerryError(
            f"The policy's verdict is failed: {policy.notes['reason']} To export it all the same, pass --force."
        )
    out = out or path.absolute().with_suffix(".onnx")
    if out.suffix.lower() != ".onnx" or out.is_dir():
        raise FerryError(f"--out is {out}. Give the name of a file that ends in .onnx.")
    with atomic_path(out) as partial:
        write_onnx(partial, policy)
        recorded = path.parent / RECORDED.get(path.name, "")
        episodes = list(_recorded(recorded, policy) if recorded.is_file() else ()) or list(_made_up(policy))
        gap, seconds = compare(policy, OnnxPolicy(partial, policy.spaces), episodes)
        if not gap <= (allowed := CAMERA_TOLERANCE if policy.encoder else TOLERANCE):
            raise FerryError(
                f"The exported actions differ from the policy's by {gap:.2g} of half their range, and {allowed:g} is "
                "allowed, so nothing was written. Upgrade onnxscript and onnxruntime, or use ferry.load_policy."
            )
    say(f"Wrote {out} ({out.stat().st_size / 1e6:.1f} MB), with the verdict {policy.notes.get('verdict', 'none')}.")
    say(
        f"Over {len(episodes)} episode(s) of {sum(map(len, episodes)):,} steps in all, it acts as the policy does, to "
        "within "
        f"{gap:.1g} of half an action's range. A step takes {1000 * seconds:.2g} ms here."
    )
    return out


def compare(policy: Policy, exported: OnnxPolicy, episodes: list[list[Any]]) -> tuple[float, float]:
    """Return the largest gap between their actions, and the file's seconds for a step."""
    gaps, seconds, reach = [], [], policy.spaces.action_range[1].clip(min=1e-30)
    with repeatable(0, "export"):
        for episode in episodes:
            policy.reset()
            exported.reset()
            for observation in episode:
                start, action = time.perf_counter(), exported(observation)
                seconds.append(time.perf_counter() - start)
                gaps.append(np.abs(np.ravel(policy(observation) - action) / reach).max())
                # Recorded readings do not answer to actions, so rounding would otherwise grow through the history.
                policy.remember(action)
    policy.reset()
    return float(np.max(gaps)), float(np.median(seconds))


def _find_policy(given: str, seed: int) -> Path:
    path = Path(given).expanduser()
    if path.suffix.lower() == ".toml" or not (path.exists() or path.suffix or len(path.parts) > 1):
        path = Request(given, seed=seed).folder(find_task(given).stem, None)
    elif not (path / "run.json").exists():
        return path
    if not (path / "translated").exists():
        raise FerryError(
            f"{path} has no translated policy. Run `ferry run` first, or give the folder of a run or a policy."
        )
    return path / "translated"


def _recorded(path: Path, policy: Policy) -> Iterator[list[Any]]:
    """Yield the run's last episodes, which are the likest to the policy's own."""
    data, steps = read_dataset(path), 0
    for episode in (
        reversed(data.episodes()) if data.spaces.observation_parts == policy.spaces.observation_parts else ()
    ):
        frames = [None] * len(episode) if episode.frames is None else [frame.load() for frame in episode.frames]
        yield list(map(policy.spaces.unflatten, episode.observations, frames))
        if (steps := steps + len(episode)) >= CHECKED_STEPS:
            return


def _made_up(policy: Policy) -> Iterator[list[Any]]:
    """Yield episodes of random readings of the size that the policy has met."""
    spaces, first, generator = policy.spaces, policy.chain.links[0], stream(0, "export")
    statistics: Any = first if isinstance(first, ImportedActor) else first.standardise
    mean, scale = (each[: spaces.observation_size].cpu().numpy() for each in (statistics.mean, statistics.scale))

    def observation() -> Any:
        picture = spaces.picture
        frame = picture and generator.uniform(picture.low, picture.high, picture.shape).astype(picture.dtype)
        return spaces.unflatten(mean + scale * generator.standard_normal(len(mean), np.float32), frame)

    for _ in range(2):
        yield [observation() for _ in range(MADE_UP_STEPS)]
