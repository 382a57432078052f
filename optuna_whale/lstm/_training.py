"""Epochs, plateaus and stopping, written once for both engines."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from optuna_whale._data.scaling import Scaler
from optuna_whale._data.sequences import Sequences
from optuna_whale._lazy import import_from_extra
from optuna_whale.lstm._network import Network, Weights
from optuna_whale.lstm._settings import LSTMSettings

STOP_AFTER = 5
HALVE_AFTER = 2
LOWEST_RATE = 1e-5
# Steps, summed over cases, in one call for predictions; it bounds the memory that they take.
_PREDICTED_STEPS = 16_384


class Engine(Protocol):
    def train(self, cases: Sequences, targets: np.ndarray, batch_size: int, rate: float) -> None:
        """One epoch over the cases, in order. The loss is the mean of -targets·log(p)."""

    def predict(self, cases: Sequences) -> np.ndarray: ...

    def weights(self) -> Weights: ...


def _has_gpu() -> bool:
    return bool(import_from_extra("tensorflow", "lstm").config.get_visible_devices("GPU"))


def make_engine(kind: str, network: Network, weights: Weights, seed: int = 0) -> Engine:
    if kind == "keras" or (kind == "auto" and _has_gpu()):
        module = import_from_extra("optuna_whale.lstm._stock", "lstm")
        return module.KerasEngine(network, weights, seed)
    return import_from_extra("optuna_whale.lstm._fused", "lstm").FusedEngine(network, weights, seed)


def probabilities(engine: Engine, cases: Sequences) -> np.ndarray:
    size = max(_PREDICTED_STEPS // int(cases.lengths.max()), 16)
    return np.vstack([engine.predict(cases[i : i + size]) for i in range(0, len(cases), size)])


@dataclass(frozen=True)
class Lesson:
    """Scaled training cases with labels 0, 1, ..., and all that was learned from them alone."""

    cases: Sequences
    scaler: Scaler
    counts: np.ndarray
    settings: LSTMSettings

    @classmethod
    def of(cls, cases: Sequences, classes: int, settings: LSTMSettings) -> Lesson:
        scaler = cases.scaler(str(settings.scaling))
        return cls(
            cases.scaled(scaler), scaler, np.bincount(cases.labels, minlength=classes), settings
        )

    def targets(self, labels: np.ndarray, weighted: bool = True) -> np.ndarray:
        """Smoothed one-hot rows, weighted so that all classes count alike, if they are to."""
        classes, smoothing = len(self.counts), self.settings.label_smoothing or 0
        rows = (1 - smoothing) * np.eye(classes) + smoothing / classes
        if weighted and self.settings.imbalance != "none":
            rows *= self.counts.mean() / self.counts[:, None]
        return rows.astype(np.float32)[labels]

    def draw(self, rng: np.random.Generator) -> tuple[Sequences, np.ndarray]:
        """One epoch's cases, shuffled, and their targets."""
        labels, imbalance = self.cases.labels, self.settings.imbalance
        if imbalance in ("over", "under"):
            each = self.counts.max() if imbalance == "over" else self.counts.min()
            members = (np.flatnonzero(labels == c) for c in range(len(self.counts)))
            order = np.concatenate([np.resize(rng.permutation(m), each) for m in members])
        else:
            order = np.arange(len(labels))
        order = rng.permutation(order)
        return self.cases[order], self.targets(labels[order], imbalance == "weights")


class Learner:
    """One network being trained."""

    def __init__(self, lesson: Lesson, params: Mapping[str, Any], engine: str, seed: int) -> None:
        self.network = Network.of_params(params, lesson.cases.channels, len(lesson.counts))
        self._lesson, self._batch_size = lesson, params["batch_size"]
        self._rng = np.random.default_rng(seed)
        weights = self.network.first_weights(self._rng)
        self.engine = make_engine(engine, self.network, weights, int(self._rng.integers(2**30)))
        self.steps = 0

    def epoch(self, rate: float) -> None:
        cases, targets = self._lesson.draw(self._rng)
        self.engine.train(cases, targets, self._batch_size, rate)
        self.steps += math.ceil(len(cases) / self._batch_size)

    def follow(self, schedule: Sequence[float], *, averaged: bool) -> Weights:
        """Train an epoch at each rate, and return the last weights or the last third's mean.

        With no validation cases to pick an epoch, the mean guards against ending on a bad one.
        """
        first, kept = 2 * len(schedule) // 3 if averaged else len(schedule) - 1, []
        for epoch, rate in enumerate(schedule):
            self.epoch(rate)
            if epoch >= first:
                kept.append(self.engine.weights())
        return [np.mean(values, axis=0) for values in zip(*kept, strict=True)]


@dataclass(frozen=True)
class Best:
    """The epoch with the lowest validation loss, and the learning rates that led to it."""

    loss: float
    probabilities: np.ndarray
    schedule: Sequence[float]


def train_until_stale(
    learner: Learner,
    held: Sequences,
    targets: np.ndarray,
    rate: float,
    epochs: int,
    grace_steps: int,
) -> Iterator[Best]:
    """Yields the best epoch so far after each epoch. Nothing is yielded if the first diverges."""
    best, stale, rates = None, 0, []
    for _ in range(epochs):
        learner.epoch(rate)
        rates.append(rate)
        predicted = probabilities(learner.engine, held)
        if not np.isfinite(predicted).all():
            return
        loss = -float(np.sum(targets * np.log(np.maximum(predicted, 1e-7))) / targets.sum())
        if best is None or loss < best.loss:
            best, stale = Best(loss, predicted, list(rates)), 0
        elif learner.steps > grace_steps:
            stale += 1
        yield best
        if stale == STOP_AFTER:
            return
        if stale and stale % HALVE_AFTER == 0:
            rate = max(rate / 2, min(rate, LOWEST_RATE))
