"""What has to prove itself out of sample: each column, the target's power and the linear path."""

from __future__ import annotations

from dataclasses import replace
from itertools import pairwise

import numpy as np
from scipy.linalg import solve
from scipy.special import stdtrit

from optuna_whale.elman._features import Features, raised
from optuna_whale.elman._linear import LinearPath, fit_ridge, moments, sizes
from optuna_whale.elman._pipeline import Choices, make_features, sampled, units_of
from optuna_whale.elman._profile_features import ProfileFeatures, input_groups
from optuna_whale.elman._scores import fitness
from optuna_whale.elman._settings import ElmanSettings
from optuna_whale.elman._spec import HOLIDAYS, FeatureSpec
from optuna_whale.elman._timeline import Stack

_TRIED_LEADS, _TRIED_STEPS = 4, 12_000
_FOLDS = 8
# Training steps are few if they span less than so many leads.
_SHORT = 40
# The share of the squared error that a column must remove, in stretches that it was not fitted on.
_LEAST_GAIN = 0.002
_MOST_FEATURES = 300
_MOST_COLUMNS = 48
# The root is better more often than validation rows show, so it wins within this share of error.
_ROOT_FAVOUR = 0.05
# The root and Huber's loss both pull forecasts from the mean towards the median, which for rare
# sales is zero. They are given up if they miss this share of the training rows' total.
_MOST_BIAS = 0.15


def likeliest_columns(spec: FeatureSpec, train: Stack) -> list[str]:
    """All the columns, or of very many those that move most with the target."""
    lead, line = spec.leads[0], train.timeline
    most = _MOST_COLUMNS if lead else int(np.clip(train.known.sum() // 8, _MOST_COLUMNS, 256))
    if len(spec.columns) <= most:
        return list(spec.columns)
    steps = np.flatnonzero(train.known & (line.age > lead + spec.season))[-_TRIED_STEPS:]
    target = line.filled(train.target, spec.target_mean)

    def likeness(name: str) -> float:
        values, best = spec.values(train, name), 0.0
        ahead = spec.is_known_ahead(name)
        latest = line.back(steps, lead * (not ahead))
        # Levels that wander are alike by chance, so above horizon 0 only changes are compared.
        for lag in {1, spec.season} if lead else {0}:
            x = values[latest] - values[line.back(latest, lag)] * bool(lag)
            y = target[steps] - target[line.back(steps, lag)] * bool(lag)
            x, y = x - x.mean(axis=0), y - y.mean()
            best = max(best, np.max((y @ x) ** 2 / ((x * x).sum(axis=0) * (y @ y) + 1e-300)))
        return best + (ahead and len(spec.known_ahead) <= most)

    kept = set(sorted(spec.columns, key=likeness)[-most:])
    return [name for name in spec.columns if name in kept]


class _Folds:
    """One lead's errors in each stretch of time, of ridge fits to the other stretches."""

    def __init__(
        self, features: ProfileFeatures, train: np.ndarray, lead: int, groups: list[list[str]]
    ) -> None:
        steps = sampled(features, train, lead, _TRIED_STEPS)
        x, base, scale = features.of_target(steps, lead)
        y = (features.target[steps] - base) / scale
        weights = fit_ridge(x, y, np.ones(len(y)), lead, x.shape[1], huber=True)[1]
        parts = [x, *(features.of_input(group, steps, lead) for group in groups)]
        ends = np.cumsum([part.shape[1] for part in parts])
        self.own, *self.places = np.split(np.arange(ends[-1]), ends[:-1])
        x = np.hstack(parts)
        folds = np.array_split(np.arange(len(y)), _FOLDS)
        self._products = np.array([moments(x[rows], y[rows], weights[rows]) for rows in folds])
        size = np.append(sizes(self._products.sum(axis=0), weights.sum()), 1)
        self._products /= np.outer(size, size)
        self._penalty = min(lead, 8)

    def errors(self, groups: list[int]) -> np.ndarray:
        used = np.concatenate([self.own, *(self.places[group] for group in groups), [-1]])
        held = self._products[:, used[:, None], used]
        rest = held.sum(axis=0) - held
        ridge = rest[:, :-1, :-1] + self._penalty * np.eye(len(used) - 1)
        fitted = [
            solve(*each, assume_a="pos") for each in zip(ridge, rest[:, -1, :-1], strict=True)
        ]
        misses = np.column_stack([fitted, -np.ones(_FOLDS)])
        return np.einsum("ki,kij,kj->k", misses, held, misses).clip(1e-12)


def proven_inputs(features: ProfileFeatures, train: np.ndarray) -> list[list[str]]:
    """The best first, each for as long as it adds to those before it in most stretches of time."""
    spec = features.spec
    groups = [group for name in spec.input_names for group in input_groups(spec, name)]
    if not groups:
        return []
    folds = [_Folds(features, train, lead, groups) for lead in spec.some_leads(_TRIED_LEADS)]

    def errors(chosen: list[int]) -> np.ndarray:
        return np.array([fold.errors(chosen) for fold in folds])

    def gains(before: np.ndarray, after: np.ndarray) -> np.ndarray:
        return ((before - after) / before.mean(axis=1, keepdims=True)).mean(axis=0)

    chosen = [i for i, group in enumerate(groups) if group == [HOLIDAYS, "changes"]]
    lowest = errors(chosen)
    alone = {i: gains(lowest, errors([*chosen, i])).mean() for i in range(len(groups))}
    # Among many columns some gain by chance, and so more is asked of each.
    caution = stdtrit(_FOLDS - 1, 1 - 0.5 / (len(groups) + 1)) / np.sqrt(_FOLDS)
    for i in sorted(alone.keys() - set(chosen), key=lambda i: -alone[i]):
        width = sum(len(folds[0].places[k]) for k in [*chosen, i])
        if alone[i] < -10 * _LEAST_GAIN or width > _MOST_FEATURES:
            continue
        gain = gains(lowest, tried := errors([*chosen, i]))
        # A rare event gains in few stretches, and the user has vouched for it.
        vouched = spec.is_known_ahead(groups[i][0]) and len(spec.known_ahead) <= _FOLDS
        if gain.mean() > _LEAST_GAIN + caution * gain.std(ddof=1) * (not vouched):
            chosen, lowest = [*chosen, i], tried
    return [groups[i] for i in sorted(chosen)]


class _Tryout:
    """The linear path at a few leads, fitted on the training steps and run on the later ones."""

    def __init__(
        self, features: Features, train: np.ndarray, choices: Choices, settings: ElmanSettings
    ) -> None:
        self._features, self._train, self._limit = features, train, settings.outlier_limit
        self.choices, self._leads = choices, features.spec.some_leads(_TRIED_LEADS)
        self._outcomes = self._run(train, ~train, self._leads)
        errors = [fitness(settings.metric, *outcome[:2]) for outcome in self._outcomes]
        self.error = np.log(np.array(errors) + 1e-300).mean()

    def _run(self, train: np.ndarray, held: np.ndarray, leads: list[int]) -> list[np.ndarray]:
        """For each lead, rows of the held targets, the path's forecasts and the simple ones."""
        features, found = self._features, []
        steps = [sampled(features, train, lead, _TRIED_STEPS) for lead in leads]
        path = LinearPath.fit(features, steps, leads, self._limit, self.choices.huber)
        size = relative_sizes(features)
        for place, lead in enumerate(leads):
            own = sampled(features, held, lead, _TRIED_STEPS)
            x, base, scale = features.linear(own, lead)
            forecast = base + scale * (path.apply(x, place) + path.offset[place])
            forecast = raised(np.maximum(forecast, features.floor(own, lead)), 1 / features.power)
            values = [features.stack.target[own], forecast, *features.simple(own, lead).T]
            found.append(np.array(values) / size[own])
        return found

    def is_biased(self) -> bool:
        """Judged on the training steps themselves, where a drift cannot be the cause."""
        ((truth, forecast, *_),) = self._run(self._train, self._train, self._leads[-1:])
        return abs((truth - forecast).sum()) > _MOST_BIAS * np.abs(truth).sum()

    def _earlier_outcomes(self, lead: int) -> list[np.ndarray]:
        """Of the later training steps, each forecast by a fit to those before."""
        steps = sampled(self._features, self._train, lead, _TRIED_STEPS)
        every, found = self._features.timeline.steps, []
        for first, end in pairwise(steps[[len(steps) // 3, 2 * len(steps) // 3, -1]]):
            before, held = self._train & (every < first), (every >= first) & (every < end)
            found += self._run(before, held & self._train, [lead])
        return found

    def fallback(self, leads: list[int]) -> list[list[float]]:
        """Where a simple forecast does better, or may well, the weight on it that does best."""
        weights = np.zeros((len(self._leads), 2))
        for row, lead, outcome in zip(weights, self._leads, self._outcomes, strict=True):
            # Few validation rows prove nothing, and so the path must also have done well earlier.
            if (
                short := 8
                <= len(sampled(self._features, self._train, lead, _TRIED_STEPS))
                < _SHORT * lead
            ):
                outcome = np.hstack([outcome, *self._earlier_outcomes(lead)])
            truth, forecast, *simple = outcome
            errors = [np.mean((each - truth) ** 2) for each in simple]
            way = simple[np.argmin(errors)] - forecast
            if way.any() and (short or min(errors) < np.mean((forecast - truth) ** 2)):
                best = np.clip(way @ (truth - forecast) / (way @ way), 0, 1)
                # Rows that span only a lead or two are hardly evidence.
                row[np.argmin(errors)] = best * len(truth) / (len(truth) + lead)
        return np.column_stack([np.interp(leads, self._leads, w) for w in weights.T]).tolist()


def relative_sizes(features: Features) -> np.ndarray:
    """What each step's error is divided by, so that large series do not outvote small ones."""
    stack = features.stack
    if len(stack.series) == 1:
        return np.ones(len(stack))
    change = np.abs(
        features.history - stack.timeline.lagged(features.history, features.spec.season)
    )
    usable = stack.known & (stack.since_first_target.age >= features.spec.season)
    size = np.bincount(stack.owner, change * usable) / np.bincount(stack.owner, usable).clip(1)
    typical = np.median(size[size > 0]) if size.any() else 1
    return np.where(size > 0, size / typical, 1)[stack.owner]


def choose(spec: FeatureSpec, stack: Stack, train: np.ndarray, settings: ElmanSettings) -> Choices:
    """`train` marks the training steps of `stack`, and the others are for validation."""
    plain = Choices(1.0, [], 0)
    if spec.kind == "published":
        return plain
    ends = np.bincount(stack.owner, train).astype(int)
    tried: list[_Tryout] = []

    def tryout(power: float, huber: bool = True) -> _Tryout:
        choices = replace(plain, power=power, huber=huber)
        features = make_features(spec, stack, choices, units_of(spec, stack.series, ends, power))
        if isinstance(features, ProfileFeatures):
            features.inputs = tried[0].choices.inputs if tried else proven_inputs(features, train)
            choices = replace(choices, inputs=features.inputs)
        tried.append(_Tryout(features, train, choices, settings))
        return tried[-1]

    # Counts and loads often vary with their level, and then their root is easier.
    powers = (1.0,) if np.nanmin(stack.target) < 0 else (0.5, 1.0)
    best = min(map(tryout, powers), key=lambda t: t.error - _ROOT_FAVOUR * (t.choices.power < 1))
    if settings.metric == "mse" and not stack.calendar.conventions.format_1 and best.is_biased():
        best = tryout(1.0, huber=False)
    if spec.kind != "profiles":
        return best.choices
    return replace(best.choices, fallback=best.fallback(spec.leads))
