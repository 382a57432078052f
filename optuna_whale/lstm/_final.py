"""After the search: the final model, its test scores and the baselines."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd
from optuna.trial import FrozenTrial

from optuna_whale._data.sequences import Sequences
from optuna_whale._data.settings import RecordingSettings
from optuna_whale._search.pool import Pool
from optuna_whale.lstm._model import Classifier
from optuna_whale.lstm._objective import LSTMObjective, typical_schedule
from optuna_whale.lstm._scoring import confusion, scores
from optuna_whale.lstm._settings import BASELINE, FinalSettings
from optuna_whale.lstm._training import Learner, Lesson

# A configuration, and the learning rate of each of its epochs.
Course = tuple[Mapping[str, Any], Sequence[float]]
# A model, and the class that it gives each test case.
Refit = tuple[Classifier, np.ndarray | None]


@dataclass(frozen=True)
class Final:
    objective: LSTMObjective
    reading: RecordingSettings
    test: Sequences | None
    settings: FinalSettings

    def run(self, trials: Sequence[FrozenTrial], pool: Pool) -> tuple[Classifier, dict[str, Any]]:
        """The trials' model, and its entries of result.json. The trainings run side by side."""
        courses = [(trial.params, trial.user_attrs["schedule"]) for trial in trials]
        if self.test is None:
            return pool.run([partial(self._refit, courses)])[0][0], {"test": {}, "baselines": {}}
        seeds = self.settings.test_seeds
        tasks: list[Any] = [self._baseline] if self.settings.baseline else []
        done = pool.run(tasks + [partial(self._refit, courses, i) for i in range(seeds)])
        models, predictions = zip(*done[-seeds:], strict=True)

        matrices = [self._matrix(predicted) for predicted in predictions]
        commonest = np.full(len(self.test), np.bincount(self.objective.cases.labels).argmax())
        baselines = {"majority": commonest}
        if self.settings.baseline and done[0] is not None:
            baselines["fixed"] = done[0][1]
        result: dict[str, Any] = {
            "test": scores(matrices[0]),
            "baselines": {name: scores(self._matrix(p)) for name, p in baselines.items()},
            "confusion": {"labels": list(map(str, self._labels)), "counts": matrices[0].tolist()},
        }
        if seeds > 1:
            runs = pd.DataFrame(map(scores, matrices))
            mean, deviation = runs.mean().to_dict(), runs.std().to_dict()
            result["test_seeds"] = {"n": seeds, "mean": mean, "std": deviation}
        return models[0], result

    @cached_property
    def _labels(self) -> pd.Index:
        """A class that only the test data has is never predicted, and counts against the score."""
        assert self.test is not None
        return pd.Index(self.objective.classes).append(pd.Index(self.test.labels)).unique()

    def _matrix(self, predicted: np.ndarray) -> np.ndarray:
        assert self.test is not None
        return confusion(self._labels.get_indexer(self.test.labels), predicted, len(self._labels))

    def _baseline(self) -> Refit | None:
        """None if it diverges."""
        *_, (_, trainings) = self.objective.progress(BASELINE)
        return self._refit([(BASELINE, typical_schedule(trainings))]) if trainings else None

    def _refit(self, courses: Sequence[Course], seed_offset: int = 0) -> Refit:
        objective, settings = self.objective, self.objective.settings
        lesson = Lesson.of(objective.cases, len(objective.classes), settings)
        networks, weights = [], []
        for params, schedule in courses:
            learner = Learner(lesson, params, settings.engine, settings.seed + seed_offset)
            networks.append(learner.network)
            weights.append(learner.follow(schedule, averaged=settings.recipe == "default"))
            if not all(np.isfinite(w).all() for w in weights[-1]):
                raise ValueError("The final training diverged; lower the range of learning_rate.")
        model = Classifier(networks, weights, lesson.scaler, objective.classes, self.reading)
        if self.test is None:
            return model, None
        return model, model.probabilities(self.test).argmax(axis=1)
