"""Gives a command's studies their convergence figure, if optuna-dashboard is installed."""

from __future__ import annotations

from importlib.util import find_spec
from typing import Any

from optuna_whale import visualization
from optuna_whale._search.urls import database_errors


def fit_with_dashboard(estimator: Any, data: str, fit: dict[str, Any]) -> Any:
    if not find_spec("optuna_dashboard"):
        return estimator.fit(data, **fit)
    callback = visualization.DashboardCallback()
    estimator.set_params(callbacks=[callback]).fit(data, **fit)
    with database_errors(estimator.storage or estimator.out):
        callback.update(estimator.study_)
    return estimator
