"""The methods that `--method` names."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from ferry.base.errors import FerryError, describe_unknown
from ferry.base.files import scratch_path
from ferry.base.settings import names_function
from ferry.baselines import rewarded
from ferry.domains.randomized import RandomisedDomain
from ferry.learners.catalogue import LEARNERS, settings_for
from ferry.learners.offline import Offline
from ferry.learners.settings import LearnerSettings
from ferry.models.policy_file import read_policy
from ferry.pipeline.learning import fetch_or_train, with_defaults
from ferry.pipeline.run import Run
from ferry.pipeline.users_code import find_function, hash_code
from ferry.transfer import dcc, learning_rivals, method, offline, rivals, rounds
from ferry.transfer.effort import Effort
from ferry.transfer.outcome import Outcome
from ferry.transfer.problem import Problem
from ferry.transfer.rivals import Proposal, Rival
from ferry.transfer.settings import OWN_METHOD, TranslateSettings
from ferry.transfer.vision import sight


class Method(NamedTuple):
    carry: Callable[[Problem], Outcome]
    planned_updates: Callable[[TranslateSettings, int], int] = lambda settings, budget: 0
    """For the progress bar, from the settings and the steps that are left."""
    sees_target_reward: bool = False


def find_method(name: str, run: Run) -> Method:
    """Return the method, or raise an error if it cannot serve this task."""
    target, source = run.target, run.task.settings.source
    # Another family's settings would not suit the off-policy learner that two of the rivals are.
    is_alike = source.learner in (None, "td3", "dqn")
    learner = source.settings if is_alike else LearnerSettings(discount=source.settings.discount)

    def rival(propose: Rival) -> Callable[[Problem], Outcome]:
        return partial(rivals.run_rival, name, propose)

    def own_updates(settings: TranslateSettings, budget: int) -> int:
        seeing = sight.planned_updates(Effort(settings.effort)) * run.correspondence.needs_sight
        return seeing + (rounds.planned_updates(settings, budget) if budget else offline.planned_updates(settings))

    methods = {
        OWN_METHOD: Method(method.transfer, own_updates),
        "dcc": Method(rival(dcc.dcc), lambda settings, budget: dcc.planned_updates(Effort(settings.effort))),
        "direct": Method(rival(rivals.direct)),
        "unadapted": Method(rival(rivals.unadapted)),
        "randomized": Method(rival(partial(_randomized, run))),
        "finetune": Method(rival(partial(rewarded.finetune, target, learner)), lambda settings, budget: budget, True),
        "scratch": Method(rival(partial(rewarded.scratch, target, learner)), lambda settings, budget: budget, True),
        "mpc": Method(rival(learning_rivals.planning)),
    }
    offline_learners = {each: kind for each, kind in LEARNERS.items() if issubclass(kind, Offline)}
    for each, learner_kind in offline_learners.items():
        methods[each] = Method(
            rival(partial(learning_rivals.offline, learner_kind, settings_for(each, LearnerSettings())))
        )
    if not run.task.settings.target.budget and (names_function(name) or name in ("finetune", "scratch", "mpc")):
        raise FerryError(f"--method {name} must act in the target. Give the target an env and steps.")
    if run.target.machine and name in ("finetune", "scratch", "mpc"):
        raise FerryError(
            f"--method {name} works in mid-episode, while hardware would hold its last command. Choose another."
        )
    if names_function(name):
        return Method(rival(rivals.users_method(name, find_function(name, run.task.path.parent, "the method"))))
    if name not in methods:
        raise FerryError(f"{describe_unknown('method', name, methods)} For your own, write module:function.")
    if name in ("direct", "randomized", "finetune") and not run.correspondence.is_usable:
        raise FerryError(
            f"--method {name} runs a source policy as it is, which needs a counterpart for each of its readings and "
            "for some motor. Give them in translate.correspondence, or choose another method."
        )
    needs_sight = run.correspondence.needs_sight
    if name in offline_learners and (need := offline_learners[name].misfit(run.target_spaces)):
        raise FerryError(f"--method {name} needs {need}, which the target lacks. Choose another.")
    if name in (("scratch", "mpc", *offline_learners) if needs_sight else ("unadapted",)):
        kind = "a target that must be read from its image"
        raise FerryError(f"--method {name} is {'not' if needs_sight else 'only'} for {kind}. Choose another.")
    if name == "randomized" and source.logs:
        raise FerryError("--method randomized trains in the simulator, and source.logs cannot vary. Choose another.")
    if name == "randomized" and not run.correspondence.source.skeleton:
        raise FerryError(
            "--method randomized needs a source with a MuJoCo model at env.unwrapped.model. Choose another."
        )
    return methods[name]


def method_code(run: Run) -> str | None:
    return hash_code(run.method, run.task.path.parent) if names_function(run.method) else None


def _randomized(run: Run, problem: Problem) -> Proposal:
    with scratch_path(run.folder.path) as folder:
        fetch_or_train(run, with_defaults(run, run.task.settings.source), folder, kind=RandomisedDomain)
        policy = read_policy(folder, run.device)
    finding = "The source policy was trained anew, with masses, armature, damping and friction drawn for each episode."
    return Proposal(rivals.through_correspondence(policy, problem), finding)
