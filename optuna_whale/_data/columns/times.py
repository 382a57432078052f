"""Dates and times of day, from text, from typed cells and from numbers."""

from __future__ import annotations

import re
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from optuna_whale._data.cells import Column
from optuna_whale._data.columns import days
from optuna_whale._data.columns.labels import encoded
from optuna_whale._data.columns.numbers import is_bare_number

HOUR, DAY = 3600.0, 86_400.0
_EXCEL_EPOCH = -25_569

_STAMP = (
    r"^(?P<date>.*?)(?:(?:^|[\sT,_@:-]+)(?P<h>\d{1,3}):(?P<m>\d\d?)"
    r"(?::(?P<s>\d\d?(?:[.,:]\d+)?)|(?P<f>\.\d+))?\s*(?P<tail>.*))?$"
)
# Other spellings, each as a pattern and what brings it to the form above. Of a range, the start
# is kept. Both Python and Arrow must understand them.
_RESPELLINGS = (
    (r"^(.*?\d:\d\d.*?)\s+(?:-|–|—|to|bis)\s+\d.*$", r"\1"),
    (r"^(.*?\d:\d\d)[–—~]\d.*$", r"\1"),
    (r"^([^:]{6,}?)\s+(?:-|–|—|to|bis)\s+[^:]*$", r"\1"),
    (r"^(\d{4}-\d\d-\d\d[^/]*)/\d{4}-.*$", r"\1"),
    (r"^(\d{8})[T _-]?(\d\d)(\d\d)(\d\d)(\D.*)?$", r"\1 \2:\3:\4\5"),
    (r"^(\d{8}|\d{4}-\d\d-\d\d)[T _:-]?(\d\d)(\d\d)([Z+-].*)?$", r"\1 \2:\3\4"),
    (r"^(\d{8})(\d\d)$", r"\1 \2:00"),
    (r"^(\d+[-/.]\d+[-/.]\d+|\d{8})[T _]+(\d\d?) ?(?:h|([AaPp][Mm]))?$", r"\1 \2:00\3"),
    (r"^(\d\d?) ?([AaPp][Mm])$", r"\1:00\2"),
    (r"^(\d+[-/.]\d+[-/.]\d+)[T _]+(\d\d?)[.-](\d\d)[.-](\d\d)", r"\1 \2:\3:\4"),
    (r"^(\d+[-/.]\d+[-/.]\d+)[T _]+(\d\d?)[.h](\d\d)$", r"\1 \2:\3"),
    (r"(\d\d?)[时時点](\d\d?)分$", r" \1:\2"),
    (r"^([A-Za-z ]+\d\d?) (\d\d?:\d\d.*?) (\d{4})$", r"\1 \3 \2"),
    (r"^(\d\d?:\d\d(?::\d\d)?(?: ?[AaPp][Mm])?),? (\d+[-/. ]\w+[-/. ]\d+)$", r"\2 \1"),
)
_DOTTED_CLOCK = (r"^(\d\d?)\.(\d\d)\.(\d\d)$", r"\1:\2:\3")
_TAIL = re.compile(
    r"(?:(?P<half>[ap])\.?m\.?)?\s*"
    r"(?:(?P<utc>\(?(?:z|utc|gmt)\b\)?)?\s*(?:(?P<sign>[-+−])(?P<h>\d\d?):?(?P<m>\d\d)?)?)"
    r"\s*(?P<word>[(\[]?[a-z*][a-z/_ ]*[)\]]?)?",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Times:
    """One per row, and NaN where a cell cannot be read.

    Attributes:
        values: Seconds on the wall clock since 1970 if `dated`, or else plain numbers.
        offsets: Seconds ahead of UTC, where the file tells them.
        zone: The time zone's name, where the file tells it.
        date_order: The order of day and month, if the dates depend on one.
    """

    values: np.ndarray
    dated: bool = True
    offsets: np.ndarray | None = None
    zone: str | None = None
    date_order: str | None = None

    def __getitem__(self, rows: Any) -> Times:
        offsets = None if self.offsets is None else self.offsets[rows]
        return replace(self, values=self.values[rows], offsets=offsets)

    @property
    def instants(self) -> np.ndarray:
        return self.values if self.offsets is None else self.values - self.offsets


def _parts(column: Column) -> list[re.Match[str]]:
    texts = [text for text in column.sample[::4] if not is_bare_number(text)]
    for pattern, spelling in _RESPELLINGS if texts else ():
        texts = [re.sub(pattern, spelling, text) for text in texts]
    return [found for text in texts if (found := re.match(_STAMP, text))]


def holds_dates(column: Column) -> bool:
    """Typed dates, or text that is mostly dates. Numbers need a name that says so."""
    if not column.is_text:
        return pa.types.is_timestamp(column.cells.type) or pa.types.is_date(column.cells.type)
    dates = [part["date"] for part in _parts(column)]
    # 18.00.00 is a time of day, though 18.01.24 looks just like it.
    dotted = all(re.match(_DOTTED_CLOCK[0], date) for date in dates)
    return sum(map(days.is_day, dates)) > len(column.sample[::4]) * (0.9 if dotted else 0.5)


def holds_clock_times(column: Column) -> bool:
    if not column.is_text:
        return pa.types.is_time(column.cells.type) or pa.types.is_duration(column.cells.type)
    clocks = sum(
        bool(part["h"] and not part["date"]) or bool(re.match(_DOTTED_CLOCK[0], part["date"]))
        for part in _parts(column)
    )
    return clocks > len(column.sample[::4]) / 2 and not holds_dates(column)


def in_zone(instants: np.ndarray, zone: str) -> Times:
    """From seconds since 1970 in UTC."""
    utc = pd.DatetimeIndex(np.nan_to_num(instants).astype("datetime64[s]"), tz="UTC")
    offsets = (utc.tz_convert(zone).tz_localize(None) - utc.tz_localize(None)).total_seconds()
    return Times(instants + offsets.to_numpy(), offsets=offsets.to_numpy(), zone=zone)


def _seconds(cells: pa.ChunkedArray, kind: pa.DataType) -> np.ndarray:
    micro = cells.cast(kind, safe=False).cast(pa.int64()).cast(pa.float64(), safe=False)
    return micro.to_numpy() / 1e6


def read_dates(column: Column, order: str | None, usual_order: str | None = None) -> Times:
    """`order` always holds. `usual_order` only settles what the dates themselves leave open."""
    if not column.is_text:
        zone = getattr(column.cells.type, "tz", None)
        instants = _seconds(column.cells, pa.timestamp("us", zone))
        if zone is None:
            return Times(instants)
        return replace(in_zone(instants, zone), zone=None if zone[0] in "+-" else zone)
    with suppress(pa.ArrowInvalid):
        return Times(_seconds(column.cells, pa.timestamp("us")))
    dates, clock = _split(column, _RESPELLINGS)
    codes, distinct = encoded(dates)
    found = days.candidates([text or "" for text in distinct.to_pylist()], order)
    (name, first), *others = found.items()
    if rival := next((n for n, each in others if not np.array_equal(each, first, True)), None):
        if usual_order not in found:
            row = (found[rival] != first)[codes].argmax()
            raise ValueError(
                f"Dates such as {column.says(row)!r} in column {column.name!r} can be read in more "
                f"than one order; say which with --date-order {' or '.join(found)}."
            )
        name = str(usual_order)
    # Spreadsheets drop the time of day at midnight. -1 stands for one that is wrong.
    seconds = np.where(
        (clock.values < 0) | (clock.values > DAY), np.nan, np.nan_to_num(clock.values)
    )
    settled = name if rival or not others else None
    return Times(found[name][codes] * DAY + seconds, True, clock.offsets, date_order=settled)


def read_clock_times(column: Column) -> Times:
    """Seconds since midnight."""
    kind = column.cells.type
    if pa.types.is_time(kind) or pa.types.is_duration(kind):
        unit = pa.time64("us") if pa.types.is_time(kind) else pa.duration("us")
        return Times(_seconds(column.cells, unit), False)
    if not column.is_text:
        return Times(read_dates(column, None).values % DAY, False)
    clock = _split(column, (*_RESPELLINGS, _DOTTED_CLOCK))[1]
    return replace(clock, values=np.where(clock.values < 0, np.nan, clock.values))


def _split(
    column: Column, respellings: tuple[tuple[str, str], ...]
) -> tuple[pa.ChunkedArray, Times]:
    """Each cell's date, and its time of day: NaN if it has none, and -1 if that is unreadable."""
    needed = [pair for pair in respellings if any(re.search(pair[0], t) for t in column.sample)]
    dates, tails, clocks = [], [], []
    for chunk in column.cells.chunks:
        texts = pc.utf8_trim_whitespace(pc.utf8_normalize(chunk, "NFKC"))
        for pattern, spelling in needed:
            texts = pc.replace_substring_regex(texts, pattern, spelling)
        date, *clock, tail = pc.extract_regex(texts, _STAMP).flatten()
        clock[2] = pc.replace_substring_regex(clock[2], "[,:]", ".")
        h, m, s, f = (
            pc.if_else(pc.equal(part, ""), None, part)
            .cast("float64")
            .to_numpy(zero_copy_only=False)
            for part in clock
        )
        # A fraction straight after the second number makes them minutes and seconds.
        seconds = np.where(np.isnan(f), HOUR * h + 60 * m + np.nan_to_num(s), 60 * h + m + f)
        clocks.append(np.where((m > 59) | (s >= 61), -1, seconds))
        dates.append(date)
        tails.append(tail)
    return pa.chunked_array(dates), _with_tails(
        column, np.concatenate(clocks), pa.chunked_array(tails)
    )


def _with_tails(column: Column, seconds: np.ndarray, tails: pa.ChunkedArray) -> Times:
    """What follows a time of day: AM or PM, an offset, a zone's letters, or the end of a range."""
    codes, distinct = encoded(tails)
    found = [_TAIL.fullmatch(text or "") for text in distinct.to_pylist()]
    half, offsets = np.full((2, len(found)), np.nan)
    for i, tail in enumerate(found):
        if tail and tail["half"]:
            half[i] = 12 * HOUR * (tail["half"].lower() == "p")
        if tail and (tail["sign"] or tail["utc"]):
            size = HOUR * int(tail["h"] or 0) + 60 * int(tail["m"] or 0)
            offsets[i] = size if tail["sign"] == "+" else -size
    readable = (seconds >= 0) & np.array([tail is not None for tail in found])[codes]
    if not np.isnan(half).all():
        seconds = np.where(np.isnan(half)[codes], seconds, seconds % (12 * HOUR) + half[codes])
    seconds = np.where(readable | np.isnan(seconds), seconds, -1)
    known = np.isfinite(offsets)
    # Letters such as BST are not unique, so a file that has any is read by its wall clock.
    if not known.any() or any(t and t["word"] and not k for t, k in zip(found, known, strict=True)):
        return Times(seconds, False)
    by_row = offsets[codes] + 0.0
    lengths = ((-by_row - seconds) % DAY)[known[codes]]
    if known.sum() > 1 and np.mean(lengths == np.median(lengths)) > 0.9:
        # "00:00-01:00" and "01:00-02:00" are ranges, not offsets.
        return Times(seconds, False)
    if (bare := readable & ~known[codes]).any():
        raise ValueError(
            f"Column {column.name!r} has times with a zone, but {column.says(bare.argmax())!r} in "
            f"{column.rows.name(bare.argmax())} has none."
        )
    return Times(seconds, False, np.nan_to_num(by_row))


def dates_of_numbers(
    column: Column, values: np.ndarray, order: str | None, *, named: bool
) -> Times | None:
    """20240131, Unix time, years or Excel's days. The last two need a column `named` as a time."""
    known = values[~np.isnan(values)]
    if not len(known):
        return None
    low, high, whole = known.min(), known.max(), (known % 1 == 0).all()
    if whole and (1e7 if not named else 1e5 if order is None else 1e4) <= low <= high < 1e14:
        digits = pa.array(values, from_pandas=True).cast(pa.int64()).cast(pa.string())
        width = len(str(int(high)))
        text = replace(column, cells=pa.chunked_array([pc.utf8_lpad(digits, width, "0")]))
        if width in (6, 8, 10, 12, 14) and _are_compact(text, order):
            return read_dates(text, order)
    for per_second in (1, 1e3, 1e6, 1e9):
        if low / per_second >= 3e8 and high / per_second < 4.2e9:
            return in_zone(values / per_second, "UTC")
    if named and 1500 <= low <= high < 2200:
        months = np.round((values - 1970) * 12)
        if np.nanmax(np.abs((values - 1970) * 12 - months)) < 0.07:
            return Times(month_starts(months))
        if column.is_text and all(re.fullmatch(r"\d{4}\.(0\d|1[012])", t) for t in column.sample):
            return read_dates(column, order)
    if named and 10_000 <= low <= high < 73_000 and len(gaps := np.abs(np.diff(known))):
        step = np.median(gaps[gaps > 0]) if gaps.any() else 1
        # Seconds since midnight lie in this range too, but not at the steps of a calendar.
        if "time" not in column.name.lower().replace("datetime", "") or (1 / 1441 < step <= 1):
            stamps = (values + _EXCEL_EPOCH) * DAY
            # Five decimals of a day are nearly a second.
            minutes = np.round(stamps / 60) * 60
            return Times(minutes if np.nanmax(np.abs(minutes - stamps)) < 5 else np.round(stamps))
    return None


def _are_compact(text: Column, order: str | None) -> bool:
    def is_stamp(digits: str) -> bool:
        clock = digits[8:].ljust(6, "0")
        return days.is_day(digits[:8]) and clock[:2] <= "24" and max(clock[2], clock[4]) <= "5"

    year_first = all(digits[:2] in ("19", "20") for digits in text.sample)
    named = order is not None or "date" in text.name.lower()
    return (year_first or (named and len(text.sample[0]) <= 8)) and (
        sum(map(is_stamp, text.sample)) > 0.95 * len(text.sample)
    )


def month_starts(months: np.ndarray) -> np.ndarray:
    """Seconds at the start of each month, counted from January 1970."""
    starts = np.nan_to_num(months).astype(np.int64).astype("datetime64[M]").astype("datetime64[s]")
    return np.where(np.isnan(months), np.nan, starts.astype(np.int64))
