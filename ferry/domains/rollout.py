"""The one loop that moves a domain, and the two ways to keep what it yields."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ferry.base.errors import FerryError
from ferry.data.history import Moment
from ferry.data.spaces import Spaces
from ferry.data.transitions import Transitions, concatenate
from ferry.domains.domain import Domain

Behaviour = Callable[[Moment], np.ndarray]
"""Gives (running copies, action_size), with bounds at ±1."""


def uniform(spaces: Spaces, generator: np.random.Generator) -> Behaviour:
    return lambda moment: generator.uniform(-1, 1, (len(moment.copies), spaces.action_size))


class Step(NamedTuple):
    """One step of the copies that are running, with a row for each."""

    transitions: Transitions
    episodes: np.ndarray
    success: np.ndarray
    wanted: np.ndarray
    """The behaviour's actions, before any limits."""


class Lanes:
    """Where each copy of a domain is in its episode."""

    saved = ("observations", "seeds", "ages", "running", "last_actions", "last_sent", "episodes")

    def __init__(self, domain: Domain) -> None:
        self.observations = np.zeros((domain.copies, domain.spaces.observation_size), np.float32)
        self.seeds, self.ages, self.running = (np.zeros(domain.copies, kind) for kind in (np.int64, int, bool))
        self.episodes = np.full(domain.copies, -1)
        self.last_actions = np.zeros((domain.copies, domain.spaces.action_size), np.float32)
        self.last_sent = self.last_actions.astype(domain.spaces.action_dtype)


def rollout(domain: Domain, behaviour: Behaviour, seeds: Iterable[int], lanes: Lanes | None = None) -> Iterator[Step]:
    """Run one episode for each seed, numbered from 0, on as many copies as there are, after any that `lanes` has.

    A copy is reset only when the next step is asked for, so no row joins two episodes and no reset is wasted.
    """
    lanes = lanes or Lanes(domain)
    waiting, episodes = enumerate(seeds, lanes.episodes.max() + 1), lanes.episodes
    observations, running = lanes.observations, lanes.running
    last_actions, last_sent = lanes.last_actions, lanes.last_sent
    while True:
        starting = ~running
        for index, (episode, seed) in zip(np.flatnonzero(starting).tolist(), waiting, strict=False):
            observations[index], episodes[index], running[index] = domain.reset(index, seed), episode, True
            lanes.seeds[index], lanes.ages[index] = seed, 0
        copies = np.flatnonzero(running)
        if not copies.size:
            return
        before, frames = observations[copies], domain.frames(copies)
        wanted = behaviour(Moment(before, copies, starting[copies], last_actions[copies], frames))
        if not np.isfinite(wanted).all():
            raise FerryError("The policy's action is not finite, so it was not sent. Train or import the policy again.")
        last_actions[copies], actions = domain.spaces.command(wanted, last_sent[copies], starting[copies])
        last_sent[copies] = actions
        after, rewards, terminated, truncated, success = domain.step(copies, actions)
        observations[copies], running[copies] = after, ~(terminated | truncated)
        lanes.ages += running
        columns = before, actions, after, None if domain.blind else rewards, terminated, truncated
        transitions = Transitions(domain.spaces, *columns, frames=frames, next_frames=domain.frames(copies))
        yield Step(transitions, episodes[copies], success, wanted)


def merged(steps: Iterable[Step]) -> Step:
    """Return one that has the rows of all."""
    pieces, *others = zip(*steps, strict=True)
    return Step(concatenate(pieces), *map(np.concatenate, others))


def spooled(steps: Iterable[Step]) -> Iterator[Step]:
    """Move each step's frames to disk as it passes."""
    for step in steps:
        for column in (step.transitions.frames, step.transitions.next_frames):
            for frame in () if column is None else column:
                frame.spool()
        yield step


def record(steps: Iterable[Step], limit: int | None = None) -> Transitions:
    """Keep the first `limit` rows, ordered by episode. An episode that is cut short ends as truncated."""
    kept, rows = [], 0
    for step in spooled(steps):
        kept.append(step)
        rows += len(step.episodes)
        if limit is not None and rows >= limit:
            break
    episodes = np.concatenate([step.episodes for step in kept])[:limit]
    order = np.argsort(episodes, kind="stable")
    data = concatenate([step.transitions for step in kept])[order]
    is_last = np.diff(episodes[order], append=-1) != 0
    data.truncated[is_last & ~data.terminated] = True
    return data


@dataclass(frozen=True)
class Scores:
    """One entry for each episode, in the order of their seeds."""

    returns: np.ndarray
    successes: np.ndarray | None
    """Whether any step of the episode reported success; None if the environment never reports it."""
    lengths: np.ndarray
    timed_out: np.ndarray

    @property
    def mean_return(self) -> float:
        return float(self.returns.mean())

    @property
    def success_rate(self) -> float | None:
        return None if self.successes is None else float(self.successes.mean())

    def __str__(self) -> str:
        success = "" if self.success_rate is None else f", success {self.success_rate:.0%}"
        return f"return {self.mean_return:,.1f}{success}"


def tally(steps: Iterable[Step], episodes: int) -> Scores:
    """Sum the rewards and successes of `episodes` whole episodes."""
    returns, successes = np.zeros(episodes), np.full(episodes, np.nan)
    lengths, timed_out = np.zeros(episodes, int), np.zeros(episodes, bool)
    for step in steps:
        lengths[step.episodes] += 1
        timed_out[step.episodes] = step.transitions.truncated
        returns[step.episodes] += step.transitions.rewards
        successes[step.episodes] = np.fmax(successes[step.episodes], step.success)
    return Scores(returns, None if np.isnan(successes).all() else successes == 1, lengths, timed_out)


def score(domain: Domain, behaviour: Behaviour, seeds: Iterable[int]) -> Scores:
    starts = list(seeds)
    return tally(rollout(domain, behaviour, starts), len(starts))
