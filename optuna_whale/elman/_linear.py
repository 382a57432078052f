"""The linear path from the features to the forecast, with weights of its own for each lead."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.linalg import cho_factor, cho_solve

from optuna_whale.elman._features import Features

_BLOCK = 8192
_UPDATES = 8
# How hard each input's prior variance is pulled to the typical one. Without the pull, chance
# switches inputs on and off; with much more, this is plain ridge regression.
_LEAN = 2.0
# An error counts less than its square from this many mean errors on (Huber's loss). The milder
# limit serves where inputs are standardised, whose errors are not in units of a local scale.
_HUBER, _MILD_HUBER = 1.5, 4.0
# A column's feature is followed this share of its training range beyond either end.
_MARGIN = 0.25


def moments(x: np.ndarray, y: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The weighted products of the columns of `x` and, last, `y`."""
    total = np.zeros((x.shape[1] + 1,) * 2)
    for first in range(0, len(x), _BLOCK):
        rows = slice(first, first + _BLOCK)
        block = np.column_stack([x[rows], y[rows]]) * np.sqrt(weights[rows, None])
        total += block.T @ block
    return total


def sizes(products: np.ndarray, count: float) -> np.ndarray:
    """The root mean square of each input; 1 for one that is always zero."""
    found = np.sqrt(products.diagonal()[:-1] / count)
    return np.where(found > 1e-9, found, 1)


def _by_evidence(products: np.ndarray, count: float, caution: np.ndarray, alike: int) -> np.ndarray:
    """Ridge regression with a penalty per input, learned from the evidence (MacKay's updates)."""
    size, total = sizes(products, count), products[-1, -1] or 1.0
    # An input in the target's units that has hardly moved must not get a huge weight for that.
    size[:alike] = size[:alike].clip(np.sqrt(total / count))
    gram, moment = products[:-1, :-1] / np.outer(size, size), products[-1, :-1] / size
    noise = total / count / 2
    variance = np.full(len(gram), noise / len(gram))
    for _ in range(_UPDATES):
        penalty = caution * noise / variance + 1e-9 * count
        inverse = cho_solve(cho_factor(gram + np.diag(penalty)), np.eye(len(gram)))
        coefficients = inverse @ moment
        used = np.clip(1 - penalty * inverse.diagonal(), 0, 1)
        squares = total - coefficients @ (2 * moment - gram @ coefficients)
        noise = max(squares, 1e-9 * total) / max(count - used.sum(), 1)
        typical = np.median(variance) + 1e-12 * noise
        variance = (coefficients**2 + _LEAN * typical) / (used + _LEAN)
    return coefficients / size


def _caution(x: np.ndarray, pull: np.ndarray, lead: int) -> np.ndarray:
    """A factor on each input's penalty. One that moves slowly has been seen in few states."""
    terms = x * pull[:, None].astype(x.dtype)
    terms -= terms.mean(axis=0)
    sums = np.add.reduceat(terms, np.arange(0, len(x), max(lead, 1)))
    repeats = np.einsum("ij,ij->j", sums, sums) / (np.einsum("ij,ij->j", terms, terms) + 1e-30)
    return np.sqrt(repeats.clip(1) / np.sqrt(max(lead, 1)))


def fit_ridge(
    x: np.ndarray, y: np.ndarray, weights: np.ndarray, lead: int, alike: int, *, huber: bool
) -> tuple[np.ndarray, np.ndarray]:
    """The coefficients and each row's final weight. The first `alike` inputs are in `y`'s units."""
    # The errors of neighbouring steps overlap, and so each row tells less than a new one would.
    weights = weights / weights.mean() / np.sqrt(lead + 1)

    if not huber:
        caution = _caution(x, y * weights, lead)
        return _by_evidence(moments(x, y, weights), weights.sum(), caution, alike), weights

    def robust(errors: np.ndarray, reach: float) -> np.ndarray:
        limit = reach * np.abs(errors).mean() + 1e-300
        return weights * limit / np.maximum(np.abs(errors), limit)

    # The first fit has no errors to go by, and so guards only against the wildest.
    found, reach = robust(y, 4 * _HUBER), _HUBER if alike else _MILD_HUBER
    caution = _caution(x, y * found, lead)
    for _ in range(3):
        coefficients = _by_evidence(moments(x, y, found), weights.sum(), caution, alike)
        found = robust(y - x @ coefficients.astype(x.dtype), reach)
    return coefficients, found


@dataclass(frozen=True)
class LinearPath:
    """Each array has a row per lead. Inputs are clipped to lie from `low` to `high`.

    Attributes:
        offset, spread: The networks' output is what the path misses, less `offset`, over `spread`.
    """

    low: np.ndarray
    high: np.ndarray
    weights: np.ndarray
    intercept: np.ndarray
    offset: np.ndarray
    spread: np.ndarray

    @classmethod
    def fit(
        cls,
        features: Features,
        steps: Sequence[np.ndarray],
        leads: Sequence[int],
        limit: float,
        huber: bool,
    ) -> LinearPath:
        fits = [_fit_lead(features, *each, limit, huber) for each in zip(steps, leads, strict=True)]
        return cls(*map(np.array, zip(*fits, strict=True)))

    def apply(self, x: np.ndarray, place: int) -> np.ndarray:
        """`place` is the lead's among those that were fitted."""
        return (
            self.intercept[place] + x.clip(self.low[place], self.high[place]) @ self.weights[place]
        )


def _fit_lead(
    features: Features, steps: np.ndarray, lead: int, limit: float, huber: bool
) -> tuple[object, ...]:
    x, base, scale = features.linear(steps, lead)
    y = (features.target[steps] - base) / scale
    low, high = np.full(x.shape[1], -np.inf), np.full(x.shape[1], np.inf)
    if not x.shape[1]:
        return low, high, low, 0.0, y.min(), np.ptp(y) or 1.0
    centre, intercept = np.zeros(x.shape[1]), 0.0
    if features.standardised:
        centre, reach = x.mean(axis=0, dtype=float), limit * x.std(axis=0, dtype=float)
        low, high, intercept = centre - reach, centre + reach, float(np.mean(y))
        x = np.clip(x - centre.astype(x.dtype), -reach, reach, out=x)
    elif count := features.column_features:
        least, most = x[:, -count:].min(axis=0), x[:, -count:].max(axis=0)
        low[-count:], high[-count:] = (
            least - _MARGIN * (most - least),
            most + _MARGIN * (most - least),
        )
    alike = 0 if features.standardised else x.shape[1] - features.column_features
    slopes = fit_ridge(x, y - intercept, features.weights(steps, lead), lead, alike, huber=huber)[0]
    errors = y - intercept - x @ slopes.astype(x.dtype)
    offset = errors.mean() if features.standardised else 0.0
    spread = np.sqrt(np.mean((errors - offset) ** 2)) or 1.0
    return low, high, slopes, intercept - centre @ slopes, offset, spread
