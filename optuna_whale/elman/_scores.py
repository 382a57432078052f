"""Errors of forecasts, in the target's units. Steps without a target are never scored."""

from __future__ import annotations

from typing import Any

import numpy as np

# MAPE leaves out targets below this share of the mean size, where a percentage means nothing.
NEAR_ZERO = 0.01


def percentage_weights(truth: np.ndarray) -> np.ndarray:
    size = np.abs(np.nan_to_num(truth))
    counted = size > NEAR_ZERO * np.nanmean(np.abs(truth))
    return np.divide(1, size, out=np.zeros(len(size)), where=counted)


def scores(truth: np.ndarray, forecast: np.ndarray) -> dict[str, Any]:
    """MAPE is in percent. A score that these targets leave undefined is None."""
    known = ~np.isnan(truth)
    truth, errors = truth[known], np.abs(forecast - truth)[known]
    weights, mse = percentage_weights(truth), float(np.mean(errors**2))
    return {
        "rmse": mse**0.5,
        "mae": float(errors.mean()),
        "mape": float(100 * errors @ weights / np.count_nonzero(weights))
        if weights.any()
        else None,
        "r2": float(1 - mse / truth.var()) if np.ptp(truth) else None,
    }


def fitness(metric: str, truth: np.ndarray, forecast: np.ndarray) -> float:
    score = scores(truth, forecast)["rmse" if metric == "mse" else metric]
    return np.nan if score is None else score**2 if metric == "mse" else score
