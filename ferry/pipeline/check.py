"""`ferry check`: try both domains, the policy and the logs, and say what differs and what is wrong."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from ferry.base.errors import FerryError
from ferry.base.randomness import seed_stream, stream
from ferry.data.logs.formats import read_log
from ferry.data.logs.inspection import faults
from ferry.data.logs.layout import Layout, expanded
from ferry.data.spaces import Spaces
from ferry.data.transitions import Transitions
from ferry.domains.domain import Domain, Recipe
from ferry.domains.loading import mujoco_model
from ferry.domains.physics_shift import physics_differences
from ferry.domains.rollout import record, rollout, uniform
from ferry.models.compute import repeatable
from ferry.pipeline import given_policy, motion, train_source
from ferry.pipeline.log_advice import advise
from ferry.pipeline.request import Request
from ferry.pipeline.run import Run
from ferry.pipeline.run_folder import RunFolder
from ferry.pipeline.stages import STAGES
from ferry.pipeline.task import Task
from ferry.transfer.trees import NAME

TRIED_STEPS = 400
TRIED_FRAMES = 40
POLICY_STEPS = 4000
OTHER_SCALE = 15
"""How many times larger a column's spread is, for it to look like another unit."""
LISTED = 8


@dataclass
class Findings:
    """`problems` would stop or spoil a run."""

    facts: list[str] = field(default_factory=list)
    differences: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)

    @contextmanager
    def trying(self) -> Iterator[None]:
        try:
            yield
        except FerryError as error:
            self.problems += [str(error)] * (str(error) not in self.problems)

    def __str__(self) -> str:
        sections = {"What differs": self.differences, "Worth a look": self.warnings, "What is wrong": self.problems}
        lines = [
            line
            for title, items in sections.items()
            if items
            for line in (f"\n{title}:", *(f"  - {item}" for item in items))
        ]
        return "\n".join([*self.facts, *lines, *["\nNothing is wrong."] * (not self.problems)])


def check(task: Task, seed: int, out: Path | None = None) -> Findings:
    """Nothing is written, and hardware is not moved. A simulated target's few steps count against no run's budget."""
    folder, found = RunFolder(Request(task.name, out, seed).folder(task.name, None)), Findings()
    tried: dict[str, Transitions | None] = {}
    with Run(task, seed, task.settings.translate.method, folder) as run, repeatable(seed, "check"):
        with found.trying():
            tried["source"] = _try_source(run, found)
        with found.trying():
            tried["target"] = _try_target(run, found)
        if len(tried) < 2 or not (source := tried["source"]):
            return found
        with found.trying():
            _compare(run, source, tried["target"], found)
        for stage in STAGES.values():
            with found.trying():
                stage.settings(run, {})
        with found.trying():
            _try_policy(run, found)
        for layout in task.settings.target.logs:
            with found.trying():
                for each in expanded(layout, task.path.parent):
                    _try_log(each, run, tried["target"], found)
        if not found.problems and run.logs:
            advice = advise(run)
            found.facts += advice.facts
            found.warnings += advice.warnings
    return found


def _try_source(run: Run, found: Findings) -> Transitions:
    if run.has_source_environment:
        return _try_domain("source", run.source, run.seed, found)
    data = run.source_logs.data
    found.facts.append(f"Source: no environment, and {len(data):,} logged steps with {_layout(data.spaces)}.")
    return data


def _try_target(run: Run, found: Findings) -> Transitions | None:
    if run.has_target_environment and not run.target.machine:
        return _try_domain("target", run.target, run.seed, found)
    name = f"{run.target.settings.env}, hardware that was not moved" if run.has_target_environment else "no environment"
    found.facts.append(f"Target: {name}, with {_layout(run.target_spaces)}.")
    found.facts += [motion.describe_limits(run)] if run.target.limits else []
    return None


def _layout(spaces: Spaces) -> str:
    period = f"{spaces.control_period:g} s a step" if spaces.control_period else "no stated control period"
    camera = f" and frames of {spaces.picture.shape}" if spaces.picture else ""
    actions = f"{spaces.action_size} {'choices' if spaces.choices else 'action(s)'}"
    return f"{spaces.observation_size} reading(s){camera}, {actions}, {period}"


def _try_domain(side: str, recipe: Recipe, seed: int, found: Findings) -> Transitions:
    with Domain(recipe, blind=side == "target") as domain:
        spaces, seeds = domain.spaces, seed_stream(seed, f"check {side}")

        def episodes(starts: Iterator[int] | list[int], steps: int) -> Transitions:
            return record(rollout(domain, uniform(spaces, stream(seed, "check")), starts), steps)

        data = episodes(seeds, TRIED_FRAMES if spaces.picture else TRIED_STEPS)
        found.facts.append(
            f"{side.title()}: {recipe.settings.env}, with {_layout(spaces)}, "
            f"and episodes of up to {domain.episode_steps:,} steps."
        )
        if side == "source":
            first, again, other = (episodes([start], 5).next_observations for start in (1, 1, 2))
            if not np.array_equal(first, again):
                found.warnings.append(
                    "The source does not repeat from one seed, so neither will a run. "
                    "Seed all its randomness in reset()."
                )
            elif np.array_equal(first, other):
                found.warnings.append(
                    "The source starts alike from every seed, so a policy will know one start. Draw it in reset()."
                )
    if still := [
        name for name, column in zip(spaces.observation_names, data.observations.T, strict=True) if not np.ptp(column)
    ]:
        is_frozen = len(still) == spaces.observation_size and not spaces.picture
        text = f"In {len(data)} random steps, the {side}'s readings {_some(still)} never changed."
        (found.problems if is_frozen else found.warnings).append(text + " Check its sensors and motors." * is_frozen)
    if data.rewards is not None and not np.ptp(data.rewards) and not data.terminated.any():
        found.warnings.append(
            f"In {len(data)} random steps, the source's reward was always {data.rewards[0]:g}. "
            "Training needs it to vary."
        )
    return data


def _compare(run: Run, source: Transitions, target: Transitions | None, found: Findings) -> None:
    known, ours, theirs, said = run.correspondence, source.spaces, run.target_spaces, found.differences
    for kind, matches, our_names, their_names in (
        ("readings", known.readings, ours.observation_names, theirs.observation_names),
        ("actions", known.actions, ours.action_names, theirs.action_names),
    ):
        paired = [
            f"{their_names[each.target]} as {our_names[each.source]} (by {each.basis})"
            for each in matches
            if each.basis != NAME and their_names[each.target] != our_names[each.source]
        ]
        lacking = [name for index, name in enumerate(our_names) if index not in {each.source for each in matches}]
        extra = [name for index, name in enumerate(their_names) if index not in {each.target for each in matches}]
        said += [f"The target's {kind} are first taken so: {_some(paired)}."] * bool(paired)
        said += [f"No counterpart is known for the source's {kind} {_some(lacking)}."] * bool(lacking)
        said += [f"The target has {kind} of its own: {_some(extra)}."] * bool(extra)
        said += [f"The {kind} come in another order."] * (
            our_names != their_names and sorted(our_names) == sorted(their_names)
        )
    if bounds := [
        theirs.action_names[each.target]
        for each in known.actions
        if _bounds(ours, each.source) != _bounds(theirs, each.target)
    ]:
        said.append(f"The bounds of the actions {_some(bounds)}.")
    if target and (scales := _of_other_scale(source, target, [(each.source, each.target) for each in known.readings])):
        said.append(f"These readings seem to be in other units: {_some(scales)}.")
    if ours.control_period and theirs.control_period and not np.isclose(ours.control_period, theirs.control_period):
        said.append(
            f"The control period: {ours.control_period:g} s in the source, and {theirs.control_period:g} s in the "
            "target."
        )
    if run.has_source_environment and run.has_target_environment:
        with run.source.opened() as first, run.target.opened() as second:
            models = [mujoco_model(env) for env in (first, second)]
        if all(models):
            said += [f"The model's {kind}: {_some(parts)}." for kind, parts in physics_differences(*models).items()]
    if shifted := list(run.target.shift.model_dump(exclude_defaults=True)):
        said.append(f"target.shift sets {', '.join(shifted)}.")
    said += ["Nothing that shows without training."] * (not said)


def _try_policy(run: Run, found: Findings) -> None:
    settings = train_source.settings(run, {})
    if settings.is_trained:
        logged = f", from {len(run.source_logs.data):,} logged ones" if settings.logs else ""
        hindsight = " with hindsight" * (settings.settings.hindsight not in (None, "none"))
        found.facts.append(
            f"Policy: {settings.learner}{hindsight} will train one for {settings.steps:,} steps{logged}."
        )
    if not (settings.policy and run.has_source_environment):
        return
    given = given_policy.read_given(run)
    scores, random = train_source.reference_scores(run, given.behaviour, given.copies, POLICY_STEPS)
    found.facts.append(f"Policy: {settings.policy} has {scores} in the source; a random one has {random}.")
    if not settings.train_on:
        given_policy.require_better_than_random(run, given, scores, random)


def _try_log(layout: Layout, run: Run, target: Transitions | None, found: Findings) -> None:
    log, name = read_log(layout, run.target_spaces), Path(layout.path).name
    usable = log.data.without_stand_ins()
    found.facts.append(f"Log: {name} has {len(usable):,} transitions in {usable.ended.sum():,} episodes.")
    remarks, columns = [*log.notes, *faults(log)], range(run.target_spaces.observation_size)
    if target and (scales := _of_other_scale(log.data, target, [(column, column) for column in columns])):
        remarks.append(f"{_some(scales)} differ in size from the target's. Check their units and order.")
    found.warnings += [f"{name}: {remark}" for remark in remarks]


def _of_other_scale(first: Transitions, second: Transitions, pairs: list[tuple[int, int]]) -> list[str]:
    spreads = [data.observations.std(axis=0) for data in (first, second)]
    sizes = {second.spaces.observation_names[theirs]: (spreads[0][ours], spreads[1][theirs]) for ours, theirs in pairs}
    return [name for name, pair in sizes.items() if max(pair) > OTHER_SCALE * min(pair) > 0]


def _bounds(spaces: Spaces, action: int) -> tuple[float, float]:
    return spaces.action_low[action], spaces.action_high[action]


def _some(names: Sequence[str]) -> str:
    return ", ".join(names[:LISTED]) + f" and {len(names) - LISTED} more" * (len(names) > LISTED)
