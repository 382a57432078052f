"""Fine-tuning. Each optimiser yields the weights after each round; stopping is shared."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import count, islice

import numpy as np
from scipy.linalg import LinAlgError, cho_factor, cho_solve

from optuna_whale.elman._network import Network

MOST_ROUNDS = 60
STOP_AFTER = 10
# A Levenberg-Marquardt round costs about rows × weights²; above this Adam is the quicker.
_LARGEST_LM_ROUND = 2e7
# Adam's batch: lanes of consecutive steps, through which the gradient flows back.
_LANES, _STRETCH = 16, 12
_RATE = 0.008


@dataclass(frozen=True)
class Task:
    """What a network is to learn.

    Attributes:
        weight: How much each step's error counts; 0 where there is no target.
        levels: The quantiles to learn by pinball loss, or None for squared error.
        overlap: How many rows tell as much as one that is independent of the others.
    """

    x: np.ndarray
    y: np.ndarray
    weight: np.ndarray
    levels: np.ndarray | None = None
    overlap: float = 1.0

    def __getitem__(self, steps: slice | np.ndarray) -> Task:
        return Task(self.x[steps], self.y[steps], self.weight[steps], self.levels, self.overlap)

    def losses(self, outputs: np.ndarray) -> np.ndarray:
        """The mean loss of each column of `outputs`."""
        error = outputs - self.y[:, None]
        each = error**2 if self.levels is None else 2 * error * ((error > 0) - self.levels)
        return self.weight @ each / (self.weight.sum() or 1)

    def slope(self, steps: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
        y, weight = self.y[steps, None], self.weight[steps, None] * (2 / len(steps))
        if (levels := self.levels) is None:
            return lambda outputs: weight * (outputs - y)
        return lambda outputs: weight * ((outputs > y) - levels)


def levenberg_marquardt(
    network: Network, vector: np.ndarray, task: Task, decay: float
) -> Iterator[np.ndarray]:
    """Minimises the sum of squared errors plus decay × the sum of squared weights."""
    root, damping = np.sqrt(task.weight), 0.1 * task.weight.sum()
    decay, task = decay * task.overlap, replace(task, x=task.x.astype(float))

    def cost(v: np.ndarray) -> tuple[float, np.ndarray]:
        residual = root * (network.forward(v, task.x)[:, 0] - task.y)
        return residual @ residual + decay * v @ v, residual

    lowest, residual = cost(vector)
    while True:
        jacobian = network.jacobian(vector, task.x) * root[:, None]
        curvature, gradient = jacobian.T @ jacobian, jacobian.T @ residual + decay * vector
        while True:
            if not damping < 1e12:
                return
            try:
                damped = curvature + (decay + damping) * np.eye(len(vector))
                factor = cho_factor(damped, check_finite=False)
                tried = vector - cho_solve(factor, gradient, check_finite=False)
                if (outcome := cost(tried))[0] < lowest:
                    break
            except LinAlgError:
                pass
            damping *= 4
        vector, (lowest, residual), damping = tried, outcome, max(damping / 3, 1e-9)
        yield vector


def adam(
    network: Network, vector: np.ndarray, task: Task, decay: float, seed: int
) -> Iterator[np.ndarray]:
    """The same objective, by truncated backpropagation. Yields a running mean of the weights."""
    rng, steps = np.random.default_rng(seed), len(task.y)
    stretch = min(_STRETCH, steps)
    updates = int(np.clip(steps / task.overlap // (_LANES * stretch), 15, 200))
    shrink, memory = 2 * decay * task.overlap / task.weight.sum(), 1 - 1 / updates
    # Each stretch starts from the state that was last computed just before it.
    before = np.zeros((steps + 1, network.hidden))
    m, v, mean = np.zeros_like(vector), np.zeros_like(vector), np.zeros_like(vector)
    for t in count(1):
        firsts = rng.integers(1 - stretch, steps, size=_LANES).clip(0, steps - stretch)
        rows = firsts + np.arange(stretch)[:, None]
        g, before[rows + 1] = network.gradient(
            vector, task.x[rows].astype(float), before[firsts], task.slope(rows.ravel())
        )
        g += shrink * vector
        m, v = 0.9 * m + 0.1 * g, 0.99 * v + 0.01 * g * g
        vector = vector - _RATE * np.sqrt(1 - 0.99**t) / (1 - 0.9**t) * m / (np.sqrt(v) + 1e-8)
        mean = memory * mean + (1 - memory) * vector
        if t % updates == 0:
            yield mean / (1 - memory**t)


def choose_optimizer(choice: str | None, network: Network, task: Task) -> str:
    if choice != "auto":
        return str(choice)
    small = len(task.y) * network.size**2 <= _LARGEST_LM_ROUND
    return "lm" if small and task.levels is None else "adam"


def rounds(
    optimizer: str, network: Network, vector: np.ndarray, task: Task, decay: float, seed: int
) -> Iterator[np.ndarray]:
    if optimizer == "lm":
        return levenberg_marquardt(network, vector, task, decay)
    return adam(network, vector, task, decay, seed)


def after_rounds(tuning: Iterator[np.ndarray], start: np.ndarray, count: int) -> np.ndarray:
    return [start, *islice(tuning, count)][-1]


def until_stale(
    tuning: Iterator[np.ndarray], start: np.ndarray, judge: Callable[[np.ndarray], float]
) -> tuple[np.ndarray, list[float]]:
    """The weights that `judge` liked best, and its verdicts up to them, from the start's on."""
    best, verdicts, kept = start, [judge(start)], 1
    for vector in islice(tuning, MOST_ROUNDS):
        verdicts.append(judge(vector))
        if verdicts[-1] < verdicts[kept - 1]:
            best, kept = vector, len(verdicts)
        elif len(verdicts) - kept == STOP_AFTER:
            break
    return best, verdicts[:kept]
