"""Shifts between the robot and its readings."""

import numpy as np

from ferry.base.errors import FerryError
from ferry.base.names import matching_columns
from ferry.base.randomness import stream
from ferry.data.spaces import READINGS_KEY, Spaces
from ferry.domains.settings import Shift, for_each, permutation

MIXTURE_BIAS = 0.3


class ReadingShift:
    """Drops readings, adds noise, scales, offsets, reorders and mixes them, in that order. The last two hide names."""

    def __init__(self, shift: Shift, spaces: Spaces) -> None:
        self._kept = _kept_columns(shift.reading_drop, spaces.observation_names)
        size, names = len(self._kept), [spaces.observation_names[column] for column in self._kept]
        self._noise = for_each("reading", "reading_noise", shift.reading_noise, names, 0)
        self._scale = for_each("reading", "reading_scale", shift.reading_scale, names, 1)
        self._offset = for_each("reading", "reading_offset", shift.reading_offset, names, 0)
        self._order = permutation("reading_order", shift.reading_order, size, "the reading for each place")
        # The same sensor for every seed and run.
        wiring = stream(0, "mixtures")
        self._weights = wiring.standard_normal((shift.reading_mixtures, size)) / np.sqrt(size)
        self._bias = MIXTURE_BIAS * wiring.standard_normal(shift.reading_mixtures)
        if shift.reading_order or shift.reading_mixtures:
            names = [f"observation[{index}]" for index in range(shift.reading_mixtures or size)]
        self.spaces = spaces.with_readings(names, (READINGS_KEY,) if spaces.picture else ())

    @classmethod
    def of(cls, shift: Shift, spaces: Spaces) -> ReadingShift | None:
        """Return None if `shift` leaves readings alone."""
        return cls(shift, spaces) if shift.changes("reading_") else None

    def reset(self, seed: int) -> None:
        self._generator = stream(seed, "reading noise")

    def __call__(self, readings: np.ndarray) -> np.ndarray:
        """Turn the environment's flat readings into (observation_size,) float32 in `spaces`."""
        noisy = readings[self._kept] + self._noise * self._generator.standard_normal(len(self._kept))
        shifted = (self._scale * noisy + self._offset)[self._order]
        return (np.tanh(self._weights @ shifted + self._bias) if self._bias.size else shifted).astype(np.float32)


def _kept_columns(patterns: list[str], names: tuple[str, ...]) -> list[int]:
    try:
        dropped = matching_columns(patterns, names)
    except FerryError as error:
        raise FerryError(f"In target.shift.reading_drop: {error}") from None
    if len(dropped) == len(names):
        raise FerryError("target.shift.reading_drop leaves no reading. Keep at least one.")
    return [column for column in range(len(names)) if column not in dropped]
