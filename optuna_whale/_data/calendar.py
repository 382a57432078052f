"""The steps of a series: a fixed time, a number of months, or the working days of the week."""

from __future__ import annotations

import datetime
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from optuna_whale._data.columns.times import DAY, HOUR, Times, in_zone
from optuna_whale._data.time_columns import Conventions

MONTH = 365.2425 * DAY / 12
_EVERY_DAY = "1111111"
# With fewer weeks than this, a weekday without a row may be chance.
_FEWEST_WEEKS = 3


@dataclass(frozen=True)
class Calendar:
    """How a model's series was laid out in time.

    Attributes:
        step: In seconds if `dated`. A number of months has their mean length.
        weekdays: Which days, from Monday, a daily series has.
        zone: The name of its time zone, if that is known.
        offsets: Its offsets from UTC in seconds; empty if it had none.
    """

    step: float
    dated: bool
    weekdays: str = _EVERY_DAY
    zone: str | None = None
    offsets: list[float] = field(default_factory=list)
    conventions: Conventions = field(default_factory=Conventions)

    @classmethod
    def of(cls, times: Times, conventions: Conventions, every: Sequence[Times]) -> Calendar:
        """`times` are those of the longest series, and `every` holds those of all."""
        step, weekdays = usual_step(times) or 1.0, _EVERY_DAY
        if times.dated and step == DAY and not conventions.format_1:
            days = np.unique(np.concatenate([each.values for each in every]) // DAY).astype(int)
            present = np.bincount((days + 3) % 7, minlength=7) > 0
            if np.ptp(days) >= 7 * _FEWEST_WEEKS:
                weekdays = "".join(map(str, present.astype(int)))
        found = [each.offsets for each in every if each.offsets is not None]
        offsets = np.unique(np.concatenate(found)).tolist() if found else []
        return cls(step, times.dated, weekdays, times.zone, offsets, conventions)

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> Calendar:
        return replace(cls(**stored), conventions=Conventions(**stored["conventions"]))

    @property
    def days_in_week(self) -> int:
        return self.weekdays.count("1")

    @property
    def _months(self) -> int:
        months = self.step / MONTH
        return round(months) if self.dated and abs(months - round(months)) < 1e-9 else 0

    def span_name(self, steps: int) -> str:
        """Such as "24 hours", or "24 steps" without dates."""
        if not self.dated:
            return f"{steps} step{'s' * (steps != 1)}"
        name = step_name(steps * self.step, True)
        if name.endswith(("day", "days")) and self.step < DAY:
            return f"{steps * self.step / HOUR:g} hours"
        if unit := {7 * DAY: "week", 3 * MONTH: "quarter", 12 * MONTH: "year"}.get(self.step):
            return f"{steps} {unit}{'s' * (steps != 1)}"
        return name.replace("day", "working day") if self.days_in_week < 7 else name

    def is_off_day(self, times: Times) -> np.ndarray:
        return np.array([day == "0" for day in self.weekdays])[
            (times.values // DAY + 3).astype(int) % 7
        ]

    def steps_after(self, origin: Times, times: Times) -> np.ndarray:
        """Hours are counted as they pass, and days by the wall clock."""
        if self.weekdays != _EVERY_DAY:
            return np.busday_count(_days(origin.values), _days(times.values), self.weekdays)
        elapsed = (
            times.instants - origin.instants if self.step < DAY else times.values - origin.values
        )
        return np.rint(elapsed / self.step).astype(np.int64)

    def advanced(self, origin: Times, steps: np.ndarray, offsets: np.ndarray | None) -> Times:
        """The times so many steps after `origin`. `offsets` serve where no zone tells them."""
        values = origin.values + steps * self.step
        if self.weekdays != _EVERY_DAY:
            days = np.busday_offset(_days(origin.values), steps, weekmask=self.weekdays)
            values = days.astype(np.int64) * DAY + origin.values % DAY
        if origin.offsets is None or offsets is None:
            return Times(values, self.dated)
        if origin.zone is not None:
            offsets = in_zone(values - origin.offsets, origin.zone).offsets
        shift = offsets - origin.offsets if self.step < DAY else 0
        return Times(values + shift, True, offsets, origin.zone)

    def stamps(self, times: Times, real: np.ndarray) -> Any:
        """The times as the user wrote them. `real` holds the steps that the table has."""
        if not self.dated:
            return times.values.astype(int) if (times.values % 1 == 0).all() else times.values
        wall = pd.to_datetime(np.round(times.values * 1e3).astype(np.int64), unit="ms")
        if self._months and len(real):
            wall = self._on_day_of_month(wall, real)
        if times.offsets is None:
            return wall
        if times.zone is not None and self.step >= DAY:
            summer = np.ones(len(wall), bool)
            return wall.tz_localize(times.zone, ambiguous=summer, nonexistent="shift_forward")
        instants = (wall - pd.to_timedelta(times.offsets, unit="s")).tz_localize("UTC")
        if times.zone is not None:
            return instants.tz_convert(times.zone)
        mixed = np.empty(len(wall), object)
        for offset in np.unique(times.offsets):
            local = instants[(own := times.offsets == offset)].tz_convert(
                datetime.timezone(datetime.timedelta(seconds=offset))
            )
            if own.all():
                return local
            mixed[own] = local.astype(object)
        return pd.Index(mixed, object)

    def _on_day_of_month(self, wall: pd.DatetimeIndex, real: np.ndarray) -> pd.DatetimeIndex:
        """A step that the table lacks falls on the day of the month that the others do."""
        known, first = wall[real], wall[real.min()]
        count = self._months * (np.arange(len(wall)) - real.min())
        starts = pd.DatetimeIndex(
            (first.to_datetime64().astype("datetime64[M]") + count).astype("datetime64[ms]")
        )
        day = np.minimum(int(np.median(known.day)), starts.days_in_month)
        stamps = starts + pd.to_timedelta(day - 1, unit="D")
        for rule in (pd.offsets.MonthEnd(0), pd.offsets.BMonthEnd(0), pd.offsets.BMonthBegin(0)):
            if np.mean((starts + rule)[real] == known.normalize()) > 0.9:
                stamps = starts + rule
                break
        stamps += first - first.normalize()
        return wall.where(np.isin(np.arange(len(wall)), real), stamps.as_unit("ms"))


def _days(seconds: np.ndarray) -> np.ndarray:
    return (seconds // DAY).astype(np.int64).astype("datetime64[D]")


def usual_step(times: Times) -> float | None:
    gaps = np.diff(np.unique(times.instants))
    if not len(gaps):
        return None
    step = float(np.quantile(gaps, 0.5, method="lower"))
    if not times.dated:
        return step
    if step >= DAY - HOUR and times.offsets is not None:
        return usual_step(Times(times.values))
    if step >= 28 * DAY and abs(step / MONTH - round(step / MONTH)) < 0.1:
        dates = pd.DatetimeIndex(_days(times.values))
        # Four weeks, 30 days or 52 weeks are all alike, and drift through the month.
        anchored = dates.day.nunique() == 1 or dates.is_month_end.all()
        if anchored or np.mean(gaps % step == 0) < 0.9:
            return round(step / MONTH) * MONTH
    # A logger's clock jitters around a whole number of seconds or minutes.
    unit = (
        60 if step >= 57 and abs(step / 60 - round(step / 60)) < 0.05 else 1 if step >= 10 else 1e-6
    )
    return round(step / unit) * unit


def step_name(step: float, dated: bool) -> str:
    if not dated:
        return f"{step:g}"
    units = {"month": MONTH, "day": DAY, "hour": HOUR, "minute": 60, "second": 1}
    whole = (
        u
        for u, size in units.items()
        if step >= size and abs(step / size - round(step / size)) < 1e-9
    )
    unit = next(whole, "second")
    count = step / units[unit]
    return f"{count:g} {unit}{'s' * (count != 1)}"
