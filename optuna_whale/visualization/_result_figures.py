"""Figures of a run's result, and of a comparison of samplers."""

from __future__ import annotations

from collections.abc import Mapping
from itertools import cycle
from typing import TYPE_CHECKING

import numpy as np
import plotly.graph_objects as go

from optuna_whale._checks import require_choice
from optuna_whale.visualization._style import COLOURS, band, figure, plain

if TYPE_CHECKING:
    import pandas as pd

    from optuna_whale._search.comparison import Comparison
    from optuna_whale._search.results import Confusion, LeadScores

# The latest test steps that a page draws; more would slow it and show nothing more.
_MOST_DRAWN = 2000


def plot_curves(
    curves: Mapping[str, np.ndarray],
    title: str,
    x_name: str,
    y_name: str,
    steps: np.ndarray | None = None,
) -> go.Figure:
    """For each name, the median over rows, with a band from the lower to the upper quartile."""
    traces = []
    for (name, rows), colour in zip(curves.items(), cycle(COLOURS)):
        x = np.arange(1, rows.shape[1] + 1) if steps is None else steps
        low, high = np.quantile(rows, [0.25, 0.75], axis=0, method="nearest")
        shaded = band(x, low, high, colour, plain(name))
        shaded[1].showlegend = False
        style = {"name": plain(name), "legendgroup": plain(name), "line_color": colour}
        traces += [*shaded, go.Scatter(x=x, y=np.median(rows, axis=0), mode="lines", **style)]
    return figure(title, x_name, y_name, *traces)


def plot_comparison(comparison: Comparison, *, by: str = "trial") -> go.Figure:
    """Each sampler's median best value so far, by ``"trial"`` or by ``"steps"`` reported."""
    require_choice("by", by, ("trial", "steps"))
    steps, curves = (None, comparison.curves) if by == "trial" else comparison.by_steps()
    return plot_curves(curves, "Median convergence", by, "best value so far", steps)


def plot_importance(importances: Mapping[str, float]) -> go.Figure:
    top = list(importances.items())[:12][::-1]
    bars = go.Bar(x=[v for _, v in top], y=[plain(name) for name, _ in top], orientation="h")
    return figure("Parameter importance", "share", "", bars)


def plot_confusion(confusion: Confusion) -> go.Figure:
    labels = [plain(label) for label in confusion["labels"]]
    cells = go.Heatmap(
        z=confusion["counts"],
        x=labels,
        y=labels,
        colorscale="Blues",
        texttemplate="%{z}",
        showscale=False,
    )
    result = figure("Test cases by class", "predicted", "true", cells)
    return result.update_xaxes(type="category").update_yaxes(type="category", autorange="reversed")


def plot_forecast(test: pd.DataFrame, target: str) -> list[go.Figure]:
    """The forecast with its interval, and the residuals. `test` is the table in test.csv."""
    of = ""
    if "series" in test:
        name = test["series"].mode()[0]
        test, of = test[test["series"] == name], f" of series {name}"
    shown = test.tail(_MOST_DRAWN)
    time, quantiles = shown["time"], [name for name in shown if name.startswith("q")]
    traces = []
    if len(quantiles) > 1:
        low, high = quantiles[0], quantiles[-1]
        traces += band(time, shown[low], shown[high], COLOURS[0], f"{low} to {high}")
    for name, colour in (("actual", "#333"), ("forecast", COLOURS[0])):
        traces.append(
            go.Scatter(
                x=time, y=shown[name], name=name, mode="lines", line={"color": colour, "width": 1.3}
            )
        )
    part = "" if len(shown) == len(test) else f" (the last {len(shown):,} steps)"
    errors = go.Scatter(
        x=time, y=shown["actual"] - shown["forecast"], mode="markers", marker_size=4
    )
    return [
        figure(f"Test forecast{of}{part}", "time", target, *traces),
        figure("Residuals", "time", "actual − forecast", errors),
    ]


def plot_by_lead(scores: LeadScores, target: str) -> list[go.Figure]:
    """The test error and the interval's coverage at each lead, beside the baselines'."""
    rows = {"tuned model": scores["test"], **scores["baselines"]}

    def lines(score: str) -> list[go.Scatter]:
        return [
            go.Scatter(x=scores["leads"], y=row[score], name=name, mode="lines")
            for name, row in rows.items()
        ]

    covered = figure("Interval coverage by lead", "lead", "share of test rows", *lines("coverage"))
    return [
        figure("Test error by lead", "lead", f"RMSE of {target}", *lines("rmse")),
        covered.update_yaxes(tickformat=".0%"),
    ]
