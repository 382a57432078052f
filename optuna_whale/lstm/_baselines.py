"""The classifiers that a tuned model is scored beside. Each gives a class for each test case."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from sklearn.linear_model import RidgeClassifierCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from optuna_whale._data.sequences import Sequences
from optuna_whale._data.splits import Splitter
from optuna_whale._lazy import import_from_extra
from optuna_whale._options import fill_unset
from optuna_whale.lstm import _packing as packing
from optuna_whale.lstm._forward import forward
from optuna_whale.lstm._kernel_path import class_sample
from optuna_whale.lstm._objective import VALIDATION_SIZE, LSTMObjective, typical_schedule
from optuna_whale.lstm._recipes import PLAIN, Stacked
from optuna_whale.lstm._settings import LSTMSettings
from optuna_whale.lstm._training import TrainingSet

FIXED = {
    "layers": 2,
    "units_1": 64,
    "units_2": 64,
    "learning_rate": 1e-3,
    "dropout": 0.2,
    "batch_size": 32,
    "epochs": 60,
}
# Over more steps a plain LSTM learns little, and would take longer than the whole default search.
_FIXED_STEPS = 100

# MiniRocket keeps to a few seconds with so many training cases, and so many padded steps a side.
_ROCKET_CASES, _ROCKET_STEPS = 1500, 1_000_000
_ROCKET_WIDTH = 9


def fixed(objective: LSTMObjective, test: Sequences) -> np.ndarray | None:
    """Two stacked layers, whose epochs and rates are found by validation. None if they diverge."""
    recipe, settings, classes = objective.recipe, objective.settings, len(objective.classes)
    cases, splits, places = objective.cases, objective.splits, objective.cases.places_of
    if not isinstance(recipe, Stacked):
        recipe, settings = PLAIN, LSTMSettings(seed=settings.seed, engine=settings.engine)
        fill_unset(settings, recipe.defaults)
        if max(cases.lengths.max(), test.lengths.max()) > _FIXED_STEPS:
            cases, test = _shortened(cases), _shortened(test)
        if len(splits) > 1:
            splits = [Splitter(objective.cases, settings.seed).hold_out(VALIDATION_SIZE)]
        splits = [(cases[places(a)], cases[places(b)]) for a, b in splits]
    runs = []
    for train, held in splits:
        training = TrainingSet.of(train, classes, settings)
        for seed in range(settings.seed, settings.seed + settings.repeats):
            *_, (_, _, best) = recipe.validate(FIXED, training, training.alike(held), seed)
            if best is None:
                return None
            runs.append(best)
    training = TrainingSet.of(cases, classes, settings)
    trained = recipe.train(FIXED | {"schedule": typical_schedule(runs)}, training, settings.seed)
    return forward(*trained, test.scaled(training.scaler)).argmax(axis=1)


def _shortened(cases: Sequences) -> Sequences:
    """Each case's steps are averaged in runs, so that at most `_FIXED_STEPS` are left."""
    factors = packing.shortened(cases.lengths, _FIXED_STEPS)
    lengths, means = -(-cases.lengths // factors), []
    for start, length, factor in zip(cases.starts, cases.lengths, factors, strict=True):
        edges = np.arange(0, length, factor)
        sums = np.add.reduceat(cases.values[start : start + length], edges)
        means.append(sums / np.diff(edges, append=length)[:, None].astype(sums.dtype))
    starts = lengths.cumsum() - lengths
    return replace(cases, values=np.concatenate(means), starts=starts, lengths=lengths)


def minirocket_cases(cases: Sequences, test: Sequences) -> int:
    """How many training cases MiniRocket has time for; 0 if it does not apply."""
    most = _ROCKET_STEPS // _padded_steps(cases, test)
    count = min(len(cases), _ROCKET_CASES, most)
    return count if len(test) <= most and count >= min(len(cases), _ROCKET_CASES // 5) else 0


def _padded_steps(cases: Sequences, test: Sequences) -> int:
    return int(max(cases.lengths.max(), test.lengths.max(), _ROCKET_WIDTH))


def minirocket(cases: Sequences, test: Sequences, seed: int) -> np.ndarray | None:
    """sktime's transform and a ridge classifier, as in Dempster, Schmidt and Webb (2021)."""
    if not (count := minirocket_cases(cases, test)):
        return None
    steps, scaler = _padded_steps(cases, test), cases.scaler("standard")
    cases = cases[class_sample(cases.labels, count, np.random.default_rng(seed))]

    def panel(some: Sequences) -> np.ndarray:
        return some.padded(0, steps).transpose(0, 2, 1)

    rocket = import_from_extra("sktime.transformations.rocket", "lstm")
    transform = rocket.MiniRocketMultivariateCython(random_state=int(seed) % 2**31)
    ridge = make_pipeline(
        StandardScaler(with_mean=False), RidgeClassifierCV(np.logspace(-3, 3, 10))
    )
    # The transform seeds NumPy's global generator, which is the user's.
    state = np.random.get_state()
    try:
        features = transform.fit_transform(panel(cases.scaled(scaler)))
    finally:
        np.random.set_state(state)
    ridge.fit(features.to_numpy(), cases.labels)
    test = test.scaled(scaler)
    parts = (test[first : first + _ROCKET_CASES] for first in range(0, len(test), _ROCKET_CASES))
    return np.concatenate([ridge.predict(transform.transform(panel(p)).to_numpy()) for p in parts])
