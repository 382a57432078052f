"""The linear path from the features to the forecast, with weights of its own for each lead."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.linalg import cho_factor, cho_solve

from optuna_whale.elman._features import Features

_BLOCK = 8192
_UPDATES = 8
# How hard each input's prior variance is pulled to the typical one. Without the pull, chance
# switches inputs on and off; with much more, this is plain ridge regression.
_LEAN = 2.0
# An error counts less than its square from this many mean errors on (Huber's loss).
_HUBER = 1.5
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


def _by_evidence(products: np.ndarray, count: float) -> tuple[np.ndarray, float]:
    """Ridge regression with a penalty per input, learned from the evidence (MacKay's updates).

    Returns the coefficients, and their effective number.
    """
    size = sizes(products, count)
    gram, moment = products[:-1, :-1] / np.outer(size, size), products[-1, :-1] / size
    total = products[-1, -1] or 1.0
    noise = total / count / 2
    variance = np.full(len(gram), noise / len(gram))
    for _ in range(_UPDATES):
        penalty = noise / variance + 1e-9 * count
        inverse = cho_solve(cho_factor(gram + np.diag(penalty)), np.eye(len(gram)))
        coefficients = inverse @ moment
        used = np.clip(1 - penalty * inverse.diagonal(), 0, 1)
        squares = total - coefficients @ (2 * moment - gram @ coefficients)
        noise = max(squares, 1e-9 * total) / max(count - used.sum(), 1)
        typical = np.median(variance) + 1e-12 * noise
        variance = (coefficients**2 + _LEAN * typical) / (used + _LEAN)
    return coefficients / size, float(used.sum())


class RobustFit(NamedTuple):
    """`optimism` is how many times larger its errors will be on new rows."""

    coefficients: np.ndarray
    weights: np.ndarray
    optimism: float


def fit_robust(x: np.ndarray, y: np.ndarray, weights: np.ndarray, lead: int) -> RobustFit:
    # The errors of neighbouring steps overlap, and so each row tells less than a new one would.
    weights = weights / weights.mean() / np.sqrt(lead + bool(lead) or 1)
    errors, count = np.abs(y), weights.sum()
    for reach in (4 * _HUBER, _HUBER, _HUBER):
        robust = weights * np.minimum(1, reach * errors.mean() / (errors + 1e-300) + (errors == 0))
        coefficients, used = _by_evidence(moments(x, y, robust), count)
        errors = np.abs(y - x @ coefficients.astype(x.dtype))
    return RobustFit(coefficients, robust, float(1 + min(used / count, 1)))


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
        cls, features: Features, steps: Sequence[np.ndarray], leads: Sequence[int], limit: float
    ) -> LinearPath:
        fits = [_fit_lead(features, *each, limit) for each in zip(steps, leads, strict=True)]
        return cls(*map(np.array, zip(*fits, strict=True)))

    def apply(self, x: np.ndarray, place: int) -> np.ndarray:
        """`place` is the lead's among those that were fitted."""
        return (
            self.intercept[place] + x.clip(self.low[place], self.high[place]) @ self.weights[place]
        )


def _fit_lead(features: Features, steps: np.ndarray, lead: int, limit: float) -> tuple[object, ...]:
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
    found = fit_robust(x, y - intercept, features.weights(steps, lead), lead)
    errors = y - intercept - x @ found.coefficients.astype(x.dtype)
    offset = errors.mean() if features.standardised else 0.0
    spread = np.sqrt(np.mean((errors - offset) ** 2)) or 1.0
    return low, high, found.coefficients, intercept - centre @ found.coefficients, offset, spread
