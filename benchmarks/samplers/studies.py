"""Runs one sampler on one problem over several seeds, keeping each finished run on disk."""

from __future__ import annotations

import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import optuna

from benchmarks.samplers.problems import Problem

SamplerFactory = Callable[..., optuna.samplers.BaseSampler]


@dataclass(frozen=True)
class Budget:
    seeds: int = 20
    trials: int = 100
    in_flight: int = 1


@dataclass(frozen=True)
class Runs:
    """`values` is (seed, trial, objective), infinite where a trial was infeasible."""

    values: np.ndarray
    seconds: np.ndarray

    @property
    def curves(self) -> np.ndarray:
        return np.minimum.accumulate(self.values[..., 0], axis=1)


def run_study(problem: Problem, factory: SamplerFactory, seed: int, budget: Budget) -> np.ndarray:
    """One row per trial: its values, then the CPU seconds that it took."""
    study = optuna.create_study(
        directions=["minimize"] * problem.n_objectives, sampler=factory(seed=seed)
    )
    noise = np.random.default_rng(seed)
    running: deque[tuple[optuna.Trial, np.ndarray]] = deque()
    rows = np.empty((budget.trials, problem.n_objectives + 1))
    for row in rows:
        start = time.process_time()
        trial = study.ask()
        values = np.atleast_1d(problem.objective(trial, noise))
        running.append((trial, values))
        if len(running) == budget.in_flight:
            oldest, told = running.popleft()
            study.tell(oldest, told.tolist())
        row[-1] = time.process_time() - start
        row[:-1] = values if all(c <= 0 for c in trial.constraints.values()) else np.inf
    return rows


def measure(cache: Path, problem: Problem, name: str, make: SamplerFactory, budget: Budget) -> Runs:
    """The runs of seeds 0 to `budget.seeds`; only those missing from `cache` are run."""
    path = cache / name / f"{problem.suite}-{problem.name}-{budget.trials}x{budget.in_flight}.npy"
    done = list(np.load(path)) if path.exists() else []
    if len(done) < budget.seeds:
        done += [run_study(problem, make, seed, budget) for seed in range(len(done), budget.seeds)]
        path.parent.mkdir(parents=True, exist_ok=True)
        np.save(path.with_suffix(".part.npy"), done)
        path.with_suffix(".part.npy").replace(path)
    rows = np.array(done[: budget.seeds])
    return Runs(rows[..., :-1], rows[..., -1])
