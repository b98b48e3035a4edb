"""`ferry export`: one ONNX file, checked against the policy that it came from."""

import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch

from ferry.base.console import say
from ferry.base.errors import FerryError
from ferry.base.files import atomic_path, read_json
from ferry.base.randomness import stream
from ferry.data.noise import Noise
from ferry.data.spaces import Spaces
from ferry.data.store import read_dataset
from ferry.models.compute import repeatable
from ferry.models.export import write_onnx
from ferry.models.imports.onnx_file import OnnxPolicy
from ferry.models.links import ImportedActor
from ferry.models.policy import Policy
from ferry.models.policy_file import open_policy
from ferry.pipeline.request import Request
from ferry.pipeline.run import Run
from ferry.pipeline.run_folder import RunFolder
from ferry.pipeline.task import Task, load_task
from ferry.transfer.direct import direct_policy
from ferry.transfer.exploring import with_noise
from ferry.transfer.settings import OWN_METHOD, TranslateSettings

CHECKED_STEPS = 2000
MADE_UP_STEPS = 200
TOLERANCE, CAMERA_TOLERANCE = 1e-3, 5e-3
"""Of half an action's range. An encoder magnifies rounding."""
FIRST_RECORDING = 0.5
"""The share of the noise with which hardware records before any translation."""
RECORDED = {"translated": "data/rounds.h5", "source": "data/source.h5"}


def export(
    given: str | Policy,
    out: Path | None,
    seed: int,
    normalizer: Path | None,
    force: bool,
    collect: bool = False,
    deviation: float | None = None,
) -> Path:
    """`given` is a policy, its folder or archive, a run folder, or a task that has run in its usual folder."""
    if deviation is not None and not (collect and 0 < deviation <= 1):
        raise FerryError("--noise is for --collect, and lies above 0 and up to 1. Mend it, or leave it out.")
    path, task = (Path("policy"), None) if isinstance(given, Policy) else _find_policy(given, seed)
    policy: Policy | None
    if task and collect and not path.exists():
        policy, spaces = _direct(task, path.parent)
    else:
        policy = given if isinstance(given, Policy) else _open(path, task, normalizer)
        spaces = policy.spaces
    if policy and policy.notes.get("verdict") == "failed" and not force:
        raise FerryError(
            f"The policy's verdict is failed: {policy.notes['reason']} To export it all the same, pass --force."
        )
    noise = None
    if collect:
        if spaces.choices:
            raise FerryError("--collect adds noise to continuous actions, and these are discrete. Export without it.")
        is_first = bool(task and task.settings.target.hardware and not path.exists())
        settings = task.settings.translate if task else TranslateSettings()
        policy, noise = with_noise(policy, spaces, settings, FIRST_RECORDING if is_first else 1)
        noise = noise._replace(deviation=deviation or noise.deviation)
    assert policy
    out = out or (path.absolute().with_name("recording") if collect else path.absolute()).with_suffix(".onnx")
    if out.suffix.lower() != ".onnx" or out.is_dir():
        raise FerryError(f"--out is {out}. Give the name of a file that ends in .onnx.")
    _write_checked(out, policy, noise, path.parent / RECORDED.get(path.name, ""))
    return out


def _write_checked(out: Path, policy: Policy, noise: Noise | None, recorded: Path) -> None:
    with atomic_path(out) as partial:
        write_onnx(partial, policy, noise)
        episodes = list(_recorded(recorded, policy) if recorded.is_file() else ()) or list(_made_up(policy))
        gap, seconds = compare(policy, OnnxPolicy(partial, policy.spaces), episodes)
        allowed = (CAMERA_TOLERANCE if policy.encoder else TOLERANCE) + (noise.bound if noise else 0)
        if not gap <= allowed:
            raise FerryError(
                f"The exported actions differ from the policy's by {gap:.2g} of half their range, and {allowed:g} is "
                "allowed, so nothing was written. Upgrade onnxscript and onnxruntime, or use ferry.load_policy."
            )
    say(f"Wrote {out} ({out.stat().st_size / 1e3:,.0f} kB), with the verdict {policy.notes.get('verdict', 'none')}.")
    say(
        f"Over {len(episodes)} episode(s) of {sum(map(len, episodes)):,} steps in all, it acts as the policy does, to "
        f"within {gap:.{2 if noise else 1}g} of half an action's range. A step takes {1000 * seconds:.2g} ms here."
    )
    if noise:
        say(
            f"It adds smooth noise of deviation {noise.deviation:g}, and never more than {noise.bound:g}. Log its "
            "readings and the actions that it returns, add the log to target.logs, and run `ferry translate`."
        )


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


def _find_policy(given: str, seed: int) -> tuple[Path, Task | None]:
    """Return where the policy is or would be, and the task that it is for if that can be found."""
    path = Path(given).expanduser()
    if path.suffix.lower() == ".toml" or not (path.exists() or path.suffix or len(path.parts) > 1):
        task = load_task(given)
        return Request(given, seed=seed).folder(task.name, None) / "translated", task
    if not (path / "run.json").exists():
        return path, None
    file = RunFolder(path).task_file()
    return path / "translated", load_task(str(file)) if file.exists() else None


def _open(path: Path, task: Task | None, normalizer: Path | None) -> Policy:
    """A task's limits count as they stand now."""
    if path.name == "translated" and not path.exists():
        raise FerryError(
            f"{path.parent} has no translated policy. Run `ferry run` first, or give the folder of a run or a policy."
        )
    policy = open_policy(path, torch.device("cpu"), normalizer)
    if task and (limits := task.settings.target.chosen_limits()):
        return Policy(policy.chain, limits.applied_to(policy.spaces), policy.notes, policy.encoder)
    return policy


def _direct(task: Task, folder: Path) -> tuple[Policy | None, Spaces]:
    """Return direct transfer, where it can run, and the target's spaces. The target is not moved."""
    if not RunFolder(folder).record("train-source"):
        raise FerryError(f"{folder} has no source policy. Run `ferry train-source` first.")
    seed = read_json(folder / "run.json")["seed"]
    with Run(task, seed, OWN_METHOD, RunFolder(folder)) as run:
        policy = direct_policy(run.policy("source"), run.correspondence)
    if run.target_spaces.picture and not policy:
        raise FerryError("No policy can read this target's camera yet. Record with a controller of your own first.")
    if not policy:
        say("The target lacks what the source policy needs, so this one only moves about the start action.")
    return policy, run.target_spaces


def _recorded(path: Path, policy: Policy) -> Iterator[list[Any]]:
    """Yield the run's last episodes, which are the likest to the policy's own."""
    data, steps = read_dataset(path), 0
    for episode in (
        reversed(data.episodes()) if data.spaces.observation_parts == policy.spaces.observation_parts else ()
    ):
        frames = [None] * len(episode) if episode.frames is None else [frame.load() for frame in episode.frames]
        yield list(map(policy.spaces.unflatten, episode.observations, frames, strict=False))
        if (steps := steps + len(episode)) >= CHECKED_STEPS:
            return


def _made_up(policy: Policy) -> Iterator[list[Any]]:
    """Yield episodes of random readings of the size that the policy has met."""
    spaces, first, generator = policy.spaces, policy.chain.links[0], stream(0, "export")
    if statistics := first if isinstance(first, ImportedActor) else getattr(first, "standardise", None):
        mean, scale = (each[: spaces.observation_size].cpu().numpy() for each in (statistics.mean, statistics.scale))
    else:
        low, high = np.nan_to_num([spaces.observation_low, spaces.observation_high], posinf=1, neginf=-1).clip(-99, 99)
        mean, scale = np.array([(low + high) / 2, (high - low) / 4], np.float32)

    def observation() -> Any:
        picture = spaces.picture
        frame = picture and generator.uniform(picture.low, picture.high, picture.shape).astype(picture.dtype)
        readings = mean + scale * generator.standard_normal(len(mean), np.float32)
        if spaces.limits:
            # Past them it would only stop.
            low, high = spaces.limits.reading_ranges(spaces.observation_names).astype(np.float32)
            readings = readings.clip(np.nextafter(low, high), np.nextafter(high, low))
        return spaces.unflatten(readings, frame)

    for _ in range(2):
        yield [observation() for _ in range(MADE_UP_STEPS)]
