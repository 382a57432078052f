"""Labelled sequences from arrays, `.ts` and `.npz` files, and long tables cut into windows."""

from __future__ import annotations

import os
import re
import zipfile
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from optuna_whale._checks import require_choice
from optuna_whale._data import demos
from optuna_whale._data.files import require_small_archive, require_unpacked_size
from optuna_whale._data.sequences import Sequences, window_starts
from optuna_whale._data.settings import RecordingSettings
from optuna_whale._data.table import Table


@dataclass(frozen=True)
class Recordings:
    """What a source held.

    Attributes:
        test: The test cases, if the source sets some apart.
        settings: How to read other data in the same way, with the columns now settled.
        places: For a table, where each case lies in it.
    """

    cases: Sequences
    settings: RecordingSettings
    test: Sequences | None = None
    summary: str = ""
    places: dict[str, Any] = field(default_factory=dict)


def read_recordings(
    source: Any, settings: RecordingSettings, y: Any = None, groups: Any = None, *, labelled: bool
) -> Recordings:
    """`source` is a path, a demo's name, a long DataFrame, or cases in an array or a list."""
    is_path = isinstance(source, str | os.PathLike)
    if not is_path and not isinstance(source, pd.DataFrame):
        if labelled and y is None:
            raise ValueError("y must give the label of each case in X.")
        return Recordings(_cases(source, y, groups, settings), settings)
    if y is not None or groups is not None:
        raise ValueError("A file or table holds its own labels and groups: name label= and group=.")
    if is_path and str(source).startswith("demo:"):
        require_choice("The demo", source, ("demo:vowels", "demo:sensors"))
        if source == "demo:sensors":
            return Recordings(Sequences.of_cases(*demos.sensors()), settings)
        train, test = (_read_ts(demos.vowels_file(part), True) for part in ("TRAIN", "TEST"))
        return Recordings(train, settings, test)
    if is_path and Path(source).suffix.lower() == ".ts":
        return Recordings(_read_ts(Path(source), labelled), settings)
    if is_path and Path(source).suffix.lower() == ".npz":
        return _read_npz(Path(source), settings, labelled)
    return _cut_table(Table(source, settings), settings, labelled)


def _cases(cases: Any, y: Any, groups: Any, settings: RecordingSettings) -> Sequences:
    if settings.window is not None:
        raise ValueError("window cuts a long table, but this data already comes as cases.")
    if settings.axes == "channel,time":
        cases = [np.transpose(case) for case in cases]
    return Sequences.of_cases(cases, y, groups)


def _read_ts(path: Path, labelled: bool) -> Sequences:
    from sktime.datasets import load_from_tsfile

    require_unpacked_size(path, path.stat().st_size)
    try:
        loaded = load_from_tsfile(str(path), return_data_type="nested_univ", encoding="utf-8-sig")
    except (OSError, ValueError, IndexError, KeyError, TypeError) as error:
        raise ValueError(f"{path} is not a readable .ts file: {error}") from error
    frame, labels = loaded if isinstance(loaded, tuple) else (loaded, [])
    cases = [np.column_stack([series.to_numpy() for series in row]) for row in frame.to_numpy()]
    if not labelled:
        return Sequences.of_cases(cases)
    if len(labels) != len(cases):
        raise ValueError(f"{path} has no class labels.")
    # sktime lowers the case of labels; the header says how they were written.
    header = re.search(r"(?im)^\s*@classlabel\s+true(.*)$", path.read_text("utf-8-sig"))
    written = header[1].split() if header else []
    spelling = {label.lower(): label for label in written}
    if len(spelling) < len(set(written)):
        raise ValueError(f"{path} has labels that differ only in letter case, which .ts ignores.")
    return Sequences.of_cases(cases, [spelling.get(label, label) for label in labels])


def _read_npz(path: Path, settings: RecordingSettings, labelled: bool) -> Recordings:
    try:
        require_small_archive(path)
        with np.load(path, allow_pickle=False) as archive:
            arrays = {key.lower(): archive[key] for key in archive}
    except (zipfile.BadZipFile, ValueError) as error:
        raise ValueError(f"{path} is not a readable .npz file: {error}") from error

    def part(suffix: str) -> Sequences | None:
        x, y, groups = (arrays.get(key + suffix) for key in ("x", "y", "groups"))
        return None if x is None or (labelled and y is None) else _cases(x, y, groups, settings)

    cases, test = part("") or part("_train"), part("_test")
    if cases is None and (labelled or test is None):
        raise ValueError(
            f"{path} must hold X and y, or X_train and y_train; it holds {', '.join(arrays)}."
        )
    first = cases or test
    assert first is not None
    if settings.axes is None:
        if first.lengths[0] < first.channels:
            raise ValueError(
                f"The cases in {path} are {first.lengths[0]} by {first.channels}. Say which is "
                "time: --axes channel,time or --axes time,channel."
            )
        settings = replace(settings, axes="time,channel")
    return Recordings(first, settings, test if cases else None)


def _cut_table(table: Table, settings: RecordingSettings, labelled: bool) -> Recordings:
    if settings.window is None and settings.sequence is None:
        raise ValueError("A table needs --window, or --sequence if each recording is one case.")
    label = table.take(settings.label, "the label") if labelled or table.has(settings.label) else ""
    keys = {
        table.take(name, f"the {role}"): table.labels(name).to_numpy()
        for role, name in (("group", settings.group), ("sequence", settings.sequence))
        if name is not None and (labelled or role == "sequence" or table.has(name))
    }
    times = table.times()
    channels = _channels(table, settings)
    rows = next(iter(channels.values())).index.to_numpy()

    codes = [pd.factorize(key, sort=True)[0] for key in keys.values()]
    clock = np.arange(len(table)) if times is None else times.to_numpy()
    # Rows that share a time stamp keep their order, or lose it with the rest of a reversed file.
    tie = rows if clock[0] <= clock[-1] else -rows
    order = np.lexsort([tie, clock, *codes[::-1]])
    new = np.zeros(len(order), bool)
    for code in codes:
        new[1:] |= np.diff(code[order]) != 0
    edges = np.array([0, *np.flatnonzero(new), len(order)])

    if settings.window is None:
        starts, lengths = edges[:-1], np.diff(edges)
    else:
        stride = settings.stride or max(settings.window // 2, 1)
        starts = window_starts(np.diff(edges), settings.window, stride)
        lengths = np.full(len(starts), settings.window)
    last = order[starts + lengths - 1]
    labels = table.labels(label).to_numpy() if labelled else np.zeros(len(table), int)
    if settings.window is None and len(
        mixed := np.flatnonzero(labels[order] != np.repeat(labels[last], lengths))
    ):
        raise ValueError(
            f"The label changes within a recording, near row {rows[order[mixed[0]]]}; "
            "cut it with --window."
        )
    single = len(edges) == 2
    cases = Sequences(
        np.column_stack(list(channels.values())).astype(np.float32)[order],
        starts,
        lengths,
        labels[last],
        None if single else codes[0][last],
        ordered=single,
    )
    places = {name: key[last] for name, key in keys.items()}
    places |= {"first_row": rows[order[starts]], "last_row": rows[last]}
    settled = replace(settings, features=tuple(channels), drop=(), encoding=None, decimal=None)
    return Recordings(cases, settled, summary=table.describe(channels), places=places)


def _channels(table: Table, settings: RecordingSettings) -> dict[str, pd.Series]:
    channels = {}
    for name in table.inputs():
        values = table.values(name)
        if not pd.api.types.is_float_dtype(values):
            if settings.features is not None:
                raise ValueError(f"Column {name!r} holds text, and an LSTM's channels are numbers.")
            table.left_out[name] = "text"
        elif len(gaps := values.index[values.isna()]):
            raise ValueError(
                f"Column {name!r} has no number (NaN) in row {gaps[0]}; fill it, or --drop {name}."
            )
        else:
            channels[name] = values
    if not channels:
        raise ValueError(f"No column of numbers is left as an input. {table.describe([])}")
    return channels
