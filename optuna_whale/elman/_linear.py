"""The linear path from the inputs to the forecast."""

from __future__ import annotations

import numpy as np
from scipy.linalg import cho_factor, cho_solve

_BLOCK = 8192
_UPDATES = 12
# How hard each input's prior variance is pulled to the typical one. Without the pull, chance
# switches inputs on and off; with much more, this is plain ridge regression.
_LEAN = 2.0


def _blocks(x: np.ndarray) -> list[slice]:
    return [slice(first, first + _BLOCK) for first in range(0, len(x), _BLOCK)]


def fit_linear(x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Ridge regression with a penalty per input, learned from the evidence (MacKay's updates).

    `x` is standardised and `y` centred. Returns the coefficients, and each row's prediction by a
    fit that left it out, which is as wrong as the prediction for a new row will be.
    """
    gram, moment = np.zeros((x.shape[1], x.shape[1])), np.zeros(x.shape[1])
    for rows in _blocks(x):
        block = x[rows].astype(float)
        gram += block.T @ block
        moment += y[rows] @ block
    total = y @ y or 1.0
    noise = total / len(y) / 2
    variance = np.full(len(gram), noise / len(gram))
    for _ in range(_UPDATES):
        penalty = noise / variance + 1e-9 * len(y)
        inverse = cho_solve(cho_factor(gram + np.diag(penalty)), np.eye(len(gram)))
        coefficients = inverse @ moment
        used = np.clip(1 - penalty * inverse.diagonal(), 0, 1)
        misfit = total - coefficients @ (2 * moment - gram @ coefficients)
        noise = max(misfit, 1e-9 * total) / max(len(y) - used.sum(), 1)
        typical = np.median(variance) + 1e-12 * noise
        variance = (coefficients**2 + _LEAN * typical) / (used + _LEAN)
    leverage = np.concatenate([((x[rows] @ inverse) * x[rows]).sum(axis=1) for rows in _blocks(x)])
    fitted = apply_linear(x, coefficients)
    return coefficients, y - (y - fitted) / np.maximum(1 - leverage, 0.05)


def apply_linear(x: np.ndarray, coefficients: np.ndarray) -> np.ndarray:
    return np.concatenate([x[rows] @ coefficients for rows in _blocks(x)])
