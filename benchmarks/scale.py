"""Trials per second on each storage, and what a second worker gains. It needs two idle cores."""

from __future__ import annotations

import os
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import optuna

from benchmarks import pages
from optuna_whale._search.database import StudyPlan, sqlite_url
from optuna_whale._search.runner import run_search

TRIALS = 200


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


def search_seconds(workers: int, trials: int, epochs: int) -> list[float]:
    """The whole command, and its trials alone. One structure is fixed, so the work is equal."""
    fixed = ["layers=2", "units_1=64", "units_2=32", "batch_size=32", f"epochs={epochs}"]
    with tempfile.TemporaryDirectory() as out:
        command = [sys.executable, "-m", "optuna_whale", "lstm", "demo:sensors", "--out", out]
        command += ["--no-prune", "--no-baseline", "--quiet", "--workers", str(workers)]
        command += [f"--trials={trials}", *(f"--set={setting}" for setting in fixed)]
        cores = sorted(os.sched_getaffinity(0))[:workers]
        start = time.perf_counter()
        subprocess.run(
            command,
            check=True,
            capture_output=True,
            preexec_fn=partial(os.sched_setaffinity, 0, cores),
        )
        seconds = time.perf_counter() - start
        return [
            seconds,
            _span(optuna.load_study(study_name="lstm", storage=sqlite_url(Path(out))).trials),
        ]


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
        for trials, epochs in ((64, 5), (48, 14)):
            one, two = (
                pages.cached(
                    given.cache / f"workers-{n}-{epochs}.json",
                    partial(search_seconds, n, trials, epochs),
                )
                for n in (1, 2)
            )
            timed = zip(
                ("The whole command", "From the first trial to the last"), one, two, strict=True
            )
            rows.append(
                {"Trials × epochs": f"{trials} × {epochs}"}
                | {label: f"{a:.0f} s / {b:.0f} s = {a / b:.2f}×" for label, a, b in timed}
            )
        pages.publish("workers", rows)
