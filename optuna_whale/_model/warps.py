"""Warps: losses, constraints and failures, each on a scale that a Gaussian process can fit."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from optuna_whale._model.curves import predicted_losses
from optuna_whale._model.observations import Observations

# The noise variances of imputed targets. A failure says little of the values next to it, and has a
# model of its own.
_PRUNED_VARIANCE, _FAILED_VARIANCE = 0.1, 1e4
_BEST_PRUNED = 0.2
# Failures are 1 and the others -1. A boundary that is barely known should hold little back, so the
# limit starts above halfway. It is on the safe side once there are so many rows per parameter.
_VALID_LIMITS, _BOUNDARY_ROWS = (0.4, -0.5), 15
_WIDEST = 1e12
# Losses above this quantile are compressed. Lower attends more to the best trials, and less to the
# trends that the others show. One objective gets the knee that explains its losses better; a front
# spans much of each objective, so it needs a high one.
_KNEES, _KNEES_OF_SEVERAL = (0.18, 0.75), (0.6,)
# Each constraint costs a surrogate; past this many, only the worst violation is modelled.
_MOST_CONSTRAINTS = 6


@dataclass(frozen=True)
class Targets:
    """One per row of the observations.

    Attributes:
        noise_variance: Extra, where the target is imputed.
        limit: For a constraint, the highest target that meets it.
        unwarp: For an objective, turns targets back into losses, up to a shift and a scale.
        negative_log_jacobian: It makes the likelihoods under two warps comparable.
    """

    values: np.ndarray
    noise_variance: np.ndarray
    limit: float = 0.0
    unwarp: Callable[[np.ndarray], np.ndarray] = np.asarray
    negative_log_jacobian: float = 0.0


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


def log_warp(losses: np.ndarray, knee: float) -> tuple[np.ndarray, float, float]:
    """Losses on a log-like scale, which keeps a few awful trials from hiding the good ones.

    The worst becomes 0, the prior mean, so that unknown places look unpromising. Also returns the
    deviation that was divided out, and the negative log Jacobian.
    """
    if not len(losses) or not (excess := losses - losses.min()).any():
        return np.zeros(len(losses)), 1.0, 0.0
    ordered = np.sort(excess)
    offset = ordered[round(knee * (len(ordered) - 1))] or ordered[ordered > 0][0]
    # Relative to the knee first, so that the losses' units do not even change the rounding much.
    warped = np.log1p(np.minimum(excess, _WIDEST * float(offset)) / offset)
    spread = warped.std()
    stretch = warped.sum() + len(warped) * (np.log(spread) + np.log(offset))
    return (warped - warped.max()) / spread, spread, stretch


def _objective(observations: Observations, column: int, knee: float) -> Targets:
    complete, losses = observations.complete, observations.losses[:, column]
    pruned = ~complete & ~observations.failed
    if pruned.any():
        guesses, losses = predicted_losses(observations), losses.copy()
        # A pruned trial never looks better than the good complete ones.
        losses[pruned] = (
            np.maximum(guesses, np.quantile(losses[complete], _BEST_PRUNED))
            if complete.any()
            else guesses
        )
    known = ~np.isnan(losses)
    warped, spread, stretch = log_warp(losses[known], knee)

    def unwarp(targets: np.ndarray) -> np.ndarray:
        return np.exp(np.minimum(spread * targets, 20))

    # The others count as the worst, and as clearly worse than the usual trial.
    values = np.full(
        len(losses), max(np.median(warped) + 1, 0) if len(warped) and not known.all() else 0.0
    )
    values[known] = warped
    variance = np.where(observations.failed, _FAILED_VARIANCE, _PRUNED_VARIANCE * pruned)
    return Targets(values, variance, unwarp=unwarp, negative_log_jacobian=stretch)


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
