"""Both whale samplers, TPE and random search on the Elman objectives and small real sets."""

from __future__ import annotations

import json
from functools import partial
from pathlib import Path

import numpy as np
import optuna
import pandas as pd

from benchmarks import elman, pages
from optuna_whale._cli.main import main
from optuna_whale._search.comparison import Comparison
from optuna_whale._search.settings import CompareSettings
from optuna_whale.elman import WhaleElmanRegressor

SETS = {
    "structure": ("Victoria", "bike rentals"),
    "weights": tuple(elman.SETS),
}
WEIGHT_TRIALS = 200


def by_command(arguments: list[str], out: Path) -> dict:
    assert main(["compare", *arguments, "--quiet", "--out", str(out)]) == 0
    return json.loads((out / "comparison.json").read_text())


def weights(data: pd.DataFrame, options: dict) -> dict:
    """In memory, since a database takes a write for every weight of every trial."""

    def run(sampler: str, seed: int) -> tuple[optuna.Study, int, float]:
        model = WhaleElmanRegressor(
            recipe="published",
            search="weights",
            n_trials=WEIGHT_TRIALS,
            population_size=8,
            baseline=False,
            sampler=sampler,
            seed=seed,
            **options,
        ).fit(data)
        return model.study_, WEIGHT_TRIALS, model.result_["test"]["rmse"]

    return Comparison.of(CompareSettings(repeats=5), run, {}).to_json()


def measure(part: str, name: str, data_dir: Path, out: Path) -> dict:
    data, options = elman.table(data_dir, name, 1000), elman.SETS[name][1]
    if part == "weights":
        return weights(data, options)
    out.mkdir(parents=True, exist_ok=True)
    data.to_csv(out / "data.csv", index=False)
    return by_command(["elman", str(out / "data.csv"), "--target", options["target"]], out)


def rows_of(name: str, comparison: Comparison) -> list[dict]:
    def spread(row: dict, score: str) -> str:
        if np.isnan(row[score]):
            return ""
        p = "" if np.isnan(row[f"{score} p"]) else f" (p {row[f'{score} p']:.2f})"
        return f"{row[score]:.4g} ± {row[f'{score} std']:.2g}{p}"

    return [
        {
            "Set": name * (i == 0),
            "Sampler": sampler,
            "Best value": spread(row, "validation"),
            "Test": spread(row, "test"),
            "Seconds": f"{row['seconds']:.0f}".replace("nan", ""),
            "Trials to match": f"{row['trials to match tpe']:.0f}".replace("nan", "").replace(
                "inf", "never"
            ),
        }
        for i, (sampler, row) in enumerate(comparison.table.iterrows())
    ]


if __name__ == "__main__":
    given = pages.arguments(__doc__, ["weights", "lstm"], on_request=["structure"])
    for part in given.only:
        found = {}
        for name in SETS[part]:
            out = given.cache / "compare" / f"{part}-{name}"
            run = partial(measure, part, name, given.data_dir, out)
            found[name] = Comparison.from_json(pages.cached(out.with_suffix(".json"), run))
        pages.publish(f"compare-{part}", [row for each in found.items() for row in rows_of(*each)])
        panels = {name: comparison.curves for name, comparison in found.items()}
        log = part == "weights"
        pages.draw_curves(f"compare-{part}.png", panels, "trial", "best value so far", log)
