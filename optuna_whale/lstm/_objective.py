"""The objective of an LSTM study."""

from __future__ import annotations

import base64
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import optuna
from optuna.trial import FrozenTrial
from scipy.special import softmax

from optuna_whale._data.read_recordings import read_recordings
from optuna_whale._data.recordings import Recordings
from optuna_whale._data.sequences import Sequences
from optuna_whale._data.settings import RecordingSettings
from optuna_whale._data.splits import Splitter
from optuna_whale._options import checking_keywords, fill_unset, settings_from
from optuna_whale._samplers import storage
from optuna_whale._search.identity import METRIC_SCORES, describe
from optuna_whale._search.objective import require_directions
from optuna_whale._search.ranges import overridden
from optuna_whale.lstm._recipes import Convolutional, Stacked, recipe_for
from optuna_whale.lstm._scoring import Metric
from optuna_whale.lstm._settings import LSTMSettings
from optuna_whale.lstm._training import Checkpoint, TrainingSet

VALIDATION_SIZE = 0.25
# A trial stores its predictions for calibration: at most so many numbers, to fit a text column.
_HELD_OUT, _MOST_STORED = "whale:held_out", 20_000
_SCHEDULE = "whale:schedule"
_PENALTY_UNIT = 100_000
# The share of its epochs that the first trial of a ramp gets.
_RAMP_START = 0.25


class LSTMObjective:
    """Trains an LSTM for a trial's parameters, and returns its validation score, to maximise.

    Example:
        >>> objective = LSTMObjective(X, y)  # doctest: +SKIP
        >>> study = optuna.create_study(
        ...     directions=objective.directions, pruner=objective.pruner, sampler=GSWhaleSampler()
        ... )  # doctest: +SKIP
        >>> study.enqueue_trial(objective.first_trial)  # doctest: +SKIP
        >>> study.optimize(objective, n_trials=16)  # doctest: +SKIP

    Args:
        X: An array of (case, time, channel), or a list of arrays of (time, channel). All of it is
            used for training and validation, so keep test cases out of it.
        y: A label of any type per case.
        groups: Cases of one group, such as a subject, stay on one side of every split.
        axes: ``"channel,time"`` if the cases are that way round.
        recipe: ``"default"``, or ``"published"`` for the method as published.
        seed: Seeds the split, the sampler and the training.
        space: Fixes a parameter, or gives it a ``(low, high)`` range.
        metric: ``"accuracy"``, ``"macro_f1"``, ``"precision"``, ``"recall"``, or a scikit-learn
            scorer or its name. By default accuracy for even classes, and macro-F1 for uneven ones.
        validation_size: Score trials on one split, with this share of the non-test cases.
        folds: Score trials by K-fold cross-validation; by default 3 folds on small sets.
        repeats: Average this many trainings per trial.
        imbalance: How rare classes are helped: ``"weights"``, ``"over"``, ``"under"`` or
            ``"none"``.
        scaling: How channels are scaled: ``"standard"`` or ``"minmax"``.
        label_smoothing: The share of each label spread over all classes.
        size_penalty: Subtract this from the score per 100,000 weights.
        size_objective: Make the number of weights a second objective.
        prune: Stop unpromising trials early.
        warmup_epochs: Epochs before a trial can be pruned.
        grace_steps: With the published recipe, updates before a plateau counts.
        subsample: The share of the training cases that trials train on.
        ramp_trials: Give the first trials fewer epochs, rising to all of them at this trial.
        engine: ``"fused"``, ``"keras"``, or ``"auto"``, which is stock Keras where a GPU gains,
            and else fused.
    """

    @checking_keywords()
    def __init__(
        self,
        X: Any,
        y: Any = None,
        groups: Any = None,
        *,
        axes: str | None = None,
        recipe: str = "default",
        seed: int = 0,
        space: Mapping[str, Any] | None = None,
        metric: str | Callable[..., float] | None = None,
        validation_size: float | None = None,
        folds: int | None = None,
        repeats: int = 1,
        imbalance: str | None = None,
        scaling: str | None = None,
        label_smoothing: float | None = None,
        size_penalty: float = 0.0,
        size_objective: bool = False,
        prune: bool | None = None,
        warmup_epochs: int | None = None,
        grace_steps: int | None = None,
        subsample: float = 1.0,
        ramp_trials: int = 0,
        engine: str = "auto",
    ) -> None:
        self.settings = settings = settings_from(LSTMSettings, locals())
        if not isinstance(X, Recordings):
            X = read_recordings(X, RecordingSettings(axes=axes), y, groups, labelled=True)
        data, self._format_1 = X.cases, X.form.conventions.format_1
        splitter = Splitter(data, settings.seed, format_1=self._format_1)
        splitter.require_parts(max(settings.folds or 1, 2))
        plain = self._format_1 and settings.recipe == "default"
        self.recipe_name = "plain" if plain else settings.recipe
        self.recipe = recipe_for(self.recipe_name, data)
        self.space = overridden(self.recipe.space, settings.space)
        if settings.validation_size or not splitter.suits_folds(self.recipe.defaults["folds"]):
            fill_unset(settings, {"folds": 1})
        fill_unset(settings, {**self.recipe.defaults, "validation_size": VALIDATION_SIZE})
        assert settings.folds
        assert settings.validation_size
        self.classes, codes, counts = np.unique(
            data.labels, return_inverse=True, return_counts=True
        )
        self.metric = Metric(settings.metric, self.classes, counts)
        self.cases = replace(data, labels=codes)
        if settings.folds > 1:
            splits = splitter.folds(settings.folds)
        else:
            splits = [splitter.hold_out(settings.validation_size)]
        self.splits = [(self._subsample(self._coded(a)), self._coded(b)) for a, b in splits]
        self.directions = ["maximize", "minimize"][: 1 + settings.size_objective]

    def _coded(self, cases: Sequences) -> Sequences:
        return replace(cases, labels=self.classes.searchsorted(cases.labels))

    def _subsample(self, cases: Sequences) -> Sequences:
        rng, kept = np.random.default_rng(self.settings.seed), []
        for code in range(len(self.classes)):
            members = rng.permutation(np.flatnonzero(cases.labels == code))
            kept.append(members[: math.ceil(self.settings.subsample * len(members))])
        return cases[np.sort(np.concatenate(kept))]

    @property
    def metric_name(self) -> str:
        """Of the score that trials return."""
        return self.metric.name

    @property
    def first_trial(self) -> dict[str, Any] | None:
        """Parameters that do well on most data, moved into the ranges. Enqueue them first.

        The published recipe has none.
        """
        if not isinstance(self.recipe, Convolutional):
            return None
        known = self.recipe.first_trial
        params = {name: min(max(known[name], r.low), r.high) for name, r in self.space.items()}
        return {name: params[name] for name in self._names(int(params["layers"]))}

    @property
    def pruner(self) -> optuna.pruners.BasePruner:
        """The pruner that the workflow uses. The objective itself holds back during warm-up."""
        if not self.settings.prune:
            return optuna.pruners.NopPruner()
        if isinstance(self.recipe, Stacked):
            return optuna.pruners.MedianPruner()
        return optuna.pruners.MedianPruner(n_startup_trials=1, n_warmup_steps=3)

    @property
    def identity(self) -> dict[str, Any]:
        parts = [a for pair in self.splits for part in pair for a in (part.lengths, part.labels)]
        firsts = [self.cases.values[part.starts] for pair in self.splits for part in pair]
        described = describe(
            self.settings,
            self.space,
            self.cases.covered_rows(),
            *parts,
            *firsts,
            precision=np.float32 if self._format_1 else np.float64,
        )
        del described["engine"]
        if callable(self.settings.metric):
            described[METRIC_SCORES] = self.metric.fingerprint()
        return described

    @cached_property
    def training_sets(self) -> list[tuple[TrainingSet, Sequences]]:
        """Each split, scaled by its own training cases."""
        pairs = [(TrainingSet.of(a, len(self.classes), self.settings), b) for a, b in self.splits]
        return [(training, training.alike(held)) for training, held in pairs]

    def forget_scaled_cases(self) -> None:
        """They are as large as the data, and the final training scales its own."""
        vars(self).pop("training_sets", None)

    @property
    def _kept(self) -> slice:
        """Of each split's validation cases, those whose predictions a trial stores."""
        numbers = sum(len(held) for _, held in self.splits) * len(self.classes)
        return slice(None, None, math.ceil(numbers / _MOST_STORED))

    @property
    def kept_splits(self) -> list[tuple[Sequences, Sequences]]:
        return [(train, held[self._kept]) for train, held in self.splits]

    @property
    def held_out_labels(self) -> np.ndarray:
        return np.concatenate([held.labels for _, held in self.kept_splits])

    def held_out_predictions(self, trial: FrozenTrial) -> np.ndarray:
        """A finished trial's log-probabilities for the cases of `held_out_labels`."""
        stored = np.frombuffer(base64.b64decode(trial.system_attrs[_HELD_OUT]), "<f2")
        return stored.reshape(-1, len(self.classes)).astype(float)

    def can_refit(self, trial: FrozenTrial) -> bool:
        if isinstance(self.recipe, Stacked):
            return "schedule" in self.configuration(trial)
        return _HELD_OUT in trial.system_attrs

    def configuration(self, trial: FrozenTrial) -> dict[str, Any]:
        """Its parameters, and any `schedule`, which format 1 kept as a user attribute."""
        schedule = trial.system_attrs.get(_SCHEDULE, trial.user_attrs.get("schedule"))
        return trial.params | ({} if schedule is None else {"schedule": schedule})

    def _names(self, layers: int) -> list[str]:
        unused = [f"units_{i}" for i in range(layers + 1, 4)]
        return [name for name in self.space if name not in unused]

    def suggest(self, trial: optuna.Trial) -> dict[str, Any]:
        """A trial's parameters. Only layers that exist have units."""
        layers = self.space["layers"].suggest(trial, "layers")
        return {name: self.space[name].suggest(trial, name) for name in self._names(layers)}

    def __call__(self, trial: optuna.Trial) -> float | tuple[float, float]:
        require_directions(trial, self)
        params, settings = self.suggest(trial), self.settings
        if trial.number < settings.ramp_trials:
            share = _RAMP_START + (1 - _RAMP_START) * trial.number / settings.ramp_trials
            params["epochs"] = math.ceil(share * params["epochs"])
        size = self.recipe.network(params, self.training_sets[0][0]).size
        penalty = settings.size_penalty * size / _PENALTY_UNIT
        trial.set_user_attr("weights", size)

        # Every other trial is measured against the first, so it finishes even among many workers.
        spared = math.inf if trial.params == self.first_trial else settings.warmup_epochs or 0
        score = value = math.nan
        for step, epochs, runs in self._progress(params):
            if not runs:
                value = math.nan
                break
            score, value = self._score(runs)
            value -= penalty
            if not settings.size_objective:
                trial.report(value, step)
                if epochs >= spared and trial.should_prune():
                    raise optuna.TrialPruned
        else:
            trial.set_user_attr("score", score)
            # A FixedTrial has no storage.
            if isinstance(trial, optuna.Trial):
                self._store(trial, runs)
        return (value, size) if settings.size_objective else value

    def _store(self, trial: optuna.Trial, runs: Sequence[Checkpoint]) -> None:
        """What the final model needs of a trial, besides its parameters."""
        if isinstance(self.recipe, Stacked):
            storage.write_system_attr(trial, _SCHEDULE, typical_schedule(runs))
        else:
            predicted = np.vstack([run.log_probabilities[self._kept] for run in runs])
            mean = np.mean(np.split(predicted, self.settings.repeats), axis=0)
            text = base64.b64encode(mean.astype("<f2").tobytes()).decode()
            storage.write_system_attr(trial, _HELD_OUT, text)

    def _progress(self, params: Mapping[str, Any]) -> Iterator[tuple[int, float, list[Checkpoint]]]:
        """The step to report, this training's epochs, and the trainings; none on divergence."""
        runs: list[Checkpoint] = []
        for seed in range(self.settings.seed, self.settings.seed + self.settings.repeats):
            for training, held in self.training_sets:
                # Each training has its own block of steps.
                first = len(runs) * self.recipe.most_steps(self.space)
                for step, epochs, run in self.recipe.validate(params, training, held, seed):
                    yield first + step, epochs, [] if run is None else [*runs, run]
                assert run is not None
                runs.append(run)

    def _score(self, runs: Sequence[Checkpoint]) -> tuple[float, float]:
        """The plain score and the stored value. Folds are pooled, and repeats are averaged."""
        count, by_repeat, cases = len(self.splits), [], 0
        for first in range(0, len(runs), count):
            logits = np.vstack([run.log_probabilities for run in runs[first : first + count]])
            truth = np.concatenate([held.labels for _, held in self.splits])[: len(logits)]
            by_repeat.append(self.metric(truth, softmax(logits, axis=1)))
            cases += len(truth)
        score, loss = float(np.mean(by_repeat)), float(np.mean([run.loss for run in runs]))
        return score, self.metric.with_ties_broken(score, loss, cases) if score == score else score


def typical_schedule(runs: Sequence[Checkpoint]) -> list[float]:
    """The learning rate of each epoch, from the training of median length."""
    return list(sorted((run.schedule for run in runs), key=len)[len(runs) // 2])
