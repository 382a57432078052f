"""Studies that are ordinary in practice and absent from clean benchmarks.

Each problem's layout comes from its number, and never from the run's seed.
"""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np
import optuna
from optuna import Trial


def invalid(how: str) -> float:
    if how == "pruned":
        raise optuna.TrialPruned
    return {"infinite": math.inf, "huge": 1e9, "large": 999.0}[how]


def with_invalid_region(objective: Callable[..., float], how: str, trial: Trial, rng) -> float:
    """Half of the space, where the first parameter lies further up its range than the second."""
    value = objective(trial, rng)
    first, second = list(_shares(trial).values())[:2]
    return invalid(how) if first > second else value


def _shares(trial: Trial) -> dict[str, float]:
    return {
        name: (trial.params[name] - d.low) / (d.high - d.low)
        for name, d in trial.distributions.items()
    }


def ordered_pairs(number: int, how: str, trial: Trial, _: object) -> float:
    """Ten integers, as of a trading rule: two fast windows must be shorter than two slow ones."""
    rng = np.random.default_rng(number)
    best = np.append(np.sort(rng.uniform(5, 95, (2, 2))).ravel(), rng.uniform(5, 95, 6))
    x = np.array([trial.suggest_int(f"p{i}", 1, 100) for i in range(10)])
    if x[0] >= x[1] or x[2] >= x[3]:
        return invalid(how)
    return -float(np.exp(-np.sqrt(np.average((x - best) ** 2, weights=rng.random(10))) / 30))


def plateaus(number: int, how: str, trial: Trial, _: object) -> float:
    """Twenty integers whose effects come in steps, under a budget and an order."""
    rng = np.random.default_rng(number)
    best, weights = rng.integers(2, 18, 20), rng.exponential(1, 20)
    x = np.array([trial.suggest_int(f"p{i:02d}", 0, 19) for i in range(20)])
    if x[:6].sum() > max(best[:6].sum() + 5, 55) or (x[6] - x[7]) * (best[6] - best[7] + 0.5) < 0:
        return invalid(how)
    return float(np.round(weights @ (np.abs(x - best) // 4)))


def instances(number: int, trial: Trial, rng: np.random.Generator) -> float:
    """Thirty test instances in a random order, as `WilcoxonPruner` asks for."""
    own = np.random.default_rng(number)
    best, hardness = own.uniform(-4, 4, 5), own.normal(0, 3, 30)
    loss = sum(abs(trial.suggest_float(f"x{i}", -5, 5) - best[i]) ** 1.5 for i in range(5))
    for instance in rng.permutation(30).tolist():
        trial.report(loss + hardness[instance] + rng.normal(0, 0.3), instance)
        if trial.should_prune():
            raise optuna.TrialPruned
    return float(loss)


def learning_curve(accuracy: Callable[[Trial, np.ndarray], np.ndarray], trial: Trial, _) -> float:
    """lcbench's curves, for `HyperbandPruner`."""
    epochs = np.arange(4, 53, 4)
    for epoch, loss in zip(epochs.tolist(), accuracy(trial, epochs).tolist(), strict=True):
        trial.report(loss, epoch)
        if trial.should_prune():
            raise optuna.TrialPruned
    return loss


def small_and_noisy(number: int, trial: Trial, rng: np.random.Generator) -> float:
    """Few configurations, each as noisy as they are different, as when choosing a prompt."""
    own, shape = np.random.default_rng(number), [(24,), (6, 6), (4, 4, 5)][number % 3]
    picks = tuple(trial.suggest_categorical(f"c{i}", range(n)) for i, n in enumerate(shape))
    effects = sum(own.normal(size=n)[pick] for n, pick in zip(shape, picks, strict=True))
    truth = float(effects / np.sqrt(len(shape)) + own.normal(0, 0.4, shape)[picks])
    trial.set_user_attr("truth", truth)
    return truth + rng.normal()


def with_noise(objective: Callable[..., float], size: float, trial: Trial, rng) -> float:
    trial.set_user_attr("truth", truth := objective(trial, rng))
    return truth + rng.normal(0, size)
