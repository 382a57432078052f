"""How the Gaussian process sees a position."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from optuna_whale._model.grid import Grid, clipped

# In magnified ranges. Main effects level off beyond their reach, or their variance would grow
# without end and draw every trial away; and distances are capped to keep their precision.
_TREND_REACH, _FARTHEST = 0.75, 100.0
# With more choices than this, only those seen get an indicator, and the others share one.
_MOST_CHOICES = 32


class Features:
    """Numbers are centred and magnified by `zoom`; each category gets an indicator.

    `hints` gives further main effects.
    """

    def __init__(
        self,
        grid: Grid,
        seen: np.ndarray,
        centre: float | np.ndarray = 0.5,
        zoom: float = 1.0,
        hints: Callable[[np.ndarray], np.ndarray] | None = None,
    ) -> None:
        self._hints = hints
        middles = list((centre + np.zeros(len(grid)))[:, None])
        self._crowded = np.flatnonzero(grid.categorical & (grid.levels > _MOST_CHOICES))
        for j in np.flatnonzero(grid.categorical):
            middles[j] = (np.arange(min(grid.levels[j], _MOST_CHOICES)) + 0.5) / grid.levels[j]
        for j in self._crowded:
            middles[j] = np.append(np.unique(seen[np.isfinite(seen[:, j]), j]), np.inf)
        #: The coordinate that each feature belongs to.
        self.owners = np.repeat(np.arange(len(grid)), [len(each) for each in middles])
        self._indicator = grid.categorical[self.owners]
        self._any_indicator = bool(grid.categorical.any())
        self._half_cell = 0.5 / grid.levels[self.owners]
        self._centre, self._zoom = np.concatenate(middles), zoom
        self._numbers = np.flatnonzero(~self._indicator)
        self._norm = 1 / np.sqrt(len(grid))

    def __call__(self, positions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The features that distances are measured on, and a basis for main effects."""
        if self._any_indicator:
            offset = positions[:, self.owners] - self._centre
            chosen = np.abs(offset) < self._half_cell
            for j in self._crowded:
                (own,) = (self.owners == j).nonzero()
                chosen[:, own[-1]] = np.isfinite(positions[:, j]) & ~chosen[:, own].any(axis=1)
            features = np.where(self._indicator, np.sqrt(0.5) * chosen, self._zoom * offset)
        else:
            features = self._zoom * (positions - self._centre)
        features[np.isnan(features)] = 0
        features = clipped(features, -_FARTHEST, _FARTHEST)
        near = clipped(features, -_TREND_REACH, _TREND_REACH)
        numbers = near[:, self._numbers] if self._any_indicator else near
        # These factors give a slope and a curve about the same variance over a range.
        effects = [2 * self._norm * near, 6 * self._norm * numbers**2]
        if self._hints is not None:
            effects.append(self._hints(positions))
        return features, np.concatenate(effects, axis=1)
