"""One case per row, with its steps side by side. The UCR archive puts the label first."""

from __future__ import annotations

import re
from collections import defaultdict
from dataclasses import replace
from typing import Any

import numpy as np

from optuna_whale._data.columns.labels import Labels, whole_if_possible
from optuna_whale._data.columns.numbers import as_floats
from optuna_whale._data.leaks import is_constant_by_class, leave_out_giveaway
from optuna_whale._data.recordings import Form, Recordings
from optuna_whale._data.sequences import Sequences
from optuna_whale._data.settings import RecordingSettings
from optuna_whale._data.table import Table

_FEWEST_STEPS = 4
_NEEDS_WINDOW = "A table needs --window, or --sequence if each recording is one case"


def read_case_rows(
    table: Table,
    settings: RecordingSettings,
    like: Form,
    labelled: bool,
    y: Any = None,
    groups: Any = None,
) -> Recordings:
    """`y` and `groups` may stand in for columns of the table."""
    told = y is not None or settings.axes is not None or bool(like.layout)
    label = None if y is not None else _label_column(table, settings, like, labelled)
    if label is not None:
        table.take(label, "the label")
    if settings.group is not None and groups is None and (labelled or table.has(settings.group)):
        groups = table.labels(table.take(settings.group, "the group")).at()
    if not table.headed and like.columns is None and like.layout:
        table.settings = replace(settings, features=None)
    channels = _step_columns(table, told)
    if labelled and y is None:
        y = _labels(table, label or settings.label).at()
    columns = {name: table.numbers(name) for names in channels for name in names}
    if labelled and not like.layout and np.shape(y) == (len(table),):
        codes = np.unique(y, return_inverse=True)[1]
        for name in channels[0][:] if len(channels) == 1 else ():
            if is_constant_by_class(columns[name], codes) and leave_out_giveaway(table, name):
                channels[0].remove(name)
    block = np.stack([np.column_stack([columns[name] for name in names]) for names in channels], 2)
    _require_no_gap(table, block, channels)
    if not told and label != table.names[0] and _runs_down(block, y):
        raise ValueError(f"{_NEEDS_WINDOW}. If each row is a case, say --axes time,channel.")
    cases = Sequences.of_cases(block, y, groups)
    steps = [name for names in channels for name in names]
    spans = [f"{names[0]} to {names[-1]}" for names in channels]
    width = None if table.headed or np.ptp(cases.lengths) else len(table.names)
    return Recordings(
        cases,
        replace(settings.settled(steps), label=label or settings.label),
        Form("rows", columns=width, conventions=like.conventions),
        summary=f"{table.describe(spans)} Each row is a case.",
        places={"case": np.arange(len(cases)), "row": table.rows.numbers},
    )


def _label_column(
    table: Table, settings: RecordingSettings, like: Form, labelled: bool
) -> str | None:
    first = table.names[0]
    if not labelled and not table.headed and like.columns is None:
        # New cases may or may not still have their labels in front.
        if like.steps is not None and len(table.names) - like.steps in (0, 1):
            return first if len(table.names) > like.steps else None
        texts = not table.holds_numbers(first)
        return (
            first
            if texts or (_is_whole(table, first) and not _is_whole(table, table.names[1]))
            else None
        )
    if table.has(settings.label):
        return table.find(settings.label)
    numbered = not table.headed or all(name.isdigit() for name in table.names)
    return first if labelled and numbered and settings.label == RecordingSettings.label else None


def _is_whole(table: Table, name: str) -> bool:
    return not (table.numbers(name) % 1).any()


def _labels(table: Table, name: str) -> Labels:
    labels = table.labels(name)
    if not table.headed and labels.names.dtype == object:
        # Older files of the archive write the label 1 as 1.0000000e+00.
        numbers = whole_if_possible(np.array(as_floats(labels.names)))
        if numbers.dtype.kind == "i" and len(set(numbers)) == len(labels.names):
            labels = replace(labels, names=numbers)
    if len(labels.names) > max(len(table) / 2, 2) and not table.headed:
        raise ValueError(
            f"Column {name} has {len(labels.names):,} different values, so it is no label. Name "
            "the label's position with --label, and for a row per time step also give --window."
        )
    return labels


def _step_columns(table: Table, told: bool) -> list[list[str]]:
    """For each channel its columns, which are named alike and numbered: x_0, x_1 and so on."""
    free = table.free()
    if table.settings.features is not None:
        free = list(map(table.find, table.settings.features))
    families = defaultdict(list)
    for name in free:
        if found := re.fullmatch(r"(.*?)(\d+(?:\.\d+)?)(\D*)", name):
            families[found[1], found[3]].append((float(found[2]), name))
    longest = max(map(len, families.values()), default=0)
    channels = [[n for _, n in sorted(each)] for each in families.values() if len(each) == longest]
    if longest < len(channels) and all(re.search(r"\d", prefix) for prefix, _ in families):
        raise ValueError(
            "Name the columns with the channel first and the step last, as in x_0, x_1."
        )
    if longest < _FEWEST_STEPS or longest * len(channels) < len(free) / 2:
        if not told:
            raise ValueError(f"{_NEEDS_WINDOW}; or numbered columns, if each row is one.")
        channels = [[name for name in free if table.holds_numbers(name)]]
    if not channels[0]:
        raise ValueError("No column of numbers is left as a step.")
    if not table.headed:
        # A separator at the end of each line leaves an empty column.
        while len(channels[0]) > 1 and table[channels[0][-1]].cells.null_count == len(table):
            channels[0].pop()
    for name in set(table.free()).difference(*channels):
        table.take(name, "not a step")
    for name in (name for names in channels for name in names if not table.holds_numbers(name)):
        raise ValueError(f"Column {name!r} holds text. {_NEEDS_WINDOW}; name its --label too.")
    return channels


def _require_no_gap(table: Table, block: np.ndarray, channels: list[list[str]]) -> None:
    """A shorter case may end in empty cells."""
    missing = np.isnan(block)
    if missing.any():
        ended = np.logical_and.accumulate(missing.all(axis=2)[:, ::-1], axis=1)[:, ::-1]
        ended[:, 0] = False
        for row, step, channel in np.argwhere(missing & ~ended[..., None])[:1]:
            raise ValueError(
                f"Column {channels[channel][step]!r} has no number (NaN) in {table.rows.name(row)}."
            )


def _runs_down(block: np.ndarray, labels: np.ndarray) -> bool:
    """Whether each row is far more like the next than like others of its class, as in time."""
    rows = np.nan_to_num(block[:5000].reshape(len(block[:5000]), -1))
    rows = rows[np.argsort(labels[:5000], kind="stable")]
    shuffled = rows[
        np.lexsort([np.random.default_rng(0).random(len(rows)), np.sort(labels[:5000])])
    ]
    near, far = (np.abs(np.diff(each, axis=0)).mean() for each in (rows, shuffled))
    return bool(near < far / 2)
