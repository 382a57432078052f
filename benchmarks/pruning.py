"""Samplers with pruners, by the steps that they spend. Writes the docs' tables and plot."""

from __future__ import annotations

import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import optuna

import optuna_whale
from benchmarks import pages
from benchmarks.samplers.measures import Pair, counted, match, shown, win_rate, with_interval
from benchmarks.samplers.studies import run_parts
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
SUITES = ("lcbench", "boosting", "network", "folds", "lstm")
SEEDS, TRAININGS = 10, 30
#: Each pairing's seeds. GPSampler takes 15 to 80 times as long per trial as the others.
PAIRINGS = {
    "ours+whale": SEEDS,
    "ours+none": SEEDS,
    "ours+median": 5,
    "ours+hyperband": 5,
    "tpe+whale": 5,
    "tpe+median": SEEDS,
    "tpe+hyperband": SEEDS,
    "gp+median": 1,
    "gp+hyperband": 1,
    "gp+none": 2,
}
# With a pruner, 30 trainings take GPSampler minutes a run.
GP_TRAININGS = 10


class Bench:
    def __init__(self, data_dir: Path, cache: Path, peer_cache: Path) -> None:
        self.problems = load_curve_problems(data_dir, peer_cache / "curves")
        self.cache, self.peer_cache = cache, peer_cache / f"optuna-{optuna.__version__}"

    def curves(
        self, pairing: str, problem: CurveProblem, seeds: int = 0, trainings: int = TRAININGS
    ) -> np.ndarray:
        """By (seed, training). `pairing` is a sampler and a pruner, as in "tpe+median"."""
        (sampler, pruner), seeds = pairing.split("+"), seeds or PAIRINGS.get(pairing, SEEDS)
        if sampler == "gp" and pruner != "none":
            trainings = GP_TRAININGS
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

    def suite(self, *names: str) -> list[CurveProblem]:
        return [problem for problem in self.problems if problem.suite in names]

    def pairs(self, pairing: str, against: str, problems: list[CurveProblem]) -> list[Pair]:
        return [(self.curves(pairing, p), self.curves(against, p)) for p in problems]

    def _to_match(self, pairing: str, problems: list[CurveProblem]) -> list[Pair]:
        return [(self.curves(pairing, p), self.target(p)) for p in problems]

    def _wins(self, pairs: list[Pair], *trainings: int) -> str:
        ran = pairs[0][0].shape[1]
        return " / ".join(shown(win_rate(pairs, n)) if n <= ran else "–" for n in trainings)

    def suites(self) -> None:
        every, rows = self.suite(*SUITES), []
        groups = {name: self.suite(name) for name in SUITES}
        groups |= {"all": every, "held out": [p for p in every if p.held_out]}
        for name, problems in groups.items():
            long = [
                (self.curves("ours+whale", p, 4, 100), self.curves("ours+none", p, SEEDS, 100))
                for p in problems
            ]
            rows.append(
                {
                    "Curves": f"{name} ({len(problems)})",
                    "Trainings to match": with_interval(
                        match, self._to_match("ours+whale", problems)
                    ),
                    "Without a pruner": counted(
                        match(
                            [
                                (none, self.target(p))
                                for (_, none), p in zip(long, problems, strict=True)
                            ]
                        )
                    ),
                    "Win against TPE with Hyperband at 10 / 30": self._wins(
                        self.pairs("ours+whale", "tpe+hyperband", problems), 10, 30
                    ),
                    "Win against no pruner at 10 / 20 / 50 / 100": self._wins(
                        long, 10, 20, 50, 100
                    ),
                }
            )
        pages.publish("pruning", rows)

    def misleading(self) -> None:
        rows = []
        for name in ("uninformative", "misleading"):
            problems = self.suite(name)
            # The reports are changed, and the final values are lcbench's.
            targets = [self.target(p) for p in self.suite("lcbench")[: len(problems)]]
            rows.append({"Reports": name})
            for pairing in ("ours+none", "ours+whale", "ours+median"):
                curves = [self.curves(pairing, p, SEEDS, 40) for p in problems]
                matched = [match([pair]) for pair in zip(curves, targets, strict=True)]
                rows[-1][pairing] = ", ".join(map(counted, matched))
            pairs = [
                tuple(self.curves(n, p, SEEDS, 40) for n in ("ours+whale", "ours+none"))
                for p in problems
            ]
            rows[-1]["Win against no pruner at 10 / 20 / 40"] = self._wins(pairs, 10, 20, 40)
        pages.publish("pruning-misleading", rows)

    def peers(self) -> None:
        problems, rows = self.suite(*SUITES)[::2], []
        for pairing in PAIRINGS:
            rows.append({"Sampler and pruner": pairing})
            pairs = self._to_match(pairing, problems)
            matched, ran = match(pairs), pairs[0][0].shape[1]
            rows[-1]["Trainings to match"] = counted(matched) if matched <= ran else f"over {ran}"
            for against in ("tpe+median", "tpe+hyperband", "ours+whale"):
                wins = self._wins(self.pairs(pairing, against, problems), 10, 30)
                rows[-1][f"Win against {against} at 10 / 30"] = wins
        pages.publish("pruning-peers", rows)
        self._draw(problems)

    def _draw(self, problems: list[CurveProblem]) -> None:
        """How many of TPE's unpruned trials each result is worth, as the median over problems."""
        import matplotlib.pyplot as plt

        labels = {
            "ours+whale": "GSWhaleSampler, WhalePruner",
            "ours+none": "GSWhaleSampler",
            "gp+none": "GPSampler",
            "tpe+hyperband": "TPESampler, HyperbandPruner",
            "tpe+none": "TPESampler",
        }
        figure, axis = plt.subplots(figsize=(7, 3.6), layout="constrained")
        for pairing, label in labels.items():
            worth = []
            for problem in problems:
                tpe = np.median(self.target(problem), axis=0)
                own = (
                    tpe
                    if pairing == "tpe+none"
                    else np.median(self.curves(pairing, problem), axis=0)
                )
                worth.append(np.minimum((tpe[:, None] > own[:TRAININGS]).sum(axis=0) + 1, 100))
            axis.plot(np.arange(len(worth[0])) + 1, np.median(worth, axis=0), label=label)
        axis.set(
            xlabel="compute spent, in full trainings",
            ylabel="trials that TPE needs for the same result",
        )
        axis.legend(fontsize=8)
        figure.savefig(pages.DOCS / "images" / "compute.png", dpi=100)

    def cost(self) -> None:
        rows = []
        for trials, steps, stored in ((100, 50, False), (100, 50, True), (1000, 1000, False)):
            rows.append(
                {"Trials": trials, "Steps": steps, "Storage": "SQLite" if stored else "memory"}
            )
            for name in ("whale", "median"):
                with tempfile.TemporaryDirectory() as folder:
                    study = optuna.create_study(
                        storage=f"sqlite:///{folder}/study.db" if stored else None,
                        sampler=optuna.samplers.RandomSampler(0),
                        pruner=PRUNERS[name](),
                    )
                    calls: list[float] = []
                    study.optimize(partial(_timed_training, steps, calls), trials)
                rows[-1][f"{name}, µs a call"] = f"{1e6 * np.mean(calls):.0f}"
                rows[-1][f"{name}, ms a trial"] = f"{1e3 * sum(calls) / trials:.1f}"
        pages.publish("pruning-cost", rows)


def _timed_training(steps: int, calls: list[float], trial: optuna.Trial) -> float:
    floor = sum(trial.suggest_float(name, 0, 1) ** 2 for name in "abcde")
    noise = np.random.default_rng(trial.number).normal(0, 0.2, steps)
    for step, loss in enumerate((floor + 5 / np.arange(1, steps + 1) + noise).tolist()):
        trial.report(loss, step)
        start = time.process_time()
        stop = trial.should_prune()
        calls.append(time.process_time() - start)
        if stop:
            raise optuna.TrialPruned
    return loss


if __name__ == "__main__":
    given = pages.arguments(
        __doc__,
        ["suites", "misleading", "peers", "cost"],
        packages=["_model", "_swarm", "_samplers"],
    )
    bench = Bench(given.data_dir, given.cache, given.peer_cache)
    run_parts(bench, given.only)
