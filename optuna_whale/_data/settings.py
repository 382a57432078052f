"""How a table is read."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Self
from zoneinfo import ZoneInfo

from optuna_whale._checks import require
from optuna_whale._options import check_options, names, option

# The options that describe one file, and so may be given anew when predicting.
PER_FILE = (
    "sheet",
    "encoding",
    "decimal",
    "date_order",
    "timezone",
    "missing",
    "not_missing",
    "axes",
    "stride",
)
# Of those, the ones that a model does not keep.
QUIRKS = ("sheet", "encoding", "decimal", "date_order")


@dataclass(frozen=True, kw_only=True)
class TableSettings:
    features: tuple[str, ...] | None = option(None, "use only these input columns", parse=names)
    drop: tuple[str, ...] = option((), "leave these columns out", parse=names)
    time: tuple[str, ...] | None = option(
        None, "the time column, or several: date,hour or year,month,day,hour", parse=names
    )
    date_order: str | None = option(
        None, "what comes first in dates such as 01/02/2024", choices=("dmy", "mdy", "ymd")
    )
    timezone: str | None = option(None, "the local time zone, such as Europe/Paris")
    sheet: str | None = option(None, "a workbook's sheet, by name or number")
    decimal: str | None = option(None, "the decimal mark of numbers", choices=(".", ","))
    encoding: str | None = option(None, "the text encoding, if it is misread")
    missing: tuple[str, ...] = option(
        (), "values that mean 'missing', such as --missing=-200", parse=names
    )
    not_missing: tuple[str, ...] = option(
        (), "real readings that look like such values, such as --not-missing=9999", parse=names
    )

    def __post_init__(self) -> None:
        check_options(self)
        if self.timezone is not None:
            try:
                ZoneInfo(self.timezone)
            except (KeyError, ValueError, OSError, TypeError):
                require(False, "timezone", self.timezone, "a name such as 'Europe/Paris' or 'UTC'")

    def settled(self, features: Iterable[str] | None) -> Self:
        """What a model keeps for reading other files: its inputs, but not this file's quirks."""
        inputs = None if features is None else tuple(features)
        quirks = dict.fromkeys(QUIRKS)
        return replace(self, features=inputs, drop=(), **quirks)  # type: ignore[arg-type]


@dataclass(frozen=True, kw_only=True)
class RecordingSettings(TableSettings):
    label: str = option("label", "a table's column of class labels")
    window: int | None = option(None, "cut a table into windows of this many rows", least=1)
    stride: int | None = option(None, "rows between windows; half a window if unset", least=1)
    sequence: str | None = option(None, "the column that says which recording a row is from")
    group: str | None = option(None, "the column, such as a subject, that no split may cut across")
    axes: str | None = option(
        None, "the order of a case's axes in an array", choices=("time,channel", "channel,time")
    )


@dataclass(frozen=True, kw_only=True)
class SeriesSettings(TableSettings):
    target: str | None = option(None, "the column to forecast")
    horizon: int = option(
        1, "forecast each of this many steps; 0 fits the target from the same row", least=0
    )
    gap: int = option(0, "skip this many steps before the first one that is forecast", least=0)
    series: str | None = option(None, "the column that tells a long table's series apart")
    known_ahead: tuple[str, ...] = option(
        (), "columns, such as holidays, that are known for the forecast step", parse=names
    )
    season: int | None = option(None, "steps in a cycle; a day if the times are finer", least=1)
    holidays: str | None = option(None, "add the public holidays of a country: DE, or AU-VIC")

    def __post_init__(self) -> None:
        super().__post_init__()
        require(self.horizon or not self.gap, "gap", self.gap, "0 at horizon 0")
        named = self.holidays is None or isinstance(self.holidays, str)
        require(named, "holidays", self.holidays, "a country's code, such as 'DE' or 'AU-VIC'")

    @property
    def last_lead(self) -> int:
        return self.gap + self.horizon
