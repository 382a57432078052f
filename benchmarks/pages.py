"""What the benchmark commands share: their arguments, their cache and their place in the docs."""

from __future__ import annotations

import argparse
import hashlib
import json
import re
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

DOCS = Path(__file__).parents[1] / "docs"
SOURCE = Path(__file__).parents[1] / "optuna_whale"


def fingerprint(*sources: Path) -> str:
    """Of these Python files, and of those in these folders."""
    digest = hashlib.sha256()
    for source in sources:
        for path in sorted(source.rglob("*.py")) or [source]:
            digest.update(path.name.encode() + path.read_bytes())
    return digest.hexdigest()[:12]


def arguments(
    description: str | None,
    parts: Iterable[str],
    on_request: Iterable[str] = (),
    packages: Iterable[str] = ("",),
) -> argparse.Namespace:
    """`cache` changes with the source of the `packages` that are measured. `peer_cache` stays."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--data-dir", type=Path, required=True, help="see docs/benchmarks/index.md")
    parser.add_argument("--cache", type=Path, default=Path(__file__).parent / "cache")
    parser.add_argument("--only", nargs="+", choices=[*parts, *on_request], default=list(parts))
    given = parser.parse_args()
    given.peer_cache = given.cache / "peers"
    given.cache /= fingerprint(*(SOURCE / package for package in packages))
    return given


def cached(path: Path, measure: Callable[[], Any]) -> Any:
    """Measure once; a killed benchmark goes on from here."""
    if not path.exists():
        text = json.dumps(measure())
        path.parent.mkdir(parents=True, exist_ok=True)
        path.with_suffix(".part").write_text(text)
        path.with_suffix(".part").replace(path)
    return json.loads(path.read_text())


def publish(name: str, rows: Iterable[Mapping[str, Any]]) -> None:
    """Print a table, and put it between its markers in docs/benchmarks."""
    rows = list(rows)
    columns = list(dict.fromkeys(key for row in rows for key in row))
    cells = [columns, ["---"] * len(columns), *([row.get(c, "") for c in columns] for row in rows)]
    table = "".join("| " + " | ".join(map(str, line)) + " |\n" for line in cells)
    print(name, table, sep="\n", flush=True)
    marker = f"<!-- {name} -->\n"
    pattern = re.escape(marker) + ".*?<!-- end -->"
    for page in (DOCS / "benchmarks").glob("*.md"):
        if marker in (text := page.read_text(encoding="utf-8")):
            filled = re.sub(pattern, lambda _: f"{marker}{table}<!-- end -->", text, flags=re.S)
            page.write_text(filled, encoding="utf-8")


def draw_curves(
    path: str, panels: Mapping[str, Mapping[str, Any]], x: str, y: str, log: bool = False
) -> None:
    """One panel per entry, with each name's median over rows and its quartiles."""
    import matplotlib.pyplot as plt
    import numpy as np

    columns = min(len(panels), 3) if len(panels) != 4 else 2
    lines = -(-len(panels) // columns)
    figure, axes = plt.subplots(
        lines, columns, figsize=(4.2 * columns, 3.1 * lines), squeeze=False, layout="constrained"
    )
    for axis in axes.flat[len(panels) :]:
        axis.remove()
    for axis, (title, curves) in zip(axes.flat, panels.items(), strict=False):
        for name, rows in curves.items():
            low, middle, high = np.quantile(rows, [0.25, 0.5, 0.75], axis=0, method="nearest")
            steps = np.arange(1, len(middle) + 1)
            axis.plot(steps, middle, label=name)
            axis.fill_between(steps, low, high, alpha=0.1)
        axis.set(title=title, xlabel=x, ylabel=y, yscale="log" if log else "linear")
    axes[0, 0].legend(fontsize=8)
    (DOCS / "images").mkdir(exist_ok=True)
    figure.savefig(DOCS / "images" / path, dpi=80)
