"""How the Gaussian process sees a position."""

from __future__ import annotations

import numpy as np

from optuna_whale._model.grid import Grid, clipped

# In magnified ranges. Main effects level off beyond their reach, or their variance would grow
# without end and draw every trial away; and distances are capped to keep their precision.
_TREND_REACH, _FARTHEST = 0.75, 100.0


class Features:
    """Numbers are centred and magnified by `zoom`; each category gets an indicator."""

    def __init__(self, grid: Grid, centre: float | np.ndarray = 0.5, zoom: float = 1.0) -> None:
        widths = np.where(grid.categorical, grid.levels, 1).astype(int)
        #: The coordinate that each feature belongs to.
        self.owners = np.repeat(np.arange(len(grid)), widths)
        self._indicator = grid.categorical[self.owners]
        self._any_indicator = bool(grid.categorical.any())
        self._half_cell = 0.5 / widths[self.owners]
        index = np.arange(len(self.owners)) - (widths.cumsum() - widths)[self.owners]
        cell = (2 * index + 1) * self._half_cell
        self._centre = np.where(self._indicator, cell, (centre + np.zeros(len(grid)))[self.owners])
        self._zoom = zoom
        self._numbers = np.flatnonzero(~self._indicator)
        self._norm = 1 / np.sqrt(len(grid))

    def __call__(self, positions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The features that distances are measured on, and a basis for main effects."""
        if self._any_indicator:
            offset = positions[:, self.owners] - self._centre
            chosen = np.sqrt(0.5) * (np.abs(offset) < self._half_cell)
            features = np.where(self._indicator, chosen, self._zoom * offset)
        else:
            features = self._zoom * (positions - self._centre)
        features[np.isnan(features)] = 0
        features = clipped(features, -_FARTHEST, _FARTHEST)
        near = clipped(features, -_TREND_REACH, _TREND_REACH)
        numbers = near[:, self._numbers] if self._any_indicator else near
        # These factors give a slope and a curve about the same variance over a range.
        effects = np.concatenate([2 * self._norm * near, 6 * self._norm * numbers**2], axis=1)
        return features, effects
