"""Labels, identifiers and categories: cells that name something, and so stay as written."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Collection
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from optuna_whale._data.cells import Column, as_text
from optuna_whale._data.columns.numbers import as_floats


@dataclass(frozen=True)
class Labels:
    """Row `i` has the label `names[codes[i]]`. The names are sorted."""

    codes: np.ndarray
    names: np.ndarray

    def at(self, rows: np.ndarray | slice = slice(None)) -> np.ndarray:
        return self.names[self.codes[rows]]


def encoded(cells: pa.ChunkedArray) -> tuple[np.ndarray, pa.Array]:
    """Each cell's place among the distinct cells, and those. An empty cell is one of them."""
    distinct = cells.unique()
    return pc.index_in(cells, distinct).to_numpy(), distinct


def read_labels(column: Column) -> Labels:
    """Text becomes integers or truth values only if it would be written again in the same way."""
    codes, distinct = encoded(column.cells)
    if column.is_text:
        texts = [unicodedata.normalize("NFC", text or "").strip() for text in distinct.to_pylist()]
        names, blank = typed(texts), [not text for text in texts]
    else:
        names, blank = distinct.to_numpy(zero_copy_only=False), distinct.is_null(nan_is_null=True)
    if (gaps := np.asarray(blank)[codes]).any():
        raise ValueError(
            f"Column {column.name!r} has no value in {column.rows.name(gaps.argmax())}."
        )
    names, merged = np.unique(whole_if_possible(names), return_inverse=True)
    if names.dtype == object and len(numbers := as_floats(names)) == len(names):
        order = np.argsort(numbers, kind="stable")
        names, merged = names[order], order.argsort()[merged]
    return Labels(merged.astype(np.min_scalar_type(-len(names)))[codes], names)


def typed(texts: list[str]) -> np.ndarray:
    if all(re.fullmatch(r"0|-?[1-9][0-9]{0,17}", text) for text in texts):
        return np.array(texts, np.int64)
    return np.array(texts) == "True" if set(texts) <= {"True", "False"} else np.array(texts, object)


def whole_if_possible(labels: np.ndarray) -> np.ndarray:
    """Spreadsheets and MATLAB hold every number as a float."""
    whole = labels.dtype.kind == "f" and (np.abs(labels) < 2**63).all() and (labels % 1 == 0).all()
    return labels.astype(np.int64) if whole else labels


def spelled_like(labels: np.ndarray, known: np.ndarray) -> np.ndarray:
    """The label 7 may be a number in one file, and text in another that also has 7b."""
    if labels.dtype.kind == known.dtype.kind != "O":
        return labels
    by_text = {as_text(name): name for name in np.unique(known).tolist()}
    return np.array([by_text.get(as_text(name), name) for name in labels.tolist()], object)


def read_categories(column: Column, missing: Collection[object]) -> pd.Categorical:
    """Every word is a category, "None" too, and so is an empty cell, whose category is ""."""
    codes, distinct = encoded(column.cells)
    texts = [unicodedata.normalize("NFKC", as_text(c) or "").strip() for c in distinct.to_pylist()]
    markers = set(map(str, missing))
    return pd.Categorical([None if text in markers else text for text in texts]).take(codes)
