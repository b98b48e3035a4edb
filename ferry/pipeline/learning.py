"""From `[source]` to a trained policy: the learner, what it starts from, and the cache."""

import shutil
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from ferry.base.errors import FerryError
from ferry.base.files import read_json, remove, write_json
from ferry.data.hindsight import Goals
from ferry.data.logs.formats import read_log
from ferry.data.replay import Rows
from ferry.domains.domain import Domain
from ferry.domains.goals import find_goals, require_true_rewards
from ferry.learners.catalogue import LEARNERS, find_learner, settings_for
from ferry.learners.learner import Learner, Lesson
from ferry.learners.progress import CurvePoint
from ferry.learners.training import Training
from ferry.models.compute import repeatable
from ferry.models.critic import Critic
from ferry.models.links import Actor
from ferry.models.policy import Policy
from ferry.models.policy_file import HEADER, read_critic, read_policy, write_policy
from ferry.pipeline import given_policy
from ferry.pipeline.cache import cached, entry_path
from ferry.pipeline.run import COPIES, Run
from ferry.pipeline.task import SourceSettings

CURVE = "curve.json"


def with_defaults(run: Run, settings: SourceSettings) -> SourceSettings:
    """Return them with the learner, its steps and its settings filled in, or say what does not fit."""
    name = find_learner(settings.learner, run.source_spaces)
    if settings.logs and not LEARNERS[name].reads_logs:
        readers = ", ".join(each for each, learner in LEARNERS.items() if learner.reads_logs)
        raise FerryError(f"The learner {name} does not learn from source.logs. Remove them, or choose from: {readers}.")
    own, steps = settings_for(name, settings.settings), settings.steps
    if steps is None:
        steps = 0 if settings.logs else LEARNERS[name].default_steps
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


def make_learner(run: Run, settings: SourceSettings, testing: Domain) -> Learner:
    """`settings` have their defaults. `testing` answers for the goal interface."""
    assert settings.learner and settings.steps is not None  # noqa: PT018
    learner, goals = LEARNERS[settings.learner], _goals(settings, testing)
    start, critic = _start(run, learner) if settings.train_on else (None, None)
    given = start, critic, goals, source_logs(run)
    return learner(Lesson(testing.spaces, settings.steps, settings.settings, run.seed, run.device, *given))


def fetch_or_train(
    run: Run,
    settings: SourceSettings,
    destination: Path,
    show: Callable[[Sequence[CurvePoint]], object] = lambda curve: None,
    kind: type[Domain] = Domain,
) -> str:
    """Put a policy that was trained in this `kind` of domain at `destination`, and say where it came from."""
    shelf, learner = "sources" if kind is Domain else kind.__name__, LEARNERS[str(settings.learner)]
    key = {
        "source": run.source_fingerprint,
        "settings": [settings.learner, settings.steps, settings.settings.model_dump(include=set(learner.takes))],
        "start": given_policy.hashes(run) if settings.train_on else None,
        "logs": run.task.log_hashes("source"),
        "seed": run.seed,
    }
    # Training that was stopped on one device goes on on any other.
    unfinished, device = entry_path(shelf, key).with_suffix(".unfinished"), run.device_for(learner.gains_from_gpu)

    def make(entry: Path) -> None:
        with (
            repeatable(run.seed, "source training"),
            kind(run.source, settings.settings.environments) as domain,
            kind(run.source, COPIES) as testing,
        ):
            training = Training(make_learner(replace(run, device=device), settings, testing), domain, testing)
            best = training.run(show, unfinished)
        write_policy(entry, best.policy, best.critic)
        write_json(entry / CURVE, [point._asdict() for point in training.curve])

    def fetch(entry: Path) -> None:
        read_policy(entry, run.device)
        read_curve(entry)
        if read_critic(entry, run.device) is None and "critic" in read_json(entry / HEADER):
            raise FerryError(f"{entry} has lost its critic.")
        shutil.copytree(entry, destination)
        remove(unfinished)

    _, was_cached = cached(shelf, key | {"device": device.type}, make, fetch)
    return "from the cache" if was_cached else "trained"


def source_logs(run: Run) -> Rows | None:
    pieces = []
    for layout in run.task.log_layouts("source"):
        data = read_log(layout, run.source_spaces).data
        if data.rewards is None:
            raise FerryError(f"{layout.path} has no rewards, and a learner needs them. Add a column named reward.")
        pieces.append(Rows.of(data, run.device))
    return Rows.join(pieces) if pieces else None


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
