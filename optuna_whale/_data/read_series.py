"""Reads a table as a series to forecast, in training or for a trained model."""

from __future__ import annotations

import os
from collections.abc import Collection
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.utils.validation import column_or_1d

from optuna_whale._checks import require_choice
from optuna_whale._data import demos, zones
from optuna_whale._data.calendar import Calendar, step_name, usual_step
from optuna_whale._data.cells import MISSING_WORDS, Rows, cells_of_frame, name_key
from optuna_whale._data.columns.markers import REPEATED, suspected_marker
from optuna_whale._data.columns.times import DAY, HOUR, Times
from optuna_whale._data.formats import read_cells
from optuna_whale._data.layouts import day_rows
from optuna_whale._data.limits import MOST_ROWS
from optuna_whale._data.series import Series
from optuna_whale._data.settings import SeriesSettings, TableSettings
from optuna_whale._data.table import Table
from optuna_whale._data.time_columns import Conventions, read_times
from optuna_whale._warnings import listed, warn

# A series may have this many steps for each row of its table; more means that its times are wrong.
_SPARSEST = 20
# More repeated times than this are not the work of daylight saving.
_MOST_REPEATED_HOURS = 200


@dataclass(frozen=True)
class _Readings:
    """One entry per reading, in the file's order."""

    target: np.ndarray
    inputs: dict[str, Any]
    times: Times | None
    rows: Rows
    conventions: Conventions


def as_frame(source: Any) -> pd.DataFrame:
    if sparse.issparse(source):
        raise ValueError("A sparse matrix is not supported; pass a dense one.")
    labelled = isinstance(source, pd.DataFrame | pd.Series | dict | list)
    if not labelled and np.iscomplexobj(source := np.asarray(source)):
        raise ValueError("Complex data not supported.")
    return pd.DataFrame(source)


def as_target(y: Any, rows: int) -> pd.Series:
    values = np.asarray(y)
    values = column_or_1d(values, warn=True) if values.shape == (rows, 1) else values
    if values.shape != (rows,):
        raise ValueError(f"y must have one value per row ({rows}), got {values.shape}.")
    return pd.Series(values, name=getattr(y, "name", None)).infer_objects()


def as_table(
    source: Any, y: Any, settings: SeriesSettings, *, replacing: bool = False
) -> tuple[Table, SeriesSettings]:
    """`source` is a path, "demo:load", a DataFrame or an array; `y` may hold the target.

    A column that only shares the target's name is kept, and the target gets another name. With
    `replacing`, as for a trained model, the names are settled and `y` takes that column's place.
    """
    if isinstance(source, str) and source.startswith("demo:"):
        require_choice("The demo", source, ("demo:load",))
        source, settings = demos.load(), replace(settings, target=settings.target or "load")
    if y is not None:
        if isinstance(source, str | os.PathLike):
            raise ValueError("A file holds its own target: name it with target=, and leave out y.")
        source = as_frame(source)
        target = as_target(y, len(source))
        name = settings.target or str("y" if target.name is None else target.name)
        twins = [column for column in source if name_key(column) == name_key(name)]
        if twins and not replacing:
            same = pd.Series(source[twins[0]].to_numpy()).equals(target.rename(None))
            name, twins = (name, twins) if same else (f"{name} (target)", [])
        settings = replace(settings, target=name)
        source = source.drop(columns=twins).assign(**{name: target.to_numpy()})
    if settings.target is None:
        raise ValueError("Name the column to forecast with --target.")
    if isinstance(source, str | os.PathLike):
        wanted = [settings.target, *(settings.features or ())]
        return Table(read_cells(Path(source), settings, wanted), settings), settings
    return Table(cells_of_frame(as_frame(source)), settings), settings


def read_series(table: Table, settings: SeriesSettings, conventions: Conventions) -> Series:
    """A series to train on."""
    readings = _read(table, settings, conventions, None)
    times = readings.times or _row_numbers(readings)
    if times.dated:
        in_utc = conventions.format_1 and times.offsets is not None
        times = zones.localized(times, "UTC" if in_utc else settings.timezone, readings.rows)
    learned = replace(readings.conventions, numeric_dates=times.dated and conventions.numeric_dates)
    return _on_steps(readings, times, Calendar.of(times, learned))


def read_like(
    table: Table,
    settings: SeriesSettings,
    calendar: Calendar,
    texts: Collection[str],
    *,
    optional: bool,
) -> Series:
    """A series for a model with this calendar, whose inputs named in `texts` are categories.

    The target may be absent if it is `optional`, or at horizon 0.
    """
    readings = _read(table, settings, calendar.conventions, texts, optional or not settings.horizon)
    times, rows = readings.times or _row_numbers(readings), readings.rows
    if times.dated != calendar.dated:
        had = (
            "had dates, but this data has none" if calendar.dated else "had no dates, but this has"
        )
        raise ValueError(f"The model's training data {had}.")
    if times.dated:
        times = zones.localized(times, settings.timezone, rows)
        told = settings.timezone is not None
        if calendar.conventions.format_1 and times.offsets is not None and times.offsets.any():
            warn("This model is of format 1, whose calendar is in UTC. So are its forecasts.")
        times = zones.as_in_training(times, calendar.zone, calendar.offsets, rows, told=told)
    step, few = usual_step(times), len(rows) < 4
    # Two or three rows may well have a gap between them.
    if step is not None and (
        step < 0.9 * calendar.step or (step > 1.1 * calendar.step and not few)
    ):
        raise ValueError(
            f"These rows are {step_name(step, times.dated)} apart, but the model's were "
            f"{step_name(calendar.step, times.dated)} apart."
        )
    if (off := calendar.is_off_day(times)).any():
        day = zones.wall_clock(times.values[off.argmax()])
        raise ValueError(f"The date in {rows.name(off.argmax())} is a {day:%A}; training had none.")
    return _on_steps(readings, times, calendar)


def _row_numbers(readings: _Readings) -> Times:
    return Times(np.arange(1.0, len(readings.rows) + 1), dated=False)


def _read(
    table: Table,
    settings: SeriesSettings,
    conventions: Conventions,
    texts: Collection[str] | None,
    optional: bool = False,
) -> _Readings:
    """`texts` is None in training, when each input's own cells tell its kind."""
    name, rows = str(settings.target), table.rows
    if not table.has(name) and (columns := day_rows.reading_columns(table)):
        return _read_day_rows(table, columns, settings, conventions, texts)
    if optional and not table.has(name):
        target = np.full(len(table), np.nan)
    elif table.holds_numbers(table.take(name, "the target")):
        target = _screened(table.numbers(name), name, rows, settings)
    else:
        example = (table[name].sample or [table[name].says(0)])[0]
        raise ValueError(f"The target {name!r} holds text, such as {example!r}.")
    times, conventions = read_times(table, conventions)
    return _Readings(target, _inputs(table, texts, conventions), times, rows, conventions)


def _read_day_rows(
    table: Table,
    columns: list[str],
    settings: SeriesSettings,
    conventions: Conventions,
    texts: Collection[str] | None,
) -> _Readings:
    name, count = str(settings.target), len(columns)
    table.left_out |= dict.fromkeys(columns, "")
    days, conventions = read_times(table, conventions)
    if days is None or not days.dated or (days.values % DAY).any():
        table.find(name)
    assert days is not None
    ahead = [table.find(column) for column in settings.known_ahead]
    # A day's total or peak would tell each of its hours what is still to come.
    for column in table.free() if settings.features is None else ():
        if column not in ahead:
            table.take(column, "a daily value that is not known ahead")
    each = np.repeat(np.arange(len(table)), count)
    inputs = {column: values[each] for column, values in _inputs(table, texts, conventions).items()}
    for column in columns:
        del table.left_out[column]
    table.left_out[f"{columns[0]} to {columns[-1]}"] = f"each day's {count} readings of {name}"
    target = np.column_stack([table.numbers(column) for column in columns]).ravel()
    within = day_rows.first_reading(columns) + np.arange(len(each)) % count * (DAY / count)
    times = replace(days[each], values=days.values[each] + within, offsets=None, zone=None)
    rows = table.rows[each]
    return _Readings(_screened(target, name, rows, settings), inputs, times, rows, conventions)


def _inputs(
    table: Table, texts: Collection[str] | None, conventions: Conventions
) -> dict[str, Any]:
    inputs: dict[str, Any] = {}
    # A model knows each input by the spelling that it was trained with.
    spelling = {
        table.find(name): name for name in (table.settings.features or ()) if texts is not None
    }
    for own in table.inputs():
        name = spelling.get(own, own)
        if name in (texts or ()) or (texts is None and not table.holds_numbers(own)):
            inputs[name] = found = table.categories(own)
            if conventions.format_1:
                gaps = [text for text in found.categories if text.lower() in MISSING_WORDS]
                inputs[name] = found.remove_categories(gaps)
        elif table.holds_numbers(own):
            inputs[name] = _screened(table.numbers(own), own, table.rows, table.settings)
        else:
            raise ValueError(f"Column {own!r} holds text, but it held numbers in training.")
        table.release(own)
    if lost := [own for own, name in spelling.items() if name not in inputs]:
        raise ValueError(f"Column {lost[0]!r} was an input, but is now {table.left_out[lost[0]]}.")
    return inputs


def _screened(values: np.ndarray, name: str, rows: Rows, settings: TableSettings) -> np.ndarray:
    """A stray marker is plainly no reading. One that recurs may be, and only the user knows."""
    while (marker := suspected_marker(values, settings.not_missing)) is not None:
        if len(marker.rows) >= REPEATED:
            raise ValueError(
                f"{marker.describe(name, rows)} If it means 'missing', say so with "
                f"--missing={marker.value:.10g}; {marker.if_real}"
            )
        warn(f"{marker.describe(name, rows)} It is taken to mean 'missing'; {marker.if_real}")
        values[marker.rows] = np.nan
    return values


def _on_steps(readings: _Readings, times: Times, calendar: Calendar) -> Series:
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
    )


def _shown(times: Times, row: Any) -> object:
    return zones.wall_clock(times.values[row]) if times.dated else f"{times.values[row]:g}"


def _repeated_hours(
    readings: _Readings, times: Times, steps: np.ndarray, calendar: Calendar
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
        advice = f"Column {apart[0]!r} tells several series apart; keep the rows of one."
    raise ValueError(
        f"The time stamp {_shown(times, row)} in {readings.rows.name(row)} is repeated, or is "
        f"within one step of another. {advice}"
    )
