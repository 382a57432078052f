"""Figures of a study. With several objectives they show the first."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
import plotly.graph_objects as go
from optuna import Study

from optuna_whale._checks import require, require_choice
from optuna_whale.visualization._completed import CompletedTrials
from optuna_whale.visualization._style import figure


def plot_convergence(study: Study, *, by: str = "trial") -> go.Figure:
    """Each value and the best so far, by ``"trial"`` or by ``"generation"``."""
    require_choice("by", by, ("trial", "generation"))
    completed = CompletedTrials(study)
    x = completed.numbers if by == "trial" else completed.generations
    (ends,) = np.diff(x, append=-1).nonzero()
    # Lists, since optuna-dashboard's plotly.js may be older than packed arrays.
    dots = go.Scatter(
        x=x.tolist(), y=completed.values.tolist(), mode="markers", name="trial", opacity=0.6
    )
    best = go.Scatter(
        x=x[ends].tolist(),
        y=completed.best[ends].tolist(),
        mode="lines",
        line_shape="hv",
        name="best so far",
    )
    return figure(f"Convergence by {by}", by, "value", dots, best)


def plot_spread(study: Study) -> go.Figure:
    """How far each generation's trials lie from their mean. Uniform points score about 0.25."""
    completed = CompletedTrials(study)
    pods = defaultdict(list)
    for trial in completed.every_trial:
        if trial.params.keys() & completed.space.names:
            pods[trial.number // completed.pod_size].append(completed.space.encode(trial.params))
    masked = map(np.ma.masked_invalid, pods.values())
    spreads = [float(abs(pod - pod.mean(axis=0)).mean()) for pod in masked]
    line = go.Scatter(x=list(pods), y=spreads, mode="lines+markers")
    return figure("The pod's spread", "generation", "mean distance from the pod's centre", line)


def plot_paths(study: Study, params: Sequence[str] | None = None) -> go.Figure:
    """Each whale's path over two parameters' [0, 1] positions, or over one and the generations."""
    completed = CompletedTrials(study)
    names = completed.space.names[:2] if params is None else list(params)
    require(len(names) <= 2, "params", params, "one or two names")
    for name in names:
        require_choice("A name in params", name, completed.space.names)
    positions = completed.positions
    axes = [("generation", completed.generations), ("value", completed.values)]
    axes[2 - len(names) :] = [
        (name, positions[:, completed.space.names.index(name)]) for name in names
    ]
    (x_name, x), (y_name, y) = axes
    paths = [
        go.Scatter(x=x[own], y=y[own], mode="lines+markers", name=f"whale {whale}", opacity=0.6)
        for whale in np.unique(completed.whales)
        if (own := completed.whales == whale).any()
    ]
    if completed.trials:
        best, star = [completed.losses.argmin()], {"symbol": "star", "size": 16, "color": "black"}
        paths.append(go.Scatter(x=x[best], y=y[best], mode="markers", marker=star, name="best"))
    return figure("The whales' paths", x_name, y_name, *paths)


def plot_moves(study: Study) -> go.Figure:
    """How many completed trials each move made, and how many of them were a new best."""
    completed = CompletedTrials(study)
    moves = completed.attribute("whale:move", "unlabelled")
    improved = np.diff(completed.sign * completed.best, prepend=np.inf) < 0
    names, counts = np.unique(moves, return_counts=True)
    gains = [int(improved[moves == name].sum()) for name in names]
    bars = go.Bar(x=names, y=counts, name="trials"), go.Bar(x=names, y=gains, name="new bests")
    return figure("Which moves brought improvements", "move", "trials", *bars)
