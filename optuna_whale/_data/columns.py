"""What a column's cells mean: numbers, times or categories."""

from __future__ import annotations

import re

import numpy as np
import pandas as pd

from optuna_whale._data.settings import TableSettings

_MISSING = {"", "na", "n/a", "#n/a", "nan", "null", "none", "-", "--", "?"}
_TRUTH = {"true": 1.0, "false": 0.0}
_DATE = r"\d{4}[-/.年]\d{1,2}[-/.月]\d{1,2}|\d{1,2}[-/. ](?:\d{1,2}|[A-Za-z]{3,9})[-/. ]\d{2,4}\b"
_DATE += r"|[A-Za-z]{3,9} \d{1,2},? \d{4}"
_CLOCK = r"\d{1,2}[:.]\d{2}[:.]\d{2}|\d{1,2}:\d{2}"


def _text(column: pd.Series) -> pd.Series:
    text = column.astype("string").str.normalize("NFKC").str.strip()
    return text.mask(text.str.lower().isin(_MISSING))


def _mostly(column: pd.Series, pattern: str) -> bool:
    if pd.api.types.is_numeric_dtype(column):
        return False
    opening = _text(column.dropna().head(200)).dropna()
    return len(opening) > 0 and bool(opening.str.match(pattern).mean() > 0.5)


def holds_dates(column: pd.Series) -> bool:
    if pd.api.types.is_datetime64_any_dtype(column):
        return True
    return _mostly(column, _DATE) and not holds_clock_times(column)


def holds_clock_times(column: pd.Series) -> bool:
    return _mostly(column, rf"(?:{_CLOCK})(?:\.\d+)?(?: ?[AaPp][Mm])?$")


def _spelled(mark: str) -> str:
    """A pattern for numbers with this decimal mark, and the other mark between thousands."""
    point, group = re.escape(mark), "[,' \u00a0\u202f]" if mark == "." else "[.' \u00a0\u202f]"
    whole = rf"(?:[1-9]\d{{0,2}}(?:{group}\d{{3}})+|\d+)"
    return rf"[-+]?(?:{whole}(?:{point}\d*)?|{point}\d+)(?:[eE][-+]?\d+)?"


def decimal_mark(cells: pd.DataFrame) -> str | None:
    """The mark that the table's text cells vouch for, if they settle it."""
    votes = {".": 0, ",": 0}
    for _, column in cells.items():
        if not pd.api.types.is_numeric_dtype(column):
            text = _text(column.dropna().head(2000)).dropna()
            point, comma = (text.str.fullmatch(_spelled(mark)) for mark in votes)
            votes["."] += int((point & ~comma).sum())
            votes[","] += int((comma & ~point).sum())
        elif pd.api.types.is_float_dtype(column):
            # Only exactly three decimals could be a group of thousands instead.
            values = column.head(2000)
            votes["."] += int(
                (((values - values.round(3)).abs() > 1e-9) | values.between(0, 1, "neither")).sum()
            )
    return max(votes, key=votes.__getitem__) if any(votes.values()) else None


def read_values(column: pd.Series, mark: str | None, settings: TableSettings) -> pd.Series:
    """Floats if the column is mostly numbers, or else text. Missing cells are NaN in both."""
    markers = [str(marker) for marker in settings.missing]
    if not pd.api.types.is_numeric_dtype(column):
        text = _text(column)
        text = text.mask(text.isin(markers))
        if text.str.lower().dropna().isin(_TRUTH).all():
            return text.str.lower().map(_TRUTH).astype(float)
        digits = text.str.replace("\u2212", "-")
        numeric = digits.str.fullmatch(_spelled(mark or ".")).fillna(False).astype(bool)
        if numeric.sum() <= text.count() / 2:
            return text
        if len(stray := text[~numeric].dropna()):
            raise ValueError(
                f"Column {column.name!r} holds numbers, but row {stray.index[0]} says "
                f"{stray.iloc[0]!r}. Correct it, or name it with --missing."
            )
        if mark is None and len(doubtful := digits[digits.str.contains(",", na=False)]):
            raise ValueError(
                f"{doubtful.iloc[0]!r} in row {doubtful.index[0]} of column {column.name!r} could "
                "have a decimal comma or a thousands separator; say which with --decimal."
            )
        other = "," if mark != "," else "."
        column = digits.str.replace(f"[{other}' \u00a0\u202f]", "", regex=True).str.replace(
            ",", "."
        )
    values = column.astype(float)
    return values.mask(values.isin(pd.to_numeric(markers, errors="coerce")) | np.isinf(values))


def _readings(text: pd.Series, date_order: str | None) -> list[pd.Series]:
    """The column parsed under each order of day and month that is still possible."""
    first = text.dropna().iloc[0]
    if re.match(r"\d{4}", first):
        iso = text.str.replace("[年月]", "-", regex=True).str.replace("日", "")
        iso = pd.to_datetime(iso, format="ISO8601", errors="coerce", utc=True)
        if iso.count() == text.count():
            return [iso]
    if parts := re.match(r"\d{1,2}([-/.])\d{1,2}\1(\d{4}|\d{2})", first):
        dash, year = parts.groups()
        # Spreadsheets drop the time of day at midnight, so it is parsed apart from the date.
        pieces = text.str.extract(r"^(\S+?)(?:[ T,]+(.*))?$")
        time_of_day = read_clock_times(pieces[1].fillna("0:00"))
        orders = {"dmy": ("%d", "%m"), "mdy": ("%m", "%d")}
        formats = [
            dash.join([*order, "%Y" if len(year) == 4 else "%y"])
            for name, order in orders.items()
            if date_order in (None, name)
        ]
        return [
            pd.to_datetime(pieces[0], format=f, errors="coerce", utc=True) + time_of_day
            for f in formats
        ]
    return [pd.to_datetime(text, format="mixed", errors="coerce", utc=True)]


def read_dates(column: pd.Series, date_order: str | None) -> pd.Series:
    """Times without a zone; those that came with one are given in UTC."""
    if pd.api.types.is_datetime64_any_dtype(column):
        return pd.to_datetime(column, utc=True).dt.tz_localize(None)
    readings = sorted(_readings(_text(column), date_order), key=lambda times: -times.count())
    best = readings[0]
    if len(readings) > 1 and readings[1].count() == best.count() and not readings[1].equals(best):
        raise ValueError(
            f"Dates such as {column.dropna().iloc[0]!r} in column {column.name!r} could start with "
            "the day or the month; say which with --date-order dmy or mdy."
        )
    return best.dt.tz_localize(None)


def read_clock_times(column: pd.Series) -> pd.Series:
    """Time since midnight, from text such as 18:30 or 6:30:00 PM, or from a number of hours."""
    if pd.api.types.is_numeric_dtype(column):
        return pd.to_timedelta(column, unit="h")
    parts = _text(column).str.extract(
        r"^(\d{1,2})[:.](\d{2})(?:[:.](\d{2}(?:\.\d+)?))? ?([AaPp])?[Mm]?$"
    )
    hours, minutes, seconds = (parts[i].astype(float) for i in range(3))
    half = parts[3].str.lower().map({"a": 0, "p": 12}).astype(float)
    hours = hours.where(half.isna(), hours % 12 + half)
    return pd.to_timedelta(3600 * hours + 60 * minutes + seconds.fillna(0), unit="s")
