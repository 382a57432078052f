"""Figures of a comparison: median curves over seeds."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np
import plotly.graph_objects as go

from optuna_whale._checks import require_choice
from optuna_whale._search.settings import PRUNERS, SAMPLERS
from optuna_whale.visualization._style import COLOURS, band, figure, plain

if TYPE_CHECKING:
    from optuna_whale._search.comparison import Comparison

_DASHES = dict(zip(PRUNERS, ("dash", "dot", "dashdot", "solid"), strict=True))


def plot_curves(
    curves: Mapping[str, np.ndarray],
    colours: Mapping[str, str],
    title: str,
    axes: tuple[str, str],
    steps: np.ndarray | None = None,
) -> go.Figure:
    """For each name, the median over rows, with a band from the lower to the upper quartile."""
    traces = []
    for name, rows in curves.items():
        x = np.arange(1, rows.shape[1] + 1) if steps is None else steps
        low, high = np.quantile(rows, [0.25, 0.75], axis=0, method="nearest")
        shaded = band(x, low, high, colours[name], plain(name))
        shaded[1].showlegend = False
        line = {"color": colours[name], "dash": _DASHES.get(name.partition("+")[2])}
        style = {"name": plain(name), "legendgroup": plain(name), "line": line}
        traces += [*shaded, go.Scatter(x=x, y=np.median(rows, axis=0), mode="lines", **style)]
    return figure(title, *axes, *traces).update_xaxes(dtick=1 if x[-1] < 10 else None)


def plot_comparison(comparison: Comparison, *, by: str = "trial") -> go.Figure:
    """Each sampler's median best value so far, with the middle half of its seeds shaded.

    A sampler has the same colour in every comparison, and a pruner the same dashes.

    Args:
        comparison: What `compare` returned.
        by: ``"trial"``, or ``"steps"`` for the intermediate values that were reported.
    """
    require_choice("by", by, ("trial", "steps"))
    steps, curves = (None, comparison.curves) if by == "trial" else comparison.by_steps()
    colours = {name: COLOURS[SAMPLERS.index(name.partition("+")[0])] for name in curves}
    y = f"best {comparison.score_name('validation')} so far"
    return plot_curves(curves, colours, f"Median convergence by {by}", (by, y), steps)
