"""One row per time step. The rows are sorted into recordings, and those are cut into windows."""

from __future__ import annotations

from typing import Any

import numpy as np

from optuna_whale._data.calendar import Calendar, step_name
from optuna_whale._data.columns.labels import Labels
from optuna_whale._data.columns.markers import suspected_marker
from optuna_whale._data.layouts.boundaries import Boundaries, find_boundaries
from optuna_whale._data.leaks import gives_label_away, leave_out_giveaway
from optuna_whale._data.recordings import Form, Recordings
from optuna_whale._data.sequences import Sequences, window_starts
from optuna_whale._data.settings import RecordingSettings
from optuna_whale._data.table import Table
from optuna_whale._data.time_columns import read_times
from optuna_whale._warnings import listed, warn

# New data may be sampled this much faster or slower than the training data.
_RATE_TOLERANCE = 1.25


def read_long(
    table: Table,
    settings: RecordingSettings,
    like: Form,
    labelled: bool,
    recording: str | None = None,
) -> Recordings:
    """`recording` is a further column that keeps recordings apart, as a folder's file names do."""
    labels = None
    if labelled or table.has(settings.label):
        label = table.take(settings.label, "the label")
        labels = table.labels(label) if labelled else None
        table.release(label)
    keys = _keys(table, settings, labelled, recording)
    times, conventions = read_times(table, like.conventions)
    for name in [name for name, role in table.left_out.items() if role == "the time"]:
        table.release(name)
    clock, dated = (None, False) if times is None else (times.instants, times.dated)
    found = find_boundaries(
        table.rows, list(keys.values()), clock, labels, settings.window, conventions
    )
    del clock
    if like.interval and found.interval and like.dated == dated:
        ratio = found.interval / like.interval
        if not 1 / _RATE_TOLERANCE < ratio < _RATE_TOLERANCE:
            raise ValueError(
                f"These rows are {step_name(found.interval, dated)} apart, but the training rows "
                f"were {step_name(like.interval, dated)} apart."
            )

    starts, lengths = _spans(table, keys, found, settings, labelled)
    first, last = found.order[starts], found.order[starts + lengths - 1]
    if labels is not None and settings.window is None:
        _require_one_label(table, labels, found)
    stamps = {}
    # A model of format 1 keeps the columns that its predictions had.
    if times is not None and not labelled and not conventions.format_1:
        calendar, no_rows = Calendar(1, dated), np.empty(0, int)
        stamps["first_time"] = calendar.stamps(times[first], no_rows)
        stamps["last_time"] = calendar.stamps(times[last], no_rows)
    del times
    channels = _channels(table, settings)
    if labels is not None and not like.layout:
        codes, whole = labels.codes[last], found.recording_at(starts)
        for name in list(channels):
            if gives_label_away(channels[name], first, last, codes, whole) and leave_out_giveaway(
                table, name
            ):
                del channels[name]
    if not channels:
        raise ValueError(f"No column of numbers is left as an input. {table.describe([])}")

    names, groups = list(channels), None
    if varied := [key for key in keys.values() if len(key.names) > 1]:
        groups = varied[0].at(last)
    elif len(found.recordings) > 1:
        groups = found.recording_at(starts) + 1
    cases = Sequences(
        _matrix(channels, found.order),
        starts,
        lengths,
        np.zeros(len(starts), int) if labels is None else labels.at(last),
        groups,
        ordered=groups is None,
    )
    places: dict[str, Any] = {name: key.at(last) for name, key in keys.items()}
    places |= {"first_row": table.rows.numbers[first], "last_row": table.rows.numbers[last]}
    places |= stamps
    width = None if table.headed else len(table.names)
    form = Form(
        "long", interval=found.interval, dated=dated, columns=width, conventions=conventions
    )
    return Recordings(
        cases, settings.settled(names), form, summary=table.describe(names), places=places
    )


def _keys(
    table: Table, settings: RecordingSettings, labelled: bool, recording: str | None
) -> dict[str, Labels]:
    keys = {}
    for role, name in (
        ("group", settings.group),
        ("recording", recording),
        ("sequence", settings.sequence),
    ):
        needed = labelled or (role == "sequence" and recording is None)
        if name is None or not (needed or table.has(name)) or table.find(name) in keys:
            continue
        own = table.take(name, f"the {role}")
        keys[own] = table.labels(own)
        table.release(own)
    if settings.group is not None and not keys:
        warn(f"There is no column {settings.group!r}, so the rows are taken as one recording.")
    return keys


def _spans(
    table: Table,
    keys: dict[str, Labels],
    found: Boundaries,
    settings: RecordingSettings,
    labelled: bool,
) -> tuple[np.ndarray, np.ndarray]:
    """Each case's first place in the sorted rows, and its length."""
    sizes = np.diff(found.stretches, append=len(table))
    if (window := settings.window) is None:
        return found.stretches, sizes
    starts = window_starts(sizes, window, settings.stride or max(window // 2, 1))
    lengths, short = np.full(len(starts), window), sizes < window
    if short.any():
        named = listed(
            " ".join(
                [
                    *(f"{name} {key.at(row)}" for name, key in keys.items()),
                    f"from {table.rows.name(row)}",
                ]
            )
            for row in found.order[found.stretches[short]]
        )
        fate = "left out" if labelled else "each predicted whole, which is less reliable"
        warn(f"Recordings shorter than the window of {window} rows are {fate}: {named}.")
    if short.any() and not labelled:
        starts, lengths = (
            np.append(starts, found.stretches[short]),
            np.append(lengths, sizes[short]),
        )
        return np.sort(starts), lengths[starts.argsort()]
    return starts, lengths


def _require_one_label(table: Table, labels: Labels, found: Boundaries) -> None:
    codes = labels.codes[found.order]
    changes = np.setdiff1d(np.flatnonzero(codes[1:] != codes[:-1]) + 1, found.stretches)
    if len(changes):
        raise ValueError(
            f"The label changes within a recording, at {table.rows.name(found.order[changes[0]])}; "
            "cut it with --window, or name the --group within which recordings are numbered."
        )


def _channels(table: Table, settings: RecordingSettings) -> dict[str, np.ndarray]:
    channels = {}
    for name in table.inputs():
        if not table.holds_numbers(name):
            if settings.features is not None:
                raise ValueError(f"Column {name!r} holds text, and an LSTM's channels are numbers.")
            table.left_out[name] = "text"
            table.release(name)
            continue
        values = table.numbers(name)
        table.release(name)
        if (gaps := np.isnan(values)).any():
            raise ValueError(
                f"Column {name!r} has no number (NaN) in {table.rows.name(gaps.argmax())}; "
                f"fill it, or --drop {name}."
            )
        if (marker := suspected_marker(values, settings.not_missing)) and marker.is_customary:
            raise ValueError(
                f"{marker.describe(name, table.rows)} If it means 'missing', fill it or --drop "
                f"{name}; {marker.if_real}"
            )
        # A converter's whole counts take half the memory, and lose nothing.
        exact = np.abs(values[:1000]).max() < 2**24 and not (values[:1000] % 1).any()
        channels[name] = (
            narrow if exact and ((narrow := values.astype(np.float32)) == values).all() else values
        )
    return channels


def _matrix(channels: dict[str, np.ndarray], order: np.ndarray) -> np.ndarray:
    """Empties `channels`. Filled by column, the matrix takes memory only as they free it."""
    matrix = np.empty((len(order), len(channels)), np.result_type(*channels.values()), order="F")
    for i, name in enumerate(list(channels)):
        matrix[:, i] = channels.pop(name)[order]
    return matrix
