"""Expected improvement, which both the search and the pruner go by."""

from __future__ import annotations

import numpy as np
from scipy.special import erfcx

from optuna_whale._model.grid import clipped


def log_expected_improvement(mean: np.ndarray, deviation: np.ndarray, best: float) -> np.ndarray:
    """log(σ·(φ(z) + z·Φ(z))), written with erfcx so that it holds far into the lower tail."""
    z = clipped((best - mean) / deviation, -1e4, 25)
    tail = np.log(1 / np.sqrt(2 * np.pi) + z / 2 * erfcx(-z / np.sqrt(2)))
    return np.log(np.maximum(deviation, (best - mean) / 25)) - z**2 / 2 + tail
