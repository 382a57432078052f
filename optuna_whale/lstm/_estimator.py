"""The whole LSTM workflow as a scikit-learn classifier."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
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
from optuna_whale._search.settings import SearchSettings
from optuna_whale.lstm._model import Classifier, require_channels
from optuna_whale.lstm._objective import LSTMObjective, typical_schedule
from optuna_whale.lstm._remarks import baseline_remarks, drift_remarks
from optuna_whale.lstm._scoring import confusion, scores
from optuna_whale.lstm._settings import ALL_SETTINGS, BASELINE, SEARCH, FinalSettings, LSTMSettings
from optuna_whale.lstm._training import Learner, Lesson, count_gpus

# A configuration, and the learning rate of each of its epochs.
Course = tuple[Mapping[str, Any], Sequence[float]]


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
        gpus = count_gpus() if search.n_jobs != 1 else 0
        self._search(
            objective, SEARCH[settings.recipe], pruner=objective.pruner, gpus=gpus, **published
        )
        winners = best_distinct(self.study_, final.ensemble)
        courses = [(trial.params, trial.user_attrs["schedule"]) for trial in winners]
        self._say("Refitting the best configuration on the training and validation cases.")
        self.classes_ = objective.classes
        self.model_ = _refit(objective, courses, read.settings, settings.seed)
        self.result_ |= {
            "split": split,
            "validation": {objective.metric.name: winners[0].user_attrs["score"]},
            "test": {},
            "baselines": {},
        }
        if test_cases is not None:
            self._test(objective, courses, test_cases, final)
            drift = drift_remarks(cases, test_cases, read.settings.features)
            self.result_["remarks"] = baseline_remarks(self.result_) + drift
        self._publish(self.model_.writers)
        return self

    def _test(
        self,
        objective: LSTMObjective,
        courses: Sequence[Course],
        cases: Sequences,
        final: FinalSettings,
    ) -> None:
        seed, engine = objective.settings.seed, objective.settings.engine
        # A class that only the test data has can never be predicted, and counts against the score.
        labels = pd.Index(self.classes_).append(pd.Index(cases.labels)).unique()
        truth = labels.get_indexer(cases.labels)

        def matrix(model: Classifier) -> np.ndarray:
            return confusion(truth, model.probabilities(cases, engine).argmax(axis=1), len(labels))

        def refitted(some: Sequence[Course], offset: int = 0) -> dict[str, float]:
            return scores(matrix(_refit(objective, some, self.model_.reading, seed + offset)))

        own = matrix(self.model_)
        self.result_["test"] = scores(own)
        self.result_["confusion"] = {"labels": list(map(str, labels)), "counts": own.tolist()}
        if final.test_seeds > 1:
            runs = pd.DataFrame(
                [scores(own), *(refitted(courses, i) for i in range(1, final.test_seeds))]
            )
            self.result_["test_seeds"] = {
                "n": final.test_seeds,
                "mean": runs.mean().to_dict(),
                "std": runs.std().to_dict(),
            }
        commonest = np.full(len(cases), np.bincount(objective.cases.labels).argmax())
        self.result_["baselines"]["majority"] = scores(confusion(truth, commonest, len(labels)))
        if final.baseline:
            *_, (_, trainings) = objective.progress(BASELINE)
            if trainings:
                self.result_["baselines"]["fixed"] = refitted(
                    [(BASELINE, typical_schedule(trainings))]
                )

    def _predicted(self, X: Any) -> tuple[np.ndarray, dict[str, Any]]:
        check_is_fitted(self, "model_")
        read = read_recordings(X, self._reading(self.model_.reading), labelled=False)
        engine = self.get_params(deep=False)["engine"]
        return self.model_.probabilities(read.test or read.cases, engine), read.places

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


def _refit(
    objective: LSTMObjective, courses: Sequence[Course], reading: RecordingSettings, seed: int
) -> Classifier:
    lesson = Lesson.of(objective.cases, len(objective.classes), objective.settings)
    networks, weights = [], []
    for params, schedule in courses:
        learner = Learner(lesson, params, objective.settings.engine, seed)
        networks.append(learner.network)
        weights.append(learner.follow(schedule, averaged=objective.settings.recipe == "default"))
        if not all(np.isfinite(w).all() for w in weights[-1]):
            raise ValueError("The final training diverged; lower the range of learning_rate.")
    return Classifier(networks, weights, lesson.scaler, objective.classes, reading)
