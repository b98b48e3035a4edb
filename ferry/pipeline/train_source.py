"""Stage 1: train the source policy, fetch it from the cache, or import the user's."""

from collections.abc import Mapping
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from ferry.base.errors import FerryError
from ferry.base.randomness import seed_stream, stream
from ferry.domains.domain import Domain
from ferry.domains.herd import quickest_domain
from ferry.domains.rollout import Behaviour, Scores, score, uniform
from ferry.learners.exploration import greedy
from ferry.learners.progress import Progress, summary_writer
from ferry.models.policy import Policy
from ferry.models.policy_file import read_policy, write_policy
from ferry.pipeline import given_policy
from ferry.pipeline.learning import fetch_or_train, learner_name, read_curve, read_findings, reward_code, with_defaults
from ferry.pipeline.run import COPIES, Run
from ferry.pipeline.task import SourceSettings
from ferry.report.normalised import known_returns, normalised_score
from ferry.report.summary import source_notes

REFERENCE_STEPS = 16_000


def settings(run: Run, options: Mapping[str, Any]) -> SourceSettings:
    written, asked = run.task.settings.source, options.get("learner")
    if asked and learner_name(run, asked.lower()) != (written.learner or learner_name(run, None)).replace("_", "-"):
        # The file's steps and settings were chosen for its own learner. Only the discount belongs to the task.
        kept = written.settings.model_dump(exclude_unset=True, include={"discount"})
        written = written.with_options(learner=asked, settings=kept).model_copy(update={"steps": None})
    # A flag that is left out is no reason to overrule the task file.
    chosen = written.with_options(steps=options.get("steps"), tensorboard=options.get("tensorboard") or None)
    if asked and not chosen.is_trained:
        raise FerryError(
            "--learner has nothing to do, since source.policy is given. To go on from it, set train_on = true."
        )
    if chosen.tensorboard:
        summary_writer()
    return with_defaults(run, chosen) if chosen.is_trained else chosen


def inputs(run: Run) -> dict[str, Any]:
    hashes = {"given_policy": given_policy.hashes(run), "source_logs": run.task.log_hashes("source")}
    return {"source": run.source_fingerprint, "reward_code": reward_code(run)} | hashes


def target_steps(run: Run, settings: SourceSettings, planned: Mapping[str, int]) -> int:
    return 0


def produce(run: Run, settings: SourceSettings, folder: Path) -> dict[str, Any]:
    progress, curve, findings = Progress(run.folder.path, settings.tensorboard), [], {}
    if settings.is_trained:
        origin = f"{settings.learner}, {fetch_or_train(run, settings, folder / 'source', progress.show)}"
        curve, findings = read_curve(folder / "source"), read_findings(folder / "source")
        progress.show(curve)
    else:
        origin = _import(run, folder / "source")
    is_paid = bool(settings.logs) and not run.source_logs.unpaid
    reference = settings.reference_returns or known_returns(settings.env, settings.env_kwargs, settings.episode_steps)
    return _measured(run, read_policy(folder / "source", run.device_for(False))) | {
        "origin": origin,
        "is_estimated": not run.has_source_environment,
        "logged_return": float(run.source_logs.returns().mean()) if is_paid else None,
        "reference_returns": reference,
        "findings": findings,
        "curve": [point._asdict() for point in curve],
    }


def _measured(run: Run, policy: Policy) -> dict[str, Any]:
    if not run.is_source_paid:
        return {"source_return": None, "episode_steps": run.source_logs.episode_steps}
    trained, random = reference_scores(run, greedy(policy))
    with Domain(run.source) as domain:
        episode_steps = int(trained.lengths.max()) if trained.timed_out.any() else domain.episode_steps
    # A model of good episodes may carry on well whatever the actions.
    ceiling = np.inf if run.has_source_environment else float(run.source_logs.returns().min())
    return {
        "source_return": trained.mean_return,
        "source_success": trained.success_rate,
        "random_return": min(random.mean_return, ceiling),
        "episode_steps": episode_steps,
    }


def reference_scores(
    run: Run, behaviour: Behaviour, copies: int = COPIES, steps: int = REFERENCE_STEPS
) -> tuple[Scores, Scores]:
    """Score `behaviour`, and random actions, from the same starts in the source."""
    with quickest_domain(run.source, copies) as domain:
        seeds = list(islice(seed_stream(run.seed, "reference"), min(max(steps // domain.episode_steps, 4), 100)))
        random = uniform(domain.spaces, stream(run.seed, "reference actions"))
        return score(domain, behaviour, seeds), score(domain, random, seeds)


def describe(results: dict[str, Any]) -> str:
    subject, mean, reference = (
        f"The source policy ({results['origin']})",
        results["source_return"],
        results["reference_returns"],
    )
    if mean is None:
        return f"{subject} was not scored, since the source has no reward."
    success = "" if results["source_success"] is None else f" with {results['source_success']:.0%} success"
    normalised = f" (a normalised score of {normalised_score(mean, reference):.1f})" if reference else ""
    where = " Both are estimates, from a model of the logs." * results["is_estimated"]
    opening = (
        f"{subject} returns {mean:,.1f}{normalised}{success}; a random one returns {results['random_return']:,.1f}."
    )
    return "\n  ".join([opening + where, *source_notes(results)])


def _import(run: Run, destination: Path) -> str:
    given = given_policy.read_given(run)
    scores, random = reference_scores(run, given.behaviour, given.copies)
    if run.has_source_environment:
        given_policy.require_better_than_random(run, given, scores, random)
    if given.policy:
        write_policy(destination, given.policy, given.critic)
        return "imported"
    policy, error = given_policy.copy_into_network(run, given)
    write_policy(destination, policy)
    return (
        f"imported with a return of {scores.mean_return:,.1f}, and copied into one network "
        f"to within {error:.1%} of half an action's range"
    )
