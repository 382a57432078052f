"""The whole LSTM workflow as a scikit-learn classifier."""

from __future__ import annotations

import os
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import ClassifierMixin
from sklearn.utils.validation import check_is_fitted

from optuna_whale._data.columns.labels import spelled_like
from optuna_whale._data.read_recordings import read_recordings
from optuna_whale._data.recordings import Form, Recordings
from optuna_whale._data.sequences import Sequences
from optuna_whale._data.settings import RecordingSettings
from optuna_whale._data.splits import Splitter, without_copies_of
from optuna_whale._search.estimator import WorkflowEstimator
from optuna_whale._search.follow_up import best_distinct
from optuna_whale._search.pool import Pool, open_pool
from optuna_whale._search.settings import SearchSettings
from optuna_whale._warnings import kept_warnings, listed
from optuna_whale.lstm._final import Final
from optuna_whale.lstm._model import Classifier, require_channels
from optuna_whale.lstm._objective import LSTMObjective
from optuna_whale.lstm._remarks import baseline_remarks, drift_remarks
from optuna_whale.lstm._settings import ALL_SETTINGS, SEARCH, FinalSettings, LSTMSettings


class WhaleLSTMClassifier(ClassifierMixin, WorkflowEstimator):
    """Tunes an LSTM in an Optuna study, refits the winner and scores it on held-out cases.

    The keyword arguments are listed in ``docs/lstm.md``.

    Attributes:
        study_: The Optuna study.
        best_params_: The parameters of its best trial.
        result_: What ``result.json`` holds, with the test scores under ``"test"``.
        classes_: The labels, as given, in the order of ``predict_proba``'s columns.
    """

    _workflow = "lstm"
    _settings = ALL_SETTINGS
    _model_files = ("model.keras", "model.json")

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
                self._fit(X, y, groups, test, pool)
            self.result_["warnings"] = warnings
            # The workers have TensorFlow loaded, and this process need never load it.
            self._publish(lambda: self.model_.writers(*pool.run([self.model_.keras_file])))
        return self

    def _fit(self, X: Any, y: Any, groups: Any, test: Any, pool: Pool) -> None:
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
        train, held = objective.splits[0]
        split = {"train": len(train), "validation": len(held), "test": len(test_cases or ())}
        manner = "time" if cases.ordered else "class" if cases.groups is None else "group"
        parts = {
            "validation": held if settings.folds == 1 else None,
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
            + f"Trials are scored by {objective.metric.name}."
        )

        published = {"coefficients": "vector"} if settings.recipe == "published" else {}
        ending = Final(objective, read.settings, read.form, test_cases, final, pool)
        self._search(objective, SEARCH[settings.recipe], pruner=objective.pruner, **published)
        winners = best_distinct(self.study_, final.ensemble)
        self._say("Refitting the best configuration on the training and validation cases.")
        self.classes_ = objective.classes
        self.model_, tested = ending.run(winners)
        validation = {objective.metric.name: winners[0].user_attrs["score"]}
        self.result_ |= {
            "split": split,
            "held_out_groups": held_out,
            "validation": validation,
            **tested,
        }
        if test_cases is not None:
            drift = drift_remarks(cases, test_cases, read.settings.features)
            self.result_["remarks"] = baseline_remarks(self.result_) + drift

    def _predicted(self, X: Any) -> tuple[np.ndarray, dict[str, Any]]:
        check_is_fitted(self, "model_")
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
        splitter, parts = Splitter(cases, settings.seed, format_1=format_1), max(settings.folds, 2)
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
