"""A table's readings, told apart by series and placed on equal time steps."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from optuna_whale._data import zones
from optuna_whale._data.calendar import Calendar
from optuna_whale._data.cells import Rows
from optuna_whale._data.columns.labels import Labels
from optuna_whale._data.columns.times import DAY, HOUR, Times
from optuna_whale._data.limits import MOST_ROWS
from optuna_whale._data.series import Series
from optuna_whale._data.time_columns import Conventions
from optuna_whale._warnings import listed, warn

# A series may have this many steps for each row of its table; more means that its times are wrong.
_SPARSEST = 20
# More repeated times than this are not the work of daylight saving.
_MOST_REPEATED_HOURS = 200


@dataclass
class Readings:
    """One entry per reading, in the file's order.

    Attributes:
        timed: Whether the table told the times. If not, they number the readings of each series.
        places: Each reading's place among all those of the table.
        labels: The series of each reading, until they are split.
        label: Their series, once they are split.
    """

    target: np.ndarray
    inputs: dict[str, Any]
    times: Times
    timed: bool
    rows: Rows
    places: np.ndarray
    conventions: Conventions
    labels: Labels | None
    label: Any = None

    @classmethod
    def of(
        cls,
        target: np.ndarray,
        inputs: dict[str, Any],
        times: Times | None,
        rows: Rows,
        conventions: Conventions,
        labels: Labels | None,
    ) -> Readings:
        places, timed = np.arange(len(rows)), times is not None
        if times is None:
            codes = None if labels is None else pd.Series(labels.codes)
            before = places if codes is None else codes.groupby(codes).cumcount().to_numpy()
            times = Times(before + 1.0, dated=False)
        return cls(target, inputs, times, timed, rows, places, conventions, labels)

    def split(self) -> list[Readings]:
        if self.labels is None:
            return [self]
        order = self.labels.codes.argsort(kind="stable")
        parts = np.split(order, np.bincount(self.labels.codes).cumsum()[:-1])
        return [
            replace(
                self,
                target=self.target[own],
                inputs={name: values[own] for name, values in self.inputs.items()},
                times=self.times[own],
                rows=self.rows[own],
                places=own,
                labels=None,
                label=label,
            )
            for label, own in zip(self.labels.names.tolist(), parts, strict=True)
        ]


def on_steps(readings: Readings, calendar: Calendar) -> Series:
    times = readings.times
    if times.dated and not calendar.offsets and calendar.zone is None:
        counted = replace(times, offsets=None, zone=None)
    else:
        counted = times
    origin = counted[[int(counted.instants.argmin())]]
    steps = calendar.steps_after(origin, counted)
    if not np.diff(np.sort(steps)).all():
        # A clock that runs a little fast drifts off the grid, though each gap is about right.
        order = counted.instants.argsort(kind="stable")
        gaps = calendar.steps_after(counted[order[:-1]], counted[order[1:]])
        if gaps.all():
            steps[order] = np.append(0, gaps.cumsum())
    count = int(steps.max()) + 1
    if count > min(_SPARSEST * len(steps) + 1000, MOST_ROWS):
        ends = " to ".join(
            f"{_shown(times, row)} in {readings.rows.name(row)}"
            for row in (steps.argmin(), steps.argmax())
        )
        raise ValueError(
            f"{len(steps):,} rows span {count:,} time steps, from {ends}; check the times."
        )
    twice = _repeated_hours(readings, counted, steps, calendar)

    def spread(values: Any) -> Any:
        if isinstance(values, pd.Categorical):
            codes = np.full(count, -1)
            codes[steps] = values.codes
            return pd.array(values.categories, "string").take(codes, allow_fill=True)
        result = np.full(count, np.nan)
        result[steps] = values
        if len(twice):
            means = pd.Series(values[twice]).groupby(steps[twice]).mean()
            result[means.index] = means
        return result

    offsets = None if times.offsets is None else pd.Series(spread(times.offsets)).ffill().to_numpy()
    clock = calendar.advanced(origin, np.arange(count), offsets)
    clock.values[steps] = times.values
    inputs = {name: spread(readings.inputs.pop(name)) for name in list(readings.inputs)}
    return Series(
        spread(readings.target),
        pd.DataFrame(inputs, index=range(count), copy=False),
        replace(clock, offsets=offsets if clock.offsets is None else clock.offsets),
        calendar,
        steps,
        readings.label,
    )


def _shown(times: Times, row: Any) -> object:
    return zones.wall_clock(times.values[row]) if times.dated else f"{times.values[row]:g}"


def _repeated_hours(
    readings: Readings, times: Times, steps: np.ndarray, calendar: Calendar
) -> np.ndarray:
    """The rows that share a step because the clocks went back. Any other repeat is refused."""
    sharing = np.bincount(steps)[steps]
    (twice,) = (sharing > 1).nonzero()
    if not len(twice):
        return twice
    days, firsts = np.unique((times.values[twice] + 2 * HOUR) // DAY, return_index=True)
    if (
        times.dated
        and times.offsets is None
        and calendar.step <= HOUR
        and sharing.max() == 2
        and len(days) <= _MOST_REPEATED_HOURS
        and len(twice) <= 2 * len(days) * HOUR / calendar.step
        and all(map(zones.is_repeated_hour, times.values[twice[firsts]]))
    ):
        hours = listed(_shown(times, row) for row in twice[firsts])
        warn(
            f"The clocks went back at {hours}, so that hour is repeated. Its two readings were "
            "averaged; with --timezone both are kept."
        )
        return twice
    row = twice[pd.Index(steps[twice]).duplicated().argmax()]
    apart = [
        name
        for name, values in readings.inputs.items()
        if len(pd.unique(values)) <= 2 * sharing.max()
        and not pd.DataFrame({"step": steps, "value": values}).duplicated().any()
    ]
    advice = "Keep one row per step, or name the right column with --time."
    if apart:
        advice = f"Column {apart[0]!r} tells several series apart; say so with --series."
    raise ValueError(
        f"The time stamp {_shown(times, row)} in {readings.rows.name(row)} is repeated, or is "
        f"within one step of another. {advice}"
    )
