"""Warps: losses, constraints and failures, each on a scale that a Gaussian process can fit."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from optuna_whale._model.grid import clipped
from optuna_whale._model.observations import Observations

# A failure says little of the values next to it, and has a model of its own.
_FAILED_VARIANCE = 1e4
_MOST_FORECAST_VARIANCE = 1.0
# Failures are 1 and the others -1. A boundary that is barely known should hold little back, so the
# limit starts above halfway. It is on the safe side once there are so many rows per parameter.
_VALID_LIMITS, _BOUNDARY_ROWS = (0.4, -0.5), 15
_WIDEST = 1e12
# Losses above this quantile are compressed. Lower attends more to the best trials, and less to the
# trends that the others show. Each objective gets the knee that explains its losses better. A front
# spans much of each objective, so there the low one is higher.
_KNEES, _KNEES_OF_SEVERAL = (0.18, 0.75), (0.3, 0.75)
# A knee that leaves the good losses nearly linear, whose noise would otherwise be skewed.
_NEARLY_LINEAR = 0.75
# Each constraint costs a surrogate; past this many, only the worst violation is modelled.
_MOST_CONSTRAINTS = 6


@dataclass(frozen=True)
class Targets:
    """One per row of the observations.

    Attributes:
        noise_variance: Extra, where the target is imputed.
        limit: For a constraint, the highest target that meets it.
        warp: For an objective, the scale of its targets.
    """

    values: np.ndarray
    noise_variance: np.ndarray
    limit: float = 0.0
    warp: LogWarp | None = None

    @property
    def negative_log_jacobian(self) -> float:
        """It makes the likelihoods under two warps comparable."""
        return 0.0 if self.warp is None else self.warp.negative_log_jacobian


Warp = Callable[[Observations], Targets]


def objective_warps(observations: Observations) -> list[list[Warp]]:
    """For each objective, the warps to choose from."""
    count = observations.losses.shape[1]
    knees = _KNEES if count == 1 else _KNEES_OF_SEVERAL
    return [[partial(_objective, column=j, knee=knee) for knee in knees] for j in range(count)]


def constraint_warps(observations: Observations) -> list[Warp]:
    """The constraints, and failure, which is treated as one more."""
    count = observations.constraints.shape[1]
    groups = (
        [slice(j, j + 1) for j in range(count)] if count <= _MOST_CONSTRAINTS else [slice(None)]
    )
    found: list[Warp] = [partial(_constraint, columns=group) for group in groups]
    return [*found, _failure] if observations.failed.any() else found


class LogWarp:
    """A log-like scale, which keeps a few awful trials from hiding the good ones.

    The worst loss becomes 0, the prior mean, so that unknown places look unpromising.

    Attributes:
        targets: The losses that it was fitted to, on that scale.
    """

    def __init__(self, losses: np.ndarray, knee: float = _NEARLY_LINEAR) -> None:
        self._lowest, self._offset, self._top, self._spread = 0.0, np.inf, 0.0, 1.0
        self.targets, self.negative_log_jacobian = np.zeros(len(losses)), 0.0
        if not len(losses) or not (excess := losses - losses.min()).any():
            return
        ordered, self._lowest = np.sort(excess), losses.min()
        self._offset = ordered[round(knee * (len(ordered) - 1))] or ordered[ordered > 0][0]
        warped = self(losses)
        self._top, self._spread = warped.max(), warped.std()
        self.targets = (warped - self._top) / self._spread
        units = np.log(self._spread) + np.log(self._offset)
        self.negative_log_jacobian = warped.sum() + len(warped) * units

    def __call__(self, losses: np.ndarray) -> np.ndarray:
        # Relative to the knee first, so that the losses' units hardly change even the rounding.
        excess = clipped(losses - self._lowest, 0, _WIDEST * float(self._offset)) / self._offset
        return (np.log1p(excess) - self._top) / self._spread

    def inverse(self, targets: np.ndarray) -> np.ndarray:
        """Up to a shift and a scale."""
        return np.exp(np.minimum(self._spread * targets, 20))

    def of_forecast(self, forecast: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The target and the noise variance that each row of a forecast amounts to."""
        # Taken upwards from the best loss, where a forecast is better than that.
        median, upper = self(forecast + np.maximum(self._lowest - forecast[:, :1], 0)).T
        return median, np.minimum((upper - median) ** 2, _MOST_FORECAST_VARIANCE)


def _objective(observations: Observations, column: int, knee: float) -> Targets:
    pruned = observations.pruned
    losses, forecast = observations.losses[:, column], observations.forecast[pruned]
    if len(forecast):
        losses = losses.copy()
        losses[pruned] = forecast[:, 0]
    known = ~np.isnan(losses)
    warp = LogWarp(losses[known], knee)
    # The others count as the worst, and as clearly worse than the usual trial.
    worst = max(np.median(warp.targets) + 1, 0) if known.any() and not known.all() else 0.0
    values, variance = np.full(len(losses), worst), _FAILED_VARIANCE * observations.failed
    values[known] = warp.targets
    if len(forecast):
        variance[pruned] = warp.of_forecast(forecast)[1]
    return Targets(values, variance, warp=warp)


def _constraint(observations: Observations, columns: slice) -> Targets:
    """The largest of some constraints, compressed by arcsinh, which leaves the boundary at 0."""
    unknown = np.isnan(observations.constraints[:, columns])
    raw = np.where(unknown, 0, observations.constraints[:, columns])
    middles = (len(raw) + unknown.sum(axis=0)) // 2 - 1
    scale = np.sort(np.abs(raw), axis=0)[middles, range(raw.shape[1])]
    compressed = np.arcsinh(raw / np.where(scale > 0, scale, 1)).max(axis=1)
    # A constraint that is 0 whenever it is met has its boundary between 0 and the least violation.
    boundary = 0.0
    if compressed.min() == 0:
        boundary = compressed[compressed > 0].min(initial=2) / 2
    mean, deviation = compressed.mean(), compressed.std() or 1.0
    noise_variance = 1e3 * unknown.all(axis=1)
    return Targets((compressed - mean) / deviation, noise_variance, (boundary - mean) / deviation)


def _failure(observations: Observations) -> Targets:
    labels = np.where(observations.failed, 1.0, -1.0)
    known = len(observations) / (_BOUNDARY_ROWS * observations.positions.shape[1])
    return Targets(labels, np.zeros(len(labels)), np.interp(known, (0, 1), _VALID_LIMITS))
