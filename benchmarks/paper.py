"""`minimize` on the functions F1 to F13 of Mirjalili and Lewis (2016), beside their Table 6."""

from __future__ import annotations

import csv
from functools import partial

import numpy as np

from benchmarks import pages
from optuna_whale import minimize

DIMENSIONS, RUNS = 30, 30
INDEX = np.arange(1, DIMENSIONS + 1)
_noise = np.random.default_rng(0)


def _wall(x: np.ndarray, edge: float) -> np.ndarray:
    return (100 * np.maximum(np.abs(x) - edge, 0) ** 4).sum(1)


def _ackley(x: np.ndarray) -> np.ndarray:
    bowl, ripple = np.sqrt((x**2).mean(1)), np.cos(2 * np.pi * x).mean(1)
    return 20 + np.e - 20 * np.exp(-0.2 * bowl) - np.exp(ripple)


def _penalised_1(x: np.ndarray) -> np.ndarray:
    y = (x + 1) / 4
    waves = 10 * np.sin(np.pi * (y + 1)) ** 2
    inner = waves[:, 0] + (y[:, :-1] ** 2 * (1 + waves[:, 1:])).sum(1) + y[:, -1] ** 2
    return np.pi / DIMENSIONS * inner + _wall(x, 10)


def _penalised_2(x: np.ndarray) -> np.ndarray:
    waves, gaps = np.sin(3 * np.pi * x) ** 2, (x - 1) ** 2
    last = gaps[:, -1] * (1 + np.sin(2 * np.pi * x[:, -1]) ** 2)
    return 0.1 * (waves[:, 0] + (gaps[:, :-1] * (1 + waves[:, 1:])).sum(1) + last) + _wall(x, 5)


# Each function, and the half-width of its box.
FUNCTIONS = {
    "F1": (lambda x: (x**2).sum(1), 100),
    "F2": (lambda x: np.abs(x).sum(1) + np.abs(x).prod(1), 10),
    "F3": (lambda x: (x.cumsum(1) ** 2).sum(1), 100),
    "F4": (lambda x: np.abs(x).max(1), 100),
    "F5": (lambda x: (100 * (x[:, 1:] - x[:, :-1] ** 2) ** 2 + (x[:, :-1] - 1) ** 2).sum(1), 30),
    "F6": (lambda x: ((x + 0.5) ** 2).sum(1), 100),
    "F7": (lambda x: x**4 @ INDEX + _noise.random(len(x)), 1.28),
    "F8": (lambda x: (-x * np.sin(np.sqrt(np.abs(x)))).sum(1), 500),
    "F9": (lambda x: (x**2 - 10 * np.cos(2 * np.pi * x) + 10).sum(1), 5.12),
    "F10": (_ackley, 32),
    "F11": (lambda x: (x**2).sum(1) / 4000 - np.cos(x / np.sqrt(INDEX)).prod(1) + 1, 600),
    "F12": (_penalised_1, 50),
    "F13": (_penalised_2, 50),
    "F1, shifted": (lambda x: ((x - np.linspace(-70, 70, DIMENSIONS)) ** 2).sum(1), 100),
}
COLUMNS = {
    "Classic WOA": {"algorithm": "woa", "mode": "classic"},
    "Classic WOA, vector": {"algorithm": "woa", "mode": "classic", "coefficients": "vector"},
    "Classic GSWOA": {"mode": "classic"},
    "Swarm GSWOA": {},
}


def results(name: str, options: dict) -> list[float]:
    function, edge = FUNCTIONS[name]
    run = partial(minimize, function, [(-edge, edge)] * DIMENSIONS, max_iter=500, vectorized=True)
    # The vector variant moves one whale at a time, which takes twenty times as long.
    return [
        run(seed=seed, **options).fun for seed in range(3 if "coefficients" in options else RUNS)
    ]


if __name__ == "__main__":
    given = pages.arguments(__doc__, ["paper"])
    with open(given.data_dir / "woa_2016_table6.csv") as file:
        published = {
            row["function"]: (float(row["mean"]), float(row["std"])) for row in csv.DictReader(file)
        }
    rows = []
    for i, name in enumerate(FUNCTIONS):
        rows.append(
            {
                "Function": name,
                "Published WOA": "{:.3g} ± {:.2g}".format(*published[name])
                if name in published
                else "",
            }
        )
        for j, (column, options) in enumerate(COLUMNS.items()):
            found = pages.cached(
                given.cache / f"paper-{i}-{j}.json", partial(results, name, options)
            )
            rows[-1][column] = f"{np.mean(found):.3g} ± {np.std(found, ddof=1):.2g}"
    pages.publish("paper", rows)
