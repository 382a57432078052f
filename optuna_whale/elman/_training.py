"""One network's training: a swarm picks its first weights, and gradients tune them."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from optuna_whale._swarm.minimize import minimize
from optuna_whale.elman import _tuning
from optuna_whale.elman._network import Network
from optuna_whale.elman._scores import fitness
from optuna_whale.elman._training_set import TrainingSet
from optuna_whale.elman._tuning import Task

# The default recipe's swarm sees only the latest rows, which keeps its cost fixed.
_SWARM_ROWS = 2000
# The mean and deviation of a network's best share. They are low, since its round and its trial are
# picked on the very rows that estimate the share, and lowest where the rows of many leads overlap.
_PRIOR_OF_ONE_LEAD, _PRIOR_OF_MANY = (0.5, 0.2), (0.2, 0.15)


@dataclass(frozen=True)
class Tuned:
    """What a trial has found, and all that it takes to train its network on other rows.

    Attributes:
        share: The network's weight beside the forest, as far as the validation rows bore it out.
        start: The first weights, if the study searched for them.
    """

    structure: dict[str, Any]
    seed: int
    optimizer: str
    rounds: int
    share: float
    start: list[float] | None = None


@dataclass(frozen=True)
class Member:
    """`tuned` is None in a model of format 1."""

    network: Network
    lags: int
    vector: np.ndarray
    tuned: Tuned | None

    @classmethod
    def train(cls, tuned: Tuned, data: TrainingSet) -> Member:
        training = Training(data, tuned.structure, tuned.seed)
        training.optimizer, vector = tuned.optimizer, np.zeros(training.network.size)
        if tuned.share:
            start = training.swarm().x if tuned.start is None else np.array(tuned.start)
            vector = training.tuned(start, tuned.rounds).copy()
        weights = training.network.unpack(vector)
        weights.V[:] *= tuned.share
        weights.c[:] *= tuned.share
        return cls(training.network, tuned.structure["lags"], vector, tuned)


class Training:
    """A structure, ready to be trained."""

    def __init__(self, data: TrainingSet, structure: dict[str, Any], seed: int) -> None:
        self._data, self._structure, self._seed = data, structure, seed
        self.task = data.task(structure["lags"])
        self.network = Network(
            self.task.x.shape[1], structure["hidden"], str(data.settings.context)
        )
        self.optimizer = _tuning.choose_optimizer(data.settings.optimizer, self.network, self.task)

    def swarm(self, algorithm: str = "gswoa") -> Any:
        """The result of `minimize` over the first weights, by training loss."""
        settings, bound = self._data.settings, self._structure["bound"]
        published = settings.recipe == "published"
        task = self.task if published else self.task[-_SWARM_ROWS:]
        x = task.x.astype(float)

        def losses(pod: np.ndarray) -> np.ndarray:
            if settings.polish_rounds:
                pod = np.array([self.tuned(whale, settings.polish_rounds, task) for whale in pod])
            return task.losses(self.network.forward_pod(pod, x))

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

    def validated(
        self, start: np.ndarray, report: Callable[[int, float], None] = lambda *_: None
    ) -> tuple[np.ndarray, list[float], Tuned]:
        """Tune until the validation rows stop gaining; returns the weights and the scores so far.

        `report` is told each round and the best score up to it.
        """
        held, metric = self._data.validation, self._data.settings.metric
        assert held is not None
        x, rival = held.design.inputs(self._structure["lags"]), self._data.rival
        prior = _PRIOR_OF_MANY if len(self._data.pipeline.spec.leads) > 1 else _PRIOR_OF_ONE_LEAD
        scores: list[float] = []
        shares: list[float] = []

        def judge(vector: np.ndarray) -> float:
            output, share = self.network.forward(vector, x, held.fresh)[:, 0], 1.0
            if rival is not None:
                best, variance = held.best_share(rival, output)
                output = rival + np.clip(best, 0, 1) * (output - rival)
                share = self._data.believed(best, variance, *prior)
            forecast = held.design.forecast(output[:, None])[:, 0]
            scores.append(fitness(metric, held.truth / held.sizes, forecast / held.sizes))
            shares.append(share)
            report(len(scores) - 1, min(scores))
            return scores[-1]

        vector, curve = _tuning.until_stale(self._rounds(start, self.task), start, judge)
        rounds = len(curve) - 1
        return (
            vector,
            curve,
            Tuned(self._structure, self._seed, self.optimizer, rounds, shares[rounds]),
        )
