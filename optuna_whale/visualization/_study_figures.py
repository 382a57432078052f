"""Figures of a study. With several objectives they show the first."""

from __future__ import annotations

import math
import warnings
from collections import defaultdict
from collections.abc import Sequence

import numpy as np
import optuna
import plotly.graph_objects as go
from optuna import Study
from optuna.trial import TrialState

from optuna_whale._checks import require, require_choice
from optuna_whale.visualization._completed import CompletedTrials
from optuna_whale.visualization._style import figure, plain


def plot_convergence(study: Study, *, by: str = "trial") -> go.Figure:
    """Each value and the best so far. A pruned trial is a cross at the last value it reported.

    Args:
        study: Any study.
        by: ``"trial"`` or ``"generation"``.
    """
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
    drawn = figure(f"Convergence by {by}", by, completed.value_name, dots, best)
    pruned = [
        trial
        for trial in completed.every_trial
        if trial.state == TrialState.PRUNED and trial.values and math.isfinite(trial.values[0])
    ]
    edge = completed.values[completed.losses.argmax()] if completed.trials else 0
    for name, trials, y, symbol in (
        ("pruned", pruned, completed.shown([trial.values[0] for trial in pruned]), "x-thin-open"),
        (
            "penalty, off the scale",
            completed.penalised,
            [edge] * len(completed.penalised),
            "diamond-open",
        ),
    ):
        if trials:
            places = [t.number if by == "trial" else t.number // completed.pod_size for t in trials]
            marker = {"symbol": symbol, "color": "#777"}
            drawn.add_scatter(
                x=places, y=list(map(float, y)), mode="markers", name=name, marker=marker
            )
    return drawn


def plot_importance(completed: CompletedTrials) -> go.Figure:
    study = completed.study
    first = None if len(study.directions) == 1 else lambda trial: completed.sign * trial.values[0]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        importances = optuna.importance.get_param_importances(study, target=first)
    top = list(importances.items())[:12][::-1]
    bars = go.Bar(x=[v for _, v in top], y=[plain(name) for name, _ in top], orientation="h")
    drawn = figure(f"What the {completed.value_name} depends on", "share of importance", "", bars)
    return drawn.update_xaxes(tickformat=".0%")


def plot_spread(study: Study) -> go.Figure:
    """How far each generation's trials lie from their mean. Uniform points score about 0.25.

    Without a pod, a generation is a group of trials in a row.
    """
    completed = CompletedTrials(study)
    pods = defaultdict(list)
    for trial in completed.every_trial:
        if trial.params.keys() & completed.space.names:
            pods[trial.number // completed.pod_size].append(completed.space.encode(trial.params))
    masked = map(np.ma.masked_invalid, pods.values())
    spreads = [float(abs(pod - pod.mean(axis=0)).mean()) for pod in masked]
    line = go.Scatter(x=list(pods), y=spreads, mode="lines+markers")
    x = "generation" if completed.has_pod else f"group of {completed.pod_size} trials"
    return figure("How widely the trials are spread", x, "mean distance from their centre", line)


def plot_paths(study: Study, params: Sequence[str] | None = None) -> go.Figure:
    """The search's path over two parameters' [0, 1] positions, or over one and the generations.

    In swarm and classic mode each whale has a path. Otherwise no trial follows from one whale, so
    the trials are coloured by their order, and the path is that of the best so far.

    Args:
        study: Any study.
        params: One or two names; by default the first two.
    """
    completed = CompletedTrials(study)
    names = completed.space.names[:2] if params is None else list(params)
    require(len(names) <= 2, "params", params, "one or two names")
    for name in names:
        require_choice("A name in params", name, completed.space.names)
    positions = completed.positions
    axes = [("generation", completed.generations), (completed.value_name, completed.values)]
    axes[2 - len(names) :] = [
        (name, positions[:, completed.space.names.index(name)]) for name in names
    ]
    (x_name, x), (y_name, y) = axes
    if completed.has_pod:
        paths = [
            go.Scatter(x=x[own], y=y[own], mode="lines+markers", name=f"whale {whale}", opacity=0.6)
            for whale in np.unique(completed.whales)
            if (own := completed.whales == whale).any()
        ]
    else:
        order = {"color": completed.numbers, "colorscale": "Viridis", "colorbar_title": "trial"}
        led = completed.improved
        paths = [
            go.Scatter(x=x, y=y, mode="markers", marker=order, name="trials"),
            go.Scatter(x=x[led], y=y[led], mode="lines", name="best so far"),
        ]
    if completed.trials:
        best, star = [completed.losses.argmin()], {"symbol": "star", "size": 16, "color": "black"}
        paths.append(go.Scatter(x=x[best], y=y[best], mode="markers", marker=star, name="best"))
    return figure(
        "The whales' paths" if completed.has_pod else "The search's path", x_name, y_name, *paths
    )


def plot_moves(study: Study) -> go.Figure:
    """How many completed trials each move made, and how many of them were a new best."""
    completed = CompletedTrials(study)
    moves = completed.attribute("whale:move", "unlabelled")
    names, counts = np.unique(moves, return_counts=True)
    gains = [int(completed.improved[moves == name].sum()) for name in names]
    bars = go.Bar(x=names, y=counts, name="trials"), go.Bar(x=names, y=gains, name="new bests")
    return figure("Which moves brought improvements", "move", "trials", *bars)
