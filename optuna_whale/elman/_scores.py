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


class Tally:
    """One forecaster's test errors, summed by lead and series, and kept whole at the last lead."""

    def __init__(self, leads: list[int], series: int) -> None:
        self._leads, self._sums = leads, np.zeros((4, len(leads), series))
        self._last: list[np.ndarray] = []

    def add(self, lead: int, series: np.ndarray, truth: np.ndarray, values: np.ndarray) -> None:
        """`values` has the forecast first, and then quantiles in order."""
        errors = np.abs(values[:, 0] - truth)
        inside = (values[:, 1] <= truth) & (truth <= values[:, -1])
        for sums, terms in zip(self._sums, (None, errors**2, errors, inside), strict=True):
            sums[lead - self._leads[0]] += np.bincount(series, terms, sums.shape[1])
        if lead == self._leads[-1]:
            self._last.append(np.column_stack([series, truth, values]))

    @property
    def rows(self) -> np.ndarray:
        """At the last lead: the series, the truth and the values."""
        return np.vstack(self._last)

    def at_last_lead(self) -> dict[str, Any]:
        return scores(*self.rows.T[1:3])

    def each_series_at_last_lead(self) -> dict[int, dict[str, Any]]:
        rows = self.rows
        places, firsts = np.unique(rows[:, 0].astype(int), return_index=True)
        parts = np.split(rows, firsts[1:])
        return {int(i): scores(*part.T[1:3]) for i, part in zip(places, parts, strict=True)}

    def by_lead(self) -> dict[str, Any]:
        return _means(self._sums.sum(axis=2))

    def over_all_leads(self, series: int | slice = slice(None)) -> dict[str, Any]:
        return _means(self._sums[..., series].reshape(4, -1).sum(axis=1))


def _means(sums: np.ndarray) -> dict[str, Any]:
    squares, sizes, inside = sums[1:] / sums[0]
    return {"rmse": np.sqrt(squares).tolist(), "mae": sizes.tolist(), "coverage": inside.tolist()}
