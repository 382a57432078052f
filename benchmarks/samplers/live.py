"""Model selection with scikit-learn: a learner is chosen, and then its own parameters."""

from __future__ import annotations

import warnings
from functools import cache
from typing import Any

import numpy as np
import sklearn
from optuna import Trial
from sklearn import datasets, kernel_ridge, linear_model, neighbors, preprocessing, svm, tree

TASKS = {
    "diabetes": lambda: datasets.load_diabetes(return_X_y=True),
    "cancer": lambda: datasets.load_breast_cancer(return_X_y=True),
    "friedman": lambda: datasets.make_friedman1(400, noise=0.5, random_state=0),
}
TRAINING_ROWS = 150


@cache
def _parts(task: str, scaler: str) -> tuple[np.ndarray, ...]:
    x, y = TASKS[task]()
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


def objective(task: str, trial: Trial, _: Any) -> float:
    """Squared error on held-out rows."""
    scaler = trial.suggest_categorical("scaler", ["StandardScaler", "MinMaxScaler", "RobustScaler"])
    x, y, x_held, y_held = _parts(task, scaler)
    with warnings.catch_warnings(), sklearn.config_context(skip_parameter_validation=True):
        warnings.simplefilter("ignore")
        return float(np.mean((_learner(trial).fit(x, y).predict(x_held) - y_held) ** 2))
