"""The day that a text names: 31/01/2024, 20240131, 31 Jan 24, or the first of 2024-05 or 2024Q2."""

from __future__ import annotations

import datetime
import re
import unicodedata
from collections.abc import Sequence
from contextlib import suppress

import numpy as np

ORDERS = ("dmy", "mdy", "ymd")
# English, German, French, Spanish, Italian, Portuguese and Dutch, without accents.
_MONTH_NAMES = (
    "january januar janner janvier enero gennaio janeiro januari",
    "february februar fevrier febrero febbraio fevereiro februari",
    "march marz maerz mrz mars marzo marco maart mrt",
    "april avril abril aprile",
    "may mai mayo maggio maio mei",
    "june juni juin junio giugno junho",
    "july juli juillet julio luglio julho",
    "august aout agosto augustus",
    "september septembre septiembre settembre setembro",
    "october oktober octobre octubre ottobre outubro",
    "november novembre noviembre novembro",
    "december dezember decembre diciembre dicembre dezembro",
)
_MONTHS = {
    name[:length]: month
    for month, names in enumerate(_MONTH_NAMES, 1)
    for name in names.split()
    for length in (3, 4, None)
    if name[:length] != "jui"
}
_FILLER = re.compile(
    r"st|nd|rd|th|er|de|of|m|(mon|tue|wed|thu|fri|sat|sun)[a-z]*|mo|di|mi|do|fr|sa|so"
)
# A two-digit year is at most this, and the years before it follow on without a jump.
_LATEST_YEAR = 2049
_EPOCH = datetime.date(1970, 1, 1).toordinal()

Day = tuple[int, int, int]


def month_number(text: str) -> int | None:
    return _MONTHS.get(_plain(text).strip(" ."))


def _plain(text: str) -> str:
    text = re.sub("[年月日]", " ", text)
    return "".join(c for c in unicodedata.normalize("NFKD", text) if c.isascii()).lower()


def readings(text: str) -> dict[str, Day]:
    """The (year, month, day) under each order of `ORDERS`, or under "" if the order is plain."""
    text = _plain(text).strip()
    if found := re.fullmatch(r"(\d{4})\W*[qt]([1-4])", text):
        return {"": (int(found[1]), 3 * int(found[2]) - 2, 1)}
    if found := re.fullmatch(r"(?:[qt]([1-4])\W*|([1-4])q\W*)(\d{4}|\d\d)", text):
        return {"": (int(found[3]), 3 * int(found[1] or found[2]) - 2, 1)}
    if found := re.fullmatch(r"(\d{4})\W?w(\d\d?)", text):
        with suppress(ValueError):
            return {
                "": datetime.date.fromisocalendar(int(found[1]), int(found[2]), 1).timetuple()[:3]
            }
    words = [word for word in re.findall("[a-z]+", text) if not _FILLER.fullmatch(word)]
    numbers = re.findall(r"\d+", text)
    if not words:
        return _numeric(numbers)
    if len(words) > 1 or words[0] not in _MONTHS:
        return {}
    month, sizes, values = _MONTHS[words[0]], [len(n) for n in numbers], list(map(int, numbers))
    # "Jan-49" is a month, but "1-Jan" and "Jan 10" are days without a year.
    if sizes == [4] or re.fullmatch(r"[a-z]+\.?(?:[-/]| ?')\d\d", text):
        return {"": (values[0], month, 1)}
    if len(sizes) == 2 and 4 in sizes and min(sizes) <= 2:
        return {"": (max(values), month, min(values))}
    if len(sizes) == 2 and sizes[0] <= 2 == sizes[1]:
        day_first = (values[1], month, values[0])
        return {"dmy": day_first, "mdy": day_first, "ymd": day_first[::-1]}
    return {}


def _numeric(numbers: list[str]) -> dict[str, Day]:
    if len(numbers) == 1 and len(text := numbers[0]) in (4, 6, 8):
        head = _numeric(
            [part for part in (text[:4], text[4:6], text[6:]) if part] + ["1"] * (len(text) == 4)
        )
        if len(text) == 4 or (text[:2] in ("18", "19", "20") and _is_valid(head[""])):
            return head
        return _numeric([text[:2], text[2:4], text[4:]])
    sizes, values = [len(n) for n in numbers], list(map(int, numbers))
    if len(sizes) == 2 and 4 in sizes and min(sizes) <= 2:
        return {"": (max(values), min(values), 1)}
    if len(sizes) != 3 or sizes[1] > 2:
        return {}
    a, b, c = values
    if sizes[0] == 4 and sizes[2] <= 2:
        return {"": (a, b, c)}
    if sizes[0] > 2 or sizes[2] not in (2, 4):
        return {}
    return {"dmy": (c, b, a), "mdy": (c, a, b)} | (
        {"ymd": (a, b, c)} if sizes == [2, 2, 2] or sizes == [2, 1, 2] else {}
    )


def _is_valid(day: Day) -> bool:
    return not np.isnan(_ordinal((day[0] if day[0] >= 100 else 2000, *day[1:])))


def is_day(text: str) -> bool:
    return any(map(_is_valid, readings(text).values()))


def _ordinal(day: Day | None) -> float:
    with suppress(ValueError):
        if day is not None and 1000 <= day[0] <= 2999:
            return datetime.date(*day).toordinal() - _EPOCH
    return np.nan


def centuries(years: Sequence[int]) -> dict[int, int]:
    """Full years for two-digit ones. The widest gap among them is where the data ends."""
    short = np.unique([year for year in years if 0 <= year < 100]).astype(int)
    if not len(short):
        return {}
    last = int(short[np.diff(short, append=short[0] + 100).argmax()])
    latest = _LATEST_YEAR - (_LATEST_YEAR - last) % 100
    return {int(year): latest - (last - int(year)) % 100 for year in short}


def candidates(texts: Sequence[str], order: str | None) -> dict[str, np.ndarray]:
    """Days since 1970, or NaN, under `order` or else under each order that remains likely."""
    found = [readings(text) for text in texts]
    days = {}
    for name in [order] if order else ORDERS:
        dates = [each.get("") or each.get(name) for each in found]
        full = centuries([date[0] for date in dates if date])
        days[name] = np.array([_ordinal(d and (full.get(d[0], d[0]), *d[1:])) for d in dates])
    most = max(np.isfinite(each).sum() for each in days.values())
    days = {name: each for name, each in days.items() if np.isfinite(each).sum() == most}
    # More than a year of firsts of the month is not twelve days of each January.
    if monthly := [name for name, each in days.items() if len(days) > 1 and _are_firsts(each)]:
        return {name: days[name] for name in monthly}
    if "ymd" in days and len(days) > 1 and most:
        # Taking days for years scatters a series over decades.
        ours, theirs = (
            min(map(_scatter, g))
            for g in ([days["ymd"]], [d for n, d in days.items() if n != "ymd"])
        )
        if ours != theirs:
            days = {name: d for name, d in days.items() if (name == "ymd") == (ours < theirs)}
    return days


def _are_firsts(days: np.ndarray) -> bool:
    dates = np.unique(days[np.isfinite(days)]).astype("datetime64[D]")
    return len(dates) > 12 and bool((dates == dates.astype("datetime64[M]")).all())


def _scatter(days: np.ndarray) -> tuple[int, int]:
    """How much of its span a series leaves empty, and then that span, as orders of magnitude."""
    gaps = np.diff(np.unique(days[np.isfinite(days)]))
    if not len(gaps):
        return 0, 0
    return int(np.log(gaps.mean() / np.quantile(gaps, 0.25)) / np.log(4)), int(np.log10(gaps.sum()))
