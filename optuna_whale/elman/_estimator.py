"""The whole Elman workflow as a scikit-learn regressor."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import RegressorMixin
from sklearn.utils.validation import check_is_fitted

from optuna_whale._checks import require
from optuna_whale._data.export import csv_writer
from optuna_whale._data.read_series import as_table, read_like
from optuna_whale._data.series import Series
from optuna_whale._data.settings import SeriesSettings
from optuna_whale._search.estimator import WorkflowEstimator
from optuna_whale._search.follow_up import best_distinct
from optuna_whale._search.pool import open_pool
from optuna_whale._search.settings import SearchSettings
from optuna_whale._warnings import kept_warnings
from optuna_whale.elman._final import Final, book_baselines
from optuna_whale.elman._model import Forecaster
from optuna_whale.elman._objectives import ElmanObjective, ElmanWeightsObjective
from optuna_whale.elman._prediction import checked_forecast, last_known, require_recent_history
from optuna_whale.elman._problem import FEWEST_TAUGHT, Problem
from optuna_whale.elman._scores import scores
from optuna_whale.elman._settings import (
    ALL_SETTINGS,
    ENSEMBLE,
    SEARCH,
    ElmanSettings,
    FinalSettings,
)


class WhaleElmanRegressor(RegressorMixin, WorkflowEstimator):
    """Tunes an Elman forecaster in an Optuna study, and scores it beside simple baselines.

    The keyword arguments are listed in ``docs/elman.md``.

    Example:
        >>> model = WhaleElmanRegressor(target="load", n_trials=4).fit("demo:load")
        >>> model.result_["test"]["rmse"] < model.result_["baselines"]["last_value"]["rmse"]
        True

    Attributes:
        study_: The Optuna study.
        best_params_: The parameters of its best trial.
        result_: What ``result.json`` holds, with ``"test"`` and ``"baselines"``.
        test_forecast_: The test steps' times, targets and forecasts.
    """

    _workflow = "elman"
    _settings = ALL_SETTINGS
    _model_files = ("model.npz", "model.json", "test.csv")
    history_: Series | None

    def fit(self, X: Any, y: Any = None) -> WhaleElmanRegressor:
        """Search, refit and score.

        Args:
            X: A DataFrame, an array, a file's path or ``"demo:load"``, with a row per time step.
            y: The target at each row, if it is not the column of ``X`` that ``target`` names.
        """
        with kept_warnings() as warnings:
            self._fit(X, y)
        self.result_["warnings"] = warnings
        self._publish(lambda: self.model_.writers() | {"test.csv": csv_writer(self.test_forecast_)})
        return self

    def _fit(self, X: Any, y: Any) -> None:
        reading, settings = self._options(SeriesSettings), self._options(ElmanSettings)
        final = self._options(FinalSettings)
        problem = Problem(X, y, reading, settings, final.test_size, self._conventions([X]))
        if window := final.retrain_window:
            least = problem.layout.warm_up + FEWEST_TAUGHT
            require(window >= least, "retrain_window", window, f"at least {least} for this series")
        objective = (ElmanObjective if final.search == "structure" else ElmanWeightsObjective)(
            problem
        )
        self._say(problem.summary)
        with open_pool(self._options(SearchSettings).n_jobs) as pool:
            baselines = book_baselines(problem, final, pool)
            self._search(objective, SEARCH[settings.recipe, final.search])
            self._say("Refitting the best trials on the training and validation rows.")
            trials = best_distinct(self.study_, final.ensemble or ENSEMBLE[settings.recipe])
            outcome = Final(problem, objective, trials, final, pool)
            tested, columns = outcome.test(baselines()) if problem.split["test"] else ({}, {})
        self.model_, self.history_ = outcome.model, problem.whole
        self.test_forecast_ = pd.DataFrame(columns)
        self.result_ |= {
            "target": problem.reading.target,
            "horizon": reading.horizon,
            "search": final.search,
            "split": problem.split,
            "validation": {settings.metric: objective.validation_score(trials[0])},
            "test": {},
            "baselines": {},
            **tested,
        }

    def _read(self, X: Any, y: Any) -> Series:
        check_is_fitted(self, "model_")
        table, reading = as_table(X, y, self._reading(self.model_.reading))
        columns = self.model_.frontend.layout.columns
        texts = [name for name, kind in columns.items() if isinstance(kind, list)]
        series = read_like(table, reading, self.model_.calendar, texts)
        return series if self.history_ is None else series.after(self.history_)

    def predict(self, X: Any, y: Any = None) -> np.ndarray:
        """The forecast for each row of ``X``, made from what was known ``horizon`` steps before.

        ``X`` or ``y`` must hold the target, whose past is an input. Dated rows that continue the
        fitted table use it as their history; otherwise the first cycle or so is NaN. So is a row
        beyond the horizon, or one whose known-ahead columns are empty.
        """
        series = self._read(X, y)
        return checked_forecast(self.model_, series)["forecast"][series.rows]

    def score(self, X: Any, y: Any = None, sample_weight: None = None) -> float:
        """R² over the rows that have both a target and a forecast."""
        require(sample_weight is None, "sample_weight", sample_weight, "None")
        series = self._read(X, y)
        forecast = checked_forecast(self.model_, series)["forecast"][series.rows]
        r2 = scores(np.where(np.isnan(forecast), np.nan, series.target[series.rows]), forecast)[
            "r2"
        ]
        return np.nan if r2 is None else r2

    def predict_table(self, X: Any, y: Any = None) -> pd.DataFrame:
        """Times, targets, forecasts and quantiles, up to ``horizon`` steps past the last target."""
        series = self._read(X, y)
        layout = self.model_.frontend.layout
        first = series.rows.min()
        if layout.horizon:
            last = last_known(self.model_, series)
            require_recent_history(self.model_, series, last)
            series = series.on_steps(0, max(last + 1 + layout.horizon, len(series)))
        forecasts = checked_forecast(self.model_, series)
        table = pd.DataFrame({"time": series.stamps(), "actual": series.target, **forecasts})
        rows = table[max(first, layout.warm_up) :] if layout.horizon else table.iloc[series.rows]
        return rows.reset_index(drop=True)

    @classmethod
    def load(cls, folder: str | os.PathLike[str], **options: Any) -> WhaleElmanRegressor:
        """The model of a finished run, ready to predict. `options` say how files are read."""
        estimator = cls(**options)
        estimator.model_, estimator.history_ = Forecaster.load(Path(folder)), None
        return estimator
