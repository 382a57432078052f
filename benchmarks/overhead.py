"""Time per trial beside TPE and random search, and `minimize` beside mealpy."""

from __future__ import annotations

import tempfile
import time
from functools import partial

import numpy as np
import optuna

from benchmarks import pages
from optuna_whale import GSWhaleSampler, minimize

SAMPLERS = {
    "guided": GSWhaleSampler,
    "TPE": optuna.samplers.TPESampler,
    "swarm": partial(GSWhaleSampler, mode="swarm"),
    "random": optuna.samplers.RandomSampler,
}
# Label: parameters, trials before the timed ones, timed trials, seeds, on SQLite.
CASES = {
    "8 parameters, trials 1–100": (8, 0, 100, 5, False),
    "8 parameters, around trial 1,000": (8, 950, 100, 2, False),
    "8 parameters, around trial 10,000": (8, 9950, 100, 1, False),
    "121 parameters, trials 1–100": (121, 0, 100, 1, False),
    "8 parameters on SQLite, trials 1–60": (8, 0, 60, 1, True),
}


def objective(dimensions: int, trial: optuna.Trial) -> float:
    x = np.array([trial.suggest_float(f"x{i}", -5, 5) for i in range(dimensions)]) - 1.3
    return float(np.sum(x**2 - 3 * np.cos(2 * x)))


def time_case(dimensions: int, before: int, timed: int, seeds: int, on_disk: bool) -> dict:
    """Milliseconds per trial. The samplers take turns, so that all meet the same machine."""
    function, spent = partial(objective, dimensions), dict.fromkeys(SAMPLERS, 0.0)
    clock = time.perf_counter if on_disk else time.process_time
    for seed in range(seeds):
        # All start from one history, made by the guided sampler.
        past = optuna.create_study(sampler=GSWhaleSampler(seed=seed))
        past.optimize(function, before)
        with tempfile.TemporaryDirectory() as folder:
            studies = {}
            for name, make in SAMPLERS.items():
                url = f"sqlite:///{folder}/{name}.db" if on_disk else None
                studies[name] = optuna.create_study(storage=url, sampler=make(seed=seed))
                studies[name].add_trials(past.get_trials(deepcopy=False))
                studies[name].optimize(function, min(before, 1))
            for _ in range(timed // 20):
                for name, study in studies.items():
                    start = clock()
                    study.optimize(function, 20)
                    spent[name] += 1e3 * (clock() - start) / (timed * seeds)
    return spent


_CHOICES = [f"choice {i}" for i in range(10_000)]
ODD_SPACES = {
    "10,000 choices, trials 1–100": (
        lambda t: len(t.suggest_categorical("k", _CHOICES)) + t.suggest_float("x", 0, 1),
        100,
    ),
    "A new name in each trial, trials 1–500": (
        lambda t: sum(t.suggest_float(name, 0, 1) for name in ("x", "y", f"new {t.number}")),
        500,
    ),
}


def time_space(function, trials: int) -> dict:
    spent = {}
    for name in ("guided", "TPE"):
        study, start = optuna.create_study(sampler=SAMPLERS[name](seed=0)), time.process_time()
        study.optimize(function, trials)
        spent[name] = 1e3 * (time.process_time() - start) / trials
    return spent


def time_minimize() -> dict:
    from mealpy import WOA, FloatVar

    def sphere(x: np.ndarray) -> np.ndarray:
        return (x**2).sum(axis=-1)

    box, options = [(-100, 100)] * 30, {"max_iter": 500, "seed": 0}
    bounds = FloatVar([-100] * 30, [100] * 30)
    problem = {"obj_func": sphere, "bounds": bounds, "minmax": "min", "log_to": None}
    runs = {
        "mealpy OriginalWOA": lambda: WOA.OriginalWOA(500, 30).solve(problem, seed=0),
        "minimize, classic WOA": lambda: minimize(sphere, box, "woa", "classic", **options),
        "minimize, default": lambda: minimize(sphere, box, **options),
        "minimize, classic WOA, vectorised": lambda: minimize(
            sphere, box, "woa", "classic", vectorized=True, **options
        ),
        "minimize, default, vectorised": lambda: minimize(sphere, box, vectorized=True, **options),
    }
    spent = dict.fromkeys(runs, np.inf)
    for _ in range(5):
        for name, run in runs.items():
            start = time.process_time()
            run()
            spent[name] = min(spent[name], 1e3 * (time.process_time() - start))
    return spent


if __name__ == "__main__":
    given = pages.arguments(__doc__, ["samplers", "minimize"])
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    if "samplers" in given.only:
        rows = []
        for i, (label, case) in enumerate(CASES.items()):
            ms = pages.cached(given.cache / f"overhead-{i}.json", partial(time_case, *case))
            ratios = {
                "guided ÷ TPE": ms["guided"] / ms["TPE"],
                "swarm ÷ random": ms["swarm"] / ms["random"],
            }
            rows.append({"Study": label} | {k: f"{v:.2f}" for k, v in (ms | ratios).items()})
        for i, (label, case) in enumerate(ODD_SPACES.items()):
            ms = pages.cached(given.cache / f"overhead-odd-{i}.json", partial(time_space, *case))
            ms["guided ÷ TPE"] = ms["guided"] / ms["TPE"]
            rows.append({"Study": label} | {k: f"{v:.2f}" for k, v in ms.items()})
        pages.publish("overhead", rows)
    if "minimize" in given.only:
        ms = pages.cached(given.cache / "minimize.json", time_minimize)
        peer = ms["mealpy OriginalWOA"]
        pages.publish(
            "minimize",
            (
                {"Run": k, "ms": f"{v:.0f}", "Times faster": f"{peer / v:.1f}"}
                for k, v in ms.items()
            ),
        )
