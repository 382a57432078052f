"""After the search: the trials to keep, the final model, its test scores and the baselines."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import partial
from itertools import cycle, islice

import numpy as np
import pandas as pd
from optuna.trial import FrozenTrial

from optuna_whale._data.recordings import Form, Recordings
from optuna_whale._data.sequences import Sequences
from optuna_whale._data.settings import RecordingSettings
from optuna_whale._search.follow_up import best_distinct
from optuna_whale._search.pool import Pool
from optuna_whale._search.results import SeedScores, TestResult
from optuna_whale._search.uncertainty import blocks, uncertainty
from optuna_whale.lstm import _baselines
from optuna_whale.lstm._calibration import Blend, calibrated_losses
from optuna_whale.lstm._kernel_path import KernelPath
from optuna_whale.lstm._model import Classifier, Tuned
from optuna_whale.lstm._network import Trained
from optuna_whale.lstm._objective import LSTMObjective
from optuna_whale.lstm._recipes import Convolutional, Params, recipe_for
from optuna_whale.lstm._scoring import confusion, scores, scores_of_tallies, tallies
from optuna_whale.lstm._settings import FinalSettings, LSTMSettings
from optuna_whale.lstm._training import TrainingSet

# To displace the first, a trial's loss or error rate must be lower by so many standard errors.
_CLEARLY = 2.0
_KEPT_SETTINGS = ("seed", "imbalance", "scaling", "label_smoothing")
# Keeps the seeds of an ensemble's networks apart from those of `test_seeds`.
_MEMBER_SEEDS = 1000


class Final:
    """Made before the search, so that the workers can train the baselines beside it."""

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
        self._reading, self._form = reading, form
        self._seeds = 1 if test is None else settings.test_seeds
        recipe, trial = objective.recipe, objective.settings
        # Whoever asks for a small model gets one network, chosen by its value alone.
        self._blended = isinstance(recipe, Convolutional)
        self._for_accuracy = self._blended and not (trial.size_penalty or trial.size_objective)
        usual = recipe.ensemble if isinstance(recipe, Convolutional) and self._for_accuracy else 1
        self._ensemble = settings.ensemble or usual
        wanted = self._for_accuracy if settings.kernel_path is None else settings.kernel_path
        self._kernel_path = wanted and self._blended
        self._baselines: dict[str, Callable[[], np.ndarray | None]] = {}
        if settings.baseline and test is not None:
            rocket = partial(_baselines.minirocket, objective.cases, test, trial.seed)
            fixed = partial(_baselines.fixed, objective, test)
            self._baselines = {"fixed": pool.defer(fixed), "minirocket": pool.defer(rocket)}

    def winners(self, ranking: Sequence[FrozenTrial]) -> list[FrozenTrial]:
        """A trial for each network. The first trial leads unless another is clearly better."""
        objective = self._objective
        first = next((t for t in ranking if t.params == objective.first_trial), None)
        if first is None or not self._for_accuracy:
            return best_distinct(ranking, self._ensemble)
        truth, held_out = objective.held_out_labels, objective.held_out_predictions

        def errors(trial: FrozenTrial) -> np.ndarray:
            """Each case's loss, and whether it is wrong."""
            logits = held_out(trial)
            return np.array([calibrated_losses(truth, logits), logits.argmax(axis=1) != truth])

        def is_clearly_better(trial: FrozenTrial) -> bool:
            gains = errors(first) - errors(trial)
            return any(gains.mean(axis=1) > _CLEARLY * gains.std(axis=1) / math.sqrt(len(truth)))

        better = [trial for trial in ranking if trial.values[0] > first.values[0]]
        leading = [*filter(is_clearly_better, better), first, *better]
        return list(islice(cycle(best_distinct(leading, self._ensemble)), self._ensemble))

    def run(self, trials: Sequence[FrozenTrial]) -> tuple[Classifier, TestResult]:
        """The trials' model, and how it does on the test cases."""
        objective = self._objective
        objective.forget_scaled_cases()
        blend, kernel_path = Blend(), None
        if self._blended:
            task = partial(_calibrated, objective, trials, self._kernel_path)
            ((blend, kernel_path),) = self._pool.run([task])
        configurations = list(map(objective.configuration, trials))
        settings = {name: getattr(objective.settings, name) for name in _KEPT_SETTINGS}
        tuned = Tuned(objective.recipe_name, settings, configurations, len(objective.cases), blend)
        cases, classes, engine = objective.cases, objective.classes, objective.settings.engine
        scaler = cases.scaler(settings["scaling"])
        models = [
            Classifier(networks, kernel_path, tuned, scaler, classes, self._reading, self._form)
            for networks in _networks(tuned, cases, engine, self._pool, self._seeds)
        ]
        return models[0], TestResult() if self._test is None else self._tested(models, self._test)

    def _tested(self, models: Sequence[Classifier], test: Sequences) -> TestResult:
        cases = self._objective.cases
        # A class that only the test data has can never be predicted, and counts against the score.
        labels = pd.Index(self._objective.classes).append(pd.Index(test.labels)).unique()
        truth = labels.get_indexer(test.labels)
        matrix = partial(confusion, truth, classes=len(labels))
        simple = {"majority": np.full(len(test), np.bincount(cases.labels).argmax())}
        simple |= {name: p for name, run in self._baselines.items() if (p := run()) is not None}
        predictions = [model.probabilities(test).argmax(axis=1) for model in models]
        matrices = list(map(matrix, predictions))
        runs = pd.DataFrame(map(scores, matrices))
        metric = name if (name := self._objective.metric.name) in runs else "accuracy"
        block = blocks(len(test), in_time=test.ordered, groups=test.groups)
        by_block = partial(tallies, truth, classes=len(labels), block=block)
        spread = SeedScores(n=self._seeds, mean=runs.mean().to_dict(), std=runs.std().to_dict())
        count, remarks = _baselines.minirocket_cases(cases, test), []
        if self._baselines and count < len(cases):
            fate = f"learned from {count:,} of the cases" if count else "was left out"
            remarks = [f"To keep it to a few seconds, the minirocket baseline {fate}."]
        return TestResult(
            test=scores(matrices[0]),
            baselines={name: scores(matrix(predicted)) for name, predicted in simple.items()},
            remarks=remarks,
            confusion={"labels": list(map(str, labels)), "counts": matrices[0].tolist()},
            test_seeds=spread if self._seeds > 1 else None,
            uncertainty=uncertainty(
                metric,
                -1,
                lambda counts: scores_of_tallies(counts)[metric],
                by_block(predictions[0]),
                {name: by_block(predicted) for name, predicted in simple.items()},
            ),
        )


def _calibrated(
    objective: LSTMObjective, trials: Sequence[FrozenTrial], with_kernel_path: bool
) -> tuple[Blend, Trained | None]:
    """The blend that suits the validation cases and, if it helps, the final kernel path."""
    vote = np.mean([np.exp(objective.held_out_predictions(trial)) for trial in trials], axis=0)
    if not with_kernel_path:
        return Blend.fit(objective.held_out_labels, vote, None), None
    training = TrainingSet.of(objective.cases, len(objective.classes), objective.settings)
    path = KernelPath(training, objective.settings.seed)
    held_out = path.held_out_scores(objective.kept_splits)
    blend = Blend.fit(objective.held_out_labels, vote, held_out)
    return blend, path.fitted() if blend.kernel_path else None


def _training_set(tuned: Tuned, cases: Sequences, engine: str) -> TrainingSet:
    settings = LSTMSettings(**tuned.settings, engine=engine)
    return TrainingSet.of(cases, cases.labels.max() + 1, settings)


def _networks(
    tuned: Tuned, cases: Sequences, engine: str, pool: Pool, seeds: int = 1
) -> list[list[Trained]]:
    """An ensemble for each seed."""
    count = len(tuned.configurations)
    tasks = [
        partial(_network, tuned, params, cases, engine, seed + _MEMBER_SEEDS * member)
        for seed in range(seeds)
        for member, params in enumerate(tuned.configurations)
    ]
    trained = pool.run(tasks)
    return [trained[first : first + count] for first in range(0, len(trained), count)]


def _network(tuned: Tuned, params: Params, cases: Sequences, engine: str, offset: int) -> Trained:
    recipe = recipe_for(tuned.recipe, cases)
    if isinstance(recipe, Convolutional):
        # The length of training was tuned relative to what is usual for so many cases.
        usual = Convolutional(tuned.cases, cases.channels).epochs
        params = {**params, "epochs": math.ceil(params["epochs"] * recipe.epochs / usual)}
    training = _training_set(tuned, cases, engine)
    trained = recipe.train(params, training, tuned.settings["seed"] + offset)
    if not all(np.isfinite(w).all() for w in trained.weights.values()):
        raise ValueError("The final training diverged; lower the range of learning_rate.")
    return trained


def refitted(
    old: Classifier, data: Recordings, classes: np.ndarray, engine: str, pool: Pool
) -> Classifier:
    """The same model, trained on other cases, whose labels are places in `classes`."""
    assert old.tuned
    (networks,) = _networks(old.tuned, data.cases, engine, pool)
    training = _training_set(old.tuned, data.cases, engine)
    path = old.kernel_path and KernelPath(training, old.tuned.settings["seed"]).fitted()
    return Classifier(networks, path, old.tuned, training.scaler, classes, data.settings, data.form)
