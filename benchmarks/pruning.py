"""Samplers with pruners, by the steps that they spend. Writes the docs' tables and plot."""

from __future__ import annotations

from functools import partial
from pathlib import Path

import numpy as np
import optuna

import optuna_whale
from benchmarks import pages
from benchmarks.samplers.trainings import CurveProblem, load_curve_problems, search

SAMPLERS = {
    "ours": optuna_whale.GSWhaleSampler,
    "tpe": optuna.samplers.TPESampler,
    "gp": optuna.samplers.GPSampler,
}
PRUNERS = {
    "whale": optuna_whale.WhalePruner,
    "median": optuna.pruners.MedianPruner,
    "hyperband": optuna.pruners.HyperbandPruner,
    "none": optuna.pruners.NopPruner,
}
SUITES = ("lcbench", "boosting", "network", "folds")
SEEDS, TRAININGS = 10, 30


class Bench:
    def __init__(self, data_dir: Path, cache: Path, peer_cache: Path) -> None:
        self.problems = load_curve_problems(data_dir, peer_cache / "curves")
        self.cache, self.peer_cache = cache, peer_cache / f"optuna-{optuna.__version__}"

    def curves(
        self, pairing: str, problem: CurveProblem, seeds: int = SEEDS, trainings: int = TRAININGS
    ) -> np.ndarray:
        """By (seed, training). `pairing` is a sampler and a pruner, as in "tpe+median"."""
        sampler, pruner = pairing.split("+")
        cache = self.cache if sampler == "ours" or pruner == "whale" else self.peer_cache

        def run(seed: int) -> list[float]:
            # Hyperband deals trials into its brackets by the study's name.
            study = optuna.create_study(
                sampler=SAMPLERS[sampler](seed=seed), pruner=PRUNERS[pruner](), study_name=str(seed)
            )
            return search(problem, study, trainings).tolist()

        folder = cache / pairing / f"{problem.suite}-{problem.name}-{trainings}"
        return np.array([pages.cached(folder / f"{s}.json", partial(run, s)) for s in range(seeds)])

    def target(self, problem: CurveProblem) -> np.ndarray:
        return self.curves("tpe+none", problem, 20, 100)
