"""Figures of a forecast's test rows."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import plotly.graph_objects as go

from optuna_whale._search.results import baseline_name
from optuna_whale.visualization._style import COLOURS, band, figure, plain

if TYPE_CHECKING:
    import pandas as pd

    from optuna_whale._search.results import LeadScores, RunResult

# Of more rows than this, each stretch is drawn by those with its extremes.
_MOST_DRAWN = 20_000
_OFFSET = r"(?<=:\d\d)([+-]\d\d:\d\d)$"


def _thinned(test: pd.DataFrame) -> pd.DataFrame:
    if len(test) <= _MOST_DRAWN:
        return test
    test = test.reset_index(drop=True)
    stretches, kept = np.arange(len(test)) * (_MOST_DRAWN // 4) // len(test), []
    for values in (test["actual"], test["actual"] - test["forecast"]):
        groups = values.fillna(values.median()).groupby(stretches)
        kept += [groups.idxmin(), groups.idxmax()]
    return test.loc[np.unique(kept)]


def _clock(times: pd.Series, zone: str | None) -> tuple[pd.Series, str]:
    """The times as the wall clock showed them, and their axis's title."""
    if times.dtype.kind in "if":
        return times, "step"
    offsets = sorted(times.str.extract(_OFFSET)[0].dropna().unique())
    zone = zone or " or ".join(f"UTC{offset}".removesuffix("+00:00") for offset in offsets)
    if not zone:
        return times, "time (the file's own clock)" if ":" in times.iloc[0] else "date"
    return times.str.replace(_OFFSET, "", regex=True), f"time ({zone})"


def plot_forecast(test: pd.DataFrame, result: RunResult) -> go.Figure:
    """Every test day, above its residuals on the same time axis. `test` is test.csv's table."""
    of = ""
    if "series" in test:
        name = test["series"].mode()[0]
        test, of = test[test["series"] == name], f" of series {name}"
    test = _thinned(test)
    time, axis = _clock(test["time"], result.zone)
    traces, quantiles = [], [name for name in test if name.startswith("q")]
    if len(quantiles) > 1:
        low, high = quantiles[0], quantiles[-1]
        traces += band(time, test[low], test[high], COLOURS[0], f"{low} to {high}")
    lines = [("actual", test["actual"], "#333"), ("forecast", test["forecast"], COLOURS[0])]
    if len(quantiles) == 1:
        lines.append((quantiles[0], test[quantiles[0]], COLOURS[9]))
    if "baseline" in test and result.uncertainty and (best := result.uncertainty["baseline"]):
        lines.insert(0, (f"best baseline: {baseline_name(best)}", test["baseline"], COLOURS[1]))
    for name, values, colour in lines:
        line = {"color": colour, "width": 1.2}
        traces.append(go.Scatter(x=time, y=values, name=name, mode="lines", line=line))
    errors = go.Scatter(x=time, y=test["actual"] - test["forecast"], name="residual", yaxis="y2")
    errors.update(mode="lines", line={"color": COLOURS[0], "width": 1}, showlegend=False)
    ahead = f", {result.ahead} ahead" if result.ahead else ""
    drawn = figure(f"The test forecast{of}{ahead}", axis, str(result.target), *traces, errors)
    return drawn.update_layout(
        height=520,
        xaxis_anchor="y2",
        yaxis_domain=[0.33, 1],
        yaxis2={"domain": [0, 0.27], "title": "actual − forecast", "anchor": "x"},
    )


def plot_by_lead(scores: LeadScores, target: str) -> list[go.Figure]:
    """The test error and the interval's coverage at each lead, beside the baselines'."""
    rows = {"tuned model": scores["test"]}
    rows |= {f"baseline: {baseline_name(name)}": row for name, row in scores["baselines"].items()}

    def lines(score: str) -> list[go.Scatter]:
        return [
            go.Scatter(
                x=scores["leads"],
                y=row[score],
                name=plain(name),
                mode="lines",
                line_width=1.3 if i else 3,
            )
            for i, (name, row) in enumerate(rows.items())
        ]

    x = "lead, in steps ahead"
    errors = figure("Test error by lead", x, f"RMSE of {target}", *lines("rmse"))
    covered = figure("Test rows inside the interval, by lead", x, "share", *lines("coverage"))
    # The worst baseline would flatten the curves that matter.
    top = min(max(max(row["rmse"]) for row in rows.values()), 2.5 * max(scores["test"]["rmse"]))
    drawn = [errors.update_yaxes(range=[0, 1.05 * top]), covered.update_yaxes(tickformat=".0%")]
    # One quantile makes no interval.
    return drawn if any(scores["test"]["coverage"]) else drawn[:1]
