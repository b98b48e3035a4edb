"""TD3 on many environments at once, with few and small updates."""

from collections.abc import Iterator
from itertools import islice

import torch

from ferry.base.randomness import seed_stream, stream
from ferry.data.replay import Replay, Rows, minibatches
from ferry.data.transitions import concatenate
from ferry.domains.domain import Domain
from ferry.domains.rollout import rollout
from ferry.learners.actor_critic import ActorCritic
from ferry.learners.exploration import noise_spread, noisy, uniform
from ferry.learners.settings import LearnerSettings
from ferry.learners.training import Checkpoint
from ferry.models.critic import Critic
from ferry.models.links import Actor, Chain
from ferry.models.policy import Policy

RANDOM_STEPS = 10_000
REPLAY_ROWS = 1_000_000
UPDATES_PER_BURST = 64
WARM_UP_UPDATES = 1000
NOISE_RANGE = (0.05, 0.4)
FINAL_RATE_SHARE = 0.1


def td3(
    domain: Domain,
    steps: int,
    settings: LearnerSettings,
    seed: int,
    device: torch.device,
    start: Checkpoint | None = None,
) -> Iterator[Checkpoint]:
    """Learn for about `steps` steps of `domain`, yielding the live networks after each burst of updates.

    Given a `start`, it trains those networks on, and keeps their scales for readings and rewards.
    """
    spaces, lanes = domain.spaces, domain.copies
    if start and start.critic:
        chain, critic = start.policy.chain, start.critic
    else:
        sizes = spaces.observation_size, spaces.action_size, settings.width
        actor, critic = Actor(*sizes).to(device), Critic(*sizes, settings.chosen_value_scale()).to(device)
        chain, critic.standardise = Chain([actor]), actor.standardise
    policy = Policy(chain, spaces, {"discount": settings.discount})
    learner = ActorCritic(policy.chain, critic, settings)
    replay = Replay(min(steps + lanes, REPLAY_ROWS), lanes)

    generator = stream(seed, "exploration")
    exploring = noisy(policy, noise_spread(*NOISE_RANGE, lanes), generator)
    behaviour = exploring if start else uniform(spaces, generator)
    experience = rollout(domain, lambda *given: behaviour(*given), seed_stream(seed, "training"))

    def gather(count: int) -> Rows:
        pieces = [step.transitions for step in islice(experience, -(-count // lanes))]
        rows = Rows.of(concatenate(pieces), device)
        replay.add(rows)
        if not start:
            critic.standardise.observe(rows.observations)
        return rows

    first = gather(min(RANDOM_STEPS, steps // 5))
    behaviour, taken, return_steps = exploring, first.size, settings.return_steps_for(spaces.control_period)
    if start:
        # Until the critic knows this domain's values, its gradient would only do harm.
        sample = replay.sample(WARM_UP_UPDATES * settings.batch_size, settings.discount, return_steps)
        learner.train(minibatches([sample], WARM_UP_UPDATES), move_actor=False)
    else:
        critic.calibrate(first.rewards)
    while taken < steps:
        taken += gather(min(UPDATES_PER_BURST * settings.steps_per_update, steps - taken)).size
        # The rate falls over the second half, which settles the gait.
        rate = settings.learning_rate * max(min(1, 2 - 2 * taken / steps), FINAL_RATE_SHARE)
        learner.set_learning_rates(rate, rate)
        sample = replay.sample(UPDATES_PER_BURST * settings.batch_size, settings.discount, return_steps)
        learner.train(minibatches([sample], UPDATES_PER_BURST))
        yield Checkpoint(taken, policy, critic)
