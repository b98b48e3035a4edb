"""Recording the source's transitions, in a way that can be stopped and gone on with."""

from collections.abc import Callable

import numpy as np
import torch

from ferry.data.transitions import Transitions
from ferry.domains.domain import Domain
from ferry.domains.rollout import Behaviour, Step, merged, record
from ferry.learners.experience import Experience
from ferry.models.checkpoints import place, resume, saving
from ferry.models.compute import CPU

PIECE_ROWS = 2048


class Recording:
    """`generator` is the one that the behaviour draws from."""

    saved = ("_experience", "_generator", "_columns")

    def __init__(self, domain: Domain, seed: int, generator: np.random.Generator) -> None:
        self._experience, self._spaces = Experience(domain, seed, CPU, "collection"), domain.spaces
        self._generator, self._pieces = generator, list[Step]()

    def run(self, behaviour: Behaviour, count: int, advance: Callable[[int], object]) -> Transitions:
        """Return `count` rows. `advance` is told how many more there are."""
        experience = self._experience
        if resume(self, path := place("source.pt")):
            experience.catch_up()
            advance(min(experience.steps, count))
        for _ in saving(self, path, lambda: experience.steps < count):
            wanted = min(PIECE_ROWS, count - experience.steps)
            self._pieces.append(experience.take(behaviour, wanted))
            advance(wanted)
        return record(self._pieces, count)

    @property
    def _columns(self) -> list[list[torch.Tensor]]:
        # One piece is saved several times as fast as many.
        pieces = [merged(self._pieces)] if self._pieces else []
        return [list(map(torch.from_numpy, [*step.transitions.columns().values(), *step[1:]])) for step in pieces]

    @_columns.setter
    def _columns(self, pieces: list[list[torch.Tensor]]) -> None:
        for piece in pieces:
            *columns, episodes, success, wanted = (tensor.numpy() for tensor in piece)
            self._pieces.append(Step(Transitions(self._spaces, *columns), episodes, success, wanted))  # type: ignore[arg-type]
