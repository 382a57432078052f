"""Trials per second on each storage, and what a second worker gains. It needs two idle cores."""

from __future__ import annotations

import os
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import optuna

from benchmarks import pages
from optuna_whale._search.plan import StudyPlan
from optuna_whale._search.runner import run_search
from optuna_whale._search.urls import sqlite_url

TRIALS, REPEATS = 200, 3


def _span(trials: list[optuna.trial.FrozenTrial]) -> float:
    ends = [trial.datetime_complete for trial in trials]
    return (max(ends) - min(trial.datetime_start for trial in trials)).total_seconds()


def throughput(url: str | None, workers: int) -> float:
    """Of trials that do no work, without the workers' start-up."""

    def objective(trial: optuna.Trial) -> float:
        return sum(trial.suggest_float(f"x{i}", -1, 2) ** 2 for i in range(8))

    name, pruner = f"throughput-{time.time_ns()}", optuna.pruners.NopPruner()
    plan = StudyPlan(url, name, ["minimize"], {}, "gswhale", 0, {}, pruner)
    return TRIALS / _span(run_search(plan, objective, TRIALS, workers=workers).trials)


def search_seconds(arguments: list[str], workers: int) -> float:
    """The random sampler's trials follow from their numbers, so any workers get the same work."""
    with tempfile.TemporaryDirectory() as out:
        command = [sys.executable, "-m", "optuna_whale", *arguments, "--out", out, "--quiet"]
        command += ["--sampler=random", f"--workers={workers}"]
        pin = partial(os.sched_setaffinity, 0, sorted(os.sched_getaffinity(0))[:workers])
        start = time.perf_counter()
        subprocess.run(command, check=True, capture_output=True, preexec_fn=pin)
        return time.perf_counter() - start


def searches(data_dir: Path) -> dict[str, list[str]]:
    """Each search's arguments."""
    tetouan = [str(data_dir / "regression/tetouan.csv"), "--target=Zone 1 Power Consumption"]
    return {
        "Elman on Tetouan, 32 trials": ["elman", *tetouan, "--date-order=mdy", "--pruner=none"],
        "LSTM on the vowels, 8 trials": ["lstm", "demo:vowels", "--no-prune"],
    }


if __name__ == "__main__":
    given = pages.arguments(__doc__, ["storage", "workers"])
    if "storage" in given.only:
        with tempfile.TemporaryDirectory() as folder:
            urls = {"memory": None, "SQLite": sqlite_url(Path(folder))}
            if "POSTGRES_URL" in os.environ:
                urls["PostgreSQL"] = os.environ["POSTGRES_URL"]
            rows = []
            for name, url in urls.items():
                rows.append({"Storage": name})
                for workers in (1, 2, 4) if url else (1,):
                    path = given.cache / f"throughput-{name}-{workers}.json"
                    rate = pages.cached(path, partial(throughput, url, workers))
                    rows[-1][f"{workers} worker{'s' * (workers > 1)}"] = f"{rate:.0f}"
        pages.publish("storage", rows)
    if "workers" in given.only:
        rows = []
        for name, arguments in searches(given.data_dir).items():
            runs = [
                pages.cached(
                    given.cache / f"workers-{name}-{workers}-{repeat}.json",
                    partial(search_seconds, arguments, workers),
                )
                for repeat in range(REPEATS)
                for workers in (1, 2)
            ]
            one, two = np.reshape(runs, (REPEATS, 2)).mean(axis=0)
            times = {"1 worker": f"{one:.0f} s", "2 workers": f"{two:.0f} s"}
            rows.append({"Search": name, "Runs": REPEATS, **times, "Gain": f"{one / two:.2f}×"})
        pages.publish("workers", rows)
