"""How late the motors answer, from steps whose actions follow the state and each other."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import special

from ferry.data.transitions import Transitions
from ferry.transfer.correspondence import Correspondence, main_matches
from ferry.transfer.probing import CHANCE, LONGEST_DELAY, as_applied, unexplained

MOST_ROWS = 6000
ROWS_PER_INPUT = 5
EARLY_FROM = 4.0


class Lag(NamedTuple):
    steps: int
    is_sure: bool
    """False if chance could explain the effect, or there are too few rows to say."""
    is_early: bool
    """Whether each action tells far more about the change before its row than about any after it."""


def find_lag(data: Transitions, reference: Transitions, known: Correspondence) -> Lag:
    """Return how many steps later than in the source's `reference` an action does the most to the readings."""
    # Without velocities among the readings, an action shows late in the source as well.
    columns = sorted(main_matches(known.readings)) or slice(None)
    seen = {name: getattr(reference, name)[:, columns] for name in ("observations", "next_observations")}
    theirs, ours = _strongest(data[-MOST_ROWS:]), _strongest(replace(reference, **seen)[:MOST_ROWS])
    return theirs._replace(steps=max(theirs.steps - ours.steps, 0) * theirs.is_sure)


def _strongest(data: Transitions) -> Lag:
    """Leave out each lag's actions in turn: the others stand in for all of it that is not its own effect."""
    size, readings = data.spaces.action_size, data.observations.shape[1]
    count = min((len(data) // ROWS_PER_INPUT - readings) // size, LONGEST_DELAY + 1, int(data.ages.max()) + 1)
    if count < 1 or not readings or data.ended.all():
        return Lag(0, False, False)
    lagged = [data.spaces.normalise(as_applied(data, lag).actions) for lag in range(count)]
    rest = unexplained(data, lagged)
    ratios = np.array([unexplained(data, lagged[:lag] + lagged[lag + 1 :]) / rest for lag in range(count)])
    effects, freedom = np.log(ratios).mean(axis=1), len(data) - readings - count * size - 1
    chance = (
        special.fdtrc(size, freedom, max(ratios[effects.argmax()].max() - 1, 0) * freedom / size) * readings * count
    )
    inner, earlier = data[~data.ended], [each[~data.ended] for each in lagged]
    upcoming = np.roll(lagged[0], -1, axis=0)[~data.ended]
    early = np.log(unexplained(inner, earlier) / unexplained(inner, [*earlier, upcoming])).mean()
    return Lag(int(effects.argmax()), bool(chance < CHANCE), bool(early > EARLY_FROM * effects.max() + 0.05))
