"""What a recipe searches, how it trains, and what it chooses for the options left unset."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from optuna_whale._data.sequences import Sequences
from optuna_whale._search.ranges import Range
from optuna_whale.lstm._network import Network, Trained, convolutional, layer_units, stacked
from optuna_whale.lstm._training import (
    CHECKPOINTS,
    GRADIENT_CLIP,
    Checkpoint,
    Learner,
    TrainingSet,
    train_until_stale,
)

Params = Mapping[str, Any]
# The step to report, the epochs done, and the training's state; None once it has diverged.
Progress = Iterator[tuple[int, float, Checkpoint | None]]

# With fewer cases, one validation split is too small to tell trials apart.
_FEW_CASES = 400
# With no more, even folds are, so a long search would gain nothing.
_VERY_FEW_CASES = 100
# With more, a training takes many seconds, and varies little with its seed.
_MANY_CASES = 3000


@dataclass(frozen=True)
class Stacked:
    """Stacked LSTM layers, trained until their validation loss is stale.

    Attributes:
        averaged: Whether the final weights are a mean over the last epochs.
    """

    averaged: bool
    defaults: Mapping[str, Any]
    search: Mapping[str, Any]
    space: Mapping[str, Range] = field(
        default_factory=lambda: {
            "layers": Range(1, 3, most=3),
            "units_1": Range(16, 128, most=2048),
            "units_2": Range(8, 64, most=2048),
            "units_3": Range(4, 32, most=2048),
            "learning_rate": Range(1e-4, 1e-2, log=True, least=1e-12),
            "dropout": Range(0.1, 0.5, least=0, most=0.95),
            "batch_size": Range(16, 128),
            "epochs": Range(20, 60),
        }
    )

    def network(self, params: Params, training: TrainingSet) -> Network:
        channels, classes = training.cases.channels, len(training.counts)
        return stacked(channels, layer_units(params), classes, params["dropout"])

    def most_steps(self, space: Mapping[str, Range]) -> int:
        return int(space["epochs"].high)

    def validate(
        self, params: Params, training: TrainingSet, held: Sequences, seed: int
    ) -> Progress:
        epochs = train_until_stale(
            Learner(training, self.network(params, training), params, seed),
            held,
            training.targets(held.labels),
            params["learning_rate"],
            params["epochs"],
            training.settings.grace_steps or 0,
        )
        epoch = 0
        for epoch, best in enumerate(epochs, 1):
            yield epoch, epoch, best
        if not epoch:
            yield 0, 0, None

    def train(self, params: Params, training: TrainingSet, seed: int) -> Trained:
        """`params` also holds the `schedule` that validation found."""
        learner = Learner(training, self.network(params, training), params, seed)
        return learner.follow(params["schedule"], averaged=self.averaged)


@dataclass(frozen=True)
class Convolutional:
    """Convolutions and bidirectional LSTMs, trained for one cycle. It is sized by the data."""

    cases: int
    channels: int

    @property
    def defaults(self) -> dict[str, Any]:
        return {
            "imbalance": "weights",
            "scaling": "standard",
            "label_smoothing": 0.1,
            "prune": True,
            "warmup_epochs": 0,
            "folds": 3 if self.cases < _FEW_CASES else 1,
        }

    @property
    def search(self) -> dict[str, Any]:
        trials = 8 if _VERY_FEW_CASES < self.cases < _MANY_CASES else 3
        return {"n_trials": trials, "population_size": 4, "sampler": "gswhale"}

    @property
    def ensemble(self) -> int:
        return 3 if self.cases <= _VERY_FEW_CASES else 5 if self.cases < _MANY_CASES else 2

    @property
    def epochs(self) -> int:
        """Even the smallest set needs a few hundred updates. Larger ones gain from more."""
        return math.ceil((3000 + 420 * math.sqrt(self.cases)) / self.cases)

    @property
    def first_trial(self) -> dict[str, Any]:
        return {
            "layers": 1,
            "units_1": 32,
            "units_2": 32,
            "units_3": 32,
            "filters": 48,
            "width": 9,
            "pooled_steps": 24,
            "learning_rate": 0.008,
            "weight_decay": 0.05,
            "dropout": 0.3,
            "crop": 0.25,
            "mixing": 0.3,
            "batch_size": 16 if self.cases < _MANY_CASES else 32,
            "epochs": self.epochs,
        }

    @property
    def space(self) -> dict[str, Range]:
        """A name that `Stacked` has too keeps its scale, as Optuna asks within one study."""
        batch_size = self.first_trial["batch_size"]
        mixing = {"mixing": Range(0.0, 0.6, least=0, most=10)} if self.channels > 1 else {}
        return {
            "layers": Range(1, 1 if self.cases <= _VERY_FEW_CASES else 2, most=3),
            **{f"units_{i}": Range(16, 48, most=2048) for i in (1, 2, 3)},
            "filters": Range(32, 64, log=True, most=2048),
            "width": Range(3, 15, most=255),
            "pooled_steps": Range(10, 32, log=True),
            "learning_rate": Range(2e-3, 2e-2, log=True, least=1e-12),
            "weight_decay": Range(0.01, 0.5, log=True, least=0),
            "dropout": Range(0.1, 0.5, least=0, most=0.95),
            "crop": Range(0.0, 0.5, least=0, most=0.95),
            **mixing,
            "batch_size": Range(batch_size, 2 * batch_size),
            "epochs": Range(math.ceil(0.7 * self.epochs), math.ceil(1.4 * self.epochs)),
        }

    def network(self, params: Params, training: TrainingSet) -> Network:
        return convolutional(params, training.views, training.steps, len(training.counts))

    def most_steps(self, space: Mapping[str, Range]) -> int:
        return CHECKPOINTS

    def _learner(self, params: Params, training: TrainingSet, seed: int) -> Learner:
        return Learner(training, self.network(params, training), params, seed, GRADIENT_CLIP)

    def validate(
        self, params: Params, training: TrainingSet, held: Sequences, seed: int
    ) -> Progress:
        learner, targets = self._learner(params, training, seed), training.targets(held.labels)
        for step, epochs in enumerate(learner.one_cycle(), 1):
            yield step, epochs, Checkpoint.of(learner.engine, held, targets)

    def train(self, params: Params, training: TrainingSet, seed: int) -> Trained:
        learner = self._learner(params, training, seed)
        for _ in learner.one_cycle():
            pass
        return Trained(learner.network, learner.engine.weights())


Recipe = Stacked | Convolutional

PUBLISHED = Stacked(
    averaged=False,
    defaults={
        "metric": "accuracy",
        "imbalance": "none",
        "scaling": "minmax",
        "grace_steps": 0,
        "label_smoothing": 0.0,
        "prune": False,
        "warmup_epochs": 10,
        "folds": 1,
    },
    search={"n_trials": 64, "population_size": 8, "sampler": "whale:classic"},
)
#: Trains the fixed baseline. It was format 1's default, so such a study goes on with it.
PLAIN = Stacked(
    averaged=True,
    defaults={
        "imbalance": "weights",
        "scaling": "standard",
        "grace_steps": 150,
        "label_smoothing": 0.2,
        "prune": True,
        "warmup_epochs": 10,
        "folds": 1,
    },
    search={"n_trials": 64, "population_size": 8, "sampler": "gswhale"},
)


def recipe_for(name: str, cases: Sequences) -> Recipe:
    """`name` is a user's `recipe`, or "plain"."""
    stacked_ones: dict[str, Recipe] = {"published": PUBLISHED, "plain": PLAIN}
    return stacked_ones.get(name) or Convolutional(len(cases), cases.channels)
