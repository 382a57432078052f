"""A table's columns, found by name and given their roles."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from optuna_whale._data.cells import MISSING_WORDS, Cells, Column, is_blank, name_key, tidy
from optuna_whale._data.columns import labels, numbers
from optuna_whale._data.columns.times import holds_clock_times, holds_dates
from optuna_whale._data.formats.header import is_value
from optuna_whale._data.settings import TableSettings
from optuna_whale._warnings import listed, warn

_SUMMARY = re.compile(r"(?i)(grand )?(totals?|sum|average|mean|gesamt|summe|合计|总计)\b")
_MOST_FOOTER_ROWS = 20
_MOST_NAMED = 60


class Table:
    """A column is parsed when asked for, so one that nobody uses cannot stop a run.

    Attributes:
        names: Of the columns that have one.
        nameless: Stand-ins for the others, which hold row names or times and are never inputs.
        left_out: Why each column that is not an input was left out.
    """

    def __init__(self, cells: Cells, settings: TableSettings) -> None:
        """It takes over the columns of `cells`, so that `release` can free them."""
        self.settings, self.headed, self._separator = settings, cells.headed, cells.separator
        names = [re.sub(r"^Unnamed: \d+$", "", tidy(name)) for name in cells.names]
        _drop_empty_rows(cells, names)
        _drop_footer(cells)
        if not len(cells.rows):
            raise ValueError("The table has no rows of data.")
        self.rows, self.names = cells.rows, [name for name in names if name]
        self._columns = {
            name or f"column {i}": Column(name or f"column {i}", column, cells.rows)
            for i, (name, column) in enumerate(zip(names, cells.columns, strict=True), 1)
            if name or column.null_count < len(column)
        }
        cells.columns = []
        self.nameless = [
            name for name in self._columns if name.startswith("column ") and name not in names
        ]
        self._by_key = {name_key(name): name for name in self._columns}
        if len(twice := pd.Index(self.names)[pd.Index(self.names).duplicated()]):
            raise ValueError(f"More than one column is named {twice[0]!r}.")
        self.left_out: dict[str, str] = {}
        self._samples: dict[str, list[str]] = {}
        self._identifiers: set[str] = set()

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, name: str) -> Column:
        return self._columns[self.find(name)]

    def has(self, name: str) -> bool:
        return name_key(name) in self._by_key

    def find(self, name: str) -> str:
        """The column's own name."""
        if name in self._columns:
            return name
        if self.has(name):
            return self._by_key[name_key(name)]
        if not self.headed:
            raise ValueError(
                f"There is no column {name!r}. The table has no header, so its columns are named "
                f"by their position, from 1 to {len(self.names)}."
            )
        shown = listed(map(repr, self.names), _MOST_NAMED)
        raise ValueError(f"There is no column {name!r}. The columns are {shown}.")

    def take(self, name: str, role: str) -> str:
        """Find a column and keep it out of the inputs."""
        own = self.find(name)
        # t and T may well be two columns, but a wrong target or label would pass unnoticed.
        for twin in self.names if role in ("the target", "the label") else ():
            if twin != own and name_key(twin) == name_key(own):
                raise ValueError(f"More than one column is named {twin!r}.")
        self.left_out.setdefault(own, role)
        return own

    def free(self) -> list[str]:
        """The named columns that have no role yet and are not dropped."""
        for name in self.settings.drop:
            self.take(name, "dropped")
        return [name for name in self.names if name not in self.left_out]

    def release(self, name: str) -> None:
        """Free the text of a column that will not be read again."""
        column = self[name]
        self._samples[column.name] = column.sample
        self._columns[column.name] = replace(column, cells=pa.chunked_array([], column.cells.type))
        large = column.cells.nbytes > 2**22
        del column
        if large:
            pa.default_memory_pool().release_unused()

    @cached_property
    def _mark(self) -> str | None:
        """The decimal mark that most columns vouch for. Identifiers such as 1.10 have no say."""
        marks = [
            numbers.vouched_mark(self._samples.get(name) or self._columns[name].sample)
            for name in self.names
            if name not in self._identifiers
        ]
        lead = marks.count(".") - marks.count(",")
        return None if not lead else "." if lead > 0 else ","

    def numbers(self, name: str) -> np.ndarray:
        return numbers.read_numbers(self[name], self.settings, lambda: self._mark, self._separator)

    def holds_numbers(self, name: str) -> bool:
        return numbers.holds_numbers(self[name], self.settings.missing)

    def categories(self, name: str) -> pd.Categorical:
        return labels.read_categories(self[name], self.settings.missing)

    def labels(self, name: str) -> labels.Labels:
        self._identifiers.add(self.find(name))
        return labels.read_labels(self[name])

    def inputs(self) -> list[str]:
        """The columns that the settings admit and that no role has taken."""
        free, features = self.free(), self.settings.features
        chosen = free if features is None else list(dict.fromkeys(map(self.find, features)))
        for name in pd.Index(free).difference(chosen, sort=False):
            self.left_out[name] = "not among the features"
        for name in chosen:
            column = self._columns[name]
            if name in self.left_out:
                continue
            if holds_dates(column) or holds_clock_times(column):
                self.left_out[name] = "dates or times"
            elif features is None and not column.sample and is_blank(column.cells).all():
                self.left_out[name] = "empty"
            elif features is None and self._counts_rows(name):
                self.left_out[name] = "a row counter"
        return [name for name in chosen if name not in self.left_out]

    def _counts_rows(self, name: str) -> bool:
        opening = numbers.as_floats(
            self[name].says(row).strip() for row in range(min(len(self), 3))
        )
        if (
            len(self) < 10
            or set(np.diff(opening)) not in ({1}, {-1})
            or not self.holds_numbers(name)
        ):
            return False
        steps = np.diff(self.numbers(name))
        return bool((steps == steps[0]).all())

    def describe(self, used: Iterable[str]) -> str:
        text = f"Read {len(self):,} rows. Inputs: {listed(used, _MOST_NAMED) or 'none'}."
        reasons = listed((f"{name} ({why})" for name, why in self.left_out.items()), _MOST_NAMED)
        return f"{text} Left out: {reasons}." if reasons else text


def _drop_empty_rows(cells: Cells, names: list[str]) -> None:
    """A row name alone does not make a row, but a time does."""
    empty = np.ones(len(cells.rows), bool)
    for name, column in zip(names, cells.columns, strict=True):
        if name or holds_dates(Column(name, column, cells.rows)):
            empty &= is_blank(column)
            if not empty.any():
                return
    del column
    cells.keep(~empty)


def _drop_footer(cells: Cells) -> None:
    """Notes and totals under a table begin with words that its first column has nowhere else."""
    columns = [Column("", c, cells.rows) for c in cells.columns[:24] if c.null_count < len(c)]
    end = len(cells.rows)
    while columns and columns[0].is_text and end > max(len(cells.rows) - _MOST_FOOTER_ROWS, 1):
        first, *others = (column.says(end - 1) for column in columns)
        if is_value(first) or first.strip().lower() in MISSING_WORDS:
            break
        if any(map(is_value, others)) and not _SUMMARY.match(first.strip()):
            break
        if pc.index(columns[0].cells, first).as_py() < end - 1:
            break
        end -= 1
    if end < len(cells.rows):
        warn(f"The table ends before {cells.rows.name(end)}, which says {columns[0].says(end)!r}.")
        del columns
        cells.keep(np.arange(len(cells.rows)) < end)
