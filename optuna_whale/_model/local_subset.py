"""Chooses the bounded part of a long history that the surrogate learns from.

Every choice is a function of the observations alone, so a resumed search makes the same ones.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from optuna_whale._model.grid import Grid
from optuna_whale._model.observations import Observations

# A surrogate's cost grows with the cube of its rows.
MOST_ROWS = 112
# Kernels are refitted when the history has grown by this share, or by this many rows.
_REFIT_GROWTH = 0.15
_REFIT_ROWS = 20
_NEIGHBOURHOOD = 300


@dataclass(frozen=True)
class LocalSubset:
    """The rows to learn from; the kernel is fitted to the first `fitted_rows` of them."""

    observations: Observations
    fitted_rows: int
    centre: float | np.ndarray = 0.5
    zoom: float = 1.0


def last_refit(rows: int) -> int:
    size = 1
    while (step := 1 + int(size * _REFIT_GROWTH)) < _REFIT_ROWS:
        if size + step > rows:
            return size
        size += step
    return rows - (rows - size) % _REFIT_ROWS


def thinned(rows: np.ndarray, count: int) -> np.ndarray:
    """So many of these: all of the first ones, and ever fewer of the rest."""
    skipped = (np.linspace(0, 1, count) ** 3 * (len(rows) - count)).astype(int)
    return rows[np.arange(count) + skipped]


def choose_subset(observations: Observations, grid: Grid) -> LocalSubset:
    fitted_rows = last_refit(len(observations))
    if fitted_rows <= MOST_ROWS - _REFIT_ROWS:
        return LocalSubset(observations, fitted_rows)
    past = observations[:fitted_rows]
    scores = past.rank_scores(np.random.default_rng(fitted_rows))
    centre = np.nan_to_num(past.positions[scores.argmin()], nan=0.5)
    offsets = past.positions - centre
    offsets[np.isnan(offsets)] = 0
    offsets[:, grid.categorical] = 0.5 * (offsets[:, grid.categorical] != 0)
    distances = np.einsum("ij,ij->i", offsets, offsets)
    kept = MOST_ROWS - _REFIT_ROWS
    reach = min(_NEIGHBOURHOOD, fitted_rows)
    close = np.argpartition(distances, reach - 1)[:reach]
    close = close[np.lexsort((close, distances[close]))]
    # The very nearest rows alone would make the view collapse.
    nearest = np.sort(thinned(close, kept))
    # Magnify the neighbourhood until it is as wide as uniform points in the whole space are.
    spread = np.sqrt(12 * distances[nearest].mean() / len(grid))
    rows = np.append(nearest, np.arange(fitted_rows, len(observations)))
    return LocalSubset(observations[rows], kept, centre, 1 / np.clip(spread, 1e-9, 1))
