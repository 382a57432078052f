"""Simple forecasts from the same information as the network's, for an honest comparison."""

from __future__ import annotations

from typing import Any

import numpy as np
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.linear_model import Ridge

from optuna_whale._data.scaling import Scaler
from optuna_whale.elman._layout import at, lagged
from optuna_whale.elman._problem import Problem

_RIDGE_PENALTIES = np.logspace(-3, 4, 15)
# Settings are chosen on this many of the latest training steps; the final fits use every step.
_CHOOSING_STEPS = 50_000


def _inputs(problem: Problem, history: np.ndarray) -> np.ndarray:
    """Every value of the target, the columns and the calendar that the default recipe draws on."""
    layout, series, h = problem.layout, problem.whole, problem.layout.horizon
    history, parts = history.astype(np.float32), []
    if h:
        origin = np.arange(len(series)) - h
        parts += [lagged(history, h + lag) for lag in layout.lags]
        parts.append(lagged(np.isnan(series.target), h))
        for t in layout.echoes(len(series)):
            parts += [at(history, np.minimum(t + k, origin)) for k in (1, 0, -h, -h - 1)]
    parts += [*layout.usable(series).values(), *layout.usable(series, earlier=1).values()]
    parts += layout.calendar(series, harmonics=12)
    return np.concatenate([p.reshape(len(series), -1) for p in parts], axis=1, dtype=np.float32)


def baseline_forecasts(problem: Problem) -> dict[str, np.ndarray]:
    """Each baseline's forecast of the test steps.

    Ridge and boosting choose, on the validation steps, their strength and whether to forecast the
    level or the change. Then they are refitted on all known steps, as the network is.
    """
    layout, target = problem.layout, problem.whole.target
    history, ahead = layout.history(target), max(layout.horizon, 1)
    last, test = lagged(history, ahead), slice(problem.test_start, None)
    steps = np.flatnonzero(~np.isnan(problem.known.target))
    steps = steps[steps >= layout.warm_up]
    train, held = np.split(steps, [steps.searchsorted(problem.validation_start)])
    train = train[-_CHOOSING_STEPS:]
    x = _inputs(problem, history)
    x = Scaler.fit(x[train], "standard").apply(x)
    # One wild reading would wreck ridge; the network's inputs are clipped alike.
    np.clip(x, -problem.settings.outlier_limit, problem.settings.outlier_limit, out=x)
    bases = [np.zeros(len(last)), last][: 1 + bool(layout.horizon)]

    def error(forecasts: Any, base: np.ndarray) -> np.ndarray:
        return np.array([np.mean((base[held] + f - target[held]) ** 2) for f in forecasts])

    def ridge(base: np.ndarray) -> tuple[np.ndarray, list[Any]]:
        copies = np.repeat((target - base)[train, None], len(_RIDGE_PENALTIES), axis=1)
        fitted = Ridge(_RIDGE_PENALTIES, copy_X=False).fit(x[train].astype(float), copies)
        return error(fitted.predict(x[held]).T, base), [Ridge(a) for a in _RIDGE_PENALTIES]

    def boosting(base: np.ndarray) -> tuple[np.ndarray, list[Any]]:
        def model(trees: int) -> Any:
            return HistGradientBoostingRegressor(
                max_iter=trees, early_stopping=False, random_state=0
            )

        trees = 100 if len(train) < 3000 else 300
        fitted = model(trees).fit(x[train], (target - base)[train])
        return error(fitted.staged_predict(x[held]), base), [model(n + 1) for n in range(trees)]

    forecasts = {
        "last_value": last[test],
        "seasonal": lagged(history, layout.first_cycle * layout.season)[test],
    }
    for candidates in (ridge, boosting):
        tried = [(*candidates(base), base) for base in bases]
        errors, models, base = min(tried, key=lambda each: each[0].min())
        model = models[errors.argmin()].fit(x[steps].astype(float), (target - base)[steps])
        forecasts[candidates.__name__] = base[test] + model.predict(x[test])
    return forecasts
