"""Our samplers beside Optuna's, in real studies. Writes the docs' tables and plots."""

from __future__ import annotations

import gc
from functools import partial
from pathlib import Path
from unittest import mock

import numpy as np
import optuna

from benchmarks import pages
from benchmarks.samplers.measures import Pair, hypervolumes, match, shown, win_rate, with_interval
from benchmarks.samplers.problems import Problem, load_problems
from benchmarks.samplers.studies import Budget, Runs, measure, run_parts
from optuna_whale import GSWhaleSampler, WhaleSampler
from optuna_whale._samplers import pod
from optuna_whale._swarm.starts import FirstDesign

SUITES = ("tables", "noisy", "lcbench", "bbob", "conditional")
CONTENDERS = {
    "gswhale": GSWhaleSampler,
    "whale": WhaleSampler,
    "gswhale-swarm": partial(GSWhaleSampler, mode="swarm"),
    "whale-swarm": partial(WhaleSampler, mode="swarm"),
    "gswhale-classic": partial(GSWhaleSampler, mode="classic"),
    "whale-classic": partial(WhaleSampler, mode="classic"),
    "tpe": optuna.samplers.TPESampler,
    "gp": optuna.samplers.GPSampler,
    "cmaes": optuna.samplers.CmaEsSampler,
    "random": optuna.samplers.RandomSampler,
}
REMOVALS = {
    "nothing": {},
    "Tent start": {"start": "uniform"},
    "non-linear schedule": {"schedule": "linear"},
    "rank weight": {"rank_weight": False},
    "Lévy flights": {"perturbation": None},
}
# GPSampler takes 15 to 80 times as long per trial as the others. Of ours, the default has the most
# seeds.
SEEDS = {"gp": 3} | {name: 10 for name in CONTENDERS if "whale" in name and name != "gswhale"}
AWKWARD = (
    "penalties",
    "plateaus-huge",
    "plateaus-infinite",
    "plateaus-pruned",
    "wilcoxon",
    "hyperband",
)
NOISY = ("noisy-tables", "noisy-lcbench", "noisy-small")
PEERS = ("tpe", "gp", "cmaes", "random", "nsga2")
LONG = ("slice_localization", "vehicle", "126026", "f3-2d", "f8-5d", "f16-5d", "f21-10d", "f22-5d")


class Bench:
    def __init__(self, data_dir: Path, cache: Path, peer_cache: Path) -> None:
        self.problems, self.cache, self.peer_cache = load_problems(data_dir), cache, peer_cache
        self.single = [p for p in self.problems if p.suite in SUITES]

    def runs(self, name: str, problem: Problem, budget: Budget | None = None, make=None) -> Runs:
        budget = budget or Budget(SEEDS.get(name, Budget.seeds))
        cache = self.peer_cache if name in PEERS else self.cache
        return measure(cache, problem, name, make or CONTENDERS[name], budget)

    def pairs(self, name, problems, budget=None, make=None, against="tpe") -> list[Pair]:
        reference = None if make else budget
        return [
            (self.runs(name, p, budget, make).curves, self.runs(against, p, reference).curves)
            for p in problems
        ]

    def suite(self, name: str, held_out: bool | None = None) -> list[Problem]:
        return [p for p in self.problems if p.suite == name and held_out in (None, p.held_out)]

    def default(self) -> None:
        rows = []
        for suite in SUITES:
            for label, held_out in (("all", None), ("tuned on", False), ("held out", True)):
                problems = self.suite(suite, held_out)
                pairs = self.pairs("gswhale", problems)
                rows.append(
                    {
                        "Suite": suite if held_out is None else "",
                        "Problems": f"{len(problems)} {label}",
                        "Trials to match": with_interval(match, pairs),
                        **{f"Win at {n}": shown(win_rate(pairs, n)) for n in (30, 64)},
                        "Win at 100": with_interval(win_rate, pairs),
                        "Win against GP": with_interval(
                            win_rate, self.pairs("gswhale", problems, against="gp")
                        ),
                    }
                )
        pages.publish("default", rows)

    def peers(self) -> None:
        matches, wins = [], []
        for name in CONTENDERS:
            pairs = {suite: self.pairs(name, self.suite(suite)) for suite in SUITES}
            spent = np.mean([self.runs(name, p).seconds.mean() for p in self.single])
            matches.append(
                {
                    "Sampler": name,
                    **{s: with_interval(match, pairs[s]) for s in SUITES},
                    "CPU ms per trial": f"{1e3 * spent:.1f}",
                }
            )
            wins.append({"Sampler": name})
            for suite in SUITES:
                early = " / ".join(shown(win_rate(pairs[suite], n)) for n in (30, 64))
                wins[-1][suite] = f"{early} / {with_interval(win_rate, pairs[suite])}"
        pages.publish("peers-match", matches)
        pages.publish("peers-win", wins)
        shown_names = (
            "gswhale",
            "tpe",
            "gp",
            "cmaes",
            "gswhale-swarm",
            "gswhale-classic",
            "random",
        )
        panels = {
            suite: {
                name: np.vstack([self._regret(name, p) for p in self.suite(suite)])
                for name in shown_names
            }
            for suite in SUITES
        }
        pages.draw_curves("samplers.png", panels, "trial", "regret", log=True)

    def _regret(self, name: str, problem: Problem) -> np.ndarray:
        """The gap to the best value that any run found, over a random trial's median gap."""
        best = min(self.runs(other, problem).curves.min() for other in CONTENDERS)
        usual = np.median(self.runs("random", problem).values)
        return np.maximum((self.runs(name, problem).curves - best) / (usual - best), 1e-5)

    def ablation(self) -> None:
        problems, budget, rows = [p for p in self.single if p.suite != "noisy"][::3], Budget(5), []
        removals = REMOVALS | {"the moves (uniform candidates)": {"candidates": "uniform"}}
        for removed, options in removals.items():
            rows.append({"Removed": removed})
            for mode, column in (("guided", "With the model"), ("swarm", "Without it")):
                if mode == "guided" or "candidates" not in options:
                    name = "-".join(["gswhale", *[mode] * (mode != "guided"), *options])
                    pairs = self.pairs(
                        name, problems, budget, partial(GSWhaleSampler, mode=mode, **options)
                    )
                    rows[-1][column] = with_interval(win_rate, pairs)
        with mock.patch.object(
            pod, "FirstDesign", lambda *given, centred: FirstDesign(*given, False)
        ):
            pairs = self.pairs("gswhale-no-centre", problems, budget, GSWhaleSampler)
        rows.append(
            {"Removed": "the centre trial", "With the model": with_interval(win_rate, pairs)}
        )
        pages.publish("ablation", rows)

    def _row(self, suite: str) -> dict[str, str]:
        pairs, held = (self.pairs("gswhale", self.suite(suite, h)) for h in (None, True))
        return {
            "Suite": suite,
            "Problems": str(len(pairs)),
            "Trials to match": with_interval(match, pairs),
            "Win rate": with_interval(win_rate, pairs),
            "Held out": shown(win_rate(held)),
        }

    def awkward(self) -> None:
        pages.publish("awkward", map(self._row, AWKWARD))

    def noise(self) -> None:
        rows = []
        for suite in NOISY:
            ratios = []
            for problem in self.suite(suite):
                ours, tpe = (self.runs(name, problem).values for name in ("gswhale", "tpe"))
                kept, luckiest = ours[:, -1].mean(axis=0) - min(ours.min(), tpe.min())
                ratios.append(kept / luckiest if luckiest else 1)
            rows.append(self._row(suite) | {"Regret over best_trial's": f"{np.median(ratios):.2f}"})
        pages.publish("noise", rows)

    def regimes(self) -> None:
        long = [p for p in self.single if p.name in LONG and p.suite != "noisy"]
        cases = {
            "1,000 trials": (long, Budget(seeds=5, trials=1000)),
            "8 trials in flight": (self.single[::5], Budget(in_flight=8)),
            "Constrained": (self.suite("constrained"), Budget()),
        }
        rows = []
        for label, (problems, budget) in cases.items():
            pairs = self.pairs("gswhale", problems, budget)
            held = [pair for pair, p in zip(pairs, problems, strict=True) if p.held_out]
            rows.append(
                {
                    "Study": label,
                    "Problems × seeds": f"{len(problems)} × {budget.seeds}",
                    "Trials to match": with_interval(match, pairs),
                    "Win rate": with_interval(win_rate, pairs),
                    "Held out": shown(win_rate(held)),
                    "Worst problem": shown(min(win_rate([pair]) for pair in pairs)),
                }
            )
        pages.publish("regimes", rows)

    def fronts(self) -> None:
        makers = {n: CONTENDERS[n] for n in ("gswhale", "gswhale-swarm", "tpe", "random")}
        makers["nsga2"], rows = optuna.samplers.NSGAIISampler, []
        for p in [*self.suite("two-objective"), *self.suite("three-objective")]:
            uniform = self.runs("random", p).values
            volumes = {
                n: hypervolumes(self.runs(n, p, make=m).values, uniform) for n, m in makers.items()
            }
            rows.append(
                {"Problem": p.name + " (held out)" * p.held_out, "Objectives": p.n_objectives}
                | {
                    n: f"{v.mean():.3f} ± {v.std(ddof=1) / len(v) ** 0.5:.3f}"
                    for n, v in volumes.items()
                }
            )
        pages.publish("fronts", rows)


if __name__ == "__main__":
    given = pages.arguments(
        __doc__,
        ["default", "awkward", "noise", "regimes", "fronts", "peers", "ablation"],
        packages=["_model", "_swarm", "_samplers"],
    )
    # The tables are millions of small objects, which the collector would keep walking.
    gc.set_threshold(50_000)
    bench = Bench(given.data_dir, given.cache, given.peer_cache / f"optuna-{optuna.__version__}")
    run_parts(bench, given.only)
