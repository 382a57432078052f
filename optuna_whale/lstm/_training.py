"""Batches, rates and stopping, written once for both engines."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Protocol

import numpy as np
from scipy.special import log_softmax

from optuna_whale._data.scaling import Scaler
from optuna_whale._data.sequences import Sequences
from optuna_whale._lazy import import_from_extra
from optuna_whale.lstm._layers import Views
from optuna_whale.lstm._network import Network, Trained, Weights
from optuna_whale.lstm._settings import LSTMSettings
from optuna_whale.lstm._views import fit_views

STOP_AFTER = 5
HALVE_AFTER = 2
LOWEST_RATE = 1e-5

# One cycle is scored so many times, and its rate rises for this share of it.
CHECKPOINTS = 5
_RISING = 0.2
GRADIENT_CLIP = 1.0
# Batch normalisation needs a few cases to compare.
_SMALLEST_BATCH = 4
# In one cycle a case is cut to so many times the mean length, which bounds a batch's padding.
_LONGEST = 4
# With fewer multiplications in a batch, Keras's own overhead outweighs what a GPU gains.
_GPU_WORTHY = 1.5e8


class Engine(Protocol):
    def train(self, cases: Sequences, targets: np.ndarray, rate: float) -> None:
        """One update on this batch. The loss is the mean of -targets·log(p)."""

    def logits(self, cases: Sequences) -> np.ndarray: ...

    def weights(self) -> Weights: ...


def engine_class(kind: str, operations: float) -> Any:
    """`operations` is the multiplications in one batch."""
    if kind == "keras" or (kind == "auto" and operations > _GPU_WORTHY and _has_gpu()):
        return import_from_extra("optuna_whale.lstm._stock", "lstm").KerasEngine
    return import_from_extra("optuna_whale.lstm._fused", "lstm").FusedEngine


def _has_gpu() -> bool:
    return bool(import_from_extra("tensorflow", "lstm").config.get_visible_devices("GPU"))


@dataclass(frozen=True)
class TrainingSet:
    """Scaled training cases with labels 0, 1, ..., and all that was learned from them alone."""

    cases: Sequences
    scaler: Scaler
    counts: np.ndarray
    settings: LSTMSettings

    @classmethod
    def of(cls, cases: Sequences, classes: int, settings: LSTMSettings) -> TrainingSet:
        scaler = cases.scaler(str(settings.scaling))
        return cls(
            cases.scaled(scaler), scaler, np.bincount(cases.labels, minlength=classes), settings
        )

    @cached_property
    def views(self) -> Views:
        return fit_views(self.cases)

    @cached_property
    def steps(self) -> int:
        """Of a typical case."""
        return int(np.median(self.cases.lengths))

    def alike(self, cases: Sequences) -> Sequences:
        """Other cases from the same rows, scaled as these are."""
        return replace(cases, values=self.cases.values)

    def targets(self, labels: np.ndarray, weighted: bool = True) -> np.ndarray:
        """Smoothed one-hot rows, weighted so that all classes count alike, if they are to."""
        classes, smoothing = len(self.counts), self.settings.label_smoothing or 0
        rows = (1 - smoothing) * np.eye(classes) + smoothing / classes
        if weighted and self.settings.imbalance != "none":
            rows *= self.counts.mean() / self.counts[:, None]
        return rows.astype(np.float32)[labels]

    def shuffled(self, rng: np.random.Generator) -> np.ndarray:
        """The places of one epoch's cases."""
        labels, imbalance = self.cases.labels, self.settings.imbalance
        if imbalance in ("over", "under"):
            each = self.counts.max() if imbalance == "over" else self.counts.min()
            members = (np.flatnonzero(labels == c) for c in range(len(self.counts)))
            order = np.concatenate([np.resize(rng.permutation(m), each) for m in members])
        else:
            order = np.arange(len(labels))
        return rng.permutation(order)

    def batch(self, places: np.ndarray) -> tuple[Sequences, np.ndarray]:
        cases = self.cases[places]
        return cases, self.targets(cases.labels, self.settings.imbalance == "weights")


class Learner:
    """One network being trained."""

    def __init__(
        self,
        training: TrainingSet,
        network: Network,
        params: Mapping[str, Any],
        seed: int,
        clip: float | None = None,
    ) -> None:
        self.network, self._training, self._params = network, training, params
        self._rng, self.steps = np.random.default_rng(seed), 0
        batch_size = min(params["batch_size"], len(training.cases))
        kind = engine_class(
            training.settings.engine, batch_size * network.operations(training.steps)
        )
        weights, decay = network.first_weights(self._rng), params.get("weight_decay", 0)
        self.engine: Engine = kind(network, weights, int(self._rng.integers(2**30)), decay, clip)

    def epoch(self, rate: float) -> None:
        order, size = self._training.shuffled(self._rng), self._params["batch_size"]
        for places in np.split(order, range(size, len(order), size)):
            self.engine.train(*self._training.batch(places), rate)
            self.steps += 1

    def follow(self, schedule: Sequence[float], *, averaged: bool) -> Trained:
        """Train an epoch at each rate, and return the last weights or the last third's mean.

        With no validation cases to pick an epoch, the mean guards against ending on a bad one.
        """
        first, kept = 2 * len(schedule) // 3 if averaged else len(schedule) - 1, []
        for epoch, rate in enumerate(schedule):
            self.epoch(rate)
            if epoch >= first:
                kept.append(self.engine.weights())
        return Trained(self.network, {n: np.mean([w[n] for w in kept], axis=0) for n in kept[0]})

    def one_cycle(self) -> Iterator[float]:
        """Trains on full batches of augmented cases, and yields the epochs at each checkpoint."""
        params, training = self._params, self._training
        order = np.concatenate([training.shuffled(self._rng) for _ in range(params["epochs"])])
        size = max(min(params["batch_size"], len(training.cases)), _SMALLEST_BATCH)
        updates = math.ceil(len(order) / size)
        batches, rates = np.resize(order, (updates, size)), cycle(params["learning_rate"], updates)
        longest = math.ceil(_LONGEST * training.cases.lengths.mean())
        for done, part in enumerate(np.array_split(np.arange(updates), CHECKPOINTS), 1):
            for update in part:
                cases, targets = training.batch(batches[update])
                cases = augmented(
                    cases, self._rng, params["crop"], params.get("mixing", 0), longest
                )
                self.engine.train(cases, targets, float(rates[update]))
            yield params["epochs"] * done / CHECKPOINTS


def cycle(peak: float, updates: int) -> np.ndarray:
    """The rate of each update: up in a line, and down along a cosine."""
    progress = (np.arange(updates) + 0.5) / updates
    falling = (1 + np.cos(np.pi * (progress - _RISING) / (1 - _RISING))) / 2
    return peak * np.where(progress < _RISING, progress / _RISING, falling)


def augmented(
    cases: Sequences, rng: np.random.Generator, crop: float, mixing: float, longest: int
) -> Sequences:
    """Cuts up to the share `crop` off the cases' ends, and leaks their channels into each other."""
    lengths = np.ceil(cases.lengths * (1 - crop * rng.random())).astype(int).clip(max=longest)
    starts = cases.starts + rng.integers(cases.lengths - lengths + 1)
    cut, channels = replace(cases, starts=starts, lengths=lengths), cases.channels
    if not mixing:
        return cut
    # One matrix serves the batch, since random signs on both sides make it another for each case.
    leaks = mixing / math.sqrt(channels) * rng.standard_normal((channels, channels), np.float32)
    signs = rng.choice(np.array([-1, 1], np.float32), (2, len(cut), channels))
    x, (before, after) = cut.packed(), np.repeat(signs, lengths, axis=1)
    return replace(cut, values=x + (x * before) @ leaks * after, starts=lengths.cumsum() - lengths)


@dataclass(frozen=True)
class Checkpoint:
    """How a training does on its validation cases.

    Attributes:
        schedule: The learning rate of each epoch that led here, where plateaus chose them.
    """

    loss: float
    log_probabilities: np.ndarray
    schedule: Sequence[float] = ()

    @classmethod
    def of(cls, engine: Engine, held: Sequences, targets: np.ndarray) -> Checkpoint | None:
        """None if the training has diverged."""
        if not np.isfinite(logits := engine.logits(held)).all():
            return None
        log_p = np.maximum(log_softmax(logits, axis=1), math.log(1e-7))
        return cls(-float(np.sum(targets * log_p) / targets.sum()), log_p)


def train_until_stale(
    learner: Learner,
    held: Sequences,
    targets: np.ndarray,
    rate: float,
    epochs: int,
    grace_steps: int,
) -> Iterator[Checkpoint]:
    """Yields the best epoch so far after each epoch. Nothing is yielded if the first diverges."""
    best, stale, rates = None, 0, []
    for _ in range(epochs):
        learner.epoch(rate)
        rates.append(rate)
        if (now := Checkpoint.of(learner.engine, held, targets)) is None:
            return
        if best is None or now.loss < best.loss:
            best, stale = replace(now, schedule=list(rates)), 0
        elif learner.steps > grace_steps:
            stale += 1
        yield best
        if stale == STOP_AFTER:
            return
        if stale and stale % HALVE_AFTER == 0:
            rate = max(rate / 2, min(rate, LOWEST_RATE))
