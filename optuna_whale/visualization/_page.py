"""One HTML page that needs no network. Every piece of text passes through `escape`."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from html import escape, unescape
from pathlib import Path
from typing import Any

from plotly.offline import get_plotlyjs

from optuna_whale._search.folder import RunFolder

_STYLE = """
body { font: 15px/1.5 system-ui, sans-serif; color: #222; max-width: 1100px; margin: 1.5em auto;
       padding: 0 12px; overflow-wrap: anywhere }
h1 { font-size: 1.4em } h2 { font-size: 1.2em; margin-top: 1.8em }
h3 { font-size: 1em; margin: 1em 0 0 }
.verdict { font-size: 1.15em; background: #eef4fa; border-left: 4px solid #1f77b4; padding: 0.7em }
.note { color: #555; font-size: 0.9em; margin: 0.3em 0 }
pre { background: #f4f4f4; padding: 0.7em; white-space: pre-wrap }
.scroll { overflow-x: auto; margin: 0.5em 0 }
table { border-collapse: collapse; font-variant-numeric: tabular-nums }
th, td { padding: 0.25em 0.6em; border-bottom: 1px solid #ddd; text-align: right }
td { white-space: nowrap } thead th { vertical-align: bottom; overflow-wrap: normal }
tbody th { text-align: left; font-weight: 500; min-width: 8em; max-width: 30em; position: sticky;
           left: 0; background: #fff }
.matrix td, .matrix thead th { padding: 0.2em 0.35em; text-align: center; min-width: 1.2em }
.figures { display: grid; gap: 0 1.5em;
           grid-template-columns: repeat(auto-fit, minmax(min(480px, 100%), 1fr)) }
.figures > div { min-width: 0 }
.matrix { font-size: 0.85em; line-height: 1.25 }
@media (max-width: 600px) { table { font-size: 0.85em } th, td { padding: 0.25em 0.4em } }
"""
# A finger on a figure scrolls the page. The figure's buttons still turn zooming on.
_TOUCH = """
if (matchMedia("(pointer: coarse)").matches) addEventListener("load", () => document
  .querySelectorAll(".js-plotly-plot").forEach(plot => Plotly.relayout(plot, {dragmode: false})));
"""
_TOOLS = {"displaylogo": False, "modeBarButtons": [["toImage", "zoom2d", "pan2d", "resetScale2d"]]}


def heading(text: str) -> str:
    return f"<h2>{escape(text)}</h2>"


def verdict(text: str) -> str:
    return f'<p class="verdict">{escape(text)}</p>'


def paragraphs(texts: Iterable[object]) -> str:
    return "".join(f"<p>{escape(str(text))}</p>" for text in texts)


def notes(texts: Iterable[object]) -> str:
    return "".join(f'<p class="note">{escape(str(text))}</p>' for text in texts)


def command(text: str) -> str:
    return f"<pre>{escape(text)}</pre>"


def table(
    names: Sequence[object],
    columns: Mapping[str, Sequence[object]],
    styles: Mapping[tuple[int, int], str] | None = None,
) -> str:
    """A row for each name. `styles` colours cells by (row, column), and makes it a matrix."""
    head = "".join(f'<th scope="col">{escape(title)}</th>' for title in columns)
    rows = []
    for i, name in enumerate(names):
        cells = [f'<th scope="row">{escape(str(name))}</th>']
        for j, column in enumerate(columns.values()):
            style = f' style="{styles[i, j]}"' if styles and (i, j) in styles else ""
            cells.append(f"<td{style}>{escape(str(column[i]))}</td>")
        rows.append(f"<tr>{''.join(cells)}</tr>")
    return (
        f'<div class="scroll"><table class="{"matrix" if styles else "plain"}"><thead><tr><th></th>'
        f"{head}</tr></thead><tbody>{''.join(rows)}</tbody></table></div>"
    )


def figures(drawn: Sequence[Any]) -> str:
    """Titles become headings, which wrap on a narrow screen."""
    options, cells = {"full_html": False, "include_plotlyjs": False, "config": _TOOLS}, []
    for each in drawn:
        title, height = escape(unescape(each.layout.title.text)), each.layout.height or 360
        each.update_layout(title=None, height=None, margin_t=50)
        cells.append(
            f"<div><h3>{title}</h3>{each.to_html(default_height=f'{height}px', **options)}</div>"
        )
    return f'<div class="figures">{"".join(cells)}</div>'


def write_page(folder: Path, title: str, parts: Iterable[str]) -> Path:
    page = (
        f'<!doctype html><html lang="en"><meta charset="utf-8"><title>{escape(title)}</title>'
        f'<meta name="viewport" content="width=device-width, initial-scale=1">'
        f"<style>{_STYLE}</style>"
        f"<script>{get_plotlyjs()}</script><script>{_TOUCH}</script>"
        f"<h1>{escape(title)}</h1>{''.join(parts)}</html>"
    )
    RunFolder(folder).write({"report.html": lambda path: path.write_text(page, encoding="utf-8")})
    return folder / "report.html"
