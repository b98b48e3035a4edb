"""The transfer from start to end: learn the source, match effects, refine for value, choose, judge."""

from dataclasses import dataclass, replace

from ferry.base.console import progress_bar
from ferry.base.randomness import stream
from ferry.data.replay import Rows
from ferry.data.transitions import Transitions, concatenate
from ferry.domains.target_view import TargetView
from ferry.models.critic import Critic
from ferry.models.policy import Policy
from ferry.transfer import matching, refinement, source_models
from ferry.transfer.direct import translated_policy
from ferry.transfer.effort import Effort
from ferry.transfer.selection import choose, predicted_return, standing
from ferry.transfer.settings import TranslateSettings
from ferry.transfer.trials import Candidate, Trial, Trials
from ferry.transfer.verdict import Evidence, Scale, Verdict, judge

DIRECT_SHARE = 0.05
SELECTION_SHARE = 0.3
MATCHING_ROUNDS = 2
FINAL_PACE = 0.3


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
    with progress_bar("translate", _planned_updates(source, settings), "update") as bar:
        effort = Effort(settings.effort, bar.update)
        models = source_models.fit_source_models(Rows.of(source.data, source.policy.device), effort)
        critic = source.critic or source_models.fit_critic(source.policy, models.rows, effort)
        trials = Trials(view, first, models, stream(seed, "target noise"))
        unchanged = matching.direct_translators(source.policy.spaces, view.spaces, models)
        direct = Candidate("direct", translated_policy(source.policy, unchanged.to_target, view.spaces))
        trials.run(direct, DIRECT_SHARE * view.remaining)

        reserve = max(SELECTION_SHARE * view.remaining, trials.episode_cost)
        starts, matched = {direct: unchanged}, unchanged
        learned: list[Candidate] = []
        refiner = None
        for done in range(settings.rounds):
            if view.remaining - reserve < trials.episode_cost:
                break
            if done < MATCHING_ROUNDS:
                matched = matching.match_effects(unchanged, trials.rows(), models, effort)
                candidate = Candidate(
                    f"matched {done + 1}", translated_policy(source.policy, matched.to_target, view.spaces)
                )
                starts[candidate] = matched
            else:
                refiner = refiner or refinement.Refinement(
                    source.policy.chain,
                    critic,
                    starts[max(starts, key=standing)],
                    models,
                    source.policy.notes["discount"],
                    effort,
                )
                pace = 1 - (1 - FINAL_PACE) * (done - MATCHING_ROUNDS) / max(settings.rounds - MATCHING_ROUNDS - 1, 1)
                to_target = refiner.improve(trials.rows(), pace)
                candidate = Candidate(f"refined {done + 1}", translated_policy(source.policy, to_target, view.spaces))
            trials.run(candidate, (view.remaining - reserve) / (settings.rounds - done), settings.noise)
            learned.append(candidate)
            bar.set_postfix_str(f"{candidate.name} predicts {standing(candidate):,.0f}", refresh=False)
        held_out_from = len(trials.episodes)
        best = choose(direct, learned, trials, view)
        bar.total = bar.n
    evidence = Evidence(
        predicted_return=predicted_return(best),
        predicted_direct_return=predicted_return(direct),
        episode_steps=view.episode_steps,
        reward_fit=models.reward_fit,
        cycle_fit=matching.cycle_fit(matched.to_source, trials.rows(since=held_out_from), models.dynamics),
        whole_episodes=not trials.extrapolated,
    )
    data = replace(concatenate(trials.episodes), rewards=None)
    return Outcome(best.policy, best.name, judge(evidence, source.scale), trials.log, data)


def _planned_updates(source: Source, settings: TranslateSettings) -> int:
    return 70000
