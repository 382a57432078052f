"""Finds a table's header, if it has one, and its first row of data among titles and notes."""

from __future__ import annotations

import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import pairwise

from optuna_whale._data.cells import MISSING_WORDS, name_key
from optuna_whale._data.columns.days import is_day
from optuna_whale._data.columns.numbers import as_floats, is_number
from optuna_whale._warnings import warn

#: How many rows are looked at.
OPENING_ROWS = 200
_FEW_ROWS = 12
_MOST_COLUMNS_JUDGED = 110
# Units or a second line of names may stand between the header and the data.
_MOST_UNIT_ROWS = 3

Row = Sequence[str]


@dataclass(frozen=True)
class Start:
    """Places among the opening rows."""

    header: int | None
    data: int


def is_value(cell: str) -> bool:
    """A number or a time, as against a word."""
    return is_number(cell) or bool(re.search(r"\d:\d\d|\d[-/.]\d+[-/.]\d", cell)) or is_day(cell)


def _kinds(row: Row) -> list[bool | None]:
    """True for a value, False for a word, and None for neither."""
    cells = (unicodedata.normalize("NFKC", cell).strip() for cell in row[:_MOST_COLUMNS_JUDGED])
    return [None if cell.lower() in MISSING_WORDS else is_value(cell) for cell in cells]


def filled(row: Row) -> int:
    return sum(bool(cell.strip()) for cell in row)


def find_start(source: object, rows: Sequence[Row], wanted: Collection[str]) -> Start:
    if all(filled(row) == len(rows[len(rows) // 2]) > 2 for row in rows[:_FEW_ROWS]):
        # No title or note is as wide as that, so a few rows will do. It speeds up a large folder.
        rows = rows[:_FEW_ROWS]
    counts = [filled(row) for row in rows]
    used = [i for i, count in enumerate(counts) if count]
    if not used:
        raise ValueError(f"{source} needs at least one row of data.")
    kinds = {i: _kinds(rows[i]) for i in used}
    body = used[len(used) // 2 :]
    usual = Counter(counts[i] for i in body).most_common(1)[0][0]
    votes = Counter((j, kind) for i in body for j, kind in enumerate(kinds[i]))
    valued = {j for j, _ in votes if votes[j, True] > votes[j, False]}

    def words(i: int) -> int:
        """How many words stand where the data has values."""
        return sum(kind is False for j, kind in enumerate(kinds[i]) if j in valued)

    data = [
        i for i in used if not words(i) and any(kinds[i][j] for j in valued if j < len(kinds[i]))
    ]
    # R and pandas leave the header one name short, over their row names.
    full = [i for i in used if counts[i] >= usual - 1]
    keys = {name_key(name) for name in wanted if not name.isdigit()}
    # A category may be spelled like a column, but its row has fewer of the names and more values.
    fit = {i: (len(keys.intersection(map(name_key, rows[i]))), i not in data) for i in full}
    best = max(fit.values())
    if naming := [i for i in full if fit[i] == best and best[0] and (best[1] or i == data[0])]:
        # A note above the table may mention the name too, and a joined file repeats its header.
        header: int | None = next(i for i in naming if rows[i] == rows[naming[-1]])
    elif not data:
        header = next(i for i in full if counts[i] >= min(usual, 2))
    else:
        above = [i for i in full if i < data[0] and not _is_faulty_data(rows[i], words(i))]
        # A note such as "latitude, 52.5" passes for data, but a row of words after it does not.
        below = [
            i
            for i in full
            if data[0] < i < body[0]
            and words(i) > max(len(valued) / 2, 1)
            and counts[i] <= len(rows[body[0]])
        ]
        near = [i for i in above if counts[i] >= min(usual, 2) or len(rows[i]) == usual]
        near = near[-_MOST_UNIT_ROWS:] or [i for i in above if i == data[0] - 1]
        header = below[0] if below else max(near, key=counts.__getitem__, default=None)
        if header is None and _numbers_the_columns(rows, data):
            header = data[0]
    if header is None:
        first = next(i for i in used if i == data[0] or any(kinds[i][1:]))
        return Start(None, first)
    later = [i for i in used if i > header]
    if not later:
        raise ValueError(f"{source} needs a header and at least one row of data.")
    first = next((i for i in later[: _MOST_UNIT_ROWS + 1] if any(kinds[i])), later[0])
    # In a single column, a word is as likely to be a faulty reading.
    if usual > 1 and first != later[0]:
        warn(f"Row {later[0] + 1} of {source} has no number or time, and is taken for units.")
        return Start(header, first)
    return Start(header, header + 1)


def _is_faulty_data(row: Row, words: int) -> bool:
    """Readings with a stray word among them. The numbers in a header would rise."""
    numbers = as_floats(cell.strip() for cell in row[:_MOST_COLUMNS_JUDGED])
    return len(numbers) > max(words, 2) and numbers != sorted(set(numbers))


def _numbers_the_columns(rows: Sequence[Row], data: Sequence[int]) -> bool:
    """Whether the first row is a header such as 0, 1, 2, which pandas writes by default."""

    def counts_up(row: Row) -> bool:
        whole = [int(cell) for cell in row if cell.strip().isdecimal()]
        steps = {b - a for a, b in pairwise(whole)}
        long = len(whole) >= 8 and len(steps) == 1 and min(steps) > 0
        return (long and len(whole) > filled(row) / 2) or whole == list(range(filled(row)))

    first, *others = (rows[i] for i in data)
    # Among small whole numbers, 0, 1, 2 may be data.
    small = len(first) == filled(first) < 5 and all(
        cell.strip().isdecimal() for row in others for cell in row
    )
    return counts_up(first) and not small and not any(map(counts_up, others))
