"""After the search: the final model, its test scores and the walk through the test steps."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from optuna.trial import FrozenTrial
from threadpoolctl import threadpool_limits

from optuna_whale._search.pool import Pool
from optuna_whale._search.results import Coverage, TestResult, baseline_remarks
from optuna_whale.elman._baselines import baseline_forecasts
from optuna_whale.elman._intervals import Intervals
from optuna_whale.elman._model import Forecaster, mean_output, quantile_name
from optuna_whale.elman._objectives import ElmanObjective, ElmanWeightsObjective
from optuna_whale.elman._problem import Problem
from optuna_whale.elman._scores import NEAR_ZERO, percentage_weights, scores
from optuna_whale.elman._settings import FinalSettings
from optuna_whale.elman._training import CONTEXT_STEPS, Lesson

# The baselines are about a third of a long run. Among more workers than this, one would still be
# at them when the search ends, so they are fitted afterwards, on all the cores.
_MOST_WORKERS_BESIDE = 3


def defer_baselines(
    problem: Problem, settings: FinalSettings, pool: Pool
) -> Callable[[], dict[str, np.ndarray]]:
    """Called before the search. After the refit, what it returns gives the baselines' forecasts."""
    if not (settings.baseline and problem.split["test"]):
        return dict
    task = partial(baseline_forecasts, problem)
    return pool.defer(task) if pool.workers <= _MOST_WORKERS_BESIDE else task


def _verdict(result: TestResult) -> list[str]:
    if (beaten := baseline_remarks(result, "rmse", sign=1)) or not result.baselines:
        return beaten
    best, name = min((each["rmse"], name) for name, each in result.baselines.items())
    gain = 1 - result.test["rmse"] / best
    return [f"Test RMSE is {gain:.1%} below the best baseline's ({name})."]


class Final:
    def __init__(
        self,
        problem: Problem,
        objective: ElmanObjective | ElmanWeightsObjective,
        trials: Sequence[FrozenTrial],
        settings: FinalSettings,
        pool: Pool,
    ) -> None:
        self._problem, self._objective, self._trials = problem, objective, trials
        self._settings, self._pool = settings, pool
        self._truth = problem.whole.target[problem.test_start :]
        self.model, lesson = self._refit(0, len(problem.known))
        if settings.quantiles:
            point = mean_output(self.model.members, lesson.design)
            levels = np.ravel(settings.quantiles).tolist()
            with threadpool_limits(1):
                intervals = Intervals.fit(lesson, point, levels, problem.validation_start)
            self.model = replace(self.model, intervals=intervals)

    def _refit(self, first: int, end: int) -> tuple[Forecaster, Lesson]:
        """The best trials' networks, trained on the steps from `first` to `end`."""
        problem, searched = self._problem, self._objective.lesson.frontend
        begin = max(first - problem.layout.reach, 0)
        series = problem.whole.on_steps(begin, end)
        span = (first - begin, len(series))
        with threadpool_limits(1):
            lesson = Lesson.of(
                series, problem.layout, span, searched.lags, searched.power, problem.settings
            )
            members = self._pool.run(
                [partial(self._objective.refit, trial, lesson) for trial in self._trials]
            )
        until = float(series.times[-1]) if series.dated else None
        return Forecaster(
            lesson.frontend, members, None, problem.reading, series.calendar, until
        ), lesson

    def test(self, simple: dict[str, np.ndarray]) -> tuple[TestResult, dict[str, Any]]:
        """The scores, and the test steps' forecasts as columns.

        `simple` holds the baselines' forecasts.
        """
        problem, truth, test = self._problem, self._truth, slice(self._problem.test_start, None)
        whole = self.model.forecast(problem.whole, len(problem.known))
        columns = {name: values[test] for name, values in whole.items()}
        own = scores(truth, columns["forecast"])
        baselines = {name: scores(truth, forecast) for name, forecast in simple.items()}
        result = TestResult(test=own, baselines=baselines)
        remarks = _verdict(result)
        remark = remarks.append
        known = ~np.isnan(truth)
        if skipped := known.sum() - np.count_nonzero(percentage_weights(truth)):
            remark(f"MAPE leaves out {skipped} test rows under {NEAR_ZERO:.0%} of the mean size.")
        if self.model.intervals is not None:
            levels = self.model.intervals.levels
            bands = np.column_stack([columns[quantile_name(level)] for level in levels])[known]
            below = (truth[known, None] <= bands).mean(axis=0)
            inside = (truth[known] >= bands[:, 0]) & (truth[known] <= bands[:, -1])
            covered = Coverage(
                levels=levels, share_below=below.tolist(), coverage=float(inside.mean())
            )
            result = replace(result, intervals=covered)
            claimed = levels[-1] - levels[0]
            remark(f"The {claimed:.0%} interval covers {inside.mean():.1%} of test rows.")
        if self._settings.retrain_every:
            columns["walk_forward"] = self._walk(self._settings.retrain_every)
            walked = scores(truth, columns["walk_forward"])
            result = replace(result, walk_forward=walked)
            remark(f"With retraining, the walk-forward RMSE is {walked['rmse']:.4g}.")
        columns = {"time": problem.whole.stamps()[test], "actual": truth, **columns}
        return replace(result, remarks=remarks), columns

    def _walk(self, every: int) -> np.ndarray:
        """Each block is forecast by a model trained on the window before its first origin."""
        problem, blocks = self._problem, []
        gap = problem.test_start - len(problem.known)
        window = self._settings.retrain_window or len(problem.known)
        for first in range(problem.test_start, len(problem.whole), every):
            model = self._refit(max(first - gap - window, 0), first - gap)[0]
            begin = max(first - problem.layout.reach - CONTEXT_STEPS, 0)
            series = problem.whole.on_steps(begin, min(first + every, len(problem.whole)))
            blocks.append(model.forecast(series)["forecast"][first - begin :])
        return np.concatenate(blocks)
