"""A camera target behind a finished encoder, where it is one more target with a vector of readings."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, cast

import numpy as np

from ferry.data.history import Moment
from ferry.data.spaces import Spaces
from ferry.data.transitions import Transitions
from ferry.domains.target_view import Behaviour, Episode, TargetView
from ferry.models.encoder import Encoder
from ferry.models.policy import Policy
from ferry.transfer.outcome import Outcome
from ferry.transfer.problem import Problem


def seen_spaces(spaces: Spaces, encoder: Encoder) -> Spaces:
    """The target's own readings come first, and keep their columns."""
    names = [*spaces.observation_names, *(f"image[{index}]" for index in range(encoder.state_size))]
    return spaces.with_readings(names).model_copy(update={"picture": None})


def encoded(data: Transitions, encoder: Encoder, guesses: np.ndarray | None = None) -> Transitions:
    """Return whole episodes with readings in place of their frames. `guesses` are the encoder's, if known."""
    assert data.frames is not None and data.next_frames is not None  # noqa: PT018
    guesses = encoder.read(data.frames) if guesses is None else guesses
    later = np.roll(guesses, -1, axis=0)
    later[data.ended] = encoder.read(data.next_frames[data.ended])
    return replace(
        data,
        spaces=seen_spaces(data.spaces, encoder),
        observations=np.hstack([data.observations, guesses]),
        next_observations=np.hstack([data.next_observations, later]),
        frames=None,
        next_frames=None,
    )


class SeenView:
    """Stands in for a TargetView, and spends its budget."""

    def __init__(self, view: TargetView, encoder: Encoder) -> None:
        self._view, self._encoder, self.spaces = view, encoder, seen_spaces(view.spaces, encoder)
        self.episodes: list[Transitions] = []

    def __getattr__(self, name: str) -> Any:
        return getattr(self._view, name)

    def episode(self, behaviour: Behaviour, limit: int | None = None, *give_up: Callable[[], bool]) -> Episode:
        guesses = []

        def behave(moment: Moment) -> np.ndarray:
            moment = self._encoder.see(moment)
            guesses.append(moment.observations[0, -self._encoder.state_size :])
            return behaviour(moment)

        data, whole = self._view.episode(behave, limit, *give_up)
        self.episodes.append(encoded(data, self._encoder, np.array(guesses)))
        return Episode(self.episodes[-1], whole)


def through(encoder: Encoder, problem: Problem, earlier: Transitions, carry: Callable[[Problem], Outcome]) -> Outcome:
    """Let `carry` solve the problem behind `encoder`, with the encoded target data so far, and give its policy eyes."""
    view = cast(TargetView, SeenView(problem.target, encoder))
    # The last result's states came from its own encoder.
    outcome = carry(replace(problem, target=view, first=earlier, earlier=None))

    def with_eyes(policy: Policy) -> Policy:
        return Policy(policy.chain, problem.target.spaces, policy.notes, encoder)

    rounds = {name: with_eyes(policy) for name, policy in outcome.rounds.items()}
    return replace(outcome, policy=with_eyes(outcome.policy), rounds=rounds)
