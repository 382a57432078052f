"""What every figure shares."""

from __future__ import annotations

import html
from typing import Any

import plotly.graph_objects as go
from plotly.colors import hex_to_rgb, qualitative

COLOURS = qualitative.D3


def plain(text: object) -> str:
    """Plotly reads tags in its labels, and a user's names must stay text."""
    return html.escape(str(text), quote=False)


def figure(title: str, x: str, y: str, *traces: Any) -> go.Figure:
    layout = {
        "title": {"text": plain(title), "y": 0.97},
        "xaxis_title": plain(x),
        "yaxis_title": plain(y),
        "template": "plotly_white",
        "colorway": COLOURS,
        "margin": {"l": 60, "r": 20, "t": 80, "b": 50},
        # Above the figure, so that a narrow screen keeps its width for the data.
        "legend": {"orientation": "h", "x": 0, "y": 1, "yanchor": "bottom"},
    }
    return go.Figure(traces, layout)


def band(x: Any, low: Any, high: Any, colour: str, name: str) -> list[go.Scatter]:
    style = {"x": x, "mode": "lines", "line_width": 0, "hoverinfo": "skip", "legendgroup": name}
    shade = "rgba({}, {}, {}, 0.2)".format(*hex_to_rgb(colour))
    return [
        go.Scatter(y=low, showlegend=False, **style),
        go.Scatter(y=high, fill="tonexty", fillcolor=shade, name=name, **style),
    ]
