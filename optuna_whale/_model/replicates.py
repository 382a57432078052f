"""Configurations that were evaluated more than once: how noisy they are, and which to repeat."""

from __future__ import annotations

from functools import cache

import numpy as np

# Positions closer than the inverse of this, in every coordinate, are one configuration.
_RESOLUTION = 2.0**40
# Losses that differ by less than this share of their size differ only by rounding.
_ROUNDING = 1e-12


@cache
def _multipliers(dimensions: int) -> np.ndarray:
    return np.random.default_rng(0).integers(2**62, size=dimensions) * 2 + 1


def fingerprints(positions: np.ndarray) -> np.ndarray:
    """A 64-bit hash of each row."""
    cells = (np.fmin(np.fmax(positions, -1), 2) * _RESOLUTION + 0.5).astype(np.int64)
    return cells @ _multipliers(positions.shape[1])


class Replicates:
    """Losses grouped by configuration.

    Attributes:
        first: Each configuration's first row.
        owner: Each row's configuration.
        variance: Of one evaluation, or None if none was repeated. It is 0 without noise.
    """

    def __init__(self, positions: np.ndarray, losses: np.ndarray) -> None:
        _, self.first, self.owner, self.counts = np.unique(
            fingerprints(positions), return_index=True, return_inverse=True, return_counts=True
        )
        self.means = np.bincount(self.owner, losses) / self.counts
        self.variance: float | None = None
        if (repeated := self.counts > 1).any():
            errors = losses - self.means[self.owner]
            errors[np.abs(errors) <= _ROUNDING * np.abs(losses)] = 0
            squares = np.bincount(self.owner, errors**2)
            # Bad configurations are often noisier than those that matter.
            good = repeated & (self.means <= np.median(self.means[repeated]))
            pooled = good if squares[good].any() else repeated
            self.variance = squares[pooled].sum() / (self.counts[pooled] - 1).sum()

    def contender(self, rng: np.random.Generator) -> int:
        """A row to repeat, by Thompson sampling: each as often as it is likely to be the best."""
        low, middle, high = np.quantile(self.means, [0.16, 0.5, 0.84])
        spread = ((high - low) / 2) ** 2 or self.means.var() or 1.0
        noise = spread / 2 if self.variance is None else self.variance
        doubt = noise / self.counts
        trust = spread / (spread + doubt)
        draws = rng.normal(middle + trust * (self.means - middle), np.sqrt(trust * doubt))
        return int(self.first[draws.argmin()])
