"""Simple forecasts from the same features as the model's, for an honest comparison."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from sklearn.ensemble import HistGradientBoostingRegressor

from optuna_whale._data.scaling import Scaler
from optuna_whale.elman._features import Features, Rows, raised, side_by_side
from optuna_whale.elman._linear import moments
from optuna_whale.elman._pipeline import Choices, make_features, sampled, steps_per_lead
from optuna_whale.elman._problem import Problem
from optuna_whale.elman._profile_features import ProfileFeatures
from optuna_whale.elman._scores import Tally
from optuna_whale.elman._training_set import Sample

NAMES = ("last_value", "seasonal", "ridge", "boosting")
_RIDGE_PENALTIES = np.logspace(-3, 5, 17)
# Boosting is one model for all leads. It gets up to so many rows in all, and so many of each step.
_BOOSTED_ROWS, _ROWS_PER_STEP = 100_000, 8
_CALIBRATING_STEPS = 2000


def _rows(features: Features, steps: np.ndarray, lead: int) -> Rows:
    """The linear path's inputs, and what only the networks see, unproven columns included."""
    rows = features.linear(steps, lead)
    if not isinstance(features, ProfileFeatures):
        return rows
    levels = [features.level(name, steps, lead) for name in features.spec.input_names]
    parts = [rows.x, features.circumstances(steps, lead, rows.base), *levels]
    return rows._replace(x=side_by_side(parts, len(steps)))


class _Baselines:
    """Ridge and boosting choose their strength on the validation steps, and are then refitted.

    The errors of all four on those steps give their intervals.
    """

    def __init__(self, sample: Sample, limit: float, levels: Sequence[float]) -> None:
        features, train, spec = sample.features, sample.train, sample.features.spec
        # One wild reading would wreck ridge; the networks' inputs are clipped alike.
        self._limit, self._first = limit if features.standardised else 2 * limit, spec.leads[0]
        steps = int(features.stack.known.sum())
        most = min(_BOOSTED_ROWS, _ROWS_PER_STEP * steps) // len(spec.leads) + 1
        drawn = [(sampled(features, np.ones_like(train), k, most), k) for k in spec.leads]
        rows = [_rows(features, *each) for each in drawn]
        steps_drawn = np.concatenate([each[0] for each in drawn])
        x, base, scale = map(np.concatenate, zip(*rows, strict=True))
        y, early = (features.target[steps_drawn] - base) / scale, train[steps_drawn]
        del rows
        self._scaler = Scaler.fit(x[early], "standard")
        x, self._trees = self._scaled(x), _boosting(100 if steps < 3000 else 300)
        self._trees.fit(x[early], y[early])
        count, misses = self._trees.n_iter_, np.zeros(len(y))
        if not early.all():
            staged = y[~early] - np.array(list(self._trees.staged_predict(x[~early])))
            count = (staged**2).mean(axis=1).argmin() + 1
            misses[~early] = staged[count - 1]
        self._trees = _boosting(count).fit(x, y)
        self._ridges, self._bands, ends = [], [], [levels[0], levels[-1]]
        leads = np.repeat(spec.leads, [len(each[0]) for each in drawn])
        for lead in spec.leads:
            first, final = self._ridge(features, train, lead)
            held = sampled(features, ~train, lead, _CALIBRATING_STEPS)
            x, base, scale = _rows(features, held, lead)
            simple = raised(features.simple(held, lead), features.power)
            forecasts = [*simple.T, base + scale * (self._scaled(x) @ first)]
            errors = [(features.target[held] - each) / scale for each in forecasts]
            own = ~early & (leads == lead)
            errors.append(misses[own] if own.any() else errors[-1])
            self._ridges.append(final)
            self._bands.append(np.transpose([np.quantile(each, ends) for each in errors]))

    def _scaled(self, x: np.ndarray) -> np.ndarray:
        x = self._scaler.apply(x)
        return side_by_side([x.clip(-self._limit, self._limit), np.ones(len(x))], len(x))

    def _ridge(self, features: Features, train: np.ndarray, lead: int) -> list[np.ndarray]:
        """The coefficients from the training steps, and from all steps."""
        steps = sampled(features, np.ones_like(train), lead, steps_per_lead(features.spec))
        x, base, scale = _rows(features, steps, lead)
        x, y = self._scaled(x), (features.target[steps] - base) / scale
        early, late = (moments(x[m], y[m], np.ones(m.sum())) for m in (train[steps], ~train[steps]))

        def fitted(products: np.ndarray, penalty: float) -> np.ndarray:
            ridge = np.diag([*[penalty] * (len(products) - 2), 1e-9])
            return np.linalg.solve(products[:-1, :-1] + ridge, products[-1, :-1])

        def error(penalty: float) -> float:
            miss = np.append(fitted(early, penalty), -1)
            return miss @ late @ miss

        penalty = min(_RIDGE_PENALTIES, key=error)
        return [fitted(products, penalty) for products in (early, early + late)]

    def forecasts(self, features: Features, steps: np.ndarray, lead: int) -> np.ndarray:
        """By (baseline, step), the forecast and the two ends of its interval."""
        x, base, scale = _rows(features, steps, lead)
        x, simple = self._scaled(x), features.simple(steps, lead)
        outputs = [x @ self._ridges[lead - self._first], self._trees.predict(x)]
        learned = [base + scale * each for each in outputs]
        points = np.column_stack([raised(simple, features.power), *learned])
        ends = [points + scale[:, None] * end for end in self._bands[lead - self._first]]
        values = np.maximum([points, *ends], features.floor(steps, lead)[:, None])
        values = raised(values, 1 / features.power).T
        values[:2, :, 0] = simple.T
        return values


def _boosting(trees: int) -> HistGradientBoostingRegressor:
    return HistGradientBoostingRegressor(max_iter=trees, early_stopping=False, random_state=0)


def score_baselines(
    problem: Problem, choices: Choices, levels: Sequence[float]
) -> dict[str, Tally]:
    """They get the default recipe's features, whichever the model has."""
    spec = replace(problem.spec, kind="profiles" if problem.spec.last_lead else "lags")
    made = choices if spec == problem.spec else problem.settings
    sample = Sample.of(spec, problem.known, problem.train_ends, made)
    baselines = _Baselines(sample, problem.settings.outlier_limit, levels)
    choices, units = sample.choices, sample.units
    del sample
    tallies = {name: Tally(spec.leads, len(problem.panel.series)) for name in NAMES}
    for places, stack, tested in problem.test_batches():
        features = make_features(spec, stack, choices, units)
        (steps,) = (tested & problem.scored(stack)).nonzero()
        for lead in spec.leads if len(steps) else ():
            found = baselines.forecasts(features, steps, lead)
            for tally, values in zip(tallies.values(), found, strict=True):
                tally.add(lead, places.start + stack.owner[steps], stack.target[steps], values)
    return tallies
