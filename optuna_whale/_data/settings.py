"""How a table is read, and the limits on input."""

from __future__ import annotations

from dataclasses import dataclass

from optuna_whale._options import check_options, names, option

MOST_UNPACKED_BYTES = 2**30
MOST_ROWS = 20_000_000
MOST_WINDOWS = 5_000_000
# The options that describe one file, and so may be given anew when predicting.
PER_FILE = ("encoding", "decimal", "date_order", "missing", "axes", "stride")


@dataclass(frozen=True, kw_only=True)
class TableSettings:
    features: tuple[str, ...] | None = option(None, "use only these input columns", parse=names)
    drop: tuple[str, ...] = option((), "leave these columns out", parse=names)
    time: tuple[str, ...] | None = option(
        None, "the time column, or a date and an hour column: DATE,HOUR", parse=names
    )
    date_order: str | None = option(
        None, "what comes first in dates such as 01/02/2024", choices=("dmy", "mdy")
    )
    decimal: str | None = option(None, "the decimal mark of numbers", choices=(".", ","))
    encoding: str | None = option(None, "the text encoding, if it is misread")
    missing: tuple[str, ...] = option(
        (), "values that mean 'missing', such as --missing=-200", parse=names
    )

    def __post_init__(self) -> None:
        check_options(self)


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
    horizon: int = option(1, "steps ahead; 0 fits the target from the same row's columns", least=0)
    known_ahead: tuple[str, ...] = option(
        (), "columns, such as holidays, that are known for the forecast step", parse=names
    )
    season: int | None = option(None, "steps in a cycle; a day if the times are finer", least=1)
