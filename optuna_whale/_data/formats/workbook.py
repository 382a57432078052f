"""Spreadsheets: .xlsx, .xlsm, .xlsb, .xls and .ods."""

from __future__ import annotations

import datetime
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import IO, Any

from python_calamine import CalamineError, CalamineWorkbook

from optuna_whale._data.cells import Cells, as_text, name_key, numbered, positions, to_column
from optuna_whale._data.formats.header import OPENING_ROWS, filled, find_start
from optuna_whale._warnings import listed, warn


def read_workbook(path: Path, file: IO[bytes], sheet: str | None, wanted: Collection[str]) -> Cells:
    """The sheet of this name or number, or else the first that has the wanted columns."""
    file.seek(0)
    try:
        book = CalamineWorkbook.from_filelike(file)
        names = book.sheet_names if sheet is None else [_named(path, book.sheet_names, sheet)]
        sheets = {name: book.get_sheet_by_name(name, load_merged_cells=False) for name in names}
    except CalamineError as error:
        raise ValueError(f"{path} cannot be read as a workbook: {error}") from error
    openings = {name: _opening(each) for name, each in sheets.items()}
    keys = set(map(name_key, wanted))
    found = {
        name: len(keys.intersection(name_key(cell) for row in rows for cell in row))
        for name, rows in openings.items()
        if sum(map(bool, map(filled, rows))) > 1 or len(openings) == 1
    }
    most = max(found.values(), default=0)
    fitting = [name for name in found if found[name] == most] or names[:1]
    # A sheet of notes may mention the columns, but is short.
    tallest = max(sheets[name].height for name in fitting)
    name, *others = (n for n in fitting if sheets[n].height >= min(tallest, 30))
    if others:
        warn(f"Only the sheet {name!r} is read, and not {listed(others)}; choose with --sheet.")
    start = find_start(path, openings[name], wanted)
    body = sheets[name].to_python(skip_empty_area=False)[start.data :]
    columns = [_column(path, cells) for cells in zip(*body, strict=True)]
    header = positions(len(columns)) if start.header is None else openings[name][start.header]
    rows = numbered(len(body), start.data + 1)
    return Cells(list(header), columns, rows, start.header is not None)


def _named(path: Path, names: Sequence[str], sheet: str) -> str:
    known = dict(zip(positions(len(names)), names, strict=True)) | {name_key(n): n for n in names}
    if name_key(sheet) not in known:
        raise ValueError(
            f"{path} has no sheet {sheet!r}. Its sheets are {listed(map(repr, names))}."
        )
    return known[name_key(sheet)]


def _opening(sheet: Any) -> list[list[str]]:
    rows = sheet.to_python(skip_empty_area=False, nrows=OPENING_ROWS)
    return [[as_text(cell) or "" for cell in row] for row in rows]


def _column(path: Path, cells: Sequence[Any]) -> Any:
    dates = [cell for cell in cells if isinstance(cell, datetime.date)]
    texts = [cell for cell in cells if isinstance(cell, str) and cell[:1].isdigit()]
    if dates and len(texts) > len(dates) and max(date.day for date in dates) <= 12:
        raise ValueError(
            f"{path} has dates such as {texts[0]!r} as text and others as dates. A spreadsheet "
            "does that when it takes days for months; read the file that it was opened from."
        )
    return to_column([None if cell == "" else cell for cell in cells])
