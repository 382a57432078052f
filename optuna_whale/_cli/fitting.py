"""Fits an estimator as a command does, with the dashboard's figure and a record of the command."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from optuna_whale._search.results import RunResult
from optuna_whale._search.urls import database_errors
from optuna_whale.visualization._dashboard import with_convergence_figure


def fitted(
    estimator: Any, data: str, fit: dict[str, Any], on_begun: Callable[[dict[str, Any]], None]
) -> RunResult:
    """`on_begun` gets the search's size, once its study is known to be the right one."""
    estimator._on_begun = on_begun
    with database_errors(estimator.storage or estimator.out):
        with_convergence_figure(
            lambda callbacks: estimator.set_params(callbacks=callbacks).fit(data, **fit).study_
        )
    return RunResult.from_json(estimator.result_)
