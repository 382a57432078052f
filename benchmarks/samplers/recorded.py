"""Real learning curves, trained once for every configuration of a grid and then looked up."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import lightgbm
import numpy as np
import optuna
import sklearn
from optuna import Trial
from sklearn import datasets, neural_network, preprocessing, svm

SETS = {
    "friedman": lambda: datasets.make_friedman1(800, noise=0.5, random_state=0),
    "digits": lambda: datasets.load_digits(return_X_y=True),
    "diabetes": lambda: datasets.load_diabetes(return_X_y=True),
    "cancer": lambda: datasets.load_breast_cancer(return_X_y=True),
}


@cache
def _rows(name: str) -> tuple[np.ndarray, np.ndarray]:
    """At most 800 shuffled rows. Every task is a regression, of digits on their being odd."""
    x, y = SETS[name]()
    rows = np.random.default_rng(0).permutation(len(y))[:800]
    y = y % 2 if name == "digits" else y
    return preprocessing.scale(x[rows]), preprocessing.scale(y[rows].astype(float))


def _boosting(x: np.ndarray, y: np.ndarray, **params: Any) -> list[float]:
    """The validation error after each of 60 rounds."""
    half, record = len(y) // 2, {}
    fixed = {"verbose": -1, "num_threads": 1, "max_bin": 31, "force_col_wise": True}
    train = lightgbm.Dataset(x[:half], y[:half])
    held = train.create_valid(x[half:], y[half:])
    lightgbm.train(
        params | fixed, train, 60, [held], callbacks=[lightgbm.record_evaluation(record)]
    )
    return record["valid_0"]["l2"]


def _network(x: np.ndarray, y: np.ndarray, units: int, layers: int, **params: Any) -> list[float]:
    """The validation error after each of 25 epochs."""
    half = len(y) // 2
    model = neural_network.MLPRegressor(hidden_layer_sizes=[units] * layers, **params)
    model.set_params(random_state=np.random.RandomState(0))
    return [
        np.mean((model.partial_fit(x[:half], y[:half]).predict(x[half:]) - y[half:]) ** 2)
        for _ in range(25)
    ]


def _folds(x: np.ndarray, y: np.ndarray, features: float, **params: Any) -> list[float]:
    """The error on each of 10 folds, with the given share of the most correlated inputs."""
    x, y, errors = x[:200], y[:200], []
    for fold in range(10):
        held = np.arange(len(y)) % 10 == fold
        kept = np.argsort(-np.abs(y[~held] @ x[~held]))[: max(round(features * x.shape[1]), 1)]
        model = svm.SVR(max_iter=2000, **params).fit(x[~held][:, kept], y[~held])
        errors.append(np.mean((model.predict(x[held][:, kept]) - y[held]) ** 2))
    return errors


@cache
def _lstm_objective() -> Any:
    from sktime.datasets import load_japanese_vowels

    from optuna_whale.lstm import LSTMObjective

    frame, labels = load_japanese_vowels(split="test")
    cases = [np.column_stack(row) for row in frame.to_numpy()]
    space = {name: (min(values), max(values)) for name, values in FAMILIES["lstm"].grid.items()}
    space |= {"layers": 1, "epochs": 8, "batch_size": 32, "crop": 0, "mixing": 0}
    return LSTMObjective(cases, labels, space=space, folds=1, validation_size=0.4, prune=False)


def _lstm(**params: Any) -> list[float]:
    """The LSTM workflow's own reports, negated, in a short training."""
    objective, study = _lstm_objective(), optuna.create_study(direction="maximize")
    study.enqueue_trial(objective.first_trial | params)
    study.optimize(objective, 1)
    return [-value for value in study.trials[0].intermediate_values.values()]


@dataclass(frozen=True, eq=False)
class Family:
    """`final` turns a whole curve into the trial's value."""

    train: Callable[..., Sequence[float]]
    grid: dict[str, Sequence[Any]]
    final: Callable[[np.ndarray], float]
    tasks: Sequence[str]


FAMILIES = {
    "boosting": Family(
        _boosting,
        {
            "learning_rate": np.geomspace(0.01, 1, 9).tolist(),
            "num_leaves": [2, 3, 5, 10, 20],
            "min_data_in_leaf": [2, 5, 12, 30, 70],
            "feature_fraction": [0.15, 0.3, 0.6, 1],
            "lambda_l2": [0, 5, 50],
        },
        lambda curve: curve[-1],
        ("friedman", "digits", "cancer"),
    ),
    "network": Family(
        _network,
        {
            "learning_rate_init": np.geomspace(1e-4, 0.2, 8).tolist(),
            "units": [4, 10, 25, 60],
            "layers": [1, 2, 3],
            "alpha": [1e-3, 0.03, 0.3, 3],
            "batch_size": [64, 200],
            "activation": ["relu", "tanh"],
        },
        np.min,
        ("friedman", "cancer", "digits"),
    ),
    "folds": Family(
        _folds,
        {
            "C": np.geomspace(0.01, 1000, 11).tolist(),
            "gamma": np.geomspace(1e-4, 10, 11).tolist(),
            "epsilon": [0.01, 0.1, 0.3, 1],
            "features": [0.15, 0.3, 0.5, 1],
        },
        np.mean,
        ("friedman", "diabetes", "cancer"),
    ),
    "lstm": Family(
        _lstm,
        {
            "learning_rate": np.geomspace(1e-3, 0.3, 7).tolist(),
            "filters": [4, 10, 24],
            "units_1": [4, 16],
            "width": [3, 5, 9],
            "dropout": [0, 0.3, 0.6],
            "weight_decay": [0.01, 0.5],
        },
        lambda curve: curve[-1],
        ("vowels",),
    ),
}


@cache
def table(folder: Path, family: str, task: str) -> np.ndarray:
    """With one axis per parameter, and a last one for the steps."""
    path, own = folder / f"{family}-{task}.npy", FAMILIES[family]
    if not path.exists():
        with sklearn.config_context(skip_parameter_validation=True, assume_finite=True):
            curves = [
                own.train(
                    *(_rows(task) if task in SETS else ()),
                    **dict(zip(own.grid, values, strict=True)),
                )
                for values in itertools.product(*own.grid.values())
            ]
        folder.mkdir(parents=True, exist_ok=True)
        np.save(path, np.reshape(curves, (*map(len, own.grid.values()), -1)))
    return np.load(path)


def curve(folder: Path, family: str, task: str, trial: Trial) -> np.ndarray:
    """Ordered values are searched by their index."""
    index = tuple(
        values.index(trial.suggest_categorical(name, values))
        if isinstance(values[0], str)
        else trial.suggest_int(name, 0, len(values) - 1)
        for name, values in FAMILIES[family].grid.items()
    )
    return table(folder, family, task)[index]
