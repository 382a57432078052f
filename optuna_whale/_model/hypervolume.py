"""How much a point would add to a front, for any number of objectives."""

from __future__ import annotations

import numpy as np

_RAYS = 96
# How far the reference point lies behind the front, in spans of it. More favours the front's ends.
_MARGIN = 1.2


class HypervolumeGain:
    """Rays are cast from a reference point, and a hypervolume is the mean of their lengths^m.

    `losses` has a row for each point so far, and a column for each of the m objectives.
    """

    def __init__(self, rng: np.random.Generator, losses: np.ndarray) -> None:
        rivals = losses[:, None]
        beaten = np.all(rivals >= losses, axis=2) & np.any(rivals > losses, axis=2)
        front = losses[~np.any(beaten, axis=1)]
        ideal, far = front.min(axis=0), np.maximum(front.max(axis=0), np.median(losses, axis=0))
        span = np.maximum(far - ideal, 1e-9)
        self._reference = ideal + (1 + _MARGIN) * span
        rays = np.abs(rng.standard_normal((_RAYS, len(span))))
        self._rays = rays / np.linalg.norm(rays, axis=1, keepdims=True) * span
        self._covered = self._reach(front).max(axis=0)

    def _reach(self, points: np.ndarray) -> np.ndarray:
        """How far along each ray each point dominates."""
        pairs = zip((self._reference - points).T, self._rays.T, strict=True)
        return np.minimum.reduce([np.outer(gaps, 1 / ray) for gaps, ray in pairs])

    def __call__(self, points: np.ndarray) -> np.ndarray:
        """On a log scale. Where nothing is gained, a nearer miss still scores higher."""
        reach, m = self._reach(points), points.shape[1]
        gain = (np.maximum(reach, self._covered) ** m - self._covered**m).mean(axis=1)
        return np.log(gain + 1e-9) + 10 * np.minimum((reach - self._covered).max(axis=1), 0)
