"""Where a proposal may go: on the grid, at the pinned values, and not where a trial has been."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from functools import cache

import numpy as np

from optuna_whale._model.branches import Branches
from optuna_whale._model.grid import Grid
from optuna_whale._model.observations import Observations

# Positions closer than the inverse of this, in every coordinate, are one configuration.
_RESOLUTION = 2.0**40
# When every candidate was tried, a grid up to this size is listed; a larger one is sampled.
_LARGEST_LISTED_GRID = 100_000
_LAST_DRAWS = 4096


@cache
def _multipliers(dimensions: int) -> np.ndarray:
    return np.random.default_rng(0).integers(2**62, size=dimensions) * 2 + 1


def fingerprints(positions: np.ndarray) -> np.ndarray:
    """A 64-bit hash of each row."""
    cells = (np.fmin(np.fmax(positions, -1), 2) * _RESOLUTION + 0.5).astype(np.int64)
    return cells @ _multipliers(positions.shape[1])


class CandidateFilter:
    """Brings candidates onto the grid, and tells which are new.

    Args:
        pending: Positions now being evaluated.
        pinned: The coordinates that the proposal must have, and NaN for the free ones.
    """

    def __init__(
        self, grid: Grid, observations: Observations, pending: np.ndarray, pinned: np.ndarray
    ) -> None:
        self.grid, self.pending = grid, pending
        self._pinned, self._free = pinned, np.isnan(pinned)
        self._tried = np.sort(fingerprints(np.concatenate([observations.positions, pending])))
        # A failed trial may have stopped before it asked for all of its parameters.
        failed = observations.failed
        whole = observations.positions[~failed] if failed.any() else observations.positions
        self._branches = Branches(whole, grid.categorical, grid.levels)
        self._skips: Iterable[np.ndarray] = (
            np.unique(np.isnan(whole), axis=0) if self._branches.imperfect else []
        )
        self.observations = _set_aside(observations, self._branches.gained)

    def snap(self, positions: np.ndarray) -> np.ndarray:
        return np.where(self._free, self.grid.snap(positions), self._pinned)

    def _is_tried(self, keys: np.ndarray) -> np.ndarray:
        if not len(self._tried):
            return np.zeros(len(keys), bool)
        return self._tried.take(self._tried.searchsorted(keys), mode="clip") == keys

    def untried(self, positions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """One row for each new configuration, and its position without its unused parameters."""
        used = self._branches.mask(positions)
        keys, rows = np.unique(fingerprints(used), return_index=True)
        rows = rows[~self._is_tried(keys)]
        for skipped in self._skips:
            rows = rows[~self._is_tried(fingerprints(np.where(skipped, np.nan, positions[rows])))]
        return rows, used[rows]

    def any_untried(self, rng: np.random.Generator) -> np.ndarray:
        """A uniform draw from the untried positions, or from all once every one is tried."""
        if self.grid.size <= _LARGEST_LISTED_GRID:
            positions = self.snap(self.grid.every_position())
        else:
            positions = self.snap(rng.random((_LAST_DRAWS, len(self.grid))))
        rows = self.untried(positions)[0]
        return positions[rng.choice(rows) if len(rows) else rng.integers(len(positions))]


def _set_aside(observations: Observations, gained: list[int]) -> Observations:
    """Trials from before a parameter existed still teach the model, from beside its range."""
    if not gained:
        return observations
    positions, lacking = observations.positions.copy(), np.isnan(observations.positions[:, gained])
    positions[:, gained] = np.where(lacking, -0.5, positions[:, gained])
    return replace(
        observations, positions=positions, outside=observations.outside | lacking.any(axis=1)
    )
