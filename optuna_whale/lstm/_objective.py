"""The objective of an LSTM study."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import optuna
from optuna.trial import FrozenTrial

from optuna_whale._data.read_recordings import read_recordings
from optuna_whale._data.recordings import Recordings
from optuna_whale._data.sequences import Sequences
from optuna_whale._data.settings import RecordingSettings
from optuna_whale._data.splits import Splitter
from optuna_whale._options import checking_keywords, settings_from
from optuna_whale._search.identity import METRIC_SCORES, describe
from optuna_whale._search.objective import require_directions
from optuna_whale._search.ranges import overridden
from optuna_whale.lstm._network import Network
from optuna_whale.lstm._scoring import Metric
from optuna_whale.lstm._settings import SPACE, LSTMSettings
from optuna_whale.lstm._training import Best, Learner, Lesson, train_until_stale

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
        >>> study.optimize(objective, n_trials=64)  # doctest: +SKIP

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
        validation_size: The share of non-test cases that trials are scored on.
        folds: Score by K-fold cross-validation instead.
        repeats: Average this many trainings per trial.
        imbalance: How rare classes are helped: ``"weights"``, ``"over"``, ``"under"`` or
            ``"none"``.
        scaling: How channels are scaled: ``"standard"`` or ``"minmax"``.
        label_smoothing: The share of each label spread over all classes.
        size_penalty: Subtract this from the score per 100,000 weights.
        size_objective: Make the number of weights a second objective.
        prune: Stop unpromising trials early.
        warmup_epochs: Epochs before a trial can be pruned.
        grace_steps: Updates before a plateau can stop training or lower its rate.
        subsample: The share of the training cases that trials train on.
        ramp_trials: Give the first trials fewer epochs, rising to all of them at this trial.
        engine: ``"fused"``, ``"keras"``, or ``"auto"``, which is stock Keras on a GPU and else
            fused.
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
        validation_size: float = 0.25,
        folds: int = 1,
        repeats: int = 1,
        imbalance: str | None = None,
        scaling: str | None = None,
        label_smoothing: float | None = None,
        size_penalty: float = 0.0,
        size_objective: bool = False,
        prune: bool | None = None,
        warmup_epochs: int = 10,
        grace_steps: int | None = None,
        subsample: float = 1.0,
        ramp_trials: int = 0,
        engine: str = "auto",
    ) -> None:
        self.settings = settings = settings_from(LSTMSettings, locals())
        self.space = overridden(SPACE, settings.space)
        if not isinstance(X, Recordings):
            X = read_recordings(X, RecordingSettings(axes=axes), y, groups, labelled=True)
        data, self._format_1 = X.cases, X.form.conventions.format_1
        splitter = Splitter(data, settings.seed, format_1=self._format_1)
        splitter.require_parts(max(settings.folds, 2))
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
    def pruner(self) -> optuna.pruners.BasePruner:
        """The pruner that the workflow uses. The objective itself holds back during warm-up."""
        return optuna.pruners.MedianPruner() if self.settings.prune else optuna.pruners.NopPruner()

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
    def _lessons(self) -> list[tuple[Lesson, Sequences]]:
        lessons = [Lesson.of(train, len(self.classes), self.settings) for train, _ in self.splits]
        return [
            (lesson, replace(held, values=lesson.cases.values))
            for lesson, (_, held) in zip(lessons, self.splits, strict=True)
        ]

    def can_refit(self, trial: FrozenTrial) -> bool:
        return "schedule" in trial.user_attrs

    def forget_scaled_cases(self) -> None:
        """They are as large as the data, and the final training scales its own."""
        vars(self).pop("_lessons", None)

    def suggest(self, trial: optuna.Trial) -> dict[str, Any]:
        """A trial's parameters. Only layers that exist have units."""
        layers = self.space["layers"].suggest(trial, "layers")
        unused = [f"units_{i}" for i in range(layers + 1, 4)]
        return {
            name: r.suggest(trial, name) for name, r in self.space.items() if name not in unused
        }

    def __call__(self, trial: optuna.Trial) -> float | tuple[float, float]:
        require_directions(trial, self)
        params, settings = self.suggest(trial), self.settings
        if trial.number < settings.ramp_trials:
            share = _RAMP_START + (1 - _RAMP_START) * trial.number / settings.ramp_trials
            params["epochs"] = math.ceil(share * params["epochs"])
        size = Network.of_params(params, self.cases.channels, len(self.classes)).size
        penalty = settings.size_penalty * size / _PENALTY_UNIT
        trial.set_user_attr("weights", size)

        score = value = math.nan
        for epoch, runs in self.progress(params):
            if not runs:
                value = math.nan
                break
            score, value = self._score(runs)
            value -= penalty
            if not settings.size_objective:
                # Each training has its own block of steps.
                trial.report(value, (len(runs) - 1) * int(self.space["epochs"].high) + epoch)
                if epoch >= settings.warmup_epochs and trial.should_prune():
                    raise optuna.TrialPruned
        else:
            trial.set_user_attr("score", score)
            trial.set_user_attr("schedule", typical_schedule(runs))
        return (value, size) if settings.size_objective else value

    def progress(self, params: Mapping[str, Any]) -> Iterator[tuple[int, list[Best]]]:
        """After each epoch, its number and the best of each training so far; none on divergence."""
        settings = self.settings
        runs: list[Best] = []
        for repeat in range(settings.repeats):
            for lesson, held in self._lessons:
                epochs = train_until_stale(
                    Learner(lesson, params, settings.engine, settings.seed + repeat),
                    held,
                    lesson.targets(held.labels),
                    params["learning_rate"],
                    params["epochs"],
                    settings.grace_steps or 0,
                )
                best = None
                for epoch, best in enumerate(epochs, 1):
                    yield epoch, [*runs, best]
                if best is None:
                    yield 0, []
                    return
                runs.append(best)

    def _score(self, runs: Sequence[Best]) -> tuple[float, float]:
        """The plain score and the stored value. Folds are pooled, and repeats are averaged."""
        count, by_repeat, cases = len(self.splits), [], 0
        for first in range(0, len(runs), count):
            predicted = np.vstack([run.probabilities for run in runs[first : first + count]])
            truth = np.concatenate([held.labels for _, held in self.splits])[: len(predicted)]
            by_repeat.append(self.metric(truth, predicted))
            cases += len(truth)
        score, loss = float(np.mean(by_repeat)), float(np.mean([run.loss for run in runs]))
        return score, self.metric.with_ties_broken(score, loss, cases) if score == score else score


def typical_schedule(runs: Sequence[Best]) -> list[float]:
    """The learning rate of each epoch, from the training of median length."""
    return list(sorted((run.schedule for run in runs), key=len)[len(runs) // 2])
