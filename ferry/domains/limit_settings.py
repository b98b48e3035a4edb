"""The `[target.limits]` table, and the limits that it sets on a target's columns."""

from typing import Annotated, Literal

import numpy as np
from pydantic import AfterValidator, Field, PositiveFloat

from ferry.base.errors import FerryError
from ferry.base.settings import ByColumn, Settings, any_case, dotted
from ferry.data.limits import Limits
from ferry.data.spaces import Spaces
from ferry.domains.settings import for_each

POSITION_UNITS = ("rad", "deg", "m", "mm")


def _in_order(span: tuple[float, float]) -> tuple[float, float]:
    if not span[0] <= span[1]:
        raise ValueError(f"{list(span)} is no range. Give [lowest, highest].")
    return span


Bound = Annotated[float, Field(allow_inf_nan=True)]
Span = Annotated[tuple[Bound, Bound], AfterValidator(_in_order)]


class LimitSettings(Settings):
    """In the target's own units. A table's keys are patterns of names, and a later one overrules an earlier."""

    actions: Annotated[dict[str, Span], dotted] = Field(default_factory=dict)
    action_change: ByColumn[PositiveFloat] = Field(default_factory=list)
    readings: Annotated[dict[str, Span], dotted] = Field(default_factory=dict)
    stop_action: Annotated[Literal["hold"] | ByColumn[float], any_case] = Field(default_factory=list)
    start_action: ByColumn[float] = Field(default_factory=list)

    def applied_to(self, spaces: Spaces) -> Spaces:
        try:
            return spaces.model_copy(update={"limits": self._limits(spaces)})
        except FerryError as error:
            raise FerryError(f"In target.limits: {error}") from None

    def action_ranges(self, spaces: Spaces) -> np.ndarray:
        """Return (2, action_size): its ranges, within the action space's."""
        low, high = _ranges("action", self.actions, spaces.action_names)
        return np.array([np.maximum(low, spaces.action_low), np.minimum(high, spaces.action_high)])

    def _limits(self, spaces: Spaces) -> Limits:
        names, (low, high) = spaces.action_names, self.action_ranges(spaces)
        if spaces.choices and (self.actions or self.action_change):
            raise FerryError("A discrete action has no range or rate. Keep only readings and stop_action.")
        stop = None if self.stop_action == "hold" else self._command("stop_action", spaces)
        if stop is None and not self.start_action:
            raise FerryError('stop_action = "hold" needs a command to hold before the first step. Give start_action.')
        start = self._command("start_action", spaces) if self.start_action or stop is None else stop
        for column, name in enumerate(names):
            if low[column] > high[column]:
                raise FerryError(f"The range of {name!r} lies outside what the target takes. Check its units.")
            for key, command in (("stop_action", stop), ("start_action", start)):
                if command is not None and not low[column] - 1e-6 <= command[column] <= high[column] + 1e-6:
                    raise FerryError(
                        f"{key} gives {name!r} {command[column]:g}, outside its range of {low[column]:g} to "
                        f"{high[column]:g}. Give {key} a value within it."
                    )
        ranges = _ranges("reading", self.readings, spaces.observation_names).T
        return Limits(
            action_low=tuple(low),
            action_high=tuple(high),
            action_change=tuple(for_each("action", "action_change", self.action_change, names, np.inf)),
            start_action=tuple(start),
            stop_action=None if stop is None else tuple(stop),
            readings={
                name: tuple(span)
                for name, span in zip(spaces.observation_names, ranges, strict=True)
                if np.isfinite(span).any()
            },
        )

    def _command(self, key: str, spaces: Spaces) -> np.ndarray:
        """Zero stops a torque or a speed. To a position it is one more place to rush to, so it is not assumed."""
        given = getattr(self, key)
        if spaces.choices:
            if given not in ([choice] for choice in spaces.choices):
                raise FerryError(f"Give {key} the choice that is safe: one of {spaces.choices}.")
            return np.equal(spaces.choices, given).astype(float)
        command = for_each("action", key, given, spaces.action_names, np.nan)
        for name, value in zip(spaces.action_names, command, strict=True):
            if np.isnan(value) and spaces.action_units.get(name) in POSITION_UNITS:
                raise FerryError(f'{name!r} commands a position. Give it a {key}: a safe pose, or "hold" to stop.')
        return np.nan_to_num(command)


def _ranges(column: str, table: dict[str, Span], names: tuple[str, ...]) -> np.ndarray:
    return np.array(
        [
            for_each(column, f"{column}s", {pattern: span[side] for pattern, span in table.items()}, names, default)
            for side, default in enumerate((-np.inf, np.inf))
        ]
    )
