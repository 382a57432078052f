"""Opens a table file and finds its header. What the cells mean is left to `columns`."""

from __future__ import annotations

import csv
import gzip
import io
import zipfile
from collections import Counter
from collections.abc import Sequence
from itertools import islice
from pathlib import Path
from typing import Any

import charset_normalizer
import pandas as pd

from optuna_whale._data.settings import MOST_ROWS, MOST_UNPACKED_BYTES

# How many lines are looked at to find the separator and the header.
_OPENING_LINES = 60
# A table has too little prose to tell a hundred code pages apart, or to pass for tidy text.
_ENCODINGS = ["utf_8", "utf_16", "gb18030", "cp1252"]


def require_unpacked_size(path: Path, size: int) -> None:
    if size > MOST_UNPACKED_BYTES:
        raise ValueError(f"{path} unpacks to more than the limit of {MOST_UNPACKED_BYTES:,} bytes.")


def require_small_archive(path: Path) -> None:
    with zipfile.ZipFile(path) as archive:
        require_unpacked_size(path, sum(member.file_size for member in archive.infolist()))


def _require_rows(path: Path, rows: int) -> None:
    if rows > MOST_ROWS:
        raise ValueError(f"{path} has more than the limit of {MOST_ROWS:,} rows.")


def read_text(path: Path, encoding: str | None) -> str:
    require_unpacked_size(path, path.stat().st_size)
    with (gzip.open if path.suffix.lower() == ".gz" else open)(path, "rb") as file:
        raw = file.read(MOST_UNPACKED_BYTES + 1)
    require_unpacked_size(path, len(raw))
    if encoding:
        return raw.decode(encoding).removeprefix("\ufeff")
    matches = charset_normalizer.from_bytes(raw, cp_isolation=_ENCODINGS, threshold=100)
    # Its best match, unless the bytes are valid UTF-8, which does not happen by chance.
    text = max(matches, key=lambda match: match.encoding == "utf_8", default=None)
    if text is None:
        raise ValueError(f"{path} does not look like text; if it is, name its --encoding.")
    return str(text).removeprefix("\ufeff")


def read_cells(path: Path, encoding: str | None) -> pd.DataFrame:
    """The table under its header, indexed by the row numbers that an editor would show."""
    try:
        match path.suffix.lower():
            case ".parquet" | ".pq":
                return _parquet(path)
            case ".xlsx" | ".xlsm":
                return _workbook(path)
        return _delimited(path, read_text(path, encoding))
    except (zipfile.BadZipFile, EOFError, csv.Error, LookupError, pd.errors.ParserError) as error:
        raise ValueError(f"{path} cannot be read: {str(error).strip()}") from error


def _parquet(path: Path) -> pd.DataFrame:
    from pyarrow import parquet

    meta = parquet.read_metadata(path)
    _require_rows(path, meta.num_rows)
    stored = sum(meta.row_group(i).total_byte_size for i in range(meta.num_row_groups))
    require_unpacked_size(path, max(stored, 8 * meta.num_rows * meta.num_columns))
    return numbered(pd.read_parquet(path))


def numbered(frame: pd.DataFrame) -> pd.DataFrame:
    """Rows counted from 1. An index of times, or one with a name, becomes a column."""
    if isinstance(frame.index, pd.DatetimeIndex) or any(frame.index.names):
        frame = frame.reset_index()
    return frame.set_axis(pd.RangeIndex(1, len(frame) + 1))


def _workbook(path: Path) -> pd.DataFrame:
    require_small_archive(path)
    sheet = numbered(pd.read_excel(path, header=None, keep_default_na=False, na_values=[""]))
    opening = sheet.head(_OPENING_LINES).astype(object).fillna("").to_numpy().tolist()
    row = _header_row(path, opening)
    return sheet.iloc[row + 1 :].set_axis(opening[row], axis=1).infer_objects()


def _filled(cells: Sequence[Any]) -> int:
    return sum(bool(str(cell).strip()) for cell in cells)


def _header_row(path: Path, rows: Sequence[Sequence[Any]]) -> int:
    """The first row about as full as the data. Titles and notes above it are emptier."""
    counts = [_filled(row) for row in rows]
    if sum(map(bool, counts)) < 2:
        raise ValueError(f"{path} needs a header and at least one row of data.")
    usual = Counter(count for count in counts[::-1] if count).most_common(1)[0][0]
    # R and pandas leave the header one name short, over their row names.
    return next(i for i, count in enumerate(counts) if count >= max(usual - 1, min(usual, 2)))


def _separator(lines: Sequence[str]) -> str:
    def regularity(separator: str) -> int:
        widths = Counter(len(row) for row in csv.reader(lines, delimiter=separator) if len(row) > 1)
        return max(widths.values(), default=0)

    # The comma comes last: it may be a decimal mark, which the others never are.
    best = max("\t;|,", key=regularity)
    return best if regularity(best) > 1 else ";"


def _delimited(path: Path, text: str) -> pd.DataFrame:
    text = text.replace("\r\n", "\n").replace("\r", "\n")
    _require_rows(path, text.count("\n") - 1)
    lines = list(islice(io.StringIO(text[:1_000_000]), _OPENING_LINES))
    separator = _separator(lines)
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    opening, ends = zip(*[(row, reader.line_num) for row in reader] or [([], 0)], strict=True)
    row = _header_row(path, opening)
    header = opening[row]
    widths = Counter(len(cells) for cells in opening[row + 1 :] if _filled(cells))
    width = max(widths.most_common(1)[0][0] if widths else 0, len(header))
    if width > len(header):
        trailing = not any(_filled(cells[len(header) :]) for cells in opening[row + 1 :])
        if not trailing and width > len(header) + 1:
            raise ValueError(f"{path} has {len(header)} column names but rows of {width} values.")
        blanks = [""] * (width - len(header))
        header = header + blanks if trailing else blanks + header
    frame = pd.read_csv(
        io.StringIO(text.split("\n", ends[row])[-1]),
        sep=separator,
        names=range(width),
        skipinitialspace=True,
        skip_blank_lines=False,
        keep_default_na=False,
        na_values=[""],
        low_memory=False,
    )
    if not isinstance(frame.index, pd.RangeIndex):
        raise ValueError(f"{path} has more values in row {ends[row] + 1} than it has columns.")
    frame.index += ends[row] + 1
    return frame.set_axis(header, axis=1)
