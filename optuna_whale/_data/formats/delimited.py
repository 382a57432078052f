"""Text with commas, semicolons, tabs, bars or spaces between its cells."""

from __future__ import annotations

import csv
import mmap
import re
from collections import Counter
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import IO, Any

import chardet
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv as arrow_csv

from optuna_whale._data.cells import Cells, numbered, positions
from optuna_whale._data.columns.days import is_day
from optuna_whale._data.formats.header import OPENING_ROWS, Row, filled, find_start
from optuna_whale._data.limits import require_rows

FORMATS = (
    "CSV, TSV or other delimited text, .xlsx, .xls, .ods, Parquet, .ts, .npz, .npy, .mat, "
    "and any of them in a .zip, .gz, .bz2 or .xz"
)
# A table has too little prose to tell a hundred code pages apart.
_ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "gb18030", "cp1252"]
_OPENING_BYTES = 2**21
_BLOCK_BYTES = 2**23
_OWN_PAGES_BYTES = 2**17


class Text:
    """A file's text as UTF-8, in `data`. It is held once, and let go when it has been parsed."""

    def __init__(self, path: Path, file: IO[bytes], encoding: str | None) -> None:
        self._path, self.data = path, file.read()
        file.close()
        encoding = (
            encoding
            or chardet.detect(
                self.data, include_encodings=_ENCODINGS, max_bytes=len(self.data) or 1
            )["encoding"]
        )
        if encoding is None:
            raise ValueError(f"{path} is in no format that can be read. Those are {FORMATS}.")
        try:
            text = self.data.decode(encoding)
        except (UnicodeDecodeError, LookupError) as error:
            raise ValueError(f"{path} is not {encoding} text; name its --encoding.") from error
        self.data = b""
        self.data = text.removeprefix("\ufeff").encode()
        del text
        if b"\r" in self.data:
            self.data = self.data.replace(b"\r\n", b"\n").replace(b"\r", b"\n")

    def _opening(self) -> list[str]:
        end = self.data.find(b"\n", _OPENING_BYTES)
        return (
            self.data[: end if end > 0 else None].decode().split("\n", OPENING_ROWS)[:OPENING_ROWS]
        )

    def _tidy_ends(self, separator: str, lines: Sequence[str]) -> None:
        if separator == " ":
            self.data = self.data.replace(b"\t", b" ")
            while b"  " in self.data:
                self.data = self.data.replace(b"  ", b" ")
            self.data = self.data.replace(b"\n ", b"\n")
            self.data = self.data.replace(b" \n", b"\n").lstrip(b" ")
        if separator != ";" and 2 * sum(line.rstrip().endswith(";") for line in lines) > len(lines):
            self.data = self.data.replace(b";\n", b"\n")
        # The last line may have no break, and old DOS programs end a file with Ctrl-Z.
        if self.data.endswith((b"\x1a", b"\x1a\n", b";", b" ")):
            self.data = self.data.rstrip(b"\x1a\n; ")

    def cells(self, wanted: Collection[str]) -> Cells:
        breaks = self.data.count(b"\n")
        require_rows(self._path, breaks - 1)
        lines = [line for line in self._opening() if line.strip()]
        if re.match(r"(?i)\s*(<(!doctype|html|\?xml|table)|[\[{]\s*[\[{\"])", "".join(lines[:2])):
            raise ValueError(f"{self._path} is JSON, HTML or XML. The formats are {FORMATS}.")
        separator = _separator([line for line in lines if not line.startswith("#")])
        self._tidy_ends(separator, lines)
        reader = csv.reader(
            (f"{line}\n" for line in _uncommented(self._opening(), separator)),
            delimiter=separator,
            skipinitialspace=True,
        )
        opening, ends = zip(*[(row, reader.line_num) for row in reader], strict=True)
        start = find_start(self._path, opening, wanted)
        skipped, offset = ends[start.data - 1] if start.data else 0, 0
        for _ in range(skipped):
            offset = self.data.index(b"\n", offset) + 1
        body = [row for row in opening[start.data :] if filled(row)]
        width = Counter(map(len, body)).most_common(1)[0][0]
        columns = self._parse(offset, separator, width, quoted_late=_quotes_late(lines, separator))
        rows = numbered(len(columns[0]), skipped + 1)
        if breaks - skipped > len(rows) and self.data.count(b'"') % 2:
            joined = min(
                pc.index(pc.match_substring(c, "\n"), True).as_py() % len(c) for c in columns
            )
            raise ValueError(
                f"A quotation mark in {rows.name(joined)} of {self._path} is not closed."
            )
        self.data = b""
        cells = Cells(positions(len(columns)), columns, rows, False, separator)
        return cells if start.header is None else self._headed(cells, opening[start.header], body)

    def _parse(
        self, offset: int, separator: str, width: int, *, quoted_late: bool
    ) -> list[pa.ChunkedArray]:
        """Arrow reads the rows of the usual width, and Python's own reader the others."""
        ragged: dict[int, list[str]] = {}

        def set_aside(row: Any) -> str:
            ragged[row.number - 1] = _split([row.text], separator)[0]
            return "skip"

        names = positions(width)
        batches = arrow_csv.open_csv(
            pa.BufferReader(pa.py_buffer(self.data)[offset:]),
            arrow_csv.ReadOptions(column_names=names, use_threads=False, block_size=_BLOCK_BYTES),
            arrow_csv.ParseOptions(
                delimiter=separator,
                newlines_in_values=b'"' in self.data,
                ignore_empty_lines=False,
                invalid_row_handler=set_aside,
            ),
            arrow_csv.ConvertOptions(
                column_types=dict.fromkeys(names, pa.string()),
                null_values=[""],
                strings_can_be_null=True,
                check_utf8=False,
            ),
        )
        pieces = [list(map(_in_own_pages, batch.columns)) for batch in batches]
        columns = [pa.chunked_array([row[j] for row in pieces], pa.string()) for j in range(width)]
        del pieces
        if quoted_late:
            columns = [pc.replace_substring_regex(c, r'^ +"(.*)" *$', r"\1") for c in columns]
        if ragged:
            _insert_rows(columns, ragged)
        return columns

    def _headed(self, cells: Cells, header: Row, body: Sequence[Row]) -> Cells:
        names, count = list(header), len(cells.rows)
        longer = [row for row in body if filled(row[len(names) :])]
        if len(longer) == len(body) and _has_row_names(names, body):
            names.insert(0, "")
        if cells.separator == " " and len(names) > len(cells.columns):
            raise ValueError(
                f"{self._path} has spaces between its {len(cells.columns)} columns, but a header "
                f"of {len(names)} words. Put names that have spaces in quotation marks."
            )
        for column in cells.columns[len(names) :]:
            if column.null_count < count and (row := _first_filled(column)) >= 0:
                raise ValueError(
                    f"{self._path} has more values in {cells.rows.name(row)} than its "
                    f"{len(header)} column names."
                )
        empty = [pa.chunked_array([pa.nulls(count, pa.string())])] * (
            len(names) - len(cells.columns)
        )
        return Cells(names, cells.columns[: len(names)] + empty, cells.rows, True, cells.separator)


def _in_own_pages(cells: pa.Array) -> pa.Array:
    """Such pages go back to the system with their column. An allocator would keep the holes."""
    if cells.nbytes < _OWN_PAGES_BYTES:
        return cells

    def moved(buffer: pa.Buffer) -> pa.Buffer:
        pages = mmap.mmap(-1, buffer.size or 1, access=mmap.ACCESS_COPY)
        pages.write(buffer)
        return pa.py_buffer(pages)

    buffers = [None if buffer is None else moved(buffer) for buffer in cells.buffers()]
    return pa.Array.from_buffers(cells.type, len(cells), buffers, cells.null_count, cells.offset)


def _first_filled(column: pa.ChunkedArray) -> int:
    return pc.index(pc.utf8_is_space(column), False).as_py()


def _has_row_names(names: Row, body: Sequence[Row]) -> bool:
    """R names no column over its row names. Unquoted decimal commas also leave a header short."""
    firsts = [row[0] for row in body]
    if re.search("(?i)date|time", names[0]) and is_day(firsts[0].split(" ")[0]):
        return ":" in body[0][1]
    return len(set(firsts)) == len(firsts) or is_day(firsts[0])


def _insert_rows(columns: list[pa.ChunkedArray], ragged: dict[int, list[str]]) -> None:
    """Puts rows back in their places, adding columns for those that are longer."""
    regular, total = len(columns[0]), len(columns[0]) + len(ragged)
    late = np.zeros(total, bool)
    late[list(ragged)] = True
    order = np.empty(total, np.int32)
    order[~late], order[late] = np.arange(regular), np.arange(regular, total)
    width = max(max((j + 1 for j, c in enumerate(row) if c), default=0) for row in ragged.values())
    columns += [pa.chunked_array([pa.nulls(regular, pa.string())])] * (width - len(columns))
    for j, column in enumerate(columns):
        added = [row[j] or None if j < len(row) else None for row in ragged.values()]
        columns[j] = pa.chunked_array([*column.chunks, pa.array(added, pa.string())])
        if not late[regular:].all():
            columns[j] = columns[j].take(order)


def _split(lines: Sequence[str], separator: str) -> list[list[str]]:
    if separator == " ":
        lines = [" ".join(line.split()) for line in lines]
    return list(csv.reader(lines, delimiter=separator, skipinitialspace=True))


def _quotes_late(lines: Sequence[str], separator: str) -> bool:
    return any(f'{separator} "' in line for line in lines)


def _uncommented(lines: list[str], separator: str) -> list[str]:
    """Of the comments above a table, the last ones are kept if they can be a header and units."""
    count = next((i for i, line in enumerate(lines) if line.strip()[:1] not in "#%"), 0)
    width, kept = len(_split(lines[count : count + 1], separator)[0]), [""] * count
    for i in reversed(range(count)):
        if text := lines[i].lstrip("#% "):
            if len(_split([text], separator)[0]) != width:
                break
            kept[i] = text
    return kept + lines[count:]


def _separator(lines: Sequence[str]) -> str:
    """The one that splits the later lines, and gives the most lines one number of cells."""
    body = lines[len(lines) // 2 :]

    def splits(separator: str) -> bool:
        if not any(separator in line or (separator == " " and "\t" in line) for line in body):
            return False
        # A semicolon that only ends each line separates nothing.
        rows = _split([line.rstrip("; ") for line in body], separator)
        return 2 * sum(len(row) > 1 for row in rows) > len(rows)

    def regularity(separator: str) -> int:
        widths = Counter(len(row) for row in _split(lines, separator) if len(row) > 1)
        return max(widths.values(), default=0)

    # The comma loses a near tie: it may be a decimal mark, which the others never are.
    best = max(
        filter(splits, "\t;|,"), key=lambda s: regularity(s) * (0.7 if s == "," else 1), default=""
    )
    # Columns that are lined up with tabs and spaces alike.
    spaced = r"[^:]*(\.\d+ +|\d {2,})[-+]?\.?\d[^:]*"
    aligned = best == "\t" and all(re.fullmatch(spaced, line) for line in body)
    if aligned or (best == "," and _are_decimal_commas(lines, body)):
        best = ""
    return best or (" " if splits(" ") and ";" not in "".join(lines[:1])[:-1] else ";")


def _are_decimal_commas(lines: Sequence[str], body: Sequence[str]) -> bool:
    """As in one column under one name, or in columns with spaces between them."""
    words = [word for line in body for word in line.split() if "," in word]
    if not all(re.fullmatch(r"[-+]?[\d.]+,\d+([eE][-+]?\d+)?", word) for word in words):
        return False
    names = [line for line in lines if re.search(r"[^\W\d_eE]", line)]
    return len(words) > len(body) or (bool(names) and "," not in names[-1])
