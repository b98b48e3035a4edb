"""From `[source]` to a trained policy: the learner, what it starts from, and the cache."""

import shutil
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ferry.base.errors import FerryError, explained
from ferry.base.files import read_json, remove, write_json
from ferry.data.hindsight import Goals
from ferry.data.replay import Rows
from ferry.domains.domain import Domain, Recipe
from ferry.domains.goals import find_goals, require_true_rewards
from ferry.domains.herd import quickest_domain
from ferry.learners.catalogue import LEARNERS, find_learner, settings_for
from ferry.learners.classical import FromRows
from ferry.learners.learner import Learner, Lesson
from ferry.learners.offline import Offline
from ferry.learners.progress import CurvePoint
from ferry.learners.training import Training
from ferry.models.checkpoints import kept_in
from ferry.models.compute import repeatable
from ferry.models.critic import Critic
from ferry.models.links import Actor
from ferry.models.policy import Policy
from ferry.models.policy_file import HEADER, read_critic, read_policy, write_policy
from ferry.pipeline import given_policy
from ferry.pipeline.cache import cached, entry_path
from ferry.pipeline.run import COPIES, Run
from ferry.pipeline.task import SourceSettings
from ferry.pipeline.users_code import find_function, hash_code

CURVE, FINDINGS = "curve.json", "findings.json"


def learner_name(run: Run, name: str | None) -> str:
    if not run.task.settings.source.logs:
        return find_learner(name, run.source_spaces)
    return find_learner(name, run.source_spaces, "without rewards" if run.source_logs.unpaid else "with rewards")


def with_defaults(run: Run, settings: SourceSettings) -> SourceSettings:
    """Return them with the learner, its steps and its settings filled in, or say what does not fit."""
    learner = LEARNERS[name := learner_name(run, settings.learner)]
    own, is_offline = settings_for(name, settings.settings), issubclass(learner, Offline)
    can_do_without = bool(settings.logs) and issubclass(learner, FromRows)
    if settings.steps == 0 and not (is_offline or can_do_without):
        raise FerryError(f"The learner {name} must act in the source. Give it steps, or choose an offline learner.")
    steps = settings.steps or (0 if can_do_without else learner.default_steps)
    if own.online_steps if is_offline else steps:
        remedy = "remove online_steps" if is_offline else "remove steps" if can_do_without else "choose an offline one"
        if not run.has_source_environment:
            raise FerryError(f"The learner {name} would take steps in the source. Add source.env, or {remedy}.")
        if learner.needs_rewards and not run.is_source_paid:
            raise FerryError(f"The learner {name} needs a reward, and source.env pays none. Add one, or {remedy}.")
    if own.reward:
        _reward_function(run, own.reward)
    if "hindsight" in LEARNERS[name].takes and own.hindsight != "none":
        with Domain(run.source) as domain:
            has_goals = find_goals(domain) is not None
        if own.hindsight and not has_goals:
            raise FerryError(
                "hindsight needs Gymnasium's goal interface: achieved_goal and desired_goal in the observation, "
                f"and a compute_reward method. Add them to {settings.env}, or remove the setting."
            )
        own = own.with_options(hindsight=own.hindsight or ("future" if has_goals else "none"))
    return settings.model_copy(update={"learner": name, "steps": steps, "settings": own})


def read_curve(folder: Path) -> list[CurvePoint]:
    return [CurvePoint(**point) for point in read_json(folder / CURVE)]


def read_findings(folder: Path) -> dict[str, Any]:
    return read_json(folder / FINDINGS) if (folder / FINDINGS).exists() else {}


def reward_code(run: Run) -> str | None:
    name = run.task.settings.source.settings.reward
    return hash_code(name, run.task.path.parent) if name else None


def make_learner(run: Run, settings: SourceSettings, testing: Domain, device: torch.device) -> Learner:
    """`settings` have their defaults. `testing` answers for the goal interface."""
    assert settings.learner and settings.steps is not None  # noqa: PT018
    learner, goals = LEARNERS[settings.learner], _goals(settings, testing)
    start, critic = _start(replace(run, device=device), learner) if settings.train_on else (None, None)
    data = run.source_logs.data if settings.logs else None
    logged = Rows.of(data.without_stand_ins() if learner.fits_a_model else data, device) if data else None
    given = start, critic, goals, logged, _reward_function(run, name) if (name := settings.settings.reward) else None
    return learner(Lesson(testing.spaces, settings.steps, settings.settings, run.seed, device, *given))


def fetch_or_train(
    run: Run,
    settings: SourceSettings,
    destination: Path,
    show: Callable[[Sequence[CurvePoint]], object] = lambda curve: None,
    kind: Callable[[Recipe, int], Domain] = quickest_domain,
) -> str:
    """Put a policy that was trained in this `kind` of domain at `destination`, and say where it came from."""
    shelf, learner = "sources" if kind is quickest_domain else kind.__name__, LEARNERS[str(settings.learner)]
    key = {
        "source": run.source_fingerprint,
        "settings": [settings.learner, settings.steps, settings.settings.model_dump(include=set(learner.takes))],
        "start": given_policy.hashes(run) if settings.train_on else None,
        "logs": run.task.log_hashes("source"),
        "reward": reward_code(run),
        "seed": run.seed,
    }
    # Training that was stopped on one device goes on on any other.
    unfinished, device = entry_path(shelf, key).with_suffix(".unfinished"), run.device_for(learner.gains_from_gpu)

    def make(entry: Path) -> None:
        with (
            repeatable(run.seed, "source training"),
            kept_in(unfinished),
            kind(run.source, settings.settings.environments) as domain,
            kind(run.source, COPIES) as testing,
        ):
            made = make_learner(run, settings, testing, device)
            training = Training(made, domain, testing, is_scored=run.has_source_environment and run.is_source_paid)
            best, findings = training.run(show, unfinished / "training.pt"), training.findings()
        write_policy(entry, best.policy, best.critic)
        if findings:
            write_json(entry / FINDINGS, findings)
        write_json(entry / CURVE, [point._asdict() for point in training.curve])

    def fetch(entry: Path) -> None:
        read_policy(entry, run.device)
        read_curve(entry)
        read_findings(entry)
        if read_critic(entry, run.device) is None and "critic" in read_json(entry / HEADER):
            raise FerryError(f"{entry} has lost its critic.")
        shutil.copytree(entry, destination)
        remove(unfinished)

    _, was_cached = cached(shelf, key | {"device": device.type}, make, fetch)
    return "from the cache" if was_cached else "trained"


def _reward_function(run: Run, name: str) -> Callable[[Tensor, Tensor, Tensor], Tensor]:
    """The user's function takes NumPy batches, with actions as the environment does."""
    function, spaces = find_function(name, run.task.path.parent, "the reward function"), run.source_spaces

    def reward(states: Tensor, actions: Tensor, next_states: Tensor) -> Tensor:
        before, wanted, after = (each.cpu().numpy().copy() for each in (states, actions, next_states))
        sent = np.array(spaces.choices)[wanted.argmax(axis=1)] if spaces.choices else spaces.denormalise(wanted)
        remedy = "It takes batches of states, actions and next states, and returns one finite reward for each row."
        with explained(f"The reward function {name} failed", remedy):
            paid = np.asarray_chkfinite(function(before, sent, after), np.float32).reshape(len(before))
        return states.new_tensor(paid)

    return reward


def _goals(settings: SourceSettings, domain: Domain) -> Goals | None:
    goals = None if settings.settings.hindsight in (None, "none") else find_goals(domain)
    if goals:
        require_true_rewards(domain, goals)
    return goals


def _start(run: Run, learner: type[Learner]) -> tuple[Policy, Critic | None]:
    given = given_policy.read_given(run)
    if given.policy and (isinstance(given.policy.chain.links[0], Actor) or not learner.is_network):
        return given.policy, given.critic
    return given_policy.copy_into_network(run, given)[0], None
