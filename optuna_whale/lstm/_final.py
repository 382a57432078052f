"""After the search: the final model, its test scores and the baselines."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from optuna.trial import FrozenTrial

from optuna_whale._data.recordings import Form
from optuna_whale._data.sequences import Sequences
from optuna_whale._data.settings import RecordingSettings
from optuna_whale._search.pool import Pool
from optuna_whale._search.results import SeedScores, TestResult
from optuna_whale.lstm._model import Classifier
from optuna_whale.lstm._objective import LSTMObjective, typical_schedule
from optuna_whale.lstm._scoring import confusion, scores
from optuna_whale.lstm._settings import BASELINE, FinalSettings
from optuna_whale.lstm._training import Learner, Lesson

# A configuration, and the learning rate of each of its epochs.
Course = tuple[Mapping[str, Any], Sequence[float]]
# A model, and the class that it gives each test case.
Refit = tuple[Classifier, np.ndarray | None]


class Final:
    """Made before the search, so that the workers can train the fixed baseline beside it."""

    def __init__(
        self,
        objective: LSTMObjective,
        reading: RecordingSettings,
        form: Form,
        test: Sequences | None,
        settings: FinalSettings,
        pool: Pool,
    ) -> None:
        self._objective, self._test, self._pool = objective, test, pool
        self._refit = partial(_refit, objective, reading, form, test)
        self._seeds = 1 if test is None else settings.test_seeds
        self._baseline: Callable[[], np.ndarray | None] = lambda: None
        if settings.baseline and test is not None:
            self._baseline = pool.defer(partial(_baseline, objective, self._refit))

    def run(self, trials: Sequence[FrozenTrial]) -> tuple[Classifier, TestResult]:
        """The trials' model, and how it does on the test cases."""
        self._objective.forget_scaled_cases()
        courses = [(trial.params, trial.user_attrs["schedule"]) for trial in trials]
        refits = self._pool.run([partial(self._refit, courses, i) for i in range(self._seeds)])
        models, predictions = zip(*refits, strict=True)
        if self._test is None:
            return models[0], TestResult()
        # A class that only the test data has can never be predicted, and counts against the score.
        labels = pd.Index(self._objective.classes).append(pd.Index(self._test.labels)).unique()
        truth = labels.get_indexer(self._test.labels)
        commonest = np.full(len(truth), np.bincount(self._objective.cases.labels).argmax())
        simple = {"majority": commonest, "fixed": self._baseline()}
        matrices = [confusion(truth, predicted, len(labels)) for predicted in predictions]
        runs = pd.DataFrame(map(scores, matrices))
        spread = SeedScores(n=self._seeds, mean=runs.mean().to_dict(), std=runs.std().to_dict())
        return models[0], TestResult(
            test=scores(matrices[0]),
            baselines={
                name: scores(confusion(truth, predicted, len(labels)))
                for name, predicted in simple.items()
                if predicted is not None
            },
            confusion={"labels": list(map(str, labels)), "counts": matrices[0].tolist()},
            test_seeds=spread if self._seeds > 1 else None,
        )


def _baseline(objective: LSTMObjective, refit: Callable[..., Refit]) -> np.ndarray | None:
    """The class that the fixed baseline gives each test case, or None if it diverges."""
    *_, (_, trainings) = objective.progress(BASELINE)
    objective.forget_scaled_cases()
    return refit([(BASELINE, typical_schedule(trainings))])[1] if trainings else None


def _refit(
    objective: LSTMObjective,
    reading: RecordingSettings,
    form: Form,
    test: Sequences | None,
    courses: Sequence[Course],
    seed_offset: int = 0,
) -> Refit:
    settings, networks, weights = objective.settings, [], []
    lesson = Lesson.of(objective.cases, len(objective.classes), settings)
    for params, schedule in courses:
        learner = Learner(lesson, params, settings.engine, settings.seed + seed_offset)
        networks.append(learner.network)
        weights.append(learner.follow(schedule, averaged=settings.recipe == "default"))
        if not all(np.isfinite(w).all() for w in weights[-1]):
            raise ValueError("The final training diverged; lower the range of learning_rate.")
    model = Classifier(networks, weights, lesson.scaler, objective.classes, reading, form)
    return model, None if test is None else model.probabilities(test).argmax(axis=1)
