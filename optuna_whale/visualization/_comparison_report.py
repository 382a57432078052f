"""The pages of a comparison of samplers, and of the published four-model comparison."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd

from optuna_whale._search.comparison import Comparison
from optuna_whale._search.metrics import metric_name, numbers, with_deviations
from optuna_whale.visualization import _page as page
from optuna_whale.visualization._comparison_figures import plot_comparison, plot_curves
from optuna_whale.visualization._style import COLOURS

_BANDS = "Each line is the median over the seeds, and its band holds the middle half of them."


def comparison_parts(comparison: Comparison) -> Iterator[str]:
    comparison = comparison.in_test_units()
    first, *rest = comparison.summary
    yield page.verdict(first) + page.paragraphs(rest)
    table = comparison.shown_table
    yield page.heading("Scores") + page.table(list(table.index), table.to_dict("list"))
    yield page.notes(
        [
            "Scores are means over the seeds, with their standard deviations. "
            f"Each p is of a paired t-test against {comparison.reference}; at 0.05 or above, the "
            f"difference is within noise. “To match” is when a sampler's median reaches the one "
            f"that {comparison.reference} ends with."
        ]
    )
    yield page.paragraphs(comparison.verdicts)
    ways = ("trial", "steps") if comparison.has_pruners else ("trial",)
    yield page.figures([plot_comparison(comparison, by=by) for by in ways]) + page.notes([_BANDS])


def published_parts(runs: pd.DataFrame, curves: Mapping[str, Any] | None) -> Iterator[str]:
    """`runs` is published.csv's table. A folder of format 1 has no curves."""
    scores = runs.drop(columns="seed").groupby("model", sort=False)
    means, deviations = scores.mean(), scores.std()
    best, second = means["rmse"].nsmallest(2).index
    shown = numbers(means.loc[[best, second], "rmse"])
    yield page.verdict(
        f"{best} has the lowest mean test RMSE over {runs['seed'].nunique()} seeds, {shown[0]}, "
        f"and {second} is next at {shown[1]}."
    )
    columns = {
        metric_name(metric): with_deviations(means[metric].tolist(), deviations[metric], metric)
        for metric in means
    }
    yield page.table(list(means.index), columns)
    yield page.notes(
        ["Means and standard deviations over the seeds. Lower is better, except for R²."]
    )
    if curves is None:
        return
    colours, drawn = dict(zip(means.index, COLOURS, strict=False)), []
    for key, title, axes in (
        ("swarm", "The swarm", ("generation", "training loss")),
        ("tuning", "Fine-tuning", ("round", "best validation error")),
    ):
        rows = {name: np.array(each, float) for name, each in curves[key].items()}
        drawn.append(plot_curves(rows, colours, title, axes).update_yaxes(type="log"))
    yield page.figures(drawn) + page.notes([_BANDS])
