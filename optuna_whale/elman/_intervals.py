"""Quantiles of the forecast's error: learned by pinball loss, and adjusted as targets arrive."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from optuna_whale.elman import _tuning
from optuna_whale.elman._kernels import fading_means, track_quantiles
from optuna_whale.elman._network import Network
from optuna_whale.elman._point import PointForecast

_HIDDEN, _DECAY, _BOUND = 6, 3.0, 0.2
# How far one outcome moves a quantile, as a share of the interval's width. More follows a change
# in the errors sooner, and makes the intervals jumpier.
_TRACKING_RATE = 0.12
_NARROWEST = 0.05


def _inputs(point: PointForecast, scale: float) -> np.ndarray:
    """The forecast's own inputs, and how large its errors have been lately."""
    if not point.lead:
        return point.design.shared
    sizes = np.nan_to_num(np.abs(point.errors / scale), nan=1.0).clip(0, 8) - 1
    lately = np.column_stack([fading_means(sizes, point.fresh, rate) for rate in (0.3, 0.05)])
    return np.column_stack([point.design.shared, point.timeline.lagged(lately, point.lead)])


@dataclass(frozen=True)
class Intervals:
    """`scale` is the typical error, in the units of the point networks' output."""

    levels: list[float]
    network: Network
    scale: float
    vector: np.ndarray

    @classmethod
    def fit(
        cls, points: Sequence[PointForecast], held: np.ndarray, levels: Sequence[float], seed: int
    ) -> Intervals:
        """The steps that `held` marks decide when training stops."""
        errors = np.concatenate([point.errors for point in points])
        known, late = ~np.isnan(errors), np.concatenate([held[point.steps] for point in points])
        scale = float(np.abs(errors[known]).mean()) or 1.0
        x = np.vstack([_inputs(point, scale) for point in points])
        task = _tuning.Task(
            x, np.nan_to_num(errors / scale), known * 1.0, np.array(levels), len(points) ** 0.5
        )
        network = Network(x.shape[1], _HIDDEN, "learned", len(levels))
        start = np.random.default_rng(seed).uniform(-_BOUND, _BOUND, network.size)
        # It starts as the constant quantiles, and is kept only where it does better.
        network.unpack(start).V[:] = 0
        network.unpack(start).c[:] = np.quantile(task.y[known], levels)
        judged, vector = task[late], start
        if known[late].any() and known[~late].any():
            vector = _tuning.until_stale(
                _tuning.adam(network, start, task[~late], _DECAY, seed),
                start,
                lambda v: judged.losses(network.forward(v, judged.x)).sum(),
            )[0]
        return cls(list(levels), network, scale, vector)

    def outputs(self, point: PointForecast, new: np.ndarray) -> np.ndarray:
        """One column per level, never crossing. The outcomes of the `new` rows adjust them."""
        quantiles = np.sort(
            self.network.forward(self.vector, _inputs(point, self.scale), point.fresh)
        )
        widths = (
            np.maximum(np.ptp(quantiles, axis=1), _NARROWEST)
            if len(self.levels) > 1
            else np.full(len(new), 2.0)
        )
        seen, delay = np.where(new, point.errors / self.scale, np.nan), max(point.lead, 1)
        rate, levels = _TRACKING_RATE / np.sqrt(delay), np.array(self.levels)
        track_quantiles(quantiles, widths, seen, point.timeline.age, levels, delay, rate)
        return point.outputs[:, None] + self.scale * np.sort(quantiles)
