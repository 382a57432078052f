"""Scores candidate positions by what they promise, under models of the observations."""

from __future__ import annotations

import numpy as np
from scipy.special import log_ndtr

from optuna_whale._model.features import Features
from optuna_whale._model.gaussian_process import GaussianProcess, TrainingSet, distances, fit_kernel
from optuna_whale._model.grid import Grid
from optuna_whale._model.hypervolume import HypervolumeGain
from optuna_whale._model.improvement import log_expected_improvement
from optuna_whale._model.local_subset import LocalSubset
from optuna_whale._model.sources import Hints
from optuna_whale._model.warps import Targets, Warp, constraint_warps, objective_warps

# A surrogate grows too sure of itself as trials crowd together, so its deviations are enlarged by
# up to this share, reached at this many rows. More explores, and less polishes.
_STD_INFLATION, _INFLATION_ROWS = 0.6, 64
# With several objectives a candidate is credited with its mean less this many deviations.
_LCB_BETA = 0.8
# The power of the chance of feasibility in a score. Above 1 it keeps trials off the wrong side.
_FEASIBILITY_POWER = 2.0
# The power of the penalty for lying closer to a running trial than any finished one does.
_PENALISATION_POWER = 8.0


class Acquisition:
    """Higher scores are more promising.

    Args:
        pending: The positions now being evaluated.
        forecast: What their learning curves foretell, as in `Observations.forecast`.
    """

    def __init__(
        self,
        rng: np.random.Generator,
        grid: Grid,
        subset: LocalSubset,
        pending: np.ndarray,
        forecast: np.ndarray,
        hints: Hints | None = None,
    ) -> None:
        self._forecast = forecast
        self.observations = observations = subset.observations
        seen = np.concatenate([observations.positions, pending])
        if hints is not None:
            hints.heed(observations[: subset.fitted_rows])
        self._subset = subset
        self._features = Features(grid, seen, subset.centre, subset.zoom, hints)
        self._inputs = self._features(observations.positions)
        self._pending = self._features(pending) if len(pending) else None
        if self._pending is not None:
            self._clearance = distances(self._pending[0], self._inputs[0]).min(axis=1) + 1e-9
        self._objectives = [self._model(*warps) for warps in objective_warps(observations)]
        self._constraints = [self._model(each) for each in constraint_warps(observations)]
        self._inflation = 1 + _STD_INFLATION * min(len(observations) / _INFLATION_ROWS, 1)

        # With noise the lowest value seen is a lucky draw, so the models' own values compete.
        competing = np.append(observations.eligible, np.ones(len(pending), bool))
        for model, targets in self._constraints:
            competing[len(observations) :] &= model.denoised[len(observations) :] <= targets.limit
        self._incumbents = [model.denoised[competing] for model, _ in self._objectives]
        self._has_incumbent = bool(observations.eligible.any())
        if self._has_incumbent and len(self._objectives) > 1:
            self._gain = HypervolumeGain(rng, self._unwarped(self._incumbents))

    def _model(self, *warps: Warp) -> tuple[GaussianProcess, Targets]:
        """Under the warp that makes the rows that the kernel is fitted to likeliest."""
        (features, effects), observations, n = (
            self._inputs,
            self._subset.observations,
            self._subset.fitted_rows,
        )
        known, fits = observations[:n], []
        for warp in warps:
            past = warp(known)
            data = TrainingSet(features[:n], effects[:n], past.values, past.noise_variance)
            kernel = fit_kernel(data, self._features.owners)
            fits.append((kernel.negative_log_posterior + past.negative_log_jacobian, kernel, warp))
        _, kernel, warp = min(fits, key=lambda fit: fit[0])
        targets = warp(observations)
        model = GaussianProcess(
            TrainingSet(features, effects, targets.values, targets.noise_variance), kernel
        )
        if self._pending is not None:
            # A running trial is taken to return what is expected, which removes the variance there.
            expected, deviation = model.predict(*self._pending)
            if targets.warp is not None and (told := ~np.isnan(self._forecast[:, 0])).any():
                target, variance = targets.warp.of_forecast(self._forecast[told])
                trust = deviation[told] ** 2 / (deviation[told] ** 2 + variance)
                expected[told] += trust * (target - expected[told])
            data = TrainingSet(
                np.vstack([features, self._pending[0]]),
                np.vstack([effects, self._pending[1]]),
                np.append(targets.values, expected),
                np.append(targets.noise_variance, np.zeros(len(expected))),
            )
            model = GaussianProcess(data, kernel)
        return model, targets

    def _unwarped(self, columns: list[np.ndarray]) -> np.ndarray:
        warps = (targets.warp for _, targets in self._objectives if targets.warp is not None)
        return np.column_stack(
            [w.inverse(column) for w, column in zip(warps, columns, strict=True)]
        )

    @property
    def noise(self) -> float:
        """The share of the first objective's warped variance that its model takes for noise."""
        return self._objectives[0][0].kernel.noise

    def expected_harm(self, position: np.ndarray, others: np.ndarray) -> np.ndarray:
        """How much worse each of `others` is expected to be than `position`, in its deviations."""
        inputs, found = self._features(np.vstack([position, others])), []
        for model, _ in (*self._objectives, *self._constraints):
            mean, deviation = model.predict(*inputs)
            found.append((mean[1:] - mean[0]) / deviation[0])
        return np.max(found, axis=0)

    def __call__(self, positions: np.ndarray) -> np.ndarray:
        inputs = self._features(positions)
        predictions = [model.predict(*inputs) for model, _ in self._objectives]
        mean, deviation = predictions[0]
        if not self._has_incumbent:
            # With constraints, finding a feasible position is all that counts for now.
            score = np.zeros(len(positions)) if self._constraints else deviation - mean
        elif len(predictions) == 1:
            score = log_expected_improvement(
                mean, self._inflation * deviation, self._incumbents[0].min()
            )
        else:
            score = self._gain(self._unwarped([m - _LCB_BETA * d for m, d in predictions]))
        for model, targets in self._constraints:
            mean, deviation = model.predict(*inputs)
            score += _FEASIBILITY_POWER * log_ndtr((targets.limit - mean) / deviation)
        if self._pending is not None:
            gaps = distances(inputs[0], self._pending[0]) / self._clearance
            score += _PENALISATION_POWER * np.log(np.minimum(gaps, 1) + 1e-9).sum(axis=1)
        return score
