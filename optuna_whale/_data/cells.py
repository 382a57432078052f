"""A table as its file holds it: text stays text, and a typed format's types are kept."""

from __future__ import annotations

import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

#: In a column of numbers or times these mean "missing". In a column of text they are categories.
MISSING_WORDS = frozenset(
    {"", "na", "n/a", "#n/a", "nan", "nat", "null", "none", "-", "--", "–", "—", "?", "."}
)
# So many cells from the top of a column, and as many from all over it, tell what it holds.
_SAMPLED = 100


def tidy(name: object) -> str:
    return " ".join(unicodedata.normalize("NFC", str(name)).split())


def name_key(name: object) -> str:
    """Spaces and letter case in a column's name do not matter."""
    return tidy(name).casefold()


@dataclass(frozen=True)
class Rows:
    """Each row's number as an editor shows it, and its file if the table joins several."""

    numbers: np.ndarray
    files: pd.Categorical | None = None

    def __len__(self) -> int:
        return len(self.numbers)

    def __getitem__(self, rows: np.ndarray | slice) -> Rows:
        return Rows(self.numbers[rows], None if self.files is None else self.files[rows])

    def name(self, row: Any) -> str:
        return f"row {self.numbers[row]}" + ("" if self.files is None else f" of {self.files[row]}")


@dataclass(frozen=True)
class Column:
    name: str
    cells: pa.ChunkedArray
    rows: Rows

    @property
    def is_text(self) -> bool:
        return pa.types.is_string(self.cells.type)

    @cached_property
    def sample(self) -> list[str]:
        """Some of a text column's cells, less those that may mean "missing"."""
        if not self.is_text:
            return []
        cells = self.cells.drop_null() if self.cells.null_count else self.cells
        if found := _telling(_spread(cells)):
            return found
        return _telling(_spread(pa.chunked_array([cells.unique()])))

    def says(self, row: Any) -> str:
        return as_text(self.cells[int(row)].as_py()) or ""


def _spread(cells: pa.ChunkedArray) -> list[str]:
    if len(cells) <= 2 * _SAMPLED:
        return cells.to_pylist()
    places = np.linspace(_SAMPLED, len(cells) - 1, _SAMPLED).astype(int)
    if cells.num_chunks == 1:
        return cells.take(np.append(np.arange(_SAMPLED), places)).to_pylist()
    # `take` would first join the chunks into a copy of the whole column.
    return cells[:_SAMPLED].to_pylist() + [cells[i].as_py() for i in places.tolist()]


def _telling(cells: Iterable[str]) -> list[str]:
    texts = (unicodedata.normalize("NFKC", cell).strip() for cell in cells)
    return [text for text in texts if text.lower() not in MISSING_WORDS]


@dataclass
class Cells:
    """The columns under a header.

    Attributes:
        names: Empty where the header has no name; without a header, positions from 1.
        separator: That of a text file, which is a hint to its decimal mark.
    """

    names: list[str]
    columns: list[pa.ChunkedArray]
    rows: Rows
    headed: bool = True
    separator: str = ""

    def keep(self, rows: np.ndarray) -> None:
        """Keeps the marked rows, a column at a time so that the table is never held twice."""
        count = int(rows.sum())
        leading, mask = bool(rows[:count].all()), pa.array(rows)
        for i, column in enumerate(self.columns):
            self.columns[i] = column[:count] if leading else column.filter(mask)
        self.rows = self.rows[rows]


def positions(count: int) -> list[str]:
    return [str(i) for i in range(1, count + 1)]


def numbered(count: int, first: int = 1) -> Rows:
    return Rows(np.arange(first, first + count, dtype=np.int32))


def is_blank(cells: pa.ChunkedArray) -> np.ndarray:
    if pa.types.is_string(cells.type):
        return pc.utf8_is_space(cells).fill_null(True).to_numpy() | (
            pc.equal(cells, "").fill_null(True).to_numpy()
        )
    return cells.is_null(nan_is_null=True).to_numpy()


def as_text(cell: Any) -> str | None:
    """A typed cell as a spreadsheet shows it."""
    if cell is None or cell is pd.NA or (np.ndim(cell) == 0 and cell != cell):
        return None
    return str(int(cell) if isinstance(cell, float) and cell.is_integer() else cell) or None


def to_column(values: Any) -> pa.ChunkedArray:
    """Values of one type keep it, and mixed ones become text."""
    mixed = not isinstance(values, pa.ChunkedArray) and pd.api.types.infer_dtype(values) in (
        "mixed",
        "mixed-integer",
        "datetime",
        "date",
        "period",
        "bytes",
        "complex",
        "interval",
        "empty",
    )
    if mixed:
        values = pa.array([as_text(cell) for cell in values], pa.string())
    elif not isinstance(values, pa.ChunkedArray):
        values = pa.array(values, from_pandas=True)
    column = pa.chunked_array(values if isinstance(values, pa.ChunkedArray) else [values])
    if pa.types.is_dictionary(column.type):
        column = column.cast(column.type.value_type)
    plain = pa.types.is_large_string(column.type) or pa.types.is_null(column.type)
    return column.cast(pa.string()) if plain else column


def cells_of_frame(frame: pd.DataFrame) -> Cells:
    """An index of times or of text, or one with a name, becomes a column."""
    names, columns = [str(name) for name in frame.columns], [c for _, c in frame.items()]
    for level in reversed(range(frame.index.nlevels)):
        index = frame.index.get_level_values(level)
        if index.name is not None or not pd.api.types.is_numeric_dtype(index):
            timed = "index" if isinstance(index, pd.DatetimeIndex | pd.PeriodIndex) else ""
            name = timed if index.name is None else str(index.name)
            if name not in names:
                names, columns = [name, *names], [index.to_series(), *columns]
    starts = [c.dt.start_time if isinstance(c.dtype, pd.PeriodDtype) else c for c in columns]
    return Cells(names, [to_column(column) for column in starts], numbered(len(frame)))
