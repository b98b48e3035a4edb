"""`source.policy`: a ferry folder, an SB3 archive, an actor's weights, an ONNX file or a user's function."""

from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch

from ferry.base.errors import FerryError, explained
from ferry.base.files import hash_path, hash_value
from ferry.base.randomness import seed_stream, stream
from ferry.base.settings import names_function
from ferry.data.history import Moment
from ferry.data.spaces import Spaces
from ferry.domains.domain import Domain
from ferry.domains.rollout import Behaviour, Scores, record, rollout
from ferry.learners.exploration import greedy
from ferry.models.compute import repeatable
from ferry.models.critic import Critic
from ferry.models.imports.layers import read_bare_actor
from ferry.models.imports.onnx_file import OnnxPolicy
from ferry.models.imports.sb3 import is_archive
from ferry.models.links import Chain
from ferry.models.policy import Policy
from ferry.models.policy_file import open_policy, read_critic
from ferry.pipeline.run import COPIES, Run
from ferry.pipeline.users_code import find_function
from ferry.transfer.effort import Effort
from ferry.transfer.merging import distil

PROBE_STEPS = 100
COPIED_STEPS = 60_000
COPYING_NOISE = 0.4
SHARE_OF_TRAINING = 0.25
"""Of the way from a random policy to the return that an archive reports, under which it is near random."""


class Given(NamedTuple):
    """`policy` is None where it must first be copied into a network; `behaviour` then runs one copy at a time."""

    behaviour: Behaviour
    policy: Policy | None = None
    critic: Critic | None = None
    notes: dict[str, Any] = {}  # noqa: RUF012 (never changed)

    @property
    def copies(self) -> int:
        return COPIES if self.policy else 1


def hashes(run: Run) -> list[str | None] | None:
    """Hash what the policy is read from."""
    name, normalizer = run.task.settings.source.policy, run.task.normalizer()
    if name is None:
        return None
    if names_function(name):
        # Its code may read weights from anywhere, so it is known by what it does.
        with repeatable(0, "probe"), Domain(run.source) as domain:
            return [
                hash_value(
                    record(rollout(domain, read_given(run).behaviour, range(PROBE_STEPS)), PROBE_STEPS).actions.tolist()
                )
            ]
    return [hash_path(_path(run, name)), hash_path(normalizer) if isinstance(normalizer, Path) else None]


def read_given(run: Run) -> Given:
    settings, spaces = run.task.settings.source, run.source_spaces
    assert settings.policy
    notes = {"discount": settings.settings.discount}
    if names_function(settings.policy):
        factory = find_function(settings.policy, run.task.path.parent, "source.policy")
        with explained(f"source.policy, {settings.policy}, failed", "It takes no arguments, and returns the policy."):
            return Given(_calling(factory(), settings.policy, spaces), notes=notes)
    path = _path(run, settings.policy)
    if path.suffix.lower() == ".onnx":
        return Given(_calling(OnnxPolicy(path, spaces), path.name, spaces), notes=notes)
    if path.is_dir() or is_archive(path):
        found = open_policy(path, run.device, run.task.normalizer())
        _require_same_spaces(found.spaces, spaces)
        chain, notes = found.chain, found.notes | (notes if "discount" in settings.settings.model_fields_set else {})
    else:
        with explained(f"Cannot read {path} as an actor's weights", "Give the file of its state_dict()."):
            try:
                chain = Chain([read_bare_actor(path, spaces)]).to(run.device)
            except FerryError as error:
                raise FerryError(f"Cannot import {path} as an actor's weights. {error}") from error
    policy = Policy(chain, spaces, notes)
    # Transfer starts from a single actor, and a translated policy is a chain of several parts.
    if len(chain.links) > 1:
        return Given(greedy(policy), notes={"discount": notes["discount"]})
    return Given(greedy(policy), policy, read_critic(path, run.device) if path.is_dir() else None, notes)


def require_better_than_random(run: Run, given: Given, scores: Scores, random: Scores) -> None:
    gain, reported = scores.mean_return - random.mean_return, given.notes.get("training_return")
    chance = float(random.returns.std())
    falls_short = reported is not None and gain < SHARE_OF_TRAINING * (reported - random.mean_return)
    if gain > chance and not falls_short:
        return
    name, spaces = str(run.task.settings.source.policy), run.source_spaces
    causes = [
        "source.env or source.env_kwargs is not what it was trained in: another version, or without its wrappers",
        "it was trained on normalised readings: give source.normalizer the VecNormalize file of the same run",
        *["it acts in [-1, 1], and ferry takes its actions to be in the environment's own units"]
        * (not given.policy and set(spaces.action_high) != {1}),
        "it has not learned the task: give a later or better checkpoint",
    ]
    then = f" It returned {reported:,.1f} in training." if reported is not None else ""
    raise FerryError(
        f"source.policy ({name}) is near random in the source: "
        f"it returns {scores.mean_return:,.1f}, and a random policy "
        f"{random.mean_return:,.1f}.{then} The likely causes:" + "".join(f"\n  - {cause}" for cause in causes)
    )


def copy_into_network(run: Run, given: Given) -> tuple[Policy, float]:
    """Return an actor that copies it, and the error. The first copy then drives, so that the second knows its slips."""
    effort, generator = Effort(run.task.settings.translate.effort), stream(run.seed, "copying noise")
    states: list[np.ndarray] = []
    labels: list[np.ndarray] = []
    driver: Policy | None = None
    noise = 0.0

    def behave(moment: Moment) -> np.ndarray:
        nonlocal noise
        noise = generator.uniform(0, COPYING_NOISE) if moment.starting[0] else noise
        states.append(moment.observations.copy())
        labels.append(given.behaviour(moment))
        intended = driver.act(moment.observations) if driver else labels[-1]
        return intended + noise * generator.standard_normal(intended.shape)

    with Domain(run.source) as domain:
        seeds = seed_stream(run.seed, "copying")
        for _ in range(2):
            for _ in islice(rollout(domain, behave, seeds), max(effort.of(COPIED_STEPS), 100)):
                pass
            inputs, outputs = (
                torch.tensor(np.vstack(rows), dtype=torch.float32, device=run.device) for rows in (states, labels)
            )
            actor, error = distil(inputs, outputs, effort)
            driver = Policy(Chain([actor]), domain.spaces, given.notes)
    assert driver
    return driver, error


def _calling(act: Any, name: str, spaces: Spaces) -> Behaviour:
    """Wrap a function of one observation, a torch module, or a model with SB3's `predict`."""
    call = (lambda observation: act.predict(observation, deterministic=True)) if hasattr(act, "predict") else act
    if not callable(call):
        raise FerryError(f"{name} returned {type(act).__name__}. Return a function from an observation to an action.")

    def behave(moment: Moment) -> np.ndarray:
        observation = spaces.unflatten(moment.observations[0].copy())
        with (
            explained(f"The policy {name} failed on an observation", "Check that it is for source.env."),
            torch.no_grad(),
        ):
            if moment.starting[0] and hasattr(act, "reset"):
                act.reset()
            is_network = isinstance(act, torch.nn.Module) and isinstance(observation, np.ndarray)
            action = call(torch.from_numpy(observation)[None] if is_network else observation)
            # A pair is an action with a state or a value, unless it is the action itself.
            is_pair = isinstance(action, tuple) and not all(map(np.isscalar, action))
            return spaces.from_user(action[0] if is_pair else action)[None]

    return behave


def _path(run: Run, name: str) -> Path:
    path = run.task.policy_path()
    if path.parent == run.folder.path.resolve() and path.name in ("source", "translated"):
        raise FerryError(f"source.policy is {name!r}, which this run would replace. Choose another --out.")
    return path


def _require_same_spaces(given: Spaces, source: Spaces) -> None:
    remedy = "Make source.env the environment that the policy was trained in."
    layouts = [f"{spaces.observation_size} readings and {spaces.action_size} actions" for spaces in (given, source)]
    if layouts[0] != layouts[1]:
        raise FerryError(f"There are {layouts[0]} in source.policy, and {layouts[1]} in the source. {remedy}")
    names = given.observation_names, source.observation_names
    has_other_keys = given.observation_parts != source.observation_parts
    if has_other_keys or (names[0] != names[1] and sorted(names[0]) == sorted(names[1])):
        raise FerryError(f"source.policy reads {names[0]}, and the source gives {names[1]}. {remedy}")
    bounds = [spaces.choices or (spaces.action_low, spaces.action_high) for spaces in (given, source)]
    if bounds[0] != bounds[1]:
        raise FerryError(f"source.policy acts within {bounds[0]}, and the source within {bounds[1]}. {remedy}")
