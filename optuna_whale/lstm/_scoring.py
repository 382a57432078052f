"""Scores of predicted probabilities. Higher is better."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.metrics import get_scorer, get_scorer_names

from optuna_whale._checks import require

# Classes are even while the largest is at most this many times the smallest.
_EVEN = 2


def confusion(truth: np.ndarray, predicted: np.ndarray, classes: int) -> np.ndarray:
    """Rows are true classes, and columns are predicted ones."""
    return np.bincount(truth * classes + predicted, minlength=classes**2).reshape(classes, classes)


def tallies(
    truth: np.ndarray, predicted: np.ndarray, classes: int, block: np.ndarray
) -> np.ndarray:
    """By (block, kind, class): the cases that are rightly given it, truly in it, and given it."""
    cells, count = block * classes, block.max() + 1
    kinds = (cells + truth)[truth == predicted], cells + truth, cells + predicted
    counts = [np.bincount(kind, minlength=count * classes) for kind in kinds]
    return np.reshape(counts, (3, count, classes)).swapaxes(0, 1)


def scores(matrix: np.ndarray) -> dict[str, float]:
    return scores_of_tallies(np.array([matrix.diagonal(), matrix.sum(axis=1), matrix.sum(axis=0)]))


def scores_of_tallies(counts: np.ndarray) -> dict[str, float]:
    """The last three are means over the classes that occur or are predicted."""
    hits, true, said = counts
    seen = true + said > 0
    return {
        "accuracy": float(hits.sum() / true.sum()),
        "macro_f1": float(np.mean(2 * hits[seen] / (true + said)[seen])),
        "precision": float(np.mean(hits[seen] / np.maximum(said[seen], 1))),
        "recall": float(np.mean(hits[seen] / np.maximum(true[seen], 1))),
    }


class _Predicted(ClassifierMixin, BaseEstimator):
    """Lets a scikit-learn scorer score probabilities, which it passes as X."""

    def __init__(self, classes_: np.ndarray) -> None:
        self.classes_ = classes_

    def predict_proba(self, probabilities: np.ndarray) -> np.ndarray:
        return probabilities

    def predict(self, probabilities: np.ndarray) -> np.ndarray:
        return self.classes_[probabilities.argmax(axis=1)]


class Metric:
    def __init__(self, metric: Any, classes: np.ndarray, counts: np.ndarray) -> None:
        if metric is None:
            metric = "accuracy" if counts.max() <= _EVEN * counts.min() else "macro_f1"
        self._classes = classes
        self._scorer: Callable[..., float] | None = None
        self.name = metric if isinstance(metric, str) else "scorer"
        if self.name not in scores(np.eye(2)):
            accepted = "accuracy, macro_f1, precision, recall, or a scikit-learn scorer or its name"
            require(callable(metric) or metric in get_scorer_names(), "metric", metric, accepted)
            self._scorer = get_scorer(metric)
            # A scorer that does not suit these labels should say so before any training.
            self(np.arange(len(classes)), np.eye(len(classes)))

    def __call__(self, truth: np.ndarray, probabilities: np.ndarray) -> float:
        if self._scorer is not None:
            given = self._classes[truth]
            return float(self._scorer(_Predicted(self._classes), probabilities, given))
        return scores(confusion(truth, probabilities.argmax(axis=1), len(self._classes)))[self.name]

    def fingerprint(self) -> str:
        """A function is known by what it scores on made-up predictions; its name says little."""
        rng, count, found = np.random.RandomState(0), len(self._classes), []
        for skill in (0.5, 1.5, 3):
            truth = np.append(np.arange(count), (count * rng.rand(200) ** 2).astype(int))
            odds = np.exp(rng.randn(len(truth), count) + skill * np.eye(count)[truth])
            found.append(f"{self(truth, odds / odds.sum(axis=1, keepdims=True)):.6g}")
        return "/".join(found)

    def with_ties_broken(self, score: float, loss: float, cases: int) -> float:
        """The score, less a term that grows with the loss but stays under any step of the score."""
        # Accuracy moves by whole cases. Other scores are given a step by rounding.
        step = 1 / cases if self.name == "accuracy" else 1e-9
        return round(score / step) * step - step / 2 * loss / (1 + loss)
