"""One network's training: a swarm picks its first weights, and gradients tune them."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from optuna_whale._data.series import Series
from optuna_whale._swarm.minimize import minimize
from optuna_whale.elman import _tuning
from optuna_whale.elman._frontend import Design, Frontend
from optuna_whale.elman._layout import Layout
from optuna_whale.elman._network import Network
from optuna_whale.elman._scores import fitness, percentage_weights
from optuna_whale.elman._settings import ElmanSettings
from optuna_whale.elman._tuning import Task

# Steps that a network runs before the first one that counts, to warm its context.
CONTEXT_STEPS = 64
# The default recipe's swarm sees only the latest steps, which keeps its cost fixed.
_SWARM_STEPS = 2000


@dataclass(frozen=True)
class Lesson:
    """A series, of which the steps from `first` to `end` are learned, and any later ones judged."""

    series: Series
    frontend: Frontend
    design: Design
    taught: np.ndarray
    first: int
    end: int
    settings: ElmanSettings

    @classmethod
    def of(
        cls,
        series: Series,
        layout: Layout,
        span: tuple[int, int],
        lags: int,
        power: float,
        settings: ElmanSettings,
    ) -> Lesson:
        first, end = max(span[0], layout.warm_up), span[1]
        taught = ~np.isnan(series.target)
        taught[:first] = taught[end:] = False
        if not taught.any():
            raise ValueError(f"The target is missing in every step from {first} to {end}.")
        frontend, design = Frontend.fit(
            layout,
            series,
            taught,
            lags=lags,
            power=power,
            limit=settings.outlier_limit,
            published=settings.recipe == "published",
        )
        return cls(series, frontend, design, taught, first, end, settings)

    def task(self, x: np.ndarray) -> Task:
        steps, limit = slice(self.first, self.end), self.settings.outlier_limit
        target, weight = self.series.target[steps], self.taught[steps].astype(float)
        y = np.nan_to_num(self.design.wanted(self.series.target)[steps]).clip(-limit, limit)
        if self.settings.metric == "mape" and (percents := percentage_weights(target)).any():
            weight = percents * (weight.sum() / percents.sum())
        median = None if self.settings.metric == "mse" else np.array([0.5])
        return Task(x[steps], y, weight, median)


class Training:
    """A structure, ready to be trained on a lesson."""

    def __init__(self, lesson: Lesson, structure: dict[str, Any], seed: int) -> None:
        self._lesson, self._structure, self._seed = lesson, structure, seed
        self.x = lesson.design.inputs(structure["lags"])
        self.network = Network(self.x.shape[1], structure["hidden"], str(lesson.settings.context))
        self.task = lesson.task(self.x)
        self.optimizer = _tuning.choose_optimizer(
            lesson.settings.optimizer, self.network, self.task
        )

    def swarm(self, algorithm: str = "gswoa") -> Any:
        """The result of `minimize` over the first weights, by training loss."""
        settings, bound = self._lesson.settings, self._structure["bound"]
        published = settings.recipe == "published"
        task = self.task if published else self.task[-_SWARM_STEPS:]

        def losses(pod: np.ndarray) -> np.ndarray:
            if settings.polish_rounds:
                pod = np.array([self.tuned(whale, settings.polish_rounds, task) for whale in pod])
            return task.losses(self.network.forward_pod(pod, task.x))

        return minimize(
            losses,
            [(-bound, bound)] * self.network.size,
            algorithm,
            "classic" if published else "swarm",
            settings.whales or 2,
            settings.generations or 1,
            vectorized=True,
            seed=self._seed,
            active_share=settings.active_share,
        )

    def _rounds(self, start: np.ndarray, task: Task) -> Iterator[np.ndarray]:
        decay = self._structure["decay"]
        return _tuning.rounds(self.optimizer, self.network, start, task, decay, self._seed)

    def tuned(self, start: np.ndarray, rounds: int, task: Task | None = None) -> np.ndarray:
        return _tuning.after_rounds(self._rounds(start, task or self.task), start, rounds)

    def validated(self, start: np.ndarray) -> tuple[np.ndarray, list[float]]:
        """Tune until the later steps stop gaining; returns the weights and the scores so far."""
        lesson = self._lesson
        warm, judged = max(lesson.end - CONTEXT_STEPS, 0), slice(lesson.end, None)

        def judge(vector: np.ndarray) -> float:
            outputs = self.network.forward(vector, self.x[warm:])[lesson.end - warm :]
            forecast = lesson.design.forecast(outputs, judged)[:, 0]
            return fitness(lesson.settings.metric, lesson.series.target[judged], forecast)

        return _tuning.until_stale(self._rounds(start, self.task), start, judge)
