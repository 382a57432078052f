"""Which columns tell the time, and how several of them add up to one."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from optuna_whale._data.columns.days import centuries, month_number
from optuna_whale._data.columns.times import (
    DAY,
    HOUR,
    Times,
    dates_of_numbers,
    holds_clock_times,
    holds_dates,
    month_starts,
    read_clock_times,
    read_dates,
)
from optuna_whale._data.table import Table
from optuna_whale._warnings import listed, warn

_PARTS = {
    "year": "year|yr|yyyy|yy|jahr|ann[ée]e|a[ñn]o|anno|年|年份",
    "quarter": "quarter|qtr|quartal|trimestre|季度",
    "month": "month|mon|mo|mm|mnth|monat|mois|mes|mese|月|月份",
    "week": "week|woche|kw|semaine|semana",
    "day of year": "doy|day of year|dayofyear|julian day",
    "day": "day|dd|dy|da|day of month|tag|jour|d[íi]a|giorno|日",
    "hour": "hours?|hr|hh|he|hour (of day|ending)|stunde|heure|hora|ora|小时|时",
    "minute": "minutes?|min|mi|mn|分",
    "second": "seconds?|sec|ss|秒",
}
_IN_ORDER = ("year", "month", "day", "hour", "minute", "second")
_PLAINLY_TIME = ("time", "timestamp", "时间")
_TIME_WORDS = (
    "date|time|datetime|timestamp|stamp|ts|ds|dt|t|epoch|unix|unixtime|ymd|yyyymm(dd)?(hh)?|period|"
    "year|quarter|month|week|day|elapsed|millis|datum|zeit|zeitstempel|uhrzeit|fecha|时间|日期|时刻"
)
_QUALIFIERS = "utc|gmt|local|start|excel|serial|of|in|settlement|[mnu]?s|sec|(milli)?seconds|index"
# A clock that falls back by more than this has passed midnight.
_MIDNIGHT_DROP = 17.9 * HOUR


@dataclass(frozen=True)
class Conventions:
    """What the training data settled about its times. A short file may not settle it again.

    Attributes:
        numeric_dates: Whether numbers may be dates.
        first_hour: 1 if hours are numbered from 1 to 24.
        format_1: Read as a study or model of format 1 did, since its scores and weights rest on it.
    """

    date_order: str | None = None
    numeric_dates: bool = True
    first_hour: int = 0
    format_1: bool = False


FORMAT_1 = Conventions(numeric_dates=False, format_1=True)


def _words(name: str) -> list[str]:
    return re.findall(r"[^\W\d_]+", re.sub("(?<=[a-z])(?=[A-Z])", " ", name).lower())


def _part(name: str) -> str | None:
    said = " ".join(_words(name))
    return next((part for part, names in _PARTS.items() if re.fullmatch(names, said)), None)


def _is_time_name(name: str) -> bool:
    """Such as "Time (ms)" or "date_utc", but not "time_asleep"."""
    words = [
        word for word in _words(re.sub(r"\(.*\)", "", name)) if not re.fullmatch(_QUALIFIERS, word)
    ]
    return bool(words) and all(re.fullmatch(_TIME_WORDS, word) for word in words)


def _order(values: np.ndarray) -> float:
    """The share of steps that go the usual way."""
    steps = np.diff(values[:100_000])
    return max((steps > 0).sum(), (steps < 0).sum()) / max(len(steps), 1) if len(steps) else 1


def _keep_time(times: Times) -> bool:
    """Whether numbers that only look like dates also go on like them, as a population does not."""
    gaps = np.abs(np.diff(times.values[:100_000]))
    if _order(times.values) < 1 or not len(gaps) or times.zone is None:
        return _order(times.values) == 1
    usual = np.median(gaps)
    return (usual <= DAY or not usual % DAY) and np.mean(np.abs(gaps / usual - 1) < 0.1) > 0.8


def read_times(
    table: Table, conventions: Conventions, one_series: np.ndarray | slice = slice(None)
) -> tuple[Times | None, Conventions]:
    """Each row's time, if the table tells it, and the conventions that this has settled.

    In a table of many series, `one_series` holds the rows of one, in which no time may repeat.
    """
    reader = _TimeReader(table, conventions, one_series)
    names, times = reader.named() if table.settings.time else reader.found()
    for name in names:
        table.take(name, "the time")
    if times is None:
        return None, conventions
    if (unread := np.isnan(times.values)).any():
        said = " ".join(table[name].says(unread.argmax()) for name in names)
        order = table.settings.date_order
        raise ValueError(
            f"There is no readable time in {table.rows.name(unread.argmax())}: "
            f"under {listed(map(repr, names))} it says {said!r}"
            f"{f', and the date order is {order}' * bool(order)}."
        )
    date_order = times.date_order or conventions.date_order
    return times, replace(conventions, date_order=date_order, first_hour=reader.first_hour)


class _TimeReader:
    def __init__(
        self, table: Table, conventions: Conventions, one_series: np.ndarray | slice
    ) -> None:
        self._table, self._conventions, self._one_series = table, conventions, one_series
        self._free = table.free() + table.nameless * (not conventions.format_1)
        self.first_hour = conventions.first_hour

    def _repeats(self, values: np.ndarray) -> bool:
        opening = values[self._one_series][:100_000]
        return len(np.unique(opening)) < len(opening)

    def named(self) -> tuple[list[str], Times | None]:
        table = self._table
        names = list(map(table.find, table.settings.time or ()))
        names.sort(key=lambda name: not holds_dates(table[name]))
        first, *rest = names
        parts = {_part(name): name for name in names}
        if rest and not holds_dates(table[first]):
            if None in parts or len(parts) < len(names):
                parts = dict(zip(_IN_ORDER, names, strict=False))
            if (days := self._from_parts(parts)) is not None:
                clock = [parts[part] for part in _IN_ORDER[3:] if part in parts]
                return names, self._plus_clock(days, clock)
        if holds_clock_times(table[first]):
            return names, self._clock_alone(first)
        times = self._dates(first, named=True)
        if times is None:
            times = Times(table.numbers(first) * (DAY if rest else 1), dated=False)
        return names, self._plus_clock(times, rest)

    def found(self) -> tuple[list[str], Times | None]:
        """The first reading without a repeated time, or else the finest."""
        readings = []
        for names, times in self._calendar_readings():
            names, times = self._completed(names, times)
            if not self._repeats(times.values):
                return names, times
            readings.append((names, times))
        # Years or months alone, many rows to each, only describe the rows.
        if fine := [
            r for r in readings if holds_dates(self._table[r[0][0]]) or self._has_days(r[1])
        ]:
            return max(fine, key=lambda reading: len(np.unique(reading[1].values[:100_000])))
        for name in self._free:
            if (counter := self._counter(name)) is not None:
                return [name], counter
        self._require_no_time([names[0] for names, _ in readings])
        return [], None

    @staticmethod
    def _has_days(times: Times) -> bool:
        days = np.nan_to_num(times.values[:100_000]).astype("datetime64[s]")
        return bool((days != days.astype("datetime64[M]")).any())

    def _calendar_readings(self) -> Iterator[tuple[list[str], Times]]:
        table = self._table
        dates = [name for name in self._free if holds_dates(table[name])]
        if self._conventions.format_1:
            dates = [
                n
                for n in dates
                if all(len(re.findall(r"\d+|[A-Za-z]+", t)) > 2 for t in table[n].sample[:1])
            ]
        if len(dates) > 1:
            dates = [max(dates, key=lambda name: len(table[name].cells.unique()))]
        for name in dates:
            yield (
                [name],
                read_dates(table[name], table.settings.date_order, self._conventions.date_order),
            )
        if not self._conventions.numeric_dates:
            return
        parts = {_part(name): name for name in reversed(self._free)}
        if (days := self._from_parts(parts)) is not None:
            yield [parts[part] for part in _date_parts(parts)], days
        for name in self._free:
            named = _is_time_name(name)
            hinted = named or bool({"date", "timestamp"} & set(_words(name)))
            leading = name in (*table.nameless, *table.names[:1]) or "time" in _words(name)
            if (hinted or leading) and table.holds_numbers(name) and self._may_be_time(name):
                times = self._dates(name, named=named)
                if times is not None and (hinted or _keep_time(times[self._one_series])):
                    yield [name], times

    def _may_be_time(self, name: str) -> bool:
        return name.casefold() in _PLAINLY_TIME or name not in (self._table.settings.features or ())

    def _dates(self, name: str, *, named: bool) -> Times | None:
        """None for numbers that are no dates."""
        column, order = self._table[name], self._table.settings.date_order
        if not self._table.holds_numbers(name) or holds_dates(column):
            return read_dates(column, order, self._conventions.date_order)
        if not self._conventions.numeric_dates:
            return None
        return dates_of_numbers(column, self._table.numbers(name), order, named=named)

    def _completed(self, names: list[str], days: Times) -> tuple[list[str], Times]:
        """Whole days that repeat get their time of day from other columns."""
        table, free = self._table, [name for name in self._free if name not in names]
        if not (self._repeats(days.values) or len(table) == 1) or np.nanmax(days.values % DAY):
            return names, days
        clock = [name for name in free if holds_clock_times(table[name])][:1]
        if not clock:
            clock = [name for name in free if _part(name) == "hour"][:1]
        if not clock and not self._conventions.format_1:
            named = (n for n in free if _is_time_name(n) and {"time", "period"} & set(_words(n)))
            clock = [name for name in named if table.holds_numbers(name)][:1]
        times = self._plus_clock(days, clock)
        for part in ("minute", "second") if clock else ():
            finer = [
                name for name in free if _part(name) == part or (part, name) == ("minute", "mm")
            ]
            if not finer or not self._repeats(times.values):
                break
            clock.append(finer[0])
            times = self._plus_clock(days, clock)
        return names + clock, times

    def _plus_clock(self, days: Times, names: Sequence[str]) -> Times:
        """`names` are a time of day or an hour, then perhaps a minute and a second."""
        if not names:
            return days
        column = self._table[names[0]]
        if holds_clock_times(column) or holds_dates(column):
            clock = read_clock_times(column)
        else:
            clock = Times(self._seconds_of_day(self._ordinals(names[0])))
        values = days.values + clock.values
        for name, unit in zip(names[1:], (60, 1), strict=False):
            values += unit * self._table.numbers(name)
        return replace(
            days, values=values, offsets=days.offsets if clock.offsets is None else clock.offsets
        )

    def _ordinals(self, name: str) -> np.ndarray:
        """Numbers, or text such as "May", "Q3" or "HE01"."""
        if self._table.holds_numbers(name):
            return self._table.numbers(name)
        texts = self._table.categories(name)
        found = [
            month_number(t) or next(iter(re.findall(r"\d+", t)), "nan") for t in texts.categories
        ]
        return np.array([*found, "nan"], float)[texts.codes]

    def _seconds_of_day(self, values: np.ndarray) -> np.ndarray:
        low, high = np.nanmin(values, initial=np.inf), np.nanmax(values, initial=0)
        fractions = np.round(np.nan_to_num(values) % 1, 6)
        if self._conventions.format_1:
            return values * HOUR
        if fractions.any() and high <= 24:
            if high <= 1:
                return np.round(values * DAY)
            minutes = fractions.max() < 0.6 and (fractions % 0.25).any()
            return np.round(values // 1 * HOUR + fractions * (6000 if minutes else HOUR))
        if high <= 25:
            self.first_hour = 0 if low == 0 else 1 if high >= 24 else self.first_hour
            return (values - self.first_hour) * HOUR
        for periods in (48, 96, 144, 288):
            if abs(high - periods) <= periods / 24 and low <= 1:
                return (values - low) * (DAY / periods)
        if not fractions.any() and high <= 240_000 and np.nanmax(values % 100) < 60:
            digits = values * (100 if high <= 2400 else 1)
            if np.nanmax(digits // 100 % 100) < 60:
                return digits // 10_000 * HOUR + digits // 100 % 100 * 60 + digits % 100
        return values * (60 if high <= 1440 else 1)

    def _from_parts(self, parts: dict[str | None, str]) -> Times | None:
        used = _date_parts(parts)
        if not used or not self._table.holds_numbers(parts["year"]):
            return None
        value = {part: self._ordinals(parts[part]) for part in used}
        year = value["year"]
        if "day" in value and np.nanmax(year, initial=0) < 100:
            full = centuries(np.unique(year[np.isfinite(year)]).astype(int).tolist())
            year = np.array([full.get(short, np.nan) for short in year.tolist()])
        if not 1000 <= np.nanmedian(year) < 3000 or np.nanmax(year % 1):
            return None
        month = value.get("month", 3 * value.get("quarter", np.ones(len(year))) - 2)
        months = np.where((month >= 1) & (month <= 12), 12 * (year - 1970) + month - 1, np.nan)
        starts = month_starts(months)
        if "week" in value:
            # ISO weeks: the first has 4 January in it, and 1 January 1970 was a Thursday.
            return Times(starts + DAY * (7 * value["week"] - 4 - (starts // DAY + 6) % 7))
        day = value.get("day", value.get("day of year", 1))
        seconds = starts + DAY * (day - 1)
        ends = month_starts(months + (12 if "day of year" in value else 1))
        return Times(np.where((seconds >= starts) & (seconds < ends), seconds, np.nan))

    def _clock_alone(self, name: str) -> Times:
        values = read_clock_times(self._table[name]).values
        if not np.isnan(values).any() and (_order(values) > 0.7 or self._repeats(values)):
            values = np.unwrap(values, discont=_MIDNIGHT_DROP, period=DAY)
        return Times(values - DAY * (np.nanmin(values, initial=0) // DAY), dated=False)

    def _counter(self, name: str) -> Times | None:
        """A time without a date: a clock, or a count of seconds or steps."""
        table, plainly = self._table, name.casefold() in _PLAINLY_TIME
        if not plainly and (self._conventions.format_1 or not self._may_be_time(name)):
            return None
        plainly |= bool(re.fullmatch("(time ?)?step|frame|time idx", " ".join(_words(name))))
        named = plainly or _is_time_name(name) or _part(name) == "hour"
        if holds_clock_times(table[name]) and (named or not table.headed):
            return self._clock_alone(name)
        if not table.holds_numbers(name) or not (
            named or (not table.headed and len(table.names) < 40)
        ):
            return None
        every = table.numbers(name)
        values = every[self._one_series]
        # A clock may restart with each recording, but a column of weekdays or hours is no clock.
        least = 1 if _part(name) else 0.9 if named else 0.98
        ticks = values[np.diff(values, prepend=np.nan) != 0] if least == 0.9 else values
        rising = len(ticks) > (2 if named else 20) and _order(ticks) >= least
        if rising and not named:
            gaps = np.abs(np.diff(values[:100_000]))
            rising = bool(np.mean(np.abs(gaps - np.median(gaps)) <= np.median(gaps) / 4) > 0.8)
        return Times(every, dated=False) if plainly or rising else None

    def _require_no_time(self, coarse: list[str]) -> None:
        """A column that may be the time must not be passed over in silence."""
        for name in self._free:
            column = self._table[name]
            if self._table.holds_numbers(name) or not column.sample:
                continue
            varied = len(set(column.sample)) > 0.4 * len(column.sample) > 4
            named = _is_time_name(name) or "date" in _words(name)
            if name.casefold() in _PLAINLY_TIME or (
                named and varied and not self._conventions.format_1
            ):
                raise ValueError(
                    f"Column {name!r} seems to be the time, but {column.sample[0]!r} cannot be "
                    f"read as one. Correct it, or take the rows in file order with --drop {name}."
                )
            if varied and all(re.search(r"\d", text) for text in column.sample):
                coarse.append(name)
        if coarse:
            warn(
                f"Column {coarse[0]!r} does not give each row a time, so the file's order is used."
            )


def _date_parts(parts: dict[str | None, str]) -> list[str]:
    for finer in (["month", "day"], ["day of year"], ["week"], ["month"], ["quarter"], []):
        if {"year", *finer} <= parts.keys():
            return ["year", *finer]
    return []
