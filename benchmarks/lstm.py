"""The LSTM workflow: its scores beside its peers, its speed, its search's worth and its memory.

Every run has a new process on one core, so its CPU seconds include all imports.
"""

from __future__ import annotations

import os
import resource
import tempfile
import time
from collections.abc import Callable
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from joblib.externals import loky

from benchmarks import lstm_sets, pages
from optuna_whale._search.pool import worker_environment

SEEDS = 3
SETS = (*lstm_sets.DESIGNED_ON, *lstm_sets.HELD_OUT)
# Sets with enough validation cases to tell trials apart.
LARGE = ("PLAID", "smartwatch")
# The stock search needs cases of one length.
TIMED = ("ArrowHead", "ItalyPowerDemand")
# The ensemble and the kernel path would hide what the search finds.
ONE_NETWORK = {"baseline": False, "ensemble": 1, "kernel_path": False}
SEARCHES = {
    "First trial alone": {"n_trials": 1},
    "Random search": {"n_trials": 16, "sampler": "random", "pruner": "none"},
    "TPE": {"n_trials": 16, "sampler": "tpe", "pruner": "none"},
    "Ours": {"n_trials": 16},
}


def on_one_core(task: Callable[[], dict]) -> dict:
    environment = worker_environment(0, os.cpu_count() or 1, [])
    with loky.ProcessPoolExecutor(1, env=environment) as executor:
        return executor.submit(_with_cost, task).result()


def _with_cost(task: Callable[[], dict]) -> dict:
    found, usage = task(), resource.getrusage(resource.RUSAGE_SELF)
    return {"seconds": time.process_time(), "MiB": usage.ru_maxrss / 1024} | found


def over_seeds(measure: Callable[[int], dict]) -> pd.DataFrame:
    return pd.DataFrame(map(measure, range(SEEDS)))


def calibration_error(probabilities: np.ndarray, right: np.ndarray) -> float:
    """The expected gap between the likeliest class's probability and its accuracy, in ten bins."""
    confidence = probabilities.max(axis=1)
    bins = np.minimum(confidence * 10, 9).astype(int)
    return float(np.abs(np.bincount(bins, confidence - right)).sum() / len(right))


def search(name: str, data_dir: Path, seed: int, **changes) -> dict:
    from scipy.special import softmax

    from optuna_whale.lstm import WhaleLSTMClassifier
    from optuna_whale.lstm._forward import forward

    train, test, options = lstm_sets.source(name, data_dir)
    with tempfile.TemporaryDirectory() as out:
        estimator = WhaleLSTMClassifier(out=out, seed=seed, **options | changes)
        result, seconds = estimator.fit(train, test=test).result_, time.process_time()
    model, cases = estimator.model_, lstm_sets.read(name, data_dir, seed)[1]
    scaled, probabilities = cases.scaled(model.scaler), model.probabilities(cases)
    vote = np.mean([softmax(forward(*each, scaled), axis=1) for each in model.networks], axis=0)

    def right(scores: np.ndarray) -> np.ndarray:
        return model.classes[scores.argmax(axis=1)] == cases.labels

    assert np.isclose(right(probabilities).mean(), result["test"]["accuracy"])
    return {
        "seconds": seconds,
        "cases": f"{model.tuned.cases} / {len(cases)}",
        "steps": int(np.median(cases.lengths)),
        "ours": result["test"]["accuracy"],
        "validation": next(iter(result["validation"].values())),
        "networks": right(vote).mean(),
        "kernel path": model.kernel_path and right(forward(*model.kernel_path, scaled)).mean(),
        "calibrated": calibration_error(probabilities, right(probabilities)),
        "uncalibrated": calibration_error(vote, right(vote)),
        "best trial": result["best_trial"],
        "blend": vars(model.blend),
        **{baseline: scores["accuracy"] for baseline, scores in result["baselines"].items()},
    }


def hydra(name: str, data_dir: Path, seed: int) -> dict:
    train, test = lstm_sets.read(name, data_dir, seed)
    predicted = lstm_sets.multirocket_hydra(train, test, seed)
    return {"accuracy": float(np.mean(predicted == test.labels.astype(str)))}


def stock_search(name: str, data_dir: Path, seed: int) -> dict:
    from benchmarks import plain_keras

    return {"accuracy": plain_keras.search(*lstm_sets.read(name, data_dir, seed), seed)}


def uneven(longest: int, **options) -> dict:
    from optuna_whale.lstm import WhaleLSTMClassifier

    rng, y = np.random.default_rng(0), np.arange(200) % 2
    X = [rng.normal(label, 1, (20, 3)) for label in y]
    X[0] = rng.normal(0, 1, (longest, 3))
    return WhaleLSTMClassifier(n_trials=2, **options).fit(X, y).result_["test"]


class Bench:
    def __init__(self, data_dir: Path, cache: Path, peer_cache: Path) -> None:
        self.data_dir, self.cache, self.peer_cache = data_dir, cache, peer_cache

    def run(self, name: str, seed: int, **changes) -> dict:
        path = self.cache / "-".join(map(str, [name, seed, *changes.items(), "run.json"]))
        task = partial(search, name, self.data_dir, seed, **changes)
        return pages.cached(path, partial(on_one_core, task))

    def peer(self, measure: Callable[..., dict], name: str, seed: int) -> dict:
        path = self.peer_cache / f"{measure.__name__}-{name}-{seed}.json"
        return pages.cached(path, partial(on_one_core, partial(measure, name, self.data_dir, seed)))

    def scores(self) -> None:
        runs = pd.DataFrame(
            {"set": name} | self.run(name, seed) for seed, name in product(range(SEEDS), SETS)
        )
        sets = runs.groupby("set", sort=False)
        table = sets.mean(numeric_only=True)
        peers = pd.DataFrame(over_seeds(partial(self.peer, hydra, name)).mean() for name in SETS)
        table[["hydra", "hydra's seconds"]] = peers[["accuracy", "seconds"]].to_numpy()
        columns = {
            "ours": "Ours",
            "hydra": "MultiRocket-Hydra",
            "minirocket": "MiniRocket",
            "fixed": "Fixed baseline",
            "networks": "Our networks alone",
            "kernel path": "Our kernel path alone",
        }
        table["kernel path"] = sets["kernel path"].mean()
        groups = {
            "designed on": lstm_sets.DESIGNED_ON,
            "held out": lstm_sets.HELD_OUT,
            "all": SETS,
        }
        means = {f"**Mean, {label}**": table.loc[list(g)].mean() for label, g in groups.items()}
        about = sets[["cases", "steps"]].first()
        pages.publish(
            "lstm-scores",
            (
                {
                    "Set": name + "\\*" * (name in lstm_sets.HELD_OUT),
                    "Train / test": about["cases"].get(name, ""),
                    "Steps": about["steps"].get(name, ""),
                    **{title: f"{row[key]:.3f}" for key, title in columns.items()},
                    "Calibration error": f"{row['calibrated']:.3f}",
                    "Networks, uncalibrated": f"{row['uncalibrated']:.3f}",
                    "CPU seconds": f"{row['seconds']:.0f}",
                    "Hydra's": format(row["hydra's seconds"], ".0f"),
                }
                for name, row in [*table.iterrows(), *means.items()]
            ),
        )

    def speed(self) -> None:
        rows = []
        for name in TIMED:
            stock = over_seeds(partial(self.peer, stock_search, name)).mean()
            ours = over_seeds(partial(self.run, name, baseline=False)).mean(numeric_only=True)
            rows.append(
                {
                    "Set": name,
                    "TPE and model.fit": f"{stock['seconds']:.0f} s, {stock['accuracy']:.3f}",
                    "Default search": f"{ours['seconds']:.0f} s, {ours['ours']:.3f}",
                    "Times faster": f"{stock['seconds'] / ours['seconds']:.1f}",
                }
            )
        pages.publish("lstm-speed", rows)

    def worth(self) -> None:
        rows = []
        for name in LARGE:
            for label, options in SEARCHES.items():
                found = over_seeds(partial(self.run, name, **ONE_NETWORK, **options))
                rows.append(
                    {
                        "Set": name * (not len(rows) % len(SEARCHES)),
                        "Search": label,
                        "Validation": f"{found['validation'].mean():.3f}",
                        "Test": f"{found['ours'].mean():.3f} ± {found['ours'].std():.3f}",
                        "CPU seconds": f"{found['seconds'].mean():.0f}",
                    }
                )
        pages.publish("lstm-worth", rows)

    def memory(self) -> None:
        rows = []
        for recipe in ("default", "published"):
            rows.append({"Recipe": recipe})
            short = {"space": {"epochs": 2}, "baseline": False} if recipe == "published" else {}
            for label, longest in (("All of 20 steps", 20), ("One of 20,000 steps", 20_000)):
                task = partial(on_one_core, partial(uneven, longest, recipe=recipe, **short))
                found = pages.cached(self.cache / f"memory-{recipe}-{longest}.json", task)
                rows[-1][label] = f"{found['MiB']:.0f} MiB, {found['seconds']:.0f} s"
        pages.publish("lstm-memory", rows)


if __name__ == "__main__":
    packages = ["lstm", "_data", "_search", "_samplers", "_swarm", "_model"]
    given = pages.arguments(__doc__, ["scores", "speed", "worth", "memory"], packages=packages)
    for part in given.only:
        getattr(Bench(given.data_dir, given.cache / "lstm", given.peer_cache), part)()
