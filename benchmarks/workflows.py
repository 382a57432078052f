"""`optuna-whale compare` on two small real sets for each objective."""

from __future__ import annotations

import json
from pathlib import Path

import numpy as np

from benchmarks import elman, pages
from optuna_whale._cli.main import main
from optuna_whale._search.compare import Comparison

# The weights of a 57-weight network or so, at a budget that SQLite bears.
WEIGHTS = ["--search", "weights", "--recipe", "published", "--trials", "120", "--population", "8"]


def cases(data_dir: Path, cache: Path, part: str) -> dict[str, list[str]]:
    """Each set's arguments."""
    if part == "lstm":
        racket = [str(data_dir / "classification/RacketSports.npz"), "--axes", "channel,time"]
        return {"JapaneseVowels": ["lstm", "demo:vowels"], "RacketSports": ["lstm", *racket]}
    found = {}
    for name in ("Victoria", "bike rentals"):
        path = cache / f"{name}.csv"
        elman.table(data_dir, name, 1000).to_csv(path, index=False)
        found[name] = ["elman", str(path), "--target", elman.SETS[name][1]["target"]]
        if part == "weights":
            found[name] += [*WEIGHTS, "--samplers", "gswhale,whale,tpe,random"]
    return found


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
    given = pages.arguments(__doc__, ["structure", "weights", "lstm"])
    cache = given.cache / "compare"
    cache.mkdir(parents=True, exist_ok=True)
    for part in given.only:
        found = {}
        for name, arguments in cases(given.data_dir, cache, part).items():
            stored = cache / f"{part}-{name}" / "comparison.json"
            if not stored.exists():
                assert main(["compare", *arguments, "--quiet", "--out", str(stored.parent)]) == 0
            found[name] = Comparison.from_json(json.loads(stored.read_text()))
        pages.publish(f"compare-{part}", [row for each in found.items() for row in rows_of(*each)])
        panels = {name: comparison.curves for name, comparison in found.items()}
        pages.draw_curves(f"compare-{part}.png", panels, "trial", "best value so far")
