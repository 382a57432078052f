"""The whole Elman workflow as a scikit-learn regressor."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import RegressorMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from optuna_whale._checks import require
from optuna_whale._data.export import csv_writer
from optuna_whale._data.panel import Panel
from optuna_whale._data.read_series import as_frame, as_table, as_target, read_like
from optuna_whale._data.series import Series
from optuna_whale._data.settings import SeriesSettings
from optuna_whale._search.estimator import WorkflowEstimator
from optuna_whale._search.folder import RunFolder
from optuna_whale._search.follow_up import best_distinct
from optuna_whale._search.pool import open_pool
from optuna_whale._search.results import RunResult, TestResult, name_of_data
from optuna_whale._search.settings import Folder, SearchSettings
from optuna_whale._warnings import kept_warnings
from optuna_whale.elman._final import Final, defer_baselines, model_remarks
from optuna_whale.elman._model import Blueprint, Forecaster
from optuna_whale.elman._objectives import ElmanObjective, ElmanWeightsObjective
from optuna_whale.elman._prediction import (
    Prediction,
    labelled,
    with_coming_steps,
    with_fitted_target,
)
from optuna_whale.elman._problem import FEWEST_TAUGHT, Problem, require_trainable
from optuna_whale.elman._scaled_target import ScaledTarget
from optuna_whale.elman._scores import scores
from optuna_whale.elman._settings import (
    ENSEMBLE,
    SEARCH,
    ElmanSettings,
    FinalSettings,
)
from optuna_whale.elman._timeline import Stack


class WhaleElmanRegressor(RegressorMixin, WorkflowEstimator):
    """Tunes an Elman forecaster in an Optuna study, and scores it beside simple baselines.

    An argument left at None is chosen by the recipe or by the data; ``docs/elman.md`` says how.

    Example:
        >>> model = WhaleElmanRegressor(target="load", horizon=24, n_trials=4).fit("demo:load")
        >>> model.forecast("demo:load").shape
        (24, 6)

    Args:
        out: The folder for the study, model and result.
        n_trials: The study's total of trials.
        sampler: ``"gswhale"``, ``"whale"``, ``"tpe"`` or ``"random"``; or with a mode,
            ``"whale:classic"``.
        population_size: Whales in the pod.
        n_jobs: Processes that run trials; -1 is one per core.
        storage: A database URL to use instead of ``study.db`` in ``out``.
        study_name: The study's name in the database.
        pruner: What stops unpromising trials: whale, median, hyperband or none.
        warm_start: The folders of earlier runs, whose studies serve as hints.
        refine: Afterwards, try a 3-point grid on these parameters around the best trial.
        callbacks: Optuna callbacks, run after each trial.
        verbose: Say what was read, and show progress.
        features: Use only these input columns.
        drop: Leave these columns out.
        time: The time column, or several, such as ``("date", "hour")``.
        date_order: What comes first in dates such as 01/02/2024: ``"dmy"``, ``"mdy"`` or ``"ymd"``.
        timezone: The local time zone, such as Europe/Paris.
        sheet: A workbook's sheet, by name or number.
        decimal: The decimal mark of numbers: ``"."`` or ``","``.
        encoding: The text encoding, if it is misread.
        missing: Further values that mean "missing", such as ``"-200"``.
        not_missing: Real readings that look like such values.
        target: The column to forecast.
        horizon: Forecast each of this many steps; 0 fits the target from the same row's columns.
        gap: Skip this many steps before the first one that is forecast.
        series: The column that tells a long table's series apart.
        known_ahead: Columns, such as holidays, that are known for the forecast step.
        season: Steps in a cycle; a day if the times are finer.
        holidays: Add the public holidays of a country or region, such as ``"DE"`` or ``"AU-VIC"``.
        recipe: ``"default"``, or ``"published"`` for the method as published.
        seed: Seeds the sampler and the training.
        space: Fixes a parameter, or gives it a ``(low, high)`` range.
        metric: What training minimises: ``"mse"``, ``"mae"`` or ``"mape"``.
        validation_size: The last share of non-test rows, which scores trials.
        context: How the hidden state feeds back: ``"learned"``, ``"fixed"`` or ``"none"``.
        optimizer: ``"lm"``, ``"adam"``, or ``"auto"``, which is Levenberg-Marquardt for small
            problems.
        whales: Whales in the swarm inside each trial.
        generations: Generations of that swarm.
        active_share: The share of that swarm evaluated in each generation.
        polish_rounds: Rounds of fine-tuning inside that swarm's fitness.
        outlier_limit: Clip inputs and training errors at this many training deviations.
        search: What a trial is: ``"structure"`` or ``"weights"``.
        test_size: The last share of rows, which is held out.
        ensemble: Average this many of the best trials' networks.
        quantiles: The quantiles to forecast, also in `predict_table`. True means 0.1, 0.5 and 0.9,
            which `forecast` gives anyway.
        baseline: Score the simple baselines too.
        retrain_every: Also walk through the test rows, retraining after so many steps.
        retrain_window: Steps to retrain on; as many as at first if unset.

    Attributes:
        study_: The Optuna study.
        best_params_: The parameters of the trial that `recommend` picks, which is refitted.
        result_: What ``result.json`` holds, with ``"test"`` and ``"baselines"``.
        test_forecast_: The test steps' times, targets and forecasts.
        n_features_in_: The columns of a matrix or a DataFrame, or else the file's inputs.
    """

    _workflow = "elman"
    _model_files = ("model.npz", "model.json", "test.csv")
    history_: dict[str, Series] | None
    scaled_target_: ScaledTarget | None

    def __init__(
        self,
        *,
        out: str | os.PathLike[str] | None = None,
        n_trials: int | None = None,
        sampler: str | None = None,
        population_size: int | None = None,
        n_jobs: int = 1,
        storage: str | None = None,
        study_name: str | None = None,
        pruner: str | None = None,
        warm_start: Folder | Sequence[Folder] = (),
        refine: str | Sequence[str] = (),
        callbacks: Sequence[Callable[..., object]] = (),
        verbose: bool = False,
        features: str | Sequence[str] | None = None,
        drop: str | Sequence[str] = (),
        time: str | Sequence[str] | None = None,
        date_order: str | None = None,
        timezone: str | None = None,
        sheet: str | None = None,
        decimal: str | None = None,
        encoding: str | None = None,
        missing: str | Sequence[str | float] = (),
        not_missing: str | Sequence[str | float] = (),
        target: str | None = None,
        horizon: int = 1,
        gap: int = 0,
        series: str | None = None,
        known_ahead: str | Sequence[str] = (),
        season: int | None = None,
        holidays: str | None = None,
        recipe: str = "default",
        seed: int = 0,
        space: Mapping[str, Any] | None = None,
        metric: str = "mse",
        validation_size: float = 0.2,
        context: str | None = None,
        optimizer: str | None = None,
        whales: int | None = None,
        generations: int | None = None,
        active_share: float = 1.0,
        polish_rounds: int = 0,
        outlier_limit: float = 5.0,
        search: str = "structure",
        test_size: float = 0.2,
        ensemble: int | None = None,
        quantiles: Sequence[float] | bool = (),
        baseline: bool = True,
        retrain_every: int | None = None,
        retrain_window: int | None = None,
    ) -> None:
        self.out = out
        self.n_trials = n_trials
        self.sampler = sampler
        self.population_size = population_size
        self.n_jobs = n_jobs
        self.storage = storage
        self.study_name = study_name
        self.pruner = pruner
        self.warm_start = warm_start
        self.refine = refine
        self.callbacks = callbacks
        self.verbose = verbose
        self.features = features
        self.drop = drop
        self.time = time
        self.date_order = date_order
        self.timezone = timezone
        self.sheet = sheet
        self.decimal = decimal
        self.encoding = encoding
        self.missing = missing
        self.not_missing = not_missing
        self.target = target
        self.horizon = horizon
        self.gap = gap
        self.series = series
        self.known_ahead = known_ahead
        self.season = season
        self.holidays = holidays
        self.recipe = recipe
        self.seed = seed
        self.space = space
        self.metric = metric
        self.validation_size = validation_size
        self.context = context
        self.optimizer = optimizer
        self.whales = whales
        self.generations = generations
        self.active_share = active_share
        self.polish_rounds = polish_rounds
        self.outlier_limit = outlier_limit
        self.search = search
        self.test_size = test_size
        self.ensemble = ensemble
        self.quantiles = quantiles
        self.baseline = baseline
        self.retrain_every = retrain_every
        self.retrain_window = retrain_window

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        # A table may hold its own target.
        tags.target_tags.required = False
        return tags

    def fit(self, X: Any, y: Any = None) -> WhaleElmanRegressor:
        """Search, refit and score.

        Args:
            X: A DataFrame, an array, a file's path or ``"demo:load"``, with a row per time step.
            y: The target at each row, if it is not the column of ``X`` that ``target`` names.
        """
        with kept_warnings() as warnings:
            result = self._fit(X, y)
        self._publish(
            replace(result, warnings=warnings),
            lambda: self.model_.writers() | {"test.csv": csv_writer(self.test_forecast_)},
        )
        return self

    def _fit(self, X: Any, y: Any) -> RunResult:
        reading, settings = self._options(SeriesSettings), self._options(ElmanSettings)
        final = self._options(FinalSettings)
        self.scaled_target_, data = None, X
        if y is not None and reading.horizon and not isinstance(X, str | os.PathLike):
            data = as_frame(X)
            y = as_target(y, len(data))
            if scaled := ScaledTarget.find(data, y):
                self.scaled_target_ = scaled
                reading = replace(reading, drop=(*reading.drop, str(scaled.column)))
        problem = Problem(data, y, reading, settings, final.test_size, self._conventions([X]))
        if window := final.retrain_window:
            least = problem.spec.warm_up(reading.last_lead) + FEWEST_TAUGHT
            require(window >= least, "retrain_window", window, f"at least {least} for this series")
        objective = (ElmanObjective if final.search == "structure" else ElmanWeightsObjective)(
            problem
        )
        self._say(problem.summary)
        choices = objective.data.pipeline.choices
        with open_pool(self._options(SearchSettings).n_jobs) as pool:
            baselines = defer_baselines(problem, choices, final, pool)
            found, trials = self._search(objective, SEARCH[settings.recipe, final.search])
            self._say("Refitting the best trials on the training and validation rows.")
            trials = best_distinct(trials, final.ensemble or ENSEMBLE[settings.recipe])
            tuned, score = list(map(objective.tuned, trials)), objective.validation_score(trials[0])
            del objective
            blueprint = Blueprint(
                problem.spec, choices, tuned, settings, problem.reading, final.levels
            )
            outcome = Final(problem, blueprint, final, pool)
            tested, self.test_forecast_ = (
                outcome.test(baselines())
                if problem.split["test"]
                else (TestResult(), pd.DataFrame())
            )
        self._keep(outcome.model, problem.panel)
        self._note_features(X, len(problem.spec.columns))
        remarks, calendar = [*tested.remarks, *model_remarks(self.model_)], self.model_.calendar
        if until := self.model_.last_day:
            remarks.append(f"The model's training ended on {until}.")
        return RunResult(
            **vars(found),
            **vars(replace(tested, remarks=remarks)),
            split=problem.split,
            validation={settings.metric: score},
            target=problem.reading.target,
            horizon=reading.horizon,
            gap=reading.gap,
            trained_until=until,
            data=name_of_data(X),
            ahead=calendar.span_name(reading.last_lead) if reading.horizon else None,
            zone=calendar.zone,
            search=final.search,
        )

    def _keep(self, model: Forecaster, panel: Panel) -> None:
        self.model_, self.history_ = model, {series.name: series for series in panel.series}

    def refit(self, X: Any, y: Any = None, *, out: Folder | None = None) -> WhaleElmanRegressor:
        """Train the tuned settings on all of these rows, without a search.

        Nothing is held out, so ``result_`` still describes the model that ``fit`` tested.

        Args:
            X: Rows like those that were fitted, usually the same and the ones that came since.
            y: The target at each row, if it is not a column of ``X``.
            out: A folder for the new model, other than the run's own.
        """
        check_is_fitted(self, "model_")
        blueprint, panel = self.model_.blueprint, self._panel(X, y, optional=False)[0]
        require_trainable(self.model_, Stack(panel.series))
        self._claim_for_refit(out, [X])
        with open_pool(self._options(SearchSettings).n_jobs) as pool:
            model = blueprint.train(panel.series, pool.run)
        if out is not None:
            RunFolder(out).write(model.writers())
        self._keep(model, panel)
        return self

    def _panel(self, X: Any, y: Any, *, optional: bool) -> tuple[Panel, bool]:
        """Also says whether the target was given."""
        check_is_fitted(self, "model_")
        self._require_width(X)
        if y is None and self.scaled_target_ and not isinstance(X, str | os.PathLike):
            y = self.scaled_target_.target(as_frame(X))
        table, reading = as_table(X, y, self._reading(self.model_.reading), replacing=True)
        texts = [name for name, kind in self.model_.spec.columns.items() if isinstance(kind, list)]
        given = table.has(str(reading.target))
        return read_like(table, reading, self.model_.calendar, texts, optional=optional), given

    def _read(self, X: Any, y: Any) -> Panel:
        """With the fitted table in front of the series that continue it."""
        history = getattr(self, "history_", None)
        panel, given = self._panel(X, y, optional=history is not None)
        if history is None:
            return panel

        def completed(series: Series) -> Series:
            past = history.get(series.name)
            if self.model_.reading.horizon and not given and np.isnan(series.target).all():
                return with_fitted_target(self.model_, series, past)
            return series if past is None else series.after(past)

        return replace(panel, series=list(map(completed, panel.series)))

    def _predict(self, X: Any, y: Any) -> tuple[np.ndarray, np.ndarray]:
        """The target and the forecast of each row."""
        panel = self._read(X, y)
        found = Prediction(self.model_, panel.series)
        forecast = found.columns(found.given, quantiles=False, coming=False)["forecast"]
        target, rows = found.stack.target, found.rows
        return panel.in_table_order(target[rows]), panel.in_table_order(forecast[rows])

    def _with_coming_steps(self, X: Any, y: Any) -> Prediction:
        series = self._read(X, y).series
        return Prediction(self.model_, [with_coming_steps(self.model_.spec, s) for s in series])

    def forecast(self, X: Any, y: Any = None) -> pd.DataFrame:
        """The coming steps alone, all forecast from the last known target of their series.

        The columns are ``series`` if there are many, ``time``, ``lead``, ``forecast`` and the
        quantiles. Rows after the last target give the known-ahead columns.
        """
        check_is_fitted(self, "model_")
        reading = self.model_.reading
        if not reading.horizon:
            raise ValueError("A model of horizon 0 fits each row from its columns; use predict.")
        found = self._with_coming_steps(X, y)
        coming = (found.ahead > reading.gap) & (found.ahead <= reading.last_lead)
        columns = {"lead": found.ahead, **found.columns(coming, quantiles=True, coming=True)}
        return labelled(found.stack, coming, {name: v[coming] for name, v in columns.items()})

    def predict(self, X: Any, y: Any = None) -> np.ndarray:
        """The forecast for each row of ``X``, made from what was known ``horizon`` steps before.

        A row past the last known target is forecast from there, at the shortest lead.
        The target's past is an input. So ``X`` or ``y`` must hold the target, except for the fitted
        rows and the ``horizon`` dated rows after them. Dated rows that continue the fitted table
        use it as their history; otherwise the first cycle or so is NaN. So is a row beyond the
        horizon, or one whose known-ahead columns are empty.
        """
        return self._predict(X, y)[1]

    def score(self, X: Any, y: Any = None, sample_weight: None = None) -> float:
        """R² over the rows that have both a target and a forecast."""
        require(sample_weight is None, "sample_weight", sample_weight, "None")
        target, forecast = self._predict(X, y)
        r2 = scores(np.where(np.isnan(forecast), np.nan, target), forecast)["r2"]
        return np.nan if r2 is None else r2

    def predict_table(self, X: Any, y: Any = None) -> pd.DataFrame:
        """Times, targets, forecasts and quantiles, up to ``horizon`` steps past the last target."""
        found, model = self._with_coming_steps(X, y), self.model_
        stack, lead = found.stack, model.spec.last_lead
        firsts = [max(series.rows.min(), model.spec.warm_up(lead)) for series in stack.series]
        shown = stack.from_step(firsts) if lead else np.ones(len(stack), bool)
        forecasts = found.columns(shown, quantiles=model.quantiles_asked, coming=True)
        columns = {"actual": stack.target, **forecasts}
        table = labelled(stack, shown, {name: v[shown] for name, v in columns.items()})
        return table if lead else table.iloc[found.rows].reset_index(drop=True)

    @classmethod
    def load(cls, folder: str | os.PathLike[str], **options: Any) -> WhaleElmanRegressor:
        """The model of a finished run, ready to predict. `options` say how files are read."""
        estimator = cls(**options)
        estimator.model_, estimator.history_ = Forecaster.load(Path(folder)), None
        estimator.scaled_target_ = None
        return estimator
