"""The whole LSTM workflow as a scikit-learn classifier."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import ClassifierMixin
from sklearn.utils.validation import check_is_fitted

from optuna_whale._data.recordings import Recordings, read_recordings
from optuna_whale._data.sequences import Sequences
from optuna_whale._data.settings import RecordingSettings
from optuna_whale._data.splits import hold_out, require_splittable
from optuna_whale._search.estimator import WorkflowEstimator
from optuna_whale._search.follow_up import best_distinct
from optuna_whale._search.pool import open_pool
from optuna_whale._search.settings import SearchSettings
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
        search, settings = self._options(SearchSettings), self._options(LSTMSettings)
        final = self._options(FinalSettings)
        self._study_format([X, test])
        read = read_recordings(X, self._options(RecordingSettings), y, groups, labelled=True)
        cases, test_cases = _set_test_apart(read, test, settings, final)
        objective = LSTMObjective(cases, **vars(settings))
        train, held = objective.splits[0]
        split = {"train": len(train), "validation": len(held), "test": len(test_cases or ())}
        manner = "time" if cases.ordered else "class" if cases.groups is None else "group"
        self._say(
            f"{read.summary} {len(objective.classes)} classes, {cases.channels} channels, up to "
            f"{cases.lengths.max()} steps. Cases, split by {manner}: "
            f"{', '.join(f'{n:,} {part}' for part, n in split.items())}. "
            f"Trials are scored by {objective.metric.name}.".lstrip()
        )

        published = {"coefficients": "vector"} if settings.recipe == "published" else {}
        with open_pool(search.n_jobs) as pool:
            ending = Final(objective, read.settings, test_cases, final, pool)
            self._search(objective, SEARCH[settings.recipe], pruner=objective.pruner, **published)
            winners = best_distinct(self.study_, final.ensemble)
            self._say("Refitting the best configuration on the training and validation cases.")
            self.classes_ = objective.classes
            self.model_, tested = ending.run(winners)
            validation = {objective.metric.name: winners[0].user_attrs["score"]}
            self.result_ |= {"split": split, "validation": validation, **tested}
            if test_cases is not None:
                drift = drift_remarks(cases, test_cases, read.settings.features)
                self.result_["remarks"] = baseline_remarks(self.result_) + drift
            # The workers have TensorFlow loaded, and this process need never load it.
            self._publish(lambda: self.model_.writers(*pool.run([self.model_.keras_file])))
        return self

    def _predicted(self, X: Any) -> tuple[np.ndarray, dict[str, Any]]:
        check_is_fitted(self, "model_")
        read = read_recordings(X, self._reading(self.model_.reading), labelled=False)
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


def _set_test_apart(
    read: Recordings, test: Any, settings: LSTMSettings, final: FinalSettings
) -> tuple[Sequences, Sequences | None]:
    cases, test_cases = read.cases, read.test
    if test is not None:
        source, labels = test if isinstance(test, tuple) else (test, None)
        given = read_recordings(source, read.settings, labels, labelled=True)
        test_cases = given.test or given.cases
    elif test_cases is None and final.test_size:
        require_splittable(cases, max(settings.folds, 2) + 1)
        return hold_out(cases, final.test_size, settings.seed)
    if test_cases is not None:
        require_channels(test_cases, cases.channels)
        if not set(test_cases.labels.tolist()) & set(cases.labels.tolist()):
            raise ValueError(
                f"No test label is a training label: {test_cases.labels.tolist()[0]!r} against "
                f"{cases.labels.tolist()[0]!r}, for example."
            )
    return cases, test_cases
