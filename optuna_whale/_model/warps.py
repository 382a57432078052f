"""Warps: losses, constraints and failures, each on a scale that a Gaussian process can fit."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from optuna_whale._model.observations import Observations

# The noise variance given to the imputed target of a pruned or failed trial.
_IMPUTED_VARIANCE = 0.1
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


def _objective(observations: Observations, column: int, knee: float) -> Targets:
    """Losses on a log-like scale, which keeps a few awful trials from hiding the good ones.

    The worst becomes 0, the surrogate's prior mean, so that unknown places look unpromising.
    """
    complete = observations.complete
    losses = observations.losses[complete, column]
    warped, spread, negative_log_jacobian = np.zeros(len(losses)), 1.0, 0.0
    if len(losses) and (excess := losses - losses.min()).any():
        ordered = np.sort(excess)
        offset = ordered[round(knee * (len(ordered) - 1))] or ordered[ordered > 0][0]
        warped = np.log(excess + offset)
        spread = warped.std()
        negative_log_jacobian = warped.sum() + len(warped) * np.log(spread)
        warped = (warped - warped.max()) / spread

    def unwarp(targets: np.ndarray) -> np.ndarray:
        return np.exp(np.minimum(spread * targets, 20))

    if len(warped) == len(complete):
        return Targets(
            warped,
            np.zeros(len(warped)),
            unwarp=unwarp,
            negative_log_jacobian=negative_log_jacobian,
        )
    # Pruned trials fill the range from the median to the worst, in order; failed ones end it.
    middle = np.median(warped) if len(warped) else -1.0
    worst = max(warped.max(initial=middle), middle + 1)
    share = observations.pruned_rank[~complete] / np.count_nonzero(~complete)
    values = np.empty(len(complete))
    values[complete], values[~complete] = warped, middle + share * (worst - middle)
    return Targets(
        values,
        _IMPUTED_VARIANCE * ~complete,
        unwarp=unwarp,
        negative_log_jacobian=negative_log_jacobian,
    )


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
    return Targets(np.where(observations.failed, 1.0, -1.0), np.zeros(len(observations)))
