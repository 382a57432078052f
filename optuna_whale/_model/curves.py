"""What a pruned evaluation would have scored, judged by the others' losses at the same steps.

A step need not be time: it may be a fold or an instance, reported in any order. So no step counts
for being late. Each counts for how well it foretold the final losses of the complete evaluations.
"""

from __future__ import annotations

import numpy as np

from optuna_whale._model.observations import Observations, State

# Of a long curve, so many evenly spaced steps are looked at besides the pruned rows' last ones.
_MOST_STEPS = 32
# With fewer complete curves at a step, its spread and its reliability are unknown.
_FEWEST_CURVES = 4
# Keeps one step that happens to fit the few complete curves from taking all the weight.
_LEAST_ERROR = 0.02


def _table(curves: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """Losses by (curve, step), and NaN where a curve has none."""
    table = np.full((len(curves), len(steps)), np.nan)
    for row, curve in zip(table, curves, strict=True):
        if curve is not None:
            places = curve.steps.searchsorted(steps)
            found = curve.steps.take(places, mode="clip") == steps
            row[found] = curve.losses[places[found]]
    table[np.isinf(table)] = np.nan
    return table


def _quantiles(table: np.ndarray, *levels: float) -> np.ndarray:
    """Of each column's known cells, at a tenth of the cost of `np.nanquantile`."""
    last = np.maximum(np.isfinite(table).sum(axis=0) - 1, 0)
    places = np.rint(np.outer(levels, last)).astype(int)
    return np.take_along_axis(np.sort(table, axis=0), places, axis=0)


def predicted_losses(observations: Observations) -> np.ndarray:
    """For each pruned row, in the first objective. NaN where nothing can be compared with it."""
    pruned = observations.curves[observations.state == State.PRUNED.value]
    steps = np.unique(np.concatenate([curve.steps for curve in pruned]))
    if len(steps) > _MOST_STEPS:
        spaced = steps[np.linspace(0, len(steps) - 1, _MOST_STEPS).astype(int)]
        steps = np.union1d(spaced, [curve.steps[-1] for curve in pruned])
    own, complete = _table(pruned, steps), observations.complete
    if not complete.any():
        return _mean(own - _quantiles(own, 0.5), np.isfinite(own))
    known = _table(observations.curves[complete], steps)
    finals = np.where(np.isnan(known), np.nan, observations.losses[complete, :1])
    (low, middle, high), (final_low, final_middle, final_high) = (
        _quantiles(each, 0.2, 0.5, 0.8) for each in (known, finals)
    )
    # The reported metric may have other units than the final one.
    enough = (
        (np.isfinite(known).sum(axis=0) >= _FEWEST_CURVES) & (high > low) & (final_high > final_low)
    )
    spread = np.where(enough, final_high - final_low, 1)
    slope = spread / np.where(enough, high - low, 1)
    misses = np.abs(final_middle + slope * (known - middle) - finals) / spread
    errors = np.where(enough, _quantiles(misses, 0.7)[0], 1) + _LEAST_ERROR
    guesses = final_middle + slope * (own - middle)
    return _mean(guesses, np.isfinite(guesses) * errors**-4.0)


def _mean(table: np.ndarray, weights: np.ndarray) -> np.ndarray:
    total = weights.sum(axis=1, keepdims=True)
    shares = np.divide(weights, total, out=np.full(table.shape, np.nan), where=total > 0)
    return (np.nan_to_num(table) * shares).sum(axis=1)
