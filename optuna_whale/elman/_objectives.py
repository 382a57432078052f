"""The objectives of the two Elman studies."""

from __future__ import annotations

from typing import Any, ClassVar

import numpy as np
import optuna
from optuna.trial import FrozenTrial
from threadpoolctl import threadpool_limits

from optuna_whale._search.identity import describe
from optuna_whale.elman._model import Member
from optuna_whale.elman._network import Network
from optuna_whale.elman._problem import Problem
from optuna_whale.elman._settings import MOST_SEARCHED_WEIGHTS, MOST_WEIGHTS
from optuna_whale.elman._training import Lesson, Training


class _Objective:
    directions = ("minimize",)
    _search: ClassVar[str]
    _most_weights: ClassVar[int]

    def __init__(self, data: Any, y: Any = None, **options: Any) -> None:
        if not isinstance(data, Problem):
            data = Problem.of_options(data, y, options, test_size=0)
        self.settings, layout = data.settings, data.layout
        width = sum(len(kind) if isinstance(kind, list) else 1 for kind in layout.columns.values())
        self.space = self.settings.search_space(
            width + bool(layout.horizon), data.split["train"], fixed=self._search == "weights"
        )
        self.lesson = data.search_lesson(int(self.space["lags"].high))
        design = self.lesson.design
        inputs = design.shared.shape[1] + design.recent.shape[1]
        size = Network(inputs, int(self.space["hidden"].high), str(self.settings.context)).size
        if size > self._most_weights:
            raise ValueError(
                f"The largest network has {size:,} weights, above this search's limit of "
                f"{self._most_weights:,}. Use fewer columns, lags or hidden units."
            )
        known = data.known
        arrays = (known.target, known.times, *layout.column_values(known).values())
        self.identity = describe(self.settings, self.space, *arrays) | {
            "search": self._search,
            "target": str(data.reading.target).casefold(),
            "horizon": layout.horizon,
            "season": layout.season,
            "inputs": list(layout.columns),
            "known_ahead": layout.known_ahead,
        }


class ElmanObjective(_Objective):
    """A trial is a structure: hidden size, lags, weight bound and decay.

    Inside it a swarm picks the first weights and gradients tune them. The value, to be minimised,
    is the error on the validation rows in the target's units.

    Args:
        data: A DataFrame, an array, a file's path or ``"demo:load"``. All of it is used for
            training and validation, so keep test rows out of it.
        y: The target, if it is not a column of ``data``.
        **options: ``target``, ``horizon`` and the other options listed in ``docs/elman.md``.
    """

    _search, _most_weights = "structure", MOST_WEIGHTS

    def __call__(self, trial: optuna.Trial) -> float:
        structure = {name: r.suggest(trial, name) for name, r in self.space.items()}
        with threadpool_limits(1):
            training = Training(self.lesson, structure, self._seed(trial.number))
            curve = training.validated(training.swarm().x)[1]
        trial.set_user_attr("rounds", len(curve) - 1)
        trial.set_user_attr("optimizer", training.optimizer)
        for step, value in enumerate(curve):
            trial.report(value, step)
        return curve[-1]

    def validation_score(self, trial: FrozenTrial) -> float:
        return trial.values[0]

    def _seed(self, number: int) -> int:
        return int(np.random.SeedSequence([self.settings.seed, number]).generate_state(1)[0])

    def refit(self, trial: FrozenTrial, lesson: Lesson) -> Member:
        """The trial's network, trained as long as before on another lesson."""
        training = Training(lesson, trial.params, self._seed(trial.number))
        training.optimizer = trial.user_attrs["optimizer"]
        vector = training.tuned(training.swarm().x, trial.user_attrs["rounds"])
        return Member(training.network, trial.params["lags"], vector)


class ElmanWeightsObjective(_Objective):
    """A trial is one whale: its parameters are the weights, and its value is their training loss.

    It takes the arguments of `ElmanObjective`; ``space`` fixes the structure.
    """

    _search, _most_weights = "weights", MOST_SEARCHED_WEIGHTS

    def __init__(self, data: Any, y: Any = None, **options: Any) -> None:
        super().__init__(data, y, **options)
        self._structure = {name: r.low for name, r in self.space.items()}
        self._training = Training(self.lesson, self._structure, self.settings.seed)
        self._names = [f"w{i:04d}" for i in range(self._training.network.size)]

    def __call__(self, trial: optuna.Trial) -> float:
        bound, task = self._structure["bound"], self._training.task
        vector = np.array([trial.suggest_float(name, -bound, bound) for name in self._names])
        return float(task.losses(self._training.network.forward(vector, task.x))[0])

    def _tuning_curve(self, trial: FrozenTrial) -> tuple[np.ndarray, list[float]]:
        start = np.array([trial.params[name] for name in self._names])
        return start, self._training.validated(start)[1]

    def validation_score(self, trial: FrozenTrial) -> float:
        return self._tuning_curve(trial)[1][-1]

    def refit(self, trial: FrozenTrial, lesson: Lesson) -> Member:
        """The trial's weights, tuned on another lesson for as long as validation advises."""
        start, curve = self._tuning_curve(trial)
        training = Training(lesson, self._structure, self.settings.seed)
        training.optimizer = self._training.optimizer
        return Member(
            training.network, int(self._structure["lags"]), training.tuned(start, len(curve) - 1)
        )
