"""One HTML page that needs no network. Every piece of text passes through `escape`."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from html import escape
from pathlib import Path
from typing import Any

from plotly.offline import get_plotlyjs

from optuna_whale._search.folder import RunFolder

_STYLE = """
body { font: 15px/1.5 system-ui, sans-serif; color: #222; max-width: 1100px; margin: 2em auto;
       padding: 0 1em }
table { border-collapse: collapse; margin: 0.5em 0 }
th, td { padding: 0.25em 1em; border: 0; border-bottom: 1px solid #ddd; text-align: right }
th { text-align: left } thead th { text-align: right }
.figures { display: grid; grid-template-columns: repeat(auto-fit, minmax(min(480px, 100%), 1fr)) }
"""
_TOOLS = {"displaylogo": False, "modeBarButtons": [["toImage", "zoom2d", "pan2d", "resetScale2d"]]}


def heading(text: str) -> str:
    return f"<h2>{escape(text)}</h2>"


def paragraphs(texts: Iterable[object]) -> str:
    return "".join(f"<p>{escape(str(text))}</p>" for text in texts)


def table(frame: Any) -> str:
    return frame.to_html(escape=True, border=0, na_rep="–", float_format="{:.4g}".format)


def figures(drawn: Sequence[Any]) -> str:
    options = {"full_html": False, "include_plotlyjs": False, "config": _TOOLS}
    cells = "".join(
        f"<div>{each.to_html(default_height='380px', **options)}</div>" for each in drawn
    )
    return f'<div class="figures">{cells}</div>'


def write_page(folder: Path, title: str, parts: Iterable[str]) -> Path:
    page = (
        f'<!doctype html><html lang="en"><meta charset="utf-8"><title>{escape(title)}</title>'
        f'<meta name="viewport" content="width=device-width"><style>{_STYLE}</style>'
        f"<script>{get_plotlyjs()}</script><h1>{escape(title)}</h1>{''.join(parts)}</html>"
    )
    RunFolder(folder).write({"report.html": lambda path: path.write_text(page, encoding="utf-8")})
    return folder / "report.html"
