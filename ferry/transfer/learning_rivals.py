"""Offline learners and the planner as rivals in the target. They read it through ferry's G, for translated reward."""

from collections.abc import Callable

import torch
from torch import Tensor

from ferry.data.history import History, Moment
from ferry.learners.actor_critic import BURST_UPDATES
from ferry.learners.learner import Lesson
from ferry.learners.offline import Offline
from ferry.learners.planning import Planner
from ferry.learners.settings import LearnerSettings
from ferry.models.checkpoints import resumable
from ferry.models.fitting import fit
from ferry.models.links import Actor, Chain, StateTranslator
from ferry.models.policy import Policy
from ferry.transfer import matching, refinement
from ferry.transfer.exploring import exploring
from ferry.transfer.merging import merge, trainable
from ferry.transfer.problem import Problem
from ferry.transfer.reading import Reading, find_reading
from ferry.transfer.rivals import Proposal
from ferry.transfer.trials import Trials

PLANNING_ROUNDS = 16


def offline(kind: type[Offline], settings: LearnerSettings, problem: Problem) -> Proposal:
    """Learn from the target's logs. A live target first gives the rest of its budget to noisy direct transfer."""
    view, reading = problem.target, find_reading(problem)
    while view.remaining > 1:
        view.episode(exploring(problem.direct, view, problem.settings, problem.generator))
    rows = Trials(problem, reading.translator).rows()
    spaces = view.spaces.with_readings([f"state[{index}]" for index in range(rows.observations.shape[1])])
    settings = settings.with_options(discount=problem.source.policy.notes["discount"])
    steps, device = problem.effort.of(kind.default_steps), problem.source.models.device
    learner = kind(Lesson(spaces, steps, settings, problem.seed, device, logged=rows))
    for _ in resumable(-(-learner.total // BURST_UPDATES), problem.effort.advance_bursts, learner=learner):
        learner.study()
    return _proposal(problem, reading, learner.actor, "The policy was learned offline, for translated reward.")


def planning(problem: Problem) -> Proposal:
    """Plan in a model of the target that starts as F. The guide starts as the source policy, and learns the plans."""
    view, models, effort, reading = problem.target, problem.source.models, problem.effort, find_reading(problem)
    trials = Trials(problem, reading.translator)
    rows, probe = trials.rows(), trials.rows(reading.probe)
    translators = matching.first_guess(matching.corresponding(reading.correspondence, models), probe, models)
    translators = matching.match_effects(translators, probe, models, effort)
    source = trainable(problem.source.policy.chain, models.rows.observations, effort)
    guide = merge(source, translators.to_target, rows.observations, effort)
    dynamics, planner = models.dynamics.adapted(rows, translators.to_source.linear), Planner(guide, LearnerSettings())
    for left in range(PLANNING_ROUNDS, 0, -1):
        steps = refinement.FIRST_MODEL_STEPS if left == PLANNING_ROUNDS else refinement.MODEL_STEPS
        fit(dynamics.parameters(), dynamics.loss, rows, effort.of(steps), refinement.MODEL_RATE, effort.advance)
        world, goal = problem.world(dynamics, rows), view.remaining - view.remaining // left
        if view.remaining - goal <= view.overhead:
            continue
        while (allowed := view.remaining - goal - view.overhead) > 0:
            view.episode(planner.behaviour(world, 1, _reading_through(reading.translator)), allowed)
        planner.teach(effort.share)
        rows = trials.rows()
    return _proposal(problem, reading, guide, "A planner cannot be saved, so the policy is the network that copied it.")


def _reading_through(reader: StateTranslator) -> Callable[[Moment], Tensor]:
    history = History(reader.sizes["history"])
    return lambda moment: reader.translate(torch.as_tensor(history.advance(moment), device=reader.linear.bias.device))


def _proposal(problem: Problem, reading: Reading, actor: Actor, finding: str) -> Proposal:
    notes = {"discount": problem.source.policy.notes["discount"]}
    policy = Policy(Chain([reading.translator, actor]), problem.target.spaces, notes)
    return Proposal(policy, " ".join([*reading.findings, finding]), " ".join(reading.doubts) or None)
