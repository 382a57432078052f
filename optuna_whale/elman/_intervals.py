"""Quantiles of the forecast's error: learned by pinball loss, and adjusted as targets arrive."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.signal import lfilter

from optuna_whale.elman import _tuning
from optuna_whale.elman._frontend import Design
from optuna_whale.elman._layout import lagged
from optuna_whale.elman._network import Network
from optuna_whale.elman._training import Lesson

_HIDDEN, _DECAY, _BOUND = 6, 3.0, 0.2
# How far one outcome moves a quantile, as a share of the interval's width. More follows a change
# in the errors sooner, and makes the intervals jumpier.
_TRACKING_RATE = 0.12
_NARROWEST = 0.05


def _inputs(design: Design, errors: np.ndarray, horizon: int) -> np.ndarray:
    """The forecast's own inputs, and how large its errors have been lately."""
    if not horizon:
        return design.shared
    sizes = np.nan_to_num(np.abs(errors), nan=1.0).clip(0, 8) - 1
    lately = [lagged(lfilter([rate], [1, rate - 1], sizes), horizon) for rate in (0.3, 0.05)]
    return np.column_stack([design.shared, *lately])


@dataclass(frozen=True)
class Intervals:
    """`scale` is the typical error, in the units of the point networks' output."""

    levels: list[float]
    network: Network
    scale: float
    vector: np.ndarray

    @classmethod
    def fit(
        cls, lesson: Lesson, outputs: np.ndarray, levels: Sequence[float], held: int
    ) -> Intervals:
        """`outputs` are the point forecast's. Steps from `held` on decide when training stops."""
        errors = lesson.design.wanted(lesson.series.target) - outputs
        scale = float(np.abs(errors[lesson.taught]).mean()) or 1.0
        x = _inputs(lesson.design, errors / scale, lesson.frontend.layout.horizon)
        task = _tuning.Task(x, np.nan_to_num(errors / scale), lesson.taught * 1.0, np.array(levels))
        network, seed = Network(x.shape[1], _HIDDEN, "learned", len(levels)), lesson.settings.seed
        start = np.random.default_rng(seed).uniform(-_BOUND, _BOUND, network.size)
        # It starts as the constant quantiles, and is kept only where it does better.
        network.unpack(start).V[:] = 0
        network.unpack(start).c[:] = np.quantile(task.y[lesson.taught], levels)
        judged = task[held:]
        vector = _tuning.until_stale(
            _tuning.adam(network, start, task[lesson.first : held], _DECAY, seed),
            start,
            lambda v: judged.losses(network.forward(v, judged.x)).sum(),
        )[0]
        return cls(list(levels), network, scale, vector)

    def outputs(
        self, design: Design, target: np.ndarray, point: np.ndarray, horizon: int, first_new: int
    ) -> np.ndarray:
        """One column per level, never crossing. Outcomes from step `first_new` on adjust them."""
        errors = (design.wanted(target) - point) / self.scale
        quantiles = np.sort(self.network.forward(self.vector, _inputs(design, errors, horizon)))
        widths = (
            np.maximum(np.ptp(quantiles, axis=1), _NARROWEST)
            if len(self.levels) > 1
            else np.full(len(errors), 2.0)
        )
        levels, shift, delay = np.array(self.levels), np.zeros(len(self.levels)), max(horizon, 1)
        for t in range(first_new + delay, len(errors)):
            # Quantile tracking: a miss moves the quantile outwards, and a hit inwards.
            if not np.isnan(seen := errors[t - delay]):
                shift += _TRACKING_RATE / np.sqrt(delay) * (levels - (seen <= quantiles[t - delay]))
            quantiles[t] += shift * widths[t]
        return point[:, None] + self.scale * np.sort(quantiles)
