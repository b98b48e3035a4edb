"""Fitted Q iteration on extra trees (Ernst, Geurts and Wehenkel, 2005).

`boosted` adds trees that fit what is still wrong (Tosatto et al., 2017). `double` fits each half of the rows
toward the other half's value of its own best action, which takes the optimism out of noisy values.
"""

from typing import Any, NamedTuple

import numpy as np
import torch

from ferry.base.errors import explained
from ferry.data.replay import Rows
from ferry.learners.classical import FromRows
from ferry.learners.learner import Lesson
from ferry.models.choosers import Forest

DEEPEST = 40
BOOSTING_SHARE = 0.5
"""Of `trees`, that each boosting step adds."""
PREDICTED_ROWS = 2048


class Fit(NamedTuple):
    """One regressor for each action. One that the rows never show is taken to be as bad as the worst."""

    regressors: list[Any]

    def values(self, states: np.ndarray) -> np.ndarray:
        return np.column_stack([regressor.predict(states) for regressor in self.regressors])

    def forests(self) -> list[Forest]:
        return [
            _forest_of(tree.tree_, action, len(self.regressors), 1 / len(regressor.estimators_))
            for action, regressor in enumerate(self.regressors)
            for tree in regressor.estimators_
        ]


class Fqi(FromRows):
    takes = (*FromRows.takes, "variant", "trees", "leaf_size")

    def __init__(self, lesson: Lesson) -> None:
        with explained("fqi needs scikit-learn", "Install it with: pip install 'policy-ferry[trees]'"):
            from sklearn.ensemble import ExtraTreesRegressor
        self._regressor, start = ExtraTreesRegressor, lesson.start and lesson.start.chain.links[0]
        self._forest = Forest(lesson.spaces.observation_size, lesson.spaces.action_size, trees=1, nodes=1, depth=0)
        if isinstance(start, Forest):
            self._forest.become([start])
        super().__init__(lesson, self._forest)

    def sweep(self, rows: Rows, iterations: int) -> None:
        states, reached, rewards = (
            each.cpu().numpy() for each in (rows.observations, rows.next_observations, rows.rewards)
        )
        actions, index = rows.actions.argmax(dim=1).cpu().numpy(), np.arange(rows.size)
        discounts, later = (
            self.settings.discount * (1 - rows.terminated.cpu().numpy()),
            self._known(rows.next_observations),
        )
        if self.settings.variant == "boosted":
            now, seed = self._known(rows.observations)[index, actions], int(self._generator.integers(2**31))
            for _ in range(iterations - 1):
                fit = self._fit(states, actions, rewards + discounts * later.max(axis=1) - now, seed)
                now, later = now + fit.values(states)[index, actions], later + fit.values(reached)
            # One plain iteration puts a single forest in their place, so that the policy stays small and quick.
            iterations = 1
        count = 2 if self.settings.variant == "double" and rows.size > 1 else 1
        halves, estimates = np.array_split(self._generator.permutation(rows.size), count), [later] * count
        for _ in range(iterations):
            fits = [
                self._fit(states[half], actions[half], (rewards + discounts * other[index, own.argmax(axis=1)])[half])
                for half, own, other in zip(halves, estimates, estimates[::-1], strict=True)
            ]
            estimates = [fit.values(reached) for fit in fits]
        self._forest.become([forest for fit in fits for forest in fit.forests()], 1 / count)

    def _known(self, states: torch.Tensor) -> np.ndarray:
        return torch.cat([self._forest.values(piece) for piece in states.split(PREDICTED_ROWS)]).cpu().numpy()

    def _fit(
        self, states: np.ndarray, actions: np.ndarray, wanted: np.ndarray, boosting_seed: int | None = None
    ) -> Fit:
        """Boosting steps share their splits. With new ones, each would add noise between the rows that none mends."""
        settings, regressors, is_boosting = self.settings, [], boosting_seed is not None
        for action in range(self.lesson.spaces.action_size):
            rows = np.flatnonzero(actions == action) if action in actions else wanted.argsort()[:1]
            regressor = self._regressor(
                max(round(BOOSTING_SHARE * settings.trees), 1) if is_boosting else settings.trees,
                max_depth=DEEPEST,
                max_features=1 if is_boosting else 1.0,
                min_samples_leaf=settings.leaf_size,
                random_state=boosting_seed if is_boosting else self._generator.integers(2**31),
            )
            regressors.append(regressor.fit(states[rows], wanted[rows]))
        return Fit(regressors)


def _forest_of(tree: Any, action: int, actions: int, weight: float) -> Forest:
    """Convert one of scikit-learn's trees."""
    forest = Forest(tree.n_features, actions, 1, tree.node_count, tree.max_depth)
    is_leaf, nodes = tree.children_left < 0, np.arange(tree.node_count)
    # Rounding a threshold up could send a reading that equals it the other way.
    thresholds = tree.threshold.astype(np.float32)
    thresholds = np.where(thresholds > tree.threshold, np.nextafter(thresholds, -np.inf), thresholds)
    forest.columns[:] = torch.tensor(tree.feature.clip(min=0))
    forest.levels[:] = torch.tensor(np.where(is_leaf, tree.value[:, 0, 0], thresholds))
    forest.branches[:] = torch.tensor(np.where(is_leaf, nodes, [tree.children_left, tree.children_right]).T)
    forest.owners[0, action] = weight
    return forest
