"""The whole LSTM workflow as a scikit-learn classifier."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import ClassifierMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from optuna_whale._data.columns.labels import spelled_like
from optuna_whale._data.read_recordings import read_recordings
from optuna_whale._data.recordings import Form, Recordings
from optuna_whale._data.sequences import Sequences
from optuna_whale._data.settings import RecordingSettings
from optuna_whale._data.splits import Splitter, without_copies_of
from optuna_whale._search.estimator import WorkflowEstimator
from optuna_whale._search.folder import RunFolder
from optuna_whale._search.pool import Pool, open_pool
from optuna_whale._search.results import RunResult, name_of_data
from optuna_whale._search.settings import Folder, SearchSettings
from optuna_whale._warnings import kept_warnings, listed
from optuna_whale.lstm._final import Final, refitted
from optuna_whale.lstm._model import Classifier, require_channels
from optuna_whale.lstm._objective import LSTMObjective
from optuna_whale.lstm._remarks import choice_remarks, drift_remarks
from optuna_whale.lstm._settings import FinalSettings, LSTMSettings


class WhaleLSTMClassifier(ClassifierMixin, WorkflowEstimator):
    """Tunes an LSTM in an Optuna study, refits the winner and scores it on held-out cases.

    An argument left at None is chosen by the recipe or by the data; ``docs/lstm.md`` says how.

    Args:
        out: The folder for the study, model and result.
        n_trials: The study's total of trials.
        sampler: ``"gswhale"``, ``"whale"``, ``"tpe"`` or ``"random"``; or with a mode,
            ``"whale:classic"``.
        population_size: Whales in the pod.
        n_jobs: Processes that run trials; -1 is one per core.
        storage: A database URL to use instead of ``study.db`` in ``out``.
        study_name: The study's name in the database.
        pruner: What stops unpromising trials: whale, median, hyperband or none.
        warm_start: The folders of earlier runs, whose studies serve as hints.
        refine: Afterwards, try a 3-point grid on these parameters around the best trial.
        callbacks: Optuna callbacks, run after each trial.
        verbose: Say what was read, and show progress.
        features: Use only these input columns.
        drop: Leave these columns out.
        time: The time column, or several, such as ``("date", "hour")``.
        date_order: What comes first in dates such as 01/02/2024: ``"dmy"``, ``"mdy"`` or ``"ymd"``.
        timezone: The local time zone, such as Europe/Paris.
        sheet: A workbook's sheet, by name or number.
        decimal: The decimal mark of numbers: ``"."`` or ``","``.
        encoding: The text encoding, if it is misread.
        missing: Further values that mean "missing", such as ``"-200"``.
        not_missing: Real readings that look like such values.
        label: A table's column of class labels.
        window: Cut a table into windows of this many rows.
        stride: Rows between windows; half a window if unset.
        sequence: The column that says which recording a row is from.
        group: The column, such as a subject, that no split may cut across.
        axes: The order of a case's axes in an array: ``"time,channel"`` or ``"channel,time"``.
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
        test_size: The share of cases held out, when no test data is given.
        ensemble: Let this many networks, of the best configurations, vote.
        kernel_path: Blend the networks with a linear model on random convolutions.
        test_seeds: Also report the test score over this many seeds.
        baseline: Train the fixed baseline and MiniRocket for comparison.

    Attributes:
        study_: The Optuna study.
        best_params_: The parameters of the trial that leads the ensemble.
        result_: What ``result.json`` holds, with the test scores under ``"test"``.
        classes_: The labels, as given, in the order of ``predict_proba``'s columns.
        n_features_in_: The columns of a matrix or a DataFrame, or else the channels.
    """

    _workflow = "lstm"
    _model_files = ("model.keras", "model.json")

    def __init__(
        self,
        *,
        out: str | os.PathLike[str] | None = None,
        n_trials: int | None = None,
        sampler: str | None = None,
        population_size: int | None = None,
        n_jobs: int = 1,
        storage: str | None = None,
        study_name: str | None = None,
        pruner: str | None = None,
        warm_start: Folder | Sequence[Folder] = (),
        refine: str | Sequence[str] = (),
        callbacks: Sequence[Callable[..., object]] = (),
        verbose: bool = False,
        features: str | Sequence[str] | None = None,
        drop: str | Sequence[str] = (),
        time: str | Sequence[str] | None = None,
        date_order: str | None = None,
        timezone: str | None = None,
        sheet: str | None = None,
        decimal: str | None = None,
        encoding: str | None = None,
        missing: str | Sequence[str | float] = (),
        not_missing: str | Sequence[str | float] = (),
        label: str = "label",
        window: int | None = None,
        stride: int | None = None,
        sequence: str | None = None,
        group: str | None = None,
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
        test_size: float = 0.2,
        ensemble: int | None = None,
        kernel_path: bool | None = None,
        test_seeds: int = 1,
        baseline: bool = True,
    ) -> None:
        self.out = out
        self.n_trials = n_trials
        self.sampler = sampler
        self.population_size = population_size
        self.n_jobs = n_jobs
        self.storage = storage
        self.study_name = study_name
        self.pruner = pruner
        self.warm_start = warm_start
        self.refine = refine
        self.callbacks = callbacks
        self.verbose = verbose
        self.features = features
        self.drop = drop
        self.time = time
        self.date_order = date_order
        self.timezone = timezone
        self.sheet = sheet
        self.decimal = decimal
        self.encoding = encoding
        self.missing = missing
        self.not_missing = not_missing
        self.label = label
        self.window = window
        self.stride = stride
        self.sequence = sequence
        self.group = group
        self.axes = axes
        self.recipe = recipe
        self.seed = seed
        self.space = space
        self.metric = metric
        self.validation_size = validation_size
        self.folds = folds
        self.repeats = repeats
        self.imbalance = imbalance
        self.scaling = scaling
        self.label_smoothing = label_smoothing
        self.size_penalty = size_penalty
        self.size_objective = size_objective
        self.prune = prune
        self.warmup_epochs = warmup_epochs
        self.grace_steps = grace_steps
        self.subsample = subsample
        self.ramp_trials = ramp_trials
        self.engine = engine
        self.test_size = test_size
        self.ensemble = ensemble
        self.kernel_path = kernel_path
        self.test_seeds = test_seeds
        self.baseline = baseline

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.three_d_array = True
        return tags

    def fit(
        self, X: Any, y: Any = None, groups: Any = None, test: Any = None
    ) -> WhaleLSTMClassifier:
        """Search, refit and score.

        Args:
            X: An array of (case, time, channel), a list of arrays of (time, channel), a long
                DataFrame, a file's path or a demo's name.
            y: A label per case, for arrays and lists.
            groups: A group per case, for arrays and lists. No split cuts across a group.
            test: Test data as ``(X, y)``, a DataFrame or a path. Without it, ``test_size`` of the
                cases are held out.
        """
        with open_pool(self._options(SearchSettings).n_jobs) as pool:
            with kept_warnings() as warnings:
                result = self._fit(X, y, groups, test, pool)
            # The workers have TensorFlow loaded, and this process need never load it.
            self._publish(
                replace(result, warnings=warnings),
                lambda: self.model_.writers(*pool.run([self.model_.keras_file])),
            )
        return self

    def _fit(self, X: Any, y: Any, groups: Any, test: Any, pool: Pool) -> RunResult:
        settings = self._options(LSTMSettings)
        final = self._options(FinalSettings)
        reading, fresh = (
            self._options(RecordingSettings),
            Form(conventions=self._conventions([X, test])),
        )
        read = read_recordings(X, reading, y, groups, labelled=True, like=fresh)
        if test is not None:
            source, labels = test if isinstance(test, tuple) else (test, None)
            given = read_recordings(
                source, self._reading(read.settings), labels, labelled=True, like=read.form
            )
            read = replace(read, test=given.test or given.cases)
        cases, test_cases = _set_test_apart(read, settings, final)
        objective = LSTMObjective(replace(read, cases=cases), **vars(settings))
        (train, held), folds = objective.splits[0], len(objective.splits)
        split = {"train": len(train), "validation": len(held), "test": len(test_cases or ())}
        manner = "time" if cases.ordered else "class" if cases.groups is None else "group"
        parts = {
            "validation": held if folds == 1 else None,
            "test": None if read.test else test_cases,
        }
        held_out = {
            name: _plain(np.unique(part.groups))
            for name, part in parts.items()
            if part is not None and part.groups is not None
        }
        self._say(
            f"{read.summary} {len(objective.classes)} classes, {cases.channels} channels, up to "
            f"{cases.lengths.max()} steps. Cases, split by {manner}: "
            f"{', '.join(f'{n:,} {part}' for part, n in split.items())}. "
            + "".join(
                f"The {name} groups are {listed(names)}. " for name, names in held_out.items()
            )
            + f"Trials are scored by {objective.metric.name}"
            + (f", over {folds} such folds." if folds > 1 else ".")
        )

        published = {"coefficients": "vector"} if settings.recipe == "published" else {}
        ending = Final(objective, read.settings, read.form, test_cases, final, pool)
        found, trials = self._search(
            objective, objective.recipe.search, first_trial=objective.first_trial, **published
        )
        winners = ending.winners(trials)
        best, self.best_params_ = winners[0], dict(winners[0].params)
        found = replace(
            found, best_trial=best.number, best_value=best.values[0], best_params=self.best_params_
        )
        self._say("Training the final model on the training and validation cases.")
        self.classes_ = objective.classes
        self.model_, tested = ending.run(winners)
        validation = {objective.metric.name: best.user_attrs["score"]}
        self._note_inputs(X, read.form)
        remarks = choice_remarks(best, trials, objective.first_trial, objective.metric.name)
        if test_cases is not None:
            remarks += drift_remarks(cases, test_cases, read.settings.features)
        tested = replace(tested, remarks=remarks + tested.remarks)
        return RunResult(
            **vars(found),
            **vars(tested),
            split=split,
            validation=validation,
            held_out_groups=held_out,
            data=name_of_data(X),
            target=read.settings.label if read.form.layout == "long" else None,
        )

    def _note_inputs(self, X: Any, form: Form) -> None:
        flat = isinstance(X, list | tuple) and np.ndim(X[0]) == 1
        self._note_features(X, (flat and form.steps) or form.channels)

    def refit(self, X: Any, y: Any = None, *, out: Folder | None = None) -> WhaleLSTMClassifier:
        """Train the tuned settings on all of these cases, without a search.

        Nothing is held out, so ``result_`` and ``study_`` still describe the search.

        Args:
            X: As for ``fit``. A table needs the columns that the model was trained on, and a source
                with a test part gives only its training part.
            y: A label per case, for arrays and lists. The classes may be new ones.
            out: A folder of its own for the new model.
        """
        check_is_fitted(self, "model_")
        old = self.model_
        if old.tuned is None:
            raise ValueError(
                "This model is of format 1, which did not store its training settings. Run its "
                "search's command again, which only trains the final model anew, and then refit."
            )
        engine = self._options(LSTMSettings).engine
        read = read_recordings(X, self._reading(old.reading), y, labelled=True, like=old.form)
        require_channels(read.cases, old.channels)
        labels = spelled_like(read.cases.labels, old.classes)
        Splitter(replace(read.cases, labels=labels), 0).require_parts(1)
        classes, codes = np.unique(labels, return_inverse=True)
        self._claim_for_refit(out, [X])
        self._say(f"{read.summary} Training on {len(codes):,} cases in {len(classes)} classes.")
        with open_pool(self._options(SearchSettings).n_jobs) as pool:
            data = replace(read, cases=replace(read.cases, labels=codes))
            model = refitted(old, data, classes, engine, pool)
            if out is not None:
                RunFolder(out).write(model.writers(*pool.run([model.keras_file])))
        self.model_, self.classes_ = model, classes
        self._note_inputs(X, read.form)
        return self

    def _predicted(self, X: Any) -> tuple[np.ndarray, dict[str, Any]]:
        check_is_fitted(self, "model_")
        if self.model_.form.steps == getattr(self, "n_features_in_", None) != 1:
            self._require_width(X)
        reading = self._reading(self.model_.reading)
        read = read_recordings(X, reading, labelled=False, like=self.model_.form)
        return self.model_.probabilities(read.test or read.cases), read.places

    def predict_proba(self, X: Any) -> np.ndarray:
        """One row per case, or per window of a table. A source with a test part gives that part."""
        return self._predicted(X)[0]

    def predict(self, X: Any) -> np.ndarray:
        """The likeliest label of each case, or of each window of a table."""
        best = self.predict_proba(X).argmax(axis=1)
        return self.classes_[best]

    def predict_table(self, X: Any) -> pd.DataFrame:
        """Where each case lies, its predicted label, and each class's probability."""
        predicted, places = self._predicted(X)
        table = pd.DataFrame(places or {"case": range(len(predicted))})
        table["prediction"] = self.classes_[predicted.argmax(axis=1)]
        return table.join(pd.DataFrame(predicted, columns=[f"p({c})" for c in self.classes_]))

    @classmethod
    def load(cls, folder: str | os.PathLike[str], **options: Any) -> WhaleLSTMClassifier:
        """The model of a finished run, ready to predict. `options` say how files are read."""
        estimator = cls(**options)
        estimator.model_ = Classifier.load(Path(folder))
        estimator.classes_ = estimator.model_.classes
        return estimator


def _plain(names: np.ndarray) -> list[Any]:
    return [name if isinstance(name, str | int | float) else str(name) for name in names.tolist()]


def _set_test_apart(
    read: Recordings, settings: LSTMSettings, final: FinalSettings
) -> tuple[Sequences, Sequences | None]:
    cases, test, format_1 = read.cases, read.test, read.form.conventions.format_1
    if test is None and final.test_size:
        splitter = Splitter(cases, settings.seed, format_1=format_1)
        parts = max(settings.folds or 1, 2)
        splitter.require_parts(parts + 1)
        return splitter.hold_out(final.test_size, parts)
    if test is None:
        return cases, None
    require_channels(test, cases.channels)
    test = replace(test, labels=spelled_like(test.labels, cases.labels))
    if not set(test.labels.tolist()) & set(cases.labels.tolist()):
        raise ValueError(
            f"No test label is a training label: {test.labels.tolist()[0]!r} against "
            f"{cases.labels.tolist()[0]!r}, for example."
        )
    return cases if format_1 else without_copies_of(test, cases), test
