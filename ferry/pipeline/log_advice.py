"""What `ferry check` says of the logs as a whole: their lag, each motor's variation, and what to record next."""

from contextlib import suppress
from typing import NamedTuple

from ferry.base.errors import FerryError
from ferry.base.randomness import seed_stream, stream
from ferry.data.transitions import Transitions, concatenate
from ferry.domains.simulator import Simulator
from ferry.models.policy import Policy
from ferry.pipeline import given_policy
from ferry.pipeline.run import Run
from ferry.transfer.direct import direct_policy
from ferry.transfer.lag import Lag, find_lag
from ferry.transfer.probing import probe_source
from ferry.transfer.variation import FEWEST_STEPS, find_variation

REFERENCE_STEPS = 1500
USUAL_STEPS = 5000
OTHER_SCALE = 25
"""How many times wider a reading ranges than under random actions in the source, for it to look like another unit."""


class Advice(NamedTuple):
    facts: list[str]
    warnings: list[str]


def advise(run: Run) -> Advice:
    data, names, drivers = concatenate(run.logged), run.target_spaces.action_names, _drivers(run)
    variation, width = find_variation(data, drivers), max(map(len, names))
    if run.has_source_environment:
        with Simulator(run.source, seed_stream(run.seed, "check")) as simulator:
            reference = probe_source(simulator, REFERENCE_STEPS, stream(run.seed, "check"))
    else:
        reference = run.source_logs.data
    lag, is_varied = find_lag(data, reference, run.correspondence), variation.is_enough.any()
    facts = [_lag_text(lag, data) if is_varied else "Lag: it cannot be told until a motor has enough varied steps."]
    facts.append(f"Each motor needs {FEWEST_STEPS} logged steps in which the readings do not determine its action:")
    facts += [
        f"  {name:{width}}  {'enough' if is_enough else 'too little':10}  {steps:,} steps, varying by {size:.1%} of "
        "half its range"
        for name, size, steps, is_enough in zip(names, *variation, variation.is_enough, strict=True)
    ]
    facts += ["No policy of this task is at hand to compare with, so the variation may be less than this."] * (
        not drivers
    )
    warnings = []
    if unvaried := [name for name, is_enough in zip(names, variation.is_enough, strict=True) if not is_enough]:
        warnings.append(
            f"The logs do not show what other commands to {', '.join(unvaried)} would do. Record next: about "
            f"{USUAL_STEPS:,} steps with noise on each motor, as the policy from `ferry export --collect` adds."
        )
    else:
        facts.append(
            f"Record next: after `ferry translate`, about {USUAL_STEPS:,} steps with a new `ferry export --collect`."
        )
    if lag.is_early:
        warnings.append(
            "Each action explains the change before its row far better than any after it. If a row holds the action "
            'that led to its readings, declare action_timing = "before".'
        )
    spreads = [each.observations.std(axis=0) for each in (reference, data)]
    if wide := [
        data.spaces.observation_names[match.target]
        for match in run.correspondence.readings
        if spreads[1][match.target] > OTHER_SCALE * spreads[0][match.source] > 0
    ]:
        warnings.append(f"The logs' {', '.join(wide)} range far wider than the source's. Declare their units.")
    return Advice(facts, warnings)


def _lag_text(lag: Lag, data: Transitions) -> str:
    if not lag.is_sure:
        return f"Lag: no effect of the actions shows in these {len(data):,} steps."
    seconds = f" ({1000 * lag.steps * period:.0f} ms)" if (period := data.spaces.control_period) else ""
    return f"Lag: the motors answer {lag.steps} step(s){seconds} later than the source's."


def _drivers(run: Run) -> list[Policy]:
    """Return those of the task's policies that are at hand and may have recorded the logs."""
    sources, policies = [], []
    with suppress(FerryError):
        sources.append(
            run.policy("source") if run.task.settings.source.is_trained else given_policy.read_given(run).policy
        )
    with suppress(FerryError):
        policies.append(run.policy("translated"))
    policies += filter(
        None,
        (
            direct_policy(each, run.correspondence)
            for each in sources
            if each and each.spaces.observation_names == run.source_spaces.observation_names
        ),
    )
    return [each for each in policies if each.spaces == run.target_spaces and not each.encoder]
