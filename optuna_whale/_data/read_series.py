"""Reads a table as series to forecast, in training or for a trained model."""

from __future__ import annotations

import os
from collections.abc import Collection
from dataclasses import replace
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
from optuna_whale._data.columns.labels import Labels
from optuna_whale._data.columns.markers import REPEATED, suspected_marker
from optuna_whale._data.columns.numbers import as_floats
from optuna_whale._data.columns.times import DAY, Times
from optuna_whale._data.formats import read_cells
from optuna_whale._data.layouts import day_rows
from optuna_whale._data.panel import Panel
from optuna_whale._data.readings import Readings, on_steps
from optuna_whale._data.series import Series
from optuna_whale._data.settings import SeriesSettings, TableSettings
from optuna_whale._data.table import Table
from optuna_whale._data.time_columns import Conventions, read_times
from optuna_whale._data.wild_cells import wild_cells
from optuna_whale._warnings import listed, warn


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


def read_panel(table: Table, settings: SeriesSettings, conventions: Conventions) -> Panel:
    """The series to train on."""
    readings = _read(table, settings, conventions, None)
    parts = readings.split()
    for part in parts:
        if part.times.dated:
            in_utc = conventions.format_1 and part.times.offsets is not None
            part.times = zones.localized(
                part.times, "UTC" if in_utc else settings.timezone, part.rows
            )
    times = max(parts, key=lambda part: len(part.rows)).times
    learned = replace(readings.conventions, numeric_dates=times.dated and conventions.numeric_dates)
    calendar = Calendar.of(times, learned, [part.times for part in parts])
    return _panel(parts, calendar, settings, timed=readings.timed)


def read_like(
    table: Table,
    settings: SeriesSettings,
    calendar: Calendar,
    texts: Collection[str],
    *,
    optional: bool,
) -> Panel:
    """The series for a model with this calendar, whose inputs named in `texts` are categories.

    The target may be absent if it is `optional`, or at horizon 0.
    """
    readings = _read(table, settings, calendar.conventions, texts, optional or not settings.horizon)
    if readings.times.dated != calendar.dated:
        had = (
            "had dates, but this data has none" if calendar.dated else "had no dates, but this has"
        )
        raise ValueError(f"The model's training data {had}.")
    parts = readings.split()
    for part in parts if calendar.dated else ():
        part.times = _on_models_clock(part.times, part.rows, calendar, settings.timezone)
    times = max(parts, key=lambda part: len(part.rows)).times
    step, few = usual_step(times), len(times.values) < 4
    # Two or three rows may well have a gap between them.
    if step is not None and (
        step < 0.9 * calendar.step or (step > 1.1 * calendar.step and not few)
    ):
        raise ValueError(
            f"These rows are {step_name(step, times.dated)} apart, but the model's were "
            f"{step_name(calendar.step, times.dated)} apart."
        )
    return _panel(parts, calendar, settings, timed=readings.timed)


def _on_models_clock(times: Times, rows: Rows, calendar: Calendar, zone: str | None) -> Times:
    times = zones.localized(times, zone, rows)
    if calendar.conventions.format_1 and times.offsets is not None and times.offsets.any():
        warn("This model is of format 1, whose calendar is in UTC. So are its forecasts.")
    times = zones.as_in_training(
        times, calendar.zone, calendar.offsets, rows, told=zone is not None
    )
    if (off := calendar.is_off_day(times)).any():
        day = zones.wall_clock(times.values[off.argmax()])
        raise ValueError(f"The date in {rows.name(off.argmax())} is a {day:%A}; training had none.")
    return times


def _panel(
    parts: list[Readings], calendar: Calendar, settings: SeriesSettings, *, timed: bool
) -> Panel:
    series = [on_steps(part, calendar) for part in parts]
    if not calendar.conventions.format_1:
        _drop_wild_cells(series, parts, settings)
    if timed:
        origin = min((each.clock[:1] for each in series), key=lambda start: start.instants[0])
        offsets = np.concatenate([calendar.steps_after(origin, each.clock[:1]) for each in series])
    else:
        # Without times, the series are taken to end together.
        offsets = max(map(len, series)) - np.array([len(each) for each in series])
    return Panel(series, [part.places for part in parts], offsets)


def _drop_wild_cells(series: list[Series], parts: list[Readings], settings: SeriesSettings) -> None:
    real, found = as_floats(settings.not_missing), []
    for each, part in zip(series, parts, strict=True):
        for step in wild_cells(each.target):
            if each.target[step] not in real:
                found.append((each.target[step], part.rows.name((each.rows == step).argmax())))
                each.target[step] = np.nan
    if found:
        cells = listed(f"{value:.10g} in {row}" for value, row in found)
        warn(
            f"Column {settings.target!r} leaps far from the readings on either side: {cells}. "
            "Such a cell is taken as missing; if it is a real reading, say so with "
            f"--not-missing={found[0][0]:.15g}."
        )


def _read(
    table: Table,
    settings: SeriesSettings,
    conventions: Conventions,
    texts: Collection[str] | None,
    optional: bool = False,
) -> Readings:
    """`texts` is None in training, when each input's own cells tell its kind."""
    name, rows, labels = str(settings.target), table.rows, None
    if settings.series is not None:
        if name_key(settings.series) == name_key(name):
            raise ValueError(f"{name!r} cannot be both the target and the series' names.")
        labels = table.labels(table.take(settings.series, "the series"))
    if not table.has(name) and (columns := day_rows.reading_columns(table)):
        return _read_day_rows(table, columns, labels, settings, conventions, texts)
    if optional and not table.has(name):
        target = np.full(len(table), np.nan)
    elif table.holds_numbers(table.take(name, "the target")):
        target = _screened(table.numbers(name), name, rows, settings)
    else:
        example = (table[name].sample or [table[name].says(0)])[0]
        raise ValueError(f"The target {name!r} holds text, such as {example!r}.")
    times, conventions = read_times(table, conventions, _longest(labels))
    return Readings.of(target, _inputs(table, texts, conventions), times, rows, conventions, labels)


def _longest(labels: Labels | None) -> np.ndarray | slice:
    return slice(None) if labels is None else labels.codes == np.bincount(labels.codes).argmax()


def _read_day_rows(
    table: Table,
    columns: list[str],
    labels: Labels | None,
    settings: SeriesSettings,
    conventions: Conventions,
    texts: Collection[str] | None,
) -> Readings:
    name, count = str(settings.target), len(columns)
    table.left_out |= dict.fromkeys(columns, "")
    days, conventions = read_times(table, conventions, _longest(labels))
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
    labels = labels and Labels(labels.codes[each], labels.names)
    target = _screened(target, name, rows, settings)
    return Readings.of(target, inputs, times, rows, conventions, labels)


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
