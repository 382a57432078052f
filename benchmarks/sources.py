"""What source studies save, and what they cost. Writes the docs' tables."""

from __future__ import annotations

import time
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path

import numpy as np
import optuna
from optuna import Study, Trial
from optuna.trial import FixedTrial

from benchmarks import pages
from benchmarks.samplers.measures import Pair, counted, match, shown, win_rate, with_interval
from benchmarks.samplers.problems import Problem, load_problems
from benchmarks.samplers.studies import Budget, measure, run_parts
from optuna_whale import GSWhaleSampler, trial_position
from optuna_whale._samplers.space import Space

BUDGET = Budget(seeds=8, trials=50)
CASES = (
    "none",
    "five other tasks",
    "one other task",
    "the same task, drifted",
    "unrelated",
    "reversed",
)
# Each parameter's effect moves by about this share of its range.
DRIFT = 0.05
Objective = Callable[[Trial], float]


def _study(objective: Objective, trials: int, seed: int) -> Study:
    """Even seeds have sources by our sampler, and odd seeds by TPE."""
    sampler = optuna.samplers.TPESampler if seed % 2 else GSWhaleSampler
    study = optuna.create_study(sampler=sampler(seed=1000 + seed))
    study.optimize(objective, trials)
    return study


def _plain(problem: Problem) -> Objective:
    return lambda trial: problem.objective(trial, None)


def _drifted(problem: Problem, seed: int, trial: Trial) -> float:
    problem.objective(trial, None)
    space = Space(trial.distributions)
    shift = np.random.default_rng(seed).normal(0, DRIFT, len(space.names))
    moved = space.decode(space.encode(trial.params) + shift * ~space.grid.categorical)
    return 3 * problem.objective(FixedTrial(moved), None) + 100


def _unrelated(problem: Problem, seed: int, trial: Trial) -> float:
    problem.objective(trial, None)
    position = np.array(list(trial_position(trial).values()))
    return float(np.sum((position - np.random.default_rng(seed).random(len(position))) ** 2))


@cache
def _other_task(problem: Problem, trials: int, seed: int) -> Study:
    return _study(_plain(problem), trials, seed)


class Bench:
    def __init__(self, data_dir: Path, cache: Path, peer_cache: Path) -> None:
        problems = load_problems(data_dir)
        self.cache, self.peer_cache = cache, peer_cache / f"optuna-{optuna.__version__}"
        # The eight HPOBench tables share one space.
        self.suites = {
            "lcbench": [p for p in problems if p.suite == "lcbench"][:12],
            "tables": [p for p in problems if p.suite == "tables"][4:12],
        }

    def others(self, problem: Problem, count: int, seed: int) -> list[Study]:
        rest = [p for p in self.suites[problem.suite] if p is not problem]
        picks = np.random.default_rng(seed).permutation(len(rest))[:count]
        return [_other_task(rest[i], 40, seed % 4) for i in picks]

    def sources(self, case: str, problem: Problem, seed: int) -> list[Study]:
        def reverse(trial: Trial) -> float:
            return -problem.objective(trial, None)

        makers: dict[str, Callable[[], list[Study]]] = {
            "none": list,
            "five other tasks": partial(self.others, problem, 5, seed),
            "one other task": partial(self.others, problem, 1, seed),
            "the same task, drifted": lambda: [_study(partial(_drifted, problem, seed), 100, seed)],
            "unrelated": lambda: [_study(partial(_unrelated, problem, seed), 40, seed)],
            "reversed": lambda: [_study(reverse, 40, seed)],
        }
        return makers[case]()

    def pair(self, case: str, problem: Problem, budget: Budget = BUDGET) -> Pair:
        def make(seed: int) -> GSWhaleSampler:
            return GSWhaleSampler(seed=seed, source_studies=self.sources(case, problem, seed))

        tpe = measure(self.peer_cache, problem, "tpe", optuna.samplers.TPESampler, Budget())
        return measure(self.cache, problem, f"sources {case}", make, budget).curves, tpe.curves

    def trials(self) -> None:
        rows = []
        for case in CASES:
            rows.append({"Sources": case})
            for suite, problems in self.suites.items():
                pairs = [self.pair(case, problem) for problem in problems]
                rows[-1][suite] = with_interval(match, pairs)
                if suite == "lcbench":
                    held = [pair for pair, p in zip(pairs, problems, strict=True) if p.held_out]
                    rows[-1]["lcbench, held out"] = counted(match(held))
            cold = [
                (self.pair(case, p)[0], self.pair("none", p)[0])
                for problems in self.suites.values()
                for p in problems
            ]
            rates = " / ".join(shown(win_rate(cold, n)) for n in (10, 25, 50))
            rows[-1]["Win against none at 10 / 25 / 50"] = rates
        pages.publish("sources", rows)

    def cost(self) -> None:
        problems, rows = self.suites["lcbench"], []
        sources = [_other_task(problems[1 + i % 11], 100, 2 * i + 1) for i in range(50)]
        for count in (0, 1, 5, 50):
            spent = np.zeros(2)
            for seed in range(3):
                times = [time.process_time()]
                sampler = GSWhaleSampler(seed=seed, source_studies=sources[:count])
                times.append(time.process_time())
                optuna.create_study(sampler=sampler).optimize(_plain(problems[0]), 100)
                spent += np.diff([*times, time.process_time()]) / 3
            rows.append(
                {
                    "Sources of 100 trials": count,
                    "Reading them, s": f"{spent[0]:.2f}",
                    "CPU ms per trial": f"{10 * spent[1]:.1f}",
                }
            )
        pages.publish("sources-cost", rows)


if __name__ == "__main__":
    given = pages.arguments(__doc__, ["trials", "cost"], packages=["_model", "_swarm", "_samplers"])
    bench = Bench(given.data_dir, given.cache, given.peer_cache)
    run_parts(bench, given.only)
