"""Conditional spaces of real, small models: a choice of learners, boosting and networks."""

from __future__ import annotations

import math
import warnings
from functools import cache
from typing import Any

import lightgbm
import numpy as np
import sklearn
from optuna import Trial
from sklearn import (
    datasets,
    kernel_ridge,
    linear_model,
    neighbors,
    neural_network,
    preprocessing,
    svm,
    tree,
)

SETS = {
    "diabetes": lambda: datasets.load_diabetes(return_X_y=True),
    "cancer": lambda: datasets.load_breast_cancer(return_X_y=True),
    "friedman": lambda: datasets.make_friedman1(400, noise=0.5, random_state=0),
    "wine": lambda: datasets.load_wine(return_X_y=True),
}
TRAINING_ROWS = 150


@cache
def _parts(task: str, scaler: str) -> tuple[np.ndarray, ...]:
    x, y = SETS[task]()
    train, held = np.split(np.random.default_rng(0).permutation(len(y)), [TRAINING_ROWS])
    x = getattr(preprocessing, scaler)().fit(x[train]).transform(x)
    y = (y - y[train].mean()) / y[train].std()
    return x[train], y[train], x[held], y[held]


def _learner(trial: Trial) -> Any:
    def log(name: str, low: float, high: float) -> float:
        return trial.suggest_float(name, low, high, log=True)

    match trial.suggest_categorical("learner", ["svr", "kernel", "net", "knn", "tree"]):
        case "svr":
            return svm.SVR(
                C=log("C", 1e-2, 1e3),
                gamma=log("svr_gamma", 1e-4, 10),
                epsilon=log("epsilon", 1e-3, 1),
                max_iter=2000,
            )
        case "kernel":
            kernel = trial.suggest_categorical("kernel", ["rbf", "laplacian", "poly"])
            return kernel_ridge.KernelRidge(
                alpha=log("ridge", 1e-5, 100),
                kernel=kernel,
                gamma=log("gamma", 1e-4, 10),
                degree=trial.suggest_int("degree", 2, 5) if kernel == "poly" else 3,
            )
        case "net":
            ratio = trial.suggest_float("l1_ratio", 0.01, 1)
            return linear_model.ElasticNet(log("alpha", 1e-4, 10), l1_ratio=ratio, max_iter=200)
        case "knn":
            return neighbors.KNeighborsRegressor(
                trial.suggest_int("k", 1, 50, log=True),
                weights=trial.suggest_categorical("weights", ["uniform", "distance"]),
            )
    return tree.DecisionTreeRegressor(
        max_depth=trial.suggest_int("depth", 1, 12),
        min_samples_leaf=trial.suggest_int("leaf", 1, 40, log=True),
        max_features=trial.suggest_float("features", 0.1, 1),
        random_state=0,
    )


class _Booster:
    """LightGBM with its three boosting types, two ways of sampling and optional penalties."""

    def __init__(self, trial: Trial) -> None:
        kind = trial.suggest_categorical("boosting", ["gbdt", "dart", "rf"])
        params = {"boosting": kind, "num_leaves": trial.suggest_int("leaves", 2, 32, log=True)}
        params["min_data_in_leaf"] = trial.suggest_int("leaf", 1, 50, log=True)
        params["feature_fraction"] = trial.suggest_float("features", 0.1, 1)
        if kind != "rf":
            params["learning_rate"] = trial.suggest_float("rate", 0.01, 1, log=True)
        if kind == "dart":
            params["drop_rate"] = trial.suggest_float("drop_rate", 0.01, 0.9)
            params["skip_drop"] = trial.suggest_float("skip_drop", 0, 0.9)
        if kind != "rf" and trial.suggest_categorical("sampling", ["bagging", "goss"]) == "goss":
            params |= {
                "data_sample_strategy": "goss",
                "top_rate": trial.suggest_float("top", 0.05, 0.5),
            }
            params["other_rate"] = trial.suggest_float("other", 0.05, 0.45)
        else:
            params |= {
                "bagging_freq": 1,
                "bagging_fraction": trial.suggest_float("rows", 0.2, 0.99),
            }
        if (penalty := trial.suggest_categorical("penalty", ["none", "l1", "l2"])) != "none":
            params[f"lambda_{penalty}"] = trial.suggest_float(penalty, 1e-3, 100, log=True)
        self._params = params | {
            "verbose": -1,
            "num_threads": 1,
            "max_bin": 31,
            "force_col_wise": True,
        }

    def fit(self, x: np.ndarray, y: np.ndarray) -> Any:
        return lightgbm.train(self._params, lightgbm.Dataset(x, y), 25, keep_training_booster=True)


def _network(trial: Trial) -> Any:
    """Its layers, and its solver's settings, exist only as the trial asks for them."""
    layers = range(trial.suggest_int("layers", 1, 3))
    options: dict[str, Any] = {"solver": trial.suggest_categorical("solver", ["adam", "sgd"])}
    rate = trial.suggest_float(f"{options['solver']}_rate", 1e-4, 0.5, log=True)
    if options["solver"] == "sgd":
        options["momentum"] = trial.suggest_float("momentum", 0, 0.99)
    else:
        options["beta_1"] = trial.suggest_float("beta_1", 0.3, 0.99)
    return neural_network.MLPRegressor(
        hidden_layer_sizes=[trial.suggest_int(f"units_{i}", 2, 32, log=True) for i in layers],
        activation=trial.suggest_categorical("activation", ["relu", "tanh", "logistic"]),
        alpha=trial.suggest_float("alpha", 1e-4, 30, log=True),
        learning_rate_init=rate,
        max_iter=20,
        shuffle=False,
        random_state=0,
        **options,
    )


_FAMILIES = {"": _learner, "boosting-": _Booster, "network-": _network}
#: Each task's model and set.
TASKS = {
    f"{family}{name}": (make, name)
    for (family, make), names in zip(
        _FAMILIES.items(),
        (
            ["diabetes", "cancer", "friedman", "wine"],
            ["friedman", "diabetes", "cancer"],
            ["friedman", "cancer", "diabetes"],
        ),
        strict=True,
    )
    for name in names
}


def objective(task: str, trial: Trial, _: Any) -> float:
    """Squared error on held-out rows."""
    scaler = trial.suggest_categorical("scaler", ["StandardScaler", "MinMaxScaler", "RobustScaler"])
    make, name = TASKS[task]
    x, y, x_held, y_held = _parts(name, scaler)
    with warnings.catch_warnings(), sklearn.config_context(skip_parameter_validation=True):
        warnings.simplefilter("ignore")
        model = make(trial)
        try:
            return float(np.mean((model.fit(x, y).predict(x_held) - y_held) ** 2))
        except ValueError:
            # scikit-learn's word for a network that diverged.
            return math.inf
