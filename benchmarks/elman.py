"""The Elman workflow: its scores beside the baselines, the published comparison, and its speed."""

from __future__ import annotations

import resource
import time
from concurrent.futures import ProcessPoolExecutor
from functools import cache, partial
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import optuna
import pandas as pd

from benchmarks import pages
from optuna_whale.elman import WhaleElmanRegressor, compare_published
from optuna_whale.elman._network import Network

SETS = {
    "Tetouan": ("tetouan.csv", {"target": "Zone 1 Power Consumption", "date_order": "mdy"}),
    "Victoria": ("vic_electricity.csv", {"target": "Demand"}),
    "bike rentals": ("hour.csv", {"target": "cnt"}),
    "air quality": ("AirQualityUCI.csv", {"target": "CO(GT)", "missing": ("-200",)}),
}


@cache
def table(data_dir: Path, name: str, rows: int | None) -> pd.DataFrame:
    """The cells stay text, so that the workflow's own reader is what interprets them."""
    path = data_dir / "regression" / SETS[name][0]
    return pd.read_csv(path, sep=None, engine="python", dtype=str).dropna(how="all")[:rows]


def fitted(data: pd.DataFrame, **options) -> dict:
    start = time.process_time()
    result = WhaleElmanRegressor(**options).fit(data).result_
    return result | {"seconds": time.process_time() - start}


def _long_run(rows: int) -> tuple[float, float]:
    rng, hours = np.random.default_rng(0), np.arange(rows)
    weather = np.sin(hours / 300) + np.sin(hours / 47) + rng.normal(0, 0.1, rows)
    load = 10 + np.sin(2 * np.pi * hours / 24) * (2 + weather) + rng.normal(0, 0.2, rows)
    times = pd.date_range("1960-01-01", periods=rows, freq="h")
    data = pd.DataFrame({"time": times, "load": load, "weather": weather})
    seconds = fitted(data, target="load")["seconds"]
    return seconds, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


class Bench:
    def __init__(self, data_dir: Path, cache: Path) -> None:
        self.data_dir, self.cache = data_dir, cache

    def run(self, name: str, rows: int | None, seed: int) -> dict:
        def measure() -> dict:
            data = table(self.data_dir, name, rows)
            return fitted(data, seed=seed, quantiles=True, baseline=seed == 0, **SETS[name][1])

        return pages.cached(self.cache / f"{name}-{rows}-{seed}.json", measure)

    def _scores(self, label: str, rows: int | None, seeds: int) -> None:
        lines, gains = [], []
        for name in SETS:
            runs = [self.run(name, rows, seed) for seed in range(seeds)]
            rmse = np.array([run["test"]["rmse"] for run in runs])
            simple = {key: scores["rmse"] for key, scores in runs[0]["baselines"].items()}
            gains.append(rmse.mean() / min(simple["ridge"], simple["boosting"]) - 1)
            covered = [run["intervals"]["coverage"] for run in runs]
            lines.append(
                {
                    "Set": name,
                    "Elman": f"{rmse.mean():.4g}"
                    + (f" ± {rmse.std(ddof=1) / rmse.mean():.1%}" if seeds > 1 else ""),
                    **{key: f"{value:.4g}" for key, value in simple.items()},
                    "Against the better": f"{gains[-1]:+.1%}",
                    "80% interval covers": "–".join(
                        dict.fromkeys(f"{f(covered):.1%}" for f in (min, max))
                    ),
                    "Seconds": f"{runs[0]['seconds']:.0f}",
                }
            )
        pages.publish(
            label, [*lines, {"Set": "mean", "Against the better": f"{np.mean(gains):+.1%}"}]
        )

    def small(self) -> None:
        self._scores("elman-small", 1000, 3)

    def whole(self) -> None:
        self._scores("elman-whole", None, 1)

    def published(self) -> None:
        def measure(name: str) -> dict:
            found = compare_published(table(self.data_dir, name, 1000), **SETS[name][1])
            errors = found.table["scaled_rmse"].to_dict("index")
            return {
                "errors": errors,
                "curves": {k: v.tolist() for k, v in found.swarm_curves.items()},
            }

        found = {
            n: pages.cached(self.cache / f"published-{n}.json", partial(measure, n)) for n in SETS
        }
        pages.publish(
            "elman-published",
            (
                {"Set": name}
                | {m: f"{e['mean']:.3f} ± {e['std']:.3f}" for m, e in each["errors"].items()}
                for name, each in found.items()
            ),
        )
        panels = {name: each["curves"] for name, each in found.items()}
        pages.draw_curves("elman-published.png", panels, "generation", "training MSE", log=True)

    def forward(self) -> None:
        def measure() -> list[float]:
            rng, network = np.random.default_rng(0), Network(5, 8, "learned")
            pod, x = rng.uniform(-1, 1, (30, network.size)), rng.random((800, 5))
            network.forward_pod(pod, x)
            start = time.process_time()
            for _ in range(200):
                network.forward_pod(pod, x)
            middle = time.process_time()
            for whale in np.tile(pod, (200, 1)):
                w, state = network.unpack(whale), np.zeros(8)
                states = x @ w.W + w.b
                for t in range(len(x)):
                    states[t] = state = np.tanh(states[t] + state @ w.U)
                states @ w.V + w.c
            return [middle - start, time.process_time() - middle]

        pod, loop = pages.cached(self.cache / "forward.json", measure)
        row = {"Batched over the pod": f"{pod:.2f} s", "One whale at a time": f"{loop:.1f} s"}
        pages.publish("elman-forward", [row | {"Times faster": f"{loop / pod:.0f}"}])

    def growth(self) -> None:
        def measure(rows: int) -> tuple[float, float]:
            with ProcessPoolExecutor(1, get_context("spawn")) as process:
                return process.submit(_long_run, rows).result()

        lines = []
        for rows in (5_000, 50_000, 500_000):
            seconds, memory = pages.cached(
                self.cache / f"growth-{rows}.json", partial(measure, rows)
            )
            lines.append(
                {"Rows": f"{rows:,}", "Seconds": f"{seconds:.0f}", "Peak MiB": f"{memory:.0f}"}
            )
        pages.publish("elman-growth", lines)


if __name__ == "__main__":
    # Run growth alone, since a new process starts with its parent's record of peak memory.
    given = pages.arguments(__doc__, ["small", "published", "forward"], ["growth", "whole"])
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    for part in given.only:
        getattr(Bench(given.data_dir, given.cache / "elman"), part)()
