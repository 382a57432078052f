"""A run's test scores as tables: beside the baselines, by class and by series."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from optuna_whale._search.metrics import metric_name, numbers
from optuna_whale._search.results import Confusion, RunResult, baseline_name
from optuna_whale._search.wording import score_columns
from optuna_whale.visualization import _page as page

_BASELINES = {
    "majority": "always answers with the commonest training class",
    "fixed": "is a plain two-layer LSTM with fixed settings",
    "minirocket": "is a linear classifier on fixed convolutions, known for being hard to beat",
    "last_value": "repeats the latest known value",
    "seasonal": "repeats the value of one cycle before",
    "ridge": "is a linear model of the same inputs",
    "boosting": "is gradient-boosted trees on the same inputs",
}
# Up to this length, classes' names also head the matrix's columns.
_SHORT_NAME = 8
_MOST_CLASSES_IN_MATRIX, _MOST_ERRORS_NAMED, _MOST_SERIES = 100, 5, 50


def beside_baselines(result: RunResult) -> Iterator[str]:
    yield page.table(list(result.score_rows), score_columns(result.score_rows, result.target))
    known = [name for name in result.baselines if name in _BASELINES]
    described = "; ".join(f"{baseline_name(name)} {_BASELINES[name]}" for name in known)
    tested = (
        "cases. Higher is better" if result.confusion else "rows. Lower is better, except for R²"
    )
    notes = [f"Scored on {result.split['test']:,} held-out test {tested}."]
    if known:
        notes.append(f"The baselines are what you would get without this search: {described}.")
    yield page.notes(notes)


def by_class(confusion: Confusion) -> Iterator[str]:
    labels, counts = confusion["labels"], np.array(confusion["counts"])
    hits, true, said = counts.diagonal(), counts.sum(axis=1), counts.sum(axis=0)
    short = max(map(len, labels)) <= _SHORT_NAME
    names = labels if short else [f"{i}. {label}" for i, label in enumerate(labels, 1)]
    errors = counts - np.diag(hits)
    yield page.heading("Which classes are confused")
    worst = np.argsort(-errors, axis=None, kind="stable")[:_MOST_ERRORS_NAMED]
    named = [
        f"“{labels[i]}” as “{labels[j]}” ({errors[i, j]:,} of {true[i]:,})"
        for i, j in zip(*np.unravel_index(worst, errors.shape), strict=True)
        if errors[i, j]
    ]
    yield page.paragraphs(
        [f"The commonest errors predict {'; '.join(named)}." if named else "No test case is wrong."]
    )
    if len(labels) <= _MOST_CLASSES_IN_MATRIX:
        styles = {(i, i): "background: #e6efe6" for i in range(len(labels))}
        for i, j in zip(*errors.nonzero(), strict=True):
            strength = 0.3 + 0.6 * errors[i, j] / errors.max()
            styles[i, j] = f"background: rgba(230, 60, 50, {strength:.2f}); font-weight: 700"
        titles = labels if short else map(str, range(1, len(labels) + 1))
        cells = ([f"{count:,}" if count else "" for count in column] for column in counts.T)
        yield page.table(names, dict(zip(titles, cells, strict=True)), styles)
        order = "" if short else ", numbered as the rows are"
        yield page.notes(
            [f"Rows are true classes, and columns predicted ones{order}. Errors are red."]
        )
    with np.errstate(invalid="ignore"):
        shares = {"recall": hits / true, "precision": hits / said, "f1": 2 * hits / (true + said)}
    columns = {"test cases": [f"{count:,}" for count in true]}
    columns |= {"F1" if k == "f1" else k: numbers(values, k) for k, values in shares.items()}
    yield page.heading("Scores by class") + page.table(names, columns)


def by_series(result: RunResult) -> Iterator[str]:
    shown = result.series_table.head(_MOST_SERIES)
    errors = shown.drop(columns="coverage")
    texts = np.reshape(numbers(errors.to_numpy().ravel()), errors.shape).T.tolist()
    titles = (
        f"RMSE of baseline: {baseline_name(name)}"
        if name in result.baselines
        else metric_name(name)
        for name in errors
    )
    columns = dict(zip(titles, texts, strict=True))
    columns["coverage"] = numbers(shown["coverage"], "coverage")
    yield page.heading("Each series, over all leads") + page.table(list(shown.index), columns)
    more = " result.json has them all." * (len(result.by_series or ()) > _MOST_SERIES)
    yield page.notes([f"Those that do worst against their best baseline come first.{more}"])
