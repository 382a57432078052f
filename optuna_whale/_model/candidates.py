"""Where a proposal may go: on the grid, at the pinned values, and not where a trial has been."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np

from optuna_whale._model.branches import Branches
from optuna_whale._model.curves import LearningCurve
from optuna_whale._model.grid import Axis, Grid
from optuna_whale._model.observations import Observations
from optuna_whale._model.penalties import with_penalties_failed
from optuna_whale._model.replicates import fingerprints

# When every candidate was tried, a grid up to this size is listed; a larger one is sampled.
_LARGEST_LISTED_GRID = 100_000
_LAST_DRAWS = 4096


@dataclass(frozen=True)
class DependentGrid:
    """The steps of one coordinate, whose range follows the values of its `parents`."""

    column: int
    parents: list[int]
    axes: dict[int, Axis]

    @classmethod
    def learn(
        cls, column: int, earlier: list[int], positions: np.ndarray, axes: Sequence[Axis]
    ) -> DependentGrid:
        """The parent is the one of `earlier` that tells the axis with fewest values, or all."""
        found = []
        for parents in (*([parent] for parent in earlier), earlier):
            keys = fingerprints(positions[:, parents]).tolist()
            by_key = dict(zip(keys, axes, strict=True))
            if len(by_key) == len(set(zip(keys, axes, strict=True))):
                found.append((parents, by_key))
        parents, by_key = min(found, key=lambda each: len(each[1]), default=([], {}))
        return cls(column, parents, by_key)

    def snap(self, positions: np.ndarray) -> None:
        keys = fingerprints(positions[:, self.parents])
        for key in self.axes.keys() & set(keys.tolist()):
            rows = keys == key
            column = positions[rows, self.column : self.column + 1]
            positions[rows, self.column] = _grid_of(self.axes[key]).snap(column)[:, 0]


@lru_cache(maxsize=256)
def _grid_of(axis: Axis) -> Grid:
    return Grid([axis])


class CandidateFilter:
    """Brings candidates onto the grid, and tells which are new.

    Args:
        pending: Positions now being evaluated.
        pinned: The coordinates that the proposal must have, and NaN for the free ones.
        pending_curves: What each pending evaluation has reported so far.
        pruner_learns: Whether a region that was pruned can get another chance.

    Attributes:
        repeats: How many evaluations, finished or running, repeat an earlier one.
    """

    def __init__(
        self,
        grid: Grid,
        observations: Observations,
        pending: np.ndarray,
        pinned: np.ndarray,
        dependent: Sequence[DependentGrid] = (),
        pending_curves: Sequence[LearningCurve | None] = (),
        pruner_learns: bool = False,
    ) -> None:
        self.pending_curves, self.pruner_learns = pending_curves, pruner_learns
        self.grid, self._dependent = grid, dependent
        self._pinned, self.free = pinned, np.isnan(pinned)
        # A failed trial may have stopped before it asked for all of its parameters.
        failed = observations.failed
        whole = observations.positions[~failed] if failed.any() else observations.positions
        self._branches = Branches(whole, grid.categorical, grid.levels)
        self._skips: Iterable[np.ndarray] = (
            np.unique(np.isnan(whole), axis=0) if self._branches.imperfect else []
        )
        self.pending = self._branches.mask(pending)
        self._tried = np.sort(fingerprints(np.concatenate([observations.positions, self.pending])))
        self.repeats = np.count_nonzero(self._tried[1:] == self._tried[:-1])
        self.observations = with_penalties_failed(_set_aside(observations, self._branches.gained))
        #: The coordinates that can take any value.
        self.continuous = ~grid.stepped
        self.continuous[[each.column for each in dependent]] = False

    def allow_repeats(self) -> None:
        """Of complete evaluations, which under noise may be worth another."""
        done = self.observations
        self._tried = np.sort(
            fingerprints(np.concatenate([done.positions[~done.complete], self.pending]))
        )

    def snap(self, positions: np.ndarray) -> np.ndarray:
        positions = np.where(self.free, self.grid.snap(positions), self._pinned)
        for each in self._dependent:
            if self.free[each.column]:
                each.snap(positions)
        return positions

    def fits(self, positions: np.ndarray) -> np.ndarray:
        """Which of these have the pinned values."""
        return ~(np.abs(positions - self._pinned) > 1e-9).any(axis=1)

    def used(self, positions: np.ndarray) -> np.ndarray:
        """With NaN for the parameters that their trials are not expected to use."""
        return self._branches.mask(positions)

    def _is_tried(self, keys: np.ndarray) -> np.ndarray:
        if not len(self._tried):
            return np.zeros(len(keys), bool)
        return self._tried.take(self._tried.searchsorted(keys), mode="clip") == keys

    def untried(self, positions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """One row for each new configuration, and its position without its unused parameters."""
        used = self.used(positions)
        keys, rows = np.unique(fingerprints(used), return_index=True)
        rows = rows[~self._is_tried(keys)]
        for skipped in self._skips:
            rows = rows[~self._is_tried(fingerprints(np.where(skipped, np.nan, positions[rows])))]
        return rows, used[rows]

    def any_untried(self, rng: np.random.Generator) -> np.ndarray | None:
        """A uniform draw from the untried positions, if one is found."""
        if self.grid.size <= _LARGEST_LISTED_GRID:
            positions = self.snap(self.grid.every_position())
        else:
            positions = self.snap(rng.random((_LAST_DRAWS, len(self.grid))))
        rows = self.untried(positions)[0]
        return positions[rng.choice(rows)] if len(rows) else None


def _set_aside(observations: Observations, gained: list[int]) -> Observations:
    """Trials from before a parameter existed still teach the model, from beside its range."""
    if not gained:
        return observations
    positions, lacking = observations.positions.copy(), np.isnan(observations.positions[:, gained])
    positions[:, gained] = np.where(lacking, -0.5, positions[:, gained])
    return replace(
        observations, positions=positions, outside=observations.outside | lacking.any(axis=1)
    )
