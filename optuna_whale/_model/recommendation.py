"""The evaluation that is most likely the best, once noise is allowed for."""

from __future__ import annotations

import numpy as np

from optuna_whale._model.features import Features
from optuna_whale._model.gaussian_process import GaussianProcess, Prior, TrainingSet, fit_kernel
from optuna_whale._model.grid import Grid
from optuna_whale._model.observations import Observations
from optuna_whale._model.penalties import with_penalties_failed
from optuna_whale._model.replicates import Replicates
from optuna_whale._model.threads import one_blas_thread
from optuna_whale._model.warps import LogWarp

# The model's cost grows with the cube of its rows.
_MOST_ROWS, _FEWEST_ROWS = 300, 8
# Without replicates, losses count as noisy if noise is this share of their warped variance.
_EVIDENT_NOISE = 0.02
# A configuration is charged this many of its deviations, which favours the better known.
_LCB_BETA = 1.0
# Main effects pool more rows than a local fit does, and so average more noise away.
_PRIOR = Prior(signal=(-1.0, 1.0), additive=(0.0, 1.0), noise_starts=(0.0, 1.7), most_steps=60)


def best_row(observations: Observations, grid: Grid) -> int | None:
    """Of one objective. None if the lowest loss can be taken at its word."""
    observations = with_penalties_failed(observations)
    (rows,) = observations.complete.nonzero()
    losses, positions = observations.losses[rows, 0], observations.positions[rows]
    if not len(grid) or len(rows) < _FEWEST_ROWS or not np.ptp(losses):
        return None
    groups = Replicates(positions, LogWarp(losses).targets)
    if groups.variance == 0:
        return None
    kept = _neighbourhood(positions[groups.first], groups.means)
    places, targets = positions[groups.first[kept]], groups.means[kept]
    features, noise = Features(grid, places), (groups.variance or 0) / groups.counts[kept]
    data = TrainingSet(*features(places), targets - targets.mean(), noise)
    with one_blas_thread():
        kernel = fit_kernel(data, features.owners, _PRIOR)
        if groups.variance is None and kernel.noise < _EVIDENT_NOISE * targets.var():
            return None
        # A few replicates tell only roughly how large the noise is, so the fitted part counts too.
        mean, deviation = GaussianProcess(data, kernel).predict(data.features, data.effects)
    own = np.flatnonzero(observations.eligible[rows])
    scores = np.full(len(groups.means), np.inf)
    scores[kept] = mean + _LCB_BETA * deviation
    best = own[np.lexsort([losses[own], scores[groups.owner[own]]])[:1]]
    return int(rows[best[0]]) if len(best) else None


def _neighbourhood(positions: np.ndarray, losses: np.ndarray) -> np.ndarray:
    """Of a long study, the best rows and their neighbours, whose worse luck must count too."""
    if len(losses) <= _MOST_ROWS:
        return np.arange(len(losses))
    places = np.nan_to_num(positions, nan=-1)
    gaps = [((places - places[row]) ** 2).sum(axis=1) for row in losses.argsort()[:10]]
    return np.sort(np.min(gaps, axis=0).argsort(kind="stable")[:_MOST_ROWS])
