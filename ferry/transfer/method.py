"""The transfer from start to end: learn the source, match effects, refine for value, choose, judge."""

from dataclasses import dataclass, replace

from ferry.base.console import progress_bar
from ferry.base.errors import FerryError
from ferry.base.randomness import stream
from ferry.data.replay import Rows
from ferry.data.transitions import Transitions, concatenate
from ferry.domains.target_view import TargetView
from ferry.models.critic import Critic
from ferry.models.policy import Policy
from ferry.transfer import matching, rounds, source_models
from ferry.transfer.effort import Effort
from ferry.transfer.selection import choose, predicted_return, shortlist, standing
from ferry.transfer.settings import TranslateSettings
from ferry.transfer.trials import Candidate, Trial, Trials
from ferry.transfer.verdict import Evidence, Scale, Verdict, judge

DIRECT_SHARE = 0.05
PROBE_STEPS = 500
SELECTION_SHARE = 0.43
BUDGET_PER_ROUND = 900
FEWEST_ROUNDS = 4
MOST_ROUNDS = 16
FEWEST_STEPS = 10
IMAGINED_EPISODES = 24


@dataclass(frozen=True)
class Source:
    policy: Policy
    critic: Critic | None
    data: Transitions
    scale: Scale


@dataclass(frozen=True)
class Outcome:
    policy: Policy
    chosen: str
    verdict: Verdict
    trials: list[Trial]
    data: Transitions
    """The target transitions of the rounds."""


def transfer(source: Source, view: TargetView, first: Transitions, settings: TranslateSettings, seed: int) -> Outcome:
    """Spend the rest of the view's budget on a policy for the target. `first` holds the target rows so far."""
    if view.remaining < FEWEST_STEPS:
        raise FerryError(
            f"Only {view.remaining} target steps are left. Collect fewer transitions, or raise target.steps."
        )
    count = settings.rounds or min(max(view.remaining // BUDGET_PER_ROUND, FEWEST_ROUNDS), MOST_ROUNDS)
    plan = Effort(settings.effort)
    planned = source_models.planned_updates(plan, source.critic is None) + rounds.planned_updates(plan, count)
    with progress_bar("translate", planned, "update") as bar:
        effort = Effort(settings.effort, bar.update)
        models = source_models.fit_source_models(Rows.of(source.data, source.policy.device), effort)
        critic = source.critic or source_models.fit_critic(source.policy, models.rows, effort)
        trials = Trials(view, first, models, stream(seed, "target noise"))
        learning = rounds.Rounds(source.policy, critic, models, view.spaces, effort)
        trials.test(learning.direct, DIRECT_SHARE * view.remaining)
        probe = trials.probe(max(min(PROBE_STEPS, view.remaining // 10), 2))

        reserve = max(int(SELECTION_SHARE * view.remaining / trials.test_cost), 1) * trials.test_cost
        count = min(count, (view.remaining - reserve) // 2)
        learned: list[Candidate] = []
        for candidate in learning.candidates(trials, probe, count):
            trials.explore(candidate, (view.remaining - reserve) // (count - len(learned)), settings.noise)
            learned.append(candidate)
            bar.set_postfix_str(f"{candidate.name} predicts {standing(candidate):,.0f}", refresh=False)
        held_out_from = len(trials.episodes)
        starts = trials.first_observations(IMAGINED_EPISODES)
        finalists = shortlist(learned, lambda each: learning.imagined_return(each, starts, view.episode_steps))
        best = choose(learning.direct, finalists, trials, view)
    # If episodes turned out longer than the budget left for the race, the last round's is the one that no model saw.
    held_out = trials.rows(since=min(held_out_from, len(trials.episodes) - 1))
    evidence = Evidence(
        predicted_return=predicted_return(best),
        predicted_direct_return=predicted_return(learning.direct),
        episode_steps=view.episode_steps,
        reward_fit=models.reward_fit,
        cycle_fit=matching.cycle_fit(learning.translators.to_source, held_out, models),
        whole_episodes=any(trial.whole for trial in trials.log if trial.candidate == best.name and not trial.noisy),
    )
    data = replace(concatenate(trials.episodes), rewards=None)
    return Outcome(best.policy, best.name, judge(evidence, source.scale), trials.log, data)
