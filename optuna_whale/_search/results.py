"""A run's result in words and as a table, for the terminal and the report alike."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import pandas as pd


def headline(result: Mapping[str, Any]) -> str:
    sampler = ":".join(filter(None, [result["sampler"], result["mode"]]))
    ((metric, score),) = result["validation"].items()
    return (
        f"Trial {result['best_trial']} is the best of {result['n_trials']} by {sampler}, "
        f"with a validation {metric} of {score:.4g}."
    )


def judging_metric(result: Mapping[str, Any]) -> str:
    """The metric that trials were scored by, or the first test metric if it is not one of them."""
    (metric,) = result["validation"]
    return metric if metric in result["test"] else next(iter(result["test"]))


def baseline_wins(name: str, metric: str, theirs: float, ours: float) -> str:
    return f"The {name} baseline wins: its test {metric} is {theirs:.4g}, against {ours:.4g}."


def score_table(result: Mapping[str, Any]) -> pd.DataFrame:
    rows = {"tuned model": result["test"]}
    if seeds := result.get("test_seeds"):
        rows |= {f"{key} of {seeds['n']} seeds": seeds[key] for key in ("mean", "std")}
    if "walk_forward" in result:
        rows["walk-forward"] = result["walk_forward"]
    return pd.DataFrame(rows | result["baselines"]).T.astype(float)
