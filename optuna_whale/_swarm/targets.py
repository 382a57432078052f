"""What the surrogates are trained on: losses, constraints and failures, each on a tame scale."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from optuna_whale._swarm.evidence import Evidence

# The noise variance given to the guessed target of a stopped or failed trial.
_DOUBT = 0.1
# Losses above this quantile are squeezed. Lower attends more to the best trials, and less to the
# trends that the others show. One objective gets the knee that explains its losses better; a front
# spans much of each objective, so it needs a high one.
_KNEES, _KNEES_OF_SEVERAL = (0.18, 0.75), (0.6,)
# Each constraint costs a surrogate; past this many, only the worst violation is modelled.
_MOST_CONSTRAINTS = 6


@dataclass(frozen=True)
class Targets:
    """One per row of the evidence.

    Attributes:
        doubt: Extra noise variance, where the target is a guess.
        limit: For a constraint, the highest target that meets it.
        unwarp: For an objective, turns targets back into losses, up to a shift and a scale.
        squeeze: The warp's negative log Jacobian, which makes misfits under two warps comparable.
    """

    values: np.ndarray
    doubt: np.ndarray
    limit: float = 0.0
    unwarp: Callable[[np.ndarray], np.ndarray] = np.asarray
    squeeze: float = 0.0


TargetsOf = Callable[[Evidence], Targets]


def objectives(evidence: Evidence) -> list[list[TargetsOf]]:
    """For each objective, the warps to choose from."""
    count = evidence.losses.shape[1]
    knees = _KNEES if count == 1 else _KNEES_OF_SEVERAL
    return [[partial(_objective, column=j, knee=knee) for knee in knees] for j in range(count)]


def limits(evidence: Evidence) -> list[TargetsOf]:
    """The constraints, and failure, which is treated as one more."""
    count = evidence.constraints.shape[1]
    groups = (
        [slice(j, j + 1) for j in range(count)] if count <= _MOST_CONSTRAINTS else [slice(None)]
    )
    found: list[TargetsOf] = [partial(_constraint, columns=group) for group in groups]
    return [*found, _failure] if (evidence.setbacks == np.inf).any() else found


def _objective(evidence: Evidence, column: int, knee: float) -> Targets:
    """Losses on a log-like scale, which keeps a few awful trials from hiding the good ones.

    The worst becomes 0, the surrogate's prior mean, so that unknown places look unpromising.
    """
    complete = evidence.complete
    losses = evidence.losses[complete, column]
    warped, spread, squeeze = np.zeros(len(losses)), 1.0, 0.0
    if len(losses) and (excess := losses - losses.min()).any():
        ordered = np.sort(excess)
        offset = ordered[round(knee * (len(ordered) - 1))] or ordered[ordered > 0][0]
        warped = np.log(excess + offset)
        spread = warped.std()
        squeeze = warped.sum() + len(warped) * np.log(spread)
        warped = (warped - warped.max()) / spread

    def unwarp(targets: np.ndarray) -> np.ndarray:
        return np.exp(np.minimum(spread * targets, 20))

    if len(warped) == len(complete):
        return Targets(warped, np.zeros(len(warped)), unwarp=unwarp, squeeze=squeeze)
    # Stopped trials fill the range from the median to the worst, in order; failed ones end it.
    middle = np.median(warped) if len(warped) else -1.0
    worst = max(warped.max(initial=middle), middle + 1)
    setbacks = evidence.setbacks[~complete]
    share = np.searchsorted(np.sort(setbacks), setbacks, side="right") / len(setbacks)
    values = np.empty(len(complete))
    values[complete], values[~complete] = warped, middle + share * (worst - middle)
    return Targets(values, _DOUBT * ~complete, unwarp=unwarp, squeeze=squeeze)


def _constraint(evidence: Evidence, columns: slice) -> Targets:
    """The largest of some constraints, squeezed by arcsinh, which leaves the boundary at 0."""
    unknown = np.isnan(evidence.constraints[:, columns])
    raw = np.where(unknown, 0, evidence.constraints[:, columns])
    middles = (len(raw) + unknown.sum(axis=0)) // 2 - 1
    scale = np.sort(np.abs(raw), axis=0)[middles, range(raw.shape[1])]
    squeezed = np.arcsinh(raw / np.where(scale > 0, scale, 1)).max(axis=1)
    # A constraint that is 0 whenever it is met has its boundary between 0 and the least violation.
    boundary = 0.0
    if squeezed.min() == 0:
        boundary = squeezed[squeezed > 0].min(initial=2) / 2
    mean, deviation = squeezed.mean(), squeezed.std() or 1.0
    doubt = 1e3 * unknown.all(axis=1)
    return Targets((squeezed - mean) / deviation, doubt, (boundary - mean) / deviation)


def _failure(evidence: Evidence) -> Targets:
    return Targets(np.where(evidence.setbacks == np.inf, 1.0, -1.0), np.zeros(len(evidence)))
