"""All that transfer may know of the target."""

from collections import Counter, deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import islice
from typing import NamedTuple, Self, cast

import numpy as np
from numpy.typing import ArrayLike

from ferry.base.errors import FerryError
from ferry.data.history import Moment
from ferry.data.limits import is_outside
from ferry.data.spaces import Spaces
from ferry.data.transitions import Transitions
from ferry.domains.domain import Domain, Recipe
from ferry.domains.rollout import Behaviour, Step, record, rollout, spooled
from ferry.domains.tape import Playback, StrayedError, Take, Tape, as_taken

__all__ = ["Behaviour", "Episode", "TargetView", "hit_a_limit"]

INCIDENTS = ("episodes", "falls", "reading_limit_hits", "action_range_hits", "action_change_hits", "cut_short")


class Episode(NamedTuple):
    transitions: Transitions
    whole: bool
    """False if it was cut before the target ended it."""


def hit_a_limit(episode: Transitions) -> bool:
    """Whether it ended at a reading outside the limits."""
    limits, names = episode.spaces.limits, episode.spaces.observation_names
    return bool(limits and is_outside(episode.next_observations[-1], limits.reading_ranges(names)).any())


class TargetView:
    """The target's observations, actions, episode ends and skeleton, within a budget and within its limits.

    It pays no reward, takes no seed, and charges one step for each `step`, each `reset` and each stop action. A
    target without an environment is given by its spaces, and has no budget. Steps that are on its `tape` are
    played back, and new ones are added to it.
    """

    def __init__(
        self,
        target: Recipe | Spaces,
        budget: int,
        spent: int,
        starts: Iterator[int],
        expected_steps: int,
        tape: Tape | None = None,
    ) -> None:
        self.__domain = domain = Domain(target, blind=True) if isinstance(target, Recipe) else None
        self.__starts = starts
        self.__spent = spent
        self.__budget = self.__whole_budget = budget
        self.episodes: list[Transitions] = []
        """All that it has run."""
        self.incidents = Counter(dict.fromkeys(INCIDENTS, 0))
        self.spaces = target if isinstance(target, Spaces) else self.__live.spaces
        self.skeleton = domain.skeleton if domain else None
        self.is_hardware = isinstance(target, Recipe) and bool(target.machine)
        self.is_live = budget > 0
        self.overhead = 1 + bool(self.spaces.limits)
        """What an episode costs beyond its transitions."""
        self.episode_steps = (domain and domain.declared_episode_steps) or expected_steps
        """The time limit: as declared or expected at first, and then the longest episode that ran into it."""
        self.__timed_out_after: list[int] = []
        self.__tape, self.__taped = tape, deque[Take]()
        if tape and isinstance(target, Recipe):
            self.__load(tape, not self.is_hardware and bool(self.skeleton or not target.settings.is_factory))

    def __load(self, tape: Tape, repeats_exactly: bool) -> None:
        if repeats_exactly and tape.takes and not tape.takes[-1].is_finished and not tape.takes[-1].is_set_aside:
            tape.drop_last()
        for take in tape.takes:
            if take.is_set_aside:
                self.__adopt(take, lost=not take.is_finished)
            else:
                self.__taped.append(take)

    @property
    def __live(self) -> Domain:
        assert self.__domain
        return self.__domain

    @property
    def spent(self) -> int:
        return self.__spent

    @property
    def share_spent(self) -> float:
        return self.__spent / max(self.__whole_budget, 1)

    @property
    def remaining(self) -> int:
        """Without the step that is kept for a stop action."""
        return max(self.__budget - self.__spent - (self.overhead - 1), 0)

    def episode(
        self, behaviour: Behaviour, limit: int | None = None, give_up: Callable[[], bool] = lambda: False
    ) -> Episode:
        """Run one episode, cut at `limit` steps, where the budget ends, or once `give_up` says so."""
        if self.remaining < 2:
            raise FerryError(f"The budget is spent, after {self.__spent:,} target steps. Raise target.steps.")
        take = self.__taped.popleft() if self.__taped else None
        if take and not take.is_finished:
            # It was stopped in mid-episode, maybe in mid-step. It stands for this one only if no longer one fits.
            taken = len(take.steps)
            lost = int(taken < self.__allowed(limit))
            if self.__allowed(limit, self.overhead + taken + lost) > taken:
                self.__adopt(take, lost)
                return self.episode(behaviour, limit, give_up)
            if not taken:
                return self.episode(behaviour, limit, give_up)
            self.__spent, limit = self.__spent + lost, taken
        steps: list[Step] = []
        try:
            for step in self.__steps(behaviour, self.__allowed(limit), take):
                steps.append(step)
                if not step.transitions.ended[0] and give_up():
                    self.incidents["cut_short"] += 1
                    break
        finally:
            self.__live.instances[0].halt()
            self.__keep(steps)
        if take and len(steps) < len(take.steps):
            raise StrayedError
        if self.__tape and not take:
            self.__tape.end()
        return Episode(self.episodes[-1], whole=bool(steps[-1].transitions.ended[0]))

    def __allowed(self, limit: int | None, after: int = 0) -> int:
        return min(limit or self.remaining, self.remaining - 1 - after)

    def __steps(self, behaviour: Behaviour, allowed: int, take: Take | None) -> Iterator[Step]:
        """A `take` is played back in the target's place. The behaviour still runs, and so keeps up with it."""
        domain = cast(Domain, Playback(take.steps)) if take else self.__live
        steps = islice(rollout(domain, behaviour, [next(self.__starts)]), allowed)
        if take:
            return as_taken(take.steps, steps)
        return self.__tape.recording(self.spaces, spooled(steps)) if self.__tape else spooled(steps)

    def __adopt(self, take: Take, lost: int) -> None:
        next(self.__starts)
        self.__spent += lost
        self.__keep(take.steps)

    def __keep(self, steps: list[Step]) -> None:
        self.__spent += self.overhead + len(steps)
        if not steps:
            return
        self.episodes.append(record(steps))
        if steps[-1].transitions.truncated[0]:
            self.__timed_out_after.append(len(steps))
            self.episode_steps = max(self.__timed_out_after)
        self.__count_incidents(self.episodes[-1], steps)

    def __count_incidents(self, episode: Transitions, steps: list[Step]) -> None:
        self.incidents["episodes"] += 1
        self.incidents["reading_limit_hits" if hit_a_limit(episode) else "falls"] += int(episode.terminated[-1])
        if limits := self.spaces.limits:
            wanted = self.spaces.denormalise(self.spaces.feasible(np.vstack([step.wanted for step in steps])))
            in_range = wanted.clip(limits.bounds[0], limits.bounds[1]).astype(wanted.dtype)
            self.incidents["action_range_hits"] += int((in_range != wanted).any(axis=1).sum())
            self.incidents["action_change_hits"] += int((in_range != episode.actions).any(axis=1).sum())

    def run(self, act: Callable[..., ArrayLike], limit: int | None = None) -> Transitions:
        """As `episode`, for a function from one flat observation to an action in the target's own units.

        Where the target has a camera, the function is given the frame as a second argument.
        """

        def behave(moment: Moment) -> np.ndarray:
            frames = [] if moment.frames is None else [moment.frames[0].load()]
            return self.spaces.from_user(act(moment.observations[0].copy(), *frames))[None]

        return self.episode(behave, limit).transitions

    def charge(self, steps: int) -> None:
        """Count steps that were taken in the target some other way."""
        self.__spent += max(steps, 0)

    @contextmanager
    def keeping(self, steps: int) -> Iterator[None]:
        """Hold `steps` of the budget back for the length of the block."""
        kept = max(steps, 0)
        self.__budget -= kept
        try:
            yield
        finally:
            self.__budget += kept

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self.__domain:
            self.__domain.__exit__()
