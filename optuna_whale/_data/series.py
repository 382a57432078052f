"""A table as a series of equal time steps, in which a lag of k rows is always k steps."""

from __future__ import annotations

import os
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from optuna_whale._checks import require_choice
from optuna_whale._data import demos
from optuna_whale._data.settings import MOST_ROWS, SeriesSettings
from optuna_whale._data.table import Table

DAY = 86_400.0
_MONTH = 365.2425 * DAY / 12
# A series may have this many steps for each row of its table; more means that its times are wrong.
_SPARSEST = 20


@dataclass(frozen=True)
class Series:
    """One entry per time step. A step that the table lacks is NaN throughout.

    Attributes:
        times: Seconds since 1970 if `dated`, or else plain numbers.
        rows: The step of each row of the table, in the table's order.
    """

    target: np.ndarray
    inputs: pd.DataFrame
    times: np.ndarray
    step: float
    dated: bool
    rows: np.ndarray

    def __len__(self) -> int:
        return len(self.target)

    def head(self, steps: int) -> Series:
        return self.on_steps(0, steps)

    def on_steps(self, first: int, end: int) -> Series:
        """The steps from `first` to `end`, which may reach past either end of the series."""
        steps = np.arange(first, end)
        own = np.clip(steps, 0, len(self) - 1)
        return replace(
            self,
            target=np.where(steps == own, self.target[own], np.nan),
            inputs=self.inputs.reindex(steps).reset_index(drop=True),
            times=self.times[own] + (steps - own) * self.step,
            rows=self.rows[(self.rows >= first) & (self.rows < end)] - first,
        )

    def after(self, past: Series) -> Series:
        """With `past` in front, if this series starts inside it or right after it."""
        offset = round((self.times[0] - past.times[0]) / self.step)
        if not (self.dated and past.dated and 0 < offset <= len(past)):
            return self
        return replace(
            self,
            target=np.append(past.target[:offset], self.target),
            inputs=pd.concat([past.inputs[:offset], self.inputs], ignore_index=True),
            times=np.append(past.times[:offset], self.times),
            rows=self.rows + offset,
        )

    def stamps(self) -> Any:
        """The times as a user would write them."""
        if not self.dated:
            return self.times.astype(int) if (self.times % 1 == 0).all() else self.times
        stamps = pd.to_datetime(np.round(self.times * 1e3).astype(np.int64), unit="ms")
        if self.step % _MONTH:
            return stamps
        return pd.DatetimeIndex(
            [
                stamps[0] + pd.DateOffset(months=round(i * self.step / _MONTH))
                for i in range(len(self))
            ]
        )


def as_table(source: Any, y: Any, settings: SeriesSettings) -> tuple[Table, SeriesSettings]:
    """`source` is a path, "demo:load", a DataFrame or an array; `y` may hold the target."""
    if isinstance(source, str) and source.startswith("demo:"):
        require_choice("The demo", source, ("demo:load",))
        source, settings = demos.load(), replace(settings, target=settings.target or "load")
    if y is not None:
        if isinstance(source, str | os.PathLike):
            raise ValueError("A file holds its own target: name it with target=, and leave out y.")
        source = pd.DataFrame(source)
        if np.shape(y) != (len(source),):
            raise ValueError(f"y must have one value per row ({len(source)}), got {np.shape(y)}.")
        settings = replace(settings, target=settings.target or str(getattr(y, "name", None) or "y"))
        source = source.assign(**{str(settings.target): np.asarray(y)})
    elif not isinstance(source, str | os.PathLike):
        source = pd.DataFrame(source)
    if settings.target is None:
        raise ValueError("Name the column to forecast with --target.")
    return Table(source, settings), settings


def read_series(table: Table, settings: SeriesSettings, step: float | None = None) -> Series:
    """`step` is given when predicting, and then the target may be absent at horizon 0."""
    name = str(settings.target)
    if step is not None and settings.horizon == 0 and not table.has(name):
        target = np.full(len(table), np.nan)
    else:
        values = table.values(table.take(name, "the target"))
        if not pd.api.types.is_float_dtype(values):
            raise ValueError(
                f"The target {name!r} holds text, such as {values.dropna().iloc[0]!r}."
            )
        target = values.to_numpy()
    stamps = table.times()
    dated = stamps is not None and pd.api.types.is_datetime64_any_dtype(stamps)
    if stamps is None:
        times = np.arange(1.0, len(table) + 1)
    else:
        times = ((stamps - pd.Timestamp(0)).dt.total_seconds() if dated else stamps).to_numpy(float)
    usual = _usual_step(times, dated)
    if step is not None and usual is not None and usual < step * 0.99:
        raise ValueError(f"These rows are {usual:g} apart, but the model's were {step:g} apart.")
    step = step or usual or 1.0
    rows = np.rint((times - times.min()) / step).astype(np.int64)
    if stamps is not None and (repeats := pd.Index(rows).duplicated()).any():
        row = stamps.index[repeats][0]
        raise ValueError(
            f"The time stamp {stamps[row]} in row {row} is repeated, or is within one step of "
            "another. Keep one row per step, or name the right column with --time."
        )
    steps = int(rows.max()) + 1
    if steps > min(_SPARSEST * len(table) + 1000, MOST_ROWS):
        raise ValueError(f"{len(table):,} rows span {steps:,} time steps; check the times.")

    def spread(values: np.ndarray, base: np.ndarray) -> np.ndarray:
        base[rows] = values
        return base

    inputs = pd.DataFrame({name: table.values(name).array for name in table.inputs()}, index=rows)
    return Series(
        spread(target, np.full(steps, np.nan)),
        inputs.reindex(range(steps)),
        spread(times, times.min() + step * np.arange(steps)),
        step,
        dated,
        rows,
    )


def suspected_marker(series: Series) -> float | None:
    """A repeated value, such as -200, further from a column's other values than they are spread."""
    for column in (series.target, *series.inputs.select_dtypes(float).to_numpy().T):
        values, counts = np.unique(column[~np.isnan(column)], return_counts=True)
        for end, others in ((0, values[1:]), (-1, values[:-1])):
            # Zero is often a true reading, however far it lies from the others.
            repeated = len(others) >= 10 and counts[end] >= 5 and values[end] != 0
            if repeated and np.abs(others - values[end]).min() > np.ptp(others):
                return float(values[end])
    return None


def _usual_step(times: np.ndarray, dated: bool) -> float | None:
    gaps = np.diff(np.unique(times))
    if not len(gaps):
        return None
    step = float(np.quantile(gaps, 0.5, method="lower"))
    if not dated:
        return step
    if step >= 28 * DAY and abs(step / _MONTH - round(step / _MONTH)) < 0.1:
        return round(step / _MONTH) * _MONTH
    # A logger's clock jitters around a whole number of seconds or minutes.
    unit = (
        60 if step >= 57 and abs(step / 60 - round(step / 60)) < 0.05 else 1 if step >= 10 else 1e-6
    )
    return round(step / unit) * unit
