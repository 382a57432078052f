"""Runs one sampler on one problem over several seeds, keeping each finished run on disk."""

from __future__ import annotations

import time
import warnings
from collections import deque
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import optuna
from optuna.trial import TrialState
from threadpoolctl import threadpool_limits

from benchmarks.samplers.problems import Problem
from optuna_whale import recommend

_RECOMMEND_EVERY = 5
SamplerFactory = Callable[..., optuna.samplers.BaseSampler]


@dataclass(frozen=True)
class Budget:
    seeds: int = 20
    trials: int = 100
    in_flight: int = 1


@dataclass(frozen=True)
class Runs:
    """`values` is (seed, trial, objective), infinite where a trial was infeasible or pruned.

    If `by_truth`, its columns are the true values of the trial to keep so far, and of `best_trial`.
    """

    values: np.ndarray
    seconds: np.ndarray
    by_truth: bool = False

    @property
    def curves(self) -> np.ndarray:
        if self.by_truth:
            return self.values[..., 0]
        return np.minimum.accumulate(self.values[..., 0], axis=1)


def run_parts(bench: object, parts: Iterable[str]) -> None:
    """Calls these methods of a benchmark, quietly and on one thread."""
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    warnings.simplefilter("ignore")
    with threadpool_limits(1):
        for part in parts:
            getattr(bench, part)()


def run_study(problem: Problem, factory: SamplerFactory, seed: int, budget: Budget) -> np.ndarray:
    """One row per trial: its values, then the CPU seconds that it took."""
    study = optuna.create_study(
        directions=["minimize"] * problem.n_objectives,
        sampler=factory(seed=seed),
        pruner=problem.pruner(),
        # Hyperband deals trials into its brackets by the study's name.
        study_name=str(seed),
    )
    noise, kept = np.random.default_rng(seed), None
    ours = type(study.sampler).__module__.startswith("optuna_whale")
    running: deque[tuple[optuna.Trial, np.ndarray | None]] = deque()
    rows = np.empty((budget.trials, problem.n_objectives + problem.by_truth + 1))
    for row in rows:
        start = time.process_time()
        trial = study.ask()
        try:
            values = np.atleast_1d(problem.objective(trial, noise))
        except optuna.TrialPruned:
            values = None
        running.append((trial, values))
        if len(running) == budget.in_flight:
            oldest, told = running.popleft()
            study.tell(oldest, *((None, TrialState.PRUNED) if told is None else (told.tolist(),)))
        row[-1] = time.process_time() - start
        usable = values is not None and all(c <= 0 for c in trial.constraints.values())
        row[:-1] = values if usable else np.inf
        if problem.by_truth:
            if not ours or kept is None or (trial.number + 1) % _RECOMMEND_EVERY == 0:
                kept = recommend(study) if ours else study.best_trial
            row[:2] = kept.user_attrs["truth"], study.best_trial.user_attrs["truth"]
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
    return Runs(rows[..., :-1], rows[..., -1], problem.by_truth)
