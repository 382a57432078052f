"""Scores candidate positions by what they promise, from surrogates of the evidence."""

from __future__ import annotations

import numpy as np
from scipy.special import erfcx, log_ndtr

from optuna_whale._swarm import targets
from optuna_whale._swarm.features import Features
from optuna_whale._swarm.focus import Focus
from optuna_whale._swarm.grid import Grid, clipped
from optuna_whale._swarm.hypervolume import HypervolumeGain
from optuna_whale._swarm.surrogate import Sample, Surrogate, distances, fit_kernel

# A surrogate grows too sure of itself as trials crowd together, so its deviations are enlarged by
# up to this share, reached at this many rows. More explores, and less polishes.
_CURIOSITY, _CURIOUS_ROWS = 0.6, 64
# With several objectives a candidate is credited with its mean less this many deviations.
_HOPE = 0.8
# The power of the chance of feasibility in a score. Above 1 it keeps trials off the wrong side.
_CAUTION = 2.0
# The power of the penalty for lying closer to a running trial than any finished one does.
_CROWDING = 8.0


def log_expected_improvement(mean: np.ndarray, deviation: np.ndarray, best: float) -> np.ndarray:
    """log(σ·(φ(z) + z·Φ(z))), written with erfcx so that it holds far into the lower tail."""
    z = clipped((best - mean) / deviation, -1e4, 25)
    tail = np.log(1 / np.sqrt(2 * np.pi) + z / 2 * erfcx(-z / np.sqrt(2)))
    return np.log(np.maximum(deviation, (best - mean) / 25)) - z**2 / 2 + tail


class Acquisition:
    """Higher scores are more promising. `pending` holds the positions now being evaluated."""

    def __init__(
        self, rng: np.random.Generator, grid: Grid, focus: Focus, pending: np.ndarray
    ) -> None:
        evidence = focus.evidence
        self._focus, self._features = focus, Features(grid, focus.centre, focus.zoom)
        self._inputs = self._features(evidence.positions)
        self._pending = self._features(pending) if len(pending) else None
        if self._pending is not None:
            self._room = distances(self._pending[0], self._inputs[0]).min(axis=1) + 1e-9
        self._objectives = [self._model(*warps) for warps in targets.objectives(evidence)]
        self._limits = [self._model(each) for each in targets.limits(evidence)]
        self._boldness = 1 + _CURIOSITY * min(len(evidence) / _CURIOUS_ROWS, 1)

        # With noise the lowest value seen is a lucky draw, so the models' own values compete.
        competing = np.append(evidence.eligible, np.ones(len(pending), bool))
        for model, wanted in self._limits:
            competing[len(evidence) :] &= model.fitted[len(evidence) :] <= wanted.limit
        self._leaders = [model.fitted[competing] for model, _ in self._objectives]
        self._has_leader = bool(evidence.eligible.any())
        if self._has_leader and len(self._objectives) > 1:
            self._gain = HypervolumeGain(rng, self._unwarped(self._leaders))

    def _model(self, *warps: targets.TargetsOf) -> tuple[Surrogate, targets.Targets]:
        """Under the warp that makes the settled rows likeliest."""
        (features, effects), evidence, n = self._inputs, self._focus.evidence, self._focus.settled
        settled, fits = evidence[:n], []
        for warp in warps:
            past = warp(settled)
            sample = Sample(features[:n], effects[:n], past.values, past.doubt)
            kernel = fit_kernel(sample, self._features.owners)
            fits.append((kernel.misfit + past.squeeze, kernel, warp))
        _, kernel, warp = min(fits, key=lambda fit: fit[0])
        wanted = warp(evidence)
        model = Surrogate(Sample(features, effects, wanted.values, wanted.doubt), kernel)
        if self._pending is not None:
            # A running trial is taken to return what is expected, which removes the doubt there.
            expected = model.predict(*self._pending)[0]
            sample = Sample(
                np.vstack([features, self._pending[0]]),
                np.vstack([effects, self._pending[1]]),
                np.append(wanted.values, expected),
                np.append(wanted.doubt, np.zeros(len(expected))),
            )
            model = Surrogate(sample, kernel)
        return model, wanted

    def _unwarped(self, columns: list[np.ndarray]) -> np.ndarray:
        pairs = zip(self._objectives, columns, strict=True)
        return np.column_stack([wanted.unwarp(column) for (_, wanted), column in pairs])

    def __call__(self, positions: np.ndarray) -> np.ndarray:
        inputs = self._features(positions)
        predictions = [model.predict(*inputs) for model, _ in self._objectives]
        mean, deviation = predictions[0]
        if not self._has_leader:
            # With limits, finding a position inside them is all that counts for now.
            score = np.zeros(len(positions)) if self._limits else deviation - mean
        elif len(predictions) == 1:
            score = log_expected_improvement(
                mean, self._boldness * deviation, self._leaders[0].min()
            )
        else:
            score = self._gain(self._unwarped([m - _HOPE * d for m, d in predictions]))
        for model, wanted in self._limits:
            mean, deviation = model.predict(*inputs)
            score += _CAUTION * log_ndtr((wanted.limit - mean) / deviation)
        if self._pending is not None:
            gaps = distances(inputs[0], self._pending[0]) / self._room
            score += _CROWDING * np.log(np.minimum(gaps, 1) + 1e-9).sum(axis=1)
        return score
