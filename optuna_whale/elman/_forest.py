"""Extremely randomised trees on what the linear path misses, kept as plain arrays."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from sklearn.ensemble import ExtraTreesRegressor

from optuna_whale.elman._kernels import sum_of_trees
from optuna_whale.elman._tuning import Task

_TREES, _DEPTH = 40, 18
# Each tree sees up to so many rows, and a leaf holds more of them where they overlap.
_MOST_ROWS, _LEAF_ROWS = 20_000, 5
_MOST_CELLS = 6_000_000


@dataclass(frozen=True)
class Forest:
    """The nodes of all trees in one table. `values` are divided by the number of trees."""

    roots: np.ndarray
    features: np.ndarray
    thresholds: np.ndarray
    children: np.ndarray
    values: np.ndarray

    @classmethod
    def fit(cls, task: Task, seed: int) -> Forest:
        rows = np.random.default_rng(seed).permutation(np.flatnonzero(task.weight))
        rows = np.sort(rows[: _MOST_CELLS // task.x.shape[1]])
        fitted = ExtraTreesRegressor(
            _TREES,
            max_depth=_DEPTH,
            min_samples_leaf=round(_LEAF_ROWS * task.overlap),
            max_features=0.3,
            bootstrap=True,
            max_samples=min(int(len(rows) / task.overlap) + 1, len(rows), _MOST_ROWS),
            random_state=seed % 2**32,
        ).fit(task.x[rows], task.y[rows])
        trees = [each.tree_ for each in fitted.estimators_]
        counts = [tree.node_count for tree in trees]
        roots = np.cumsum([0, *counts[:-1]])
        children = np.vstack([np.column_stack([t.children_left, t.children_right]) for t in trees])
        own = np.arange(len(children))[:, None]
        children = np.where(children < 0, own, children + np.repeat(roots, counts)[:, None])
        return cls(
            roots.astype(np.uint32),
            np.concatenate([tree.feature for tree in trees]).clip(0).astype(np.uint16),
            np.concatenate([tree.threshold for tree in trees]).astype(np.float32),
            children.astype(np.uint32),
            np.concatenate([tree.value.ravel() / _TREES for tree in trees]).astype(np.float32),
        )

    def predict(self, x: np.ndarray) -> np.ndarray:
        x = np.ascontiguousarray(x, np.float32)
        return sum_of_trees(
            x, self.roots, self.features, self.thresholds, self.children, self.values, _DEPTH
        )
