"""One reader for every command: a file or a DataFrame, with its columns found by name."""

from __future__ import annotations

import os
import unicodedata
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import pandas as pd

from optuna_whale._data import columns
from optuna_whale._data.files import numbered, read_cells
from optuna_whale._data.settings import TableSettings

_HOUR_NAMES = {"hr", "hour", "hours", "hour of day"}
_TIME_NAMES = {"time", "timestamp", "时间"}


def _tidy(name: object) -> str:
    return " ".join(unicodedata.normalize("NFC", str(name)).split())


class Table:
    """Columns are parsed when asked for, so that one which nobody uses cannot stop a run.

    Attributes:
        left_out: Why each column that is not an input was left out.
    """

    def __init__(
        self, source: str | os.PathLike[str] | pd.DataFrame, settings: TableSettings
    ) -> None:
        self._settings = settings
        if isinstance(source, pd.DataFrame):
            cells = numbered(source)
        else:
            cells = read_cells(Path(source), settings.encoding)
        cells = cells.set_axis([_tidy(name) for name in cells.columns], axis=1)
        # Columns without a name hold row names, or nothing.
        named = np.array(
            [bool(name) and not name.startswith("Unnamed: ") for name in cells.columns]
        )
        self._cells = cells.loc[:, named].dropna(how="all")
        if len(twice := self._cells.columns[self._cells.columns.str.casefold().duplicated()]):
            raise ValueError(f"More than one column is named {twice[0]!r}.")
        if self._cells.empty:
            raise ValueError("The table has no rows of data.")
        self._mark = settings.decimal or columns.decimal_mark(self._cells)
        self.left_out: dict[str, str] = {}

    def __len__(self) -> int:
        return len(self._cells)

    def has(self, name: str) -> bool:
        return _tidy(name).casefold() in self._cells.columns.str.casefold()

    def find(self, name: str) -> str:
        """The column's own name; spaces and letter case in `name` do not matter."""
        for own in self._cells.columns:
            if own.casefold() == _tidy(name).casefold():
                return own
        listed = ", ".join(map(repr, self._cells.columns))
        raise ValueError(f"There is no column {name!r}. The columns are {listed}.")

    def take(self, name: str, role: str) -> str:
        """Find a column and keep it out of the inputs."""
        own = self.find(name)
        self.left_out.setdefault(own, role)
        return own

    def values(self, name: str) -> pd.Series:
        return columns.read_values(self._cells[self.find(name)], self._mark, self._settings)

    def labels(self, name: str) -> pd.Series:
        """A column of labels or identifiers, as written. It may have no gaps."""
        column = self._cells[self.find(name)]
        if pd.api.types.is_string_dtype(column):
            column = column.str.strip().replace("", np.nan)
        _require_filled(column)
        if pd.api.types.is_float_dtype(column) and (column % 1 == 0).all():
            # Empty rows turn a column of integers into floats.
            return column.astype(np.int64)
        return column.infer_objects()

    def times(self) -> pd.Series | None:
        """Each row's time, as a time stamp or a number, if the table tells it."""
        names = [self.take(name, "the time") for name in self._time_columns()]
        if not names:
            return None
        first = self._cells[names[0]]
        if columns.holds_dates(first):
            times = columns.read_dates(first, self._settings.date_order)
        elif columns.holds_clock_times(first):
            times = columns.read_clock_times(first).dt.total_seconds()
        else:
            times = pd.to_numeric(self.values(names[0]), errors="coerce").astype(float)
        if len(names) > 1:
            times = times + columns.read_clock_times(self._cells[names[1]])
        if len(bad := times.index[times.isna()]):
            said = " ".join(str(self._cells.at[bad[0], name]) for name in names)
            raise ValueError(f"Row {bad[0]} has no readable time in {names}: it says {said!r}.")
        return times

    def _time_columns(self) -> Iterable[str]:
        if self._settings.time is not None:
            return self._settings.time
        cells = self._cells.drop(columns=[self.find(name) for name in self._settings.drop])
        cells = cells.drop(
            columns=[n for n, why in self.left_out.items() if n in cells and why != "the time"]
        )
        dates = [name for name, column in cells.items() if columns.holds_dates(column)]
        if not dates:
            return [name for name in cells if name.casefold() in _TIME_NAMES][:1]
        finest = max(dates, key=lambda name: cells[name].nunique())
        if not cells[finest].duplicated().any():
            return [finest]
        clocks = [name for name, column in cells.items() if columns.holds_clock_times(column)]
        hours = [name for name in cells if name.casefold() in _HOUR_NAMES]
        daily = columns.read_dates(
            cells[finest].drop_duplicates(), self._settings.date_order or "dmy"
        )
        whole_days = (daily.dropna().dt.normalize() == daily.dropna()).all()
        return [finest, *(clocks + hours)[: int(whole_days)]]

    def inputs(self) -> list[str]:
        """The columns that the settings admit and that no role has taken."""
        for name in self._settings.drop:
            self.take(name, "dropped")
        chosen = list(dict.fromkeys(map(self.find, self._settings.features or self._cells.columns)))
        for name in self._cells.columns.difference(chosen, sort=False):
            self.left_out.setdefault(name, "not among the features")
        for name, column in self._cells.items():
            if name in self.left_out:
                continue
            if column.isna().all():
                self.left_out[name] = "empty"
            elif columns.holds_dates(column) or columns.holds_clock_times(column):
                self.left_out[name] = "dates or times"
            elif self._settings.features is None and _counts_rows(column):
                self.left_out[name] = "a row counter"
        return [name for name in chosen if name not in self.left_out]

    def describe(self, used: Iterable[str]) -> str:
        text = f"Read {len(self):,} rows. Inputs: {', '.join(used) or 'none'}."
        reasons = ", ".join(f"{name} ({why})" for name, why in self.left_out.items())
        return f"{text} Left out: {reasons}." if reasons else text


def _counts_rows(column: pd.Series) -> bool:
    if len(column) < 10 or not pd.api.types.is_numeric_dtype(column):
        return False
    steps = np.diff(column.to_numpy(float, na_value=np.nan))
    return bool((steps == 1).all() or (steps == -1).all())


def _require_filled(column: pd.Series) -> None:
    if len(gaps := column.index[column.isna()]):
        raise ValueError(f"Column {column.name!r} has no value in row {gaps[0]}.")
