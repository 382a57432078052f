"""Reads labelled sequences from any source, by handing it to the layout that fits."""

from __future__ import annotations

import os
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from optuna_whale._checks import require_choice
from optuna_whale._data import demos
from optuna_whale._data.cells import Cells, cells_of_frame, positions
from optuna_whale._data.formats import Content, TsFile, read_file
from optuna_whale._data.formats.arrays import as_cells
from optuna_whale._data.layouts.arrays import of_array, of_named_arrays, of_ts_file
from optuna_whale._data.layouts.case_rows import read_case_rows
from optuna_whale._data.layouts.folder import RECORDING, join_files, recording_files
from optuna_whale._data.layouts.long import read_long
from optuna_whale._data.recordings import Form, Recordings
from optuna_whale._data.settings import RecordingSettings
from optuna_whale._data.table import Table


def read_recordings(
    source: Any,
    settings: RecordingSettings,
    y: Any = None,
    groups: Any = None,
    *,
    labelled: bool,
    like: Form | None = None,
) -> Recordings:
    """`source` is a path, a demo's name, a DataFrame, or cases in an array or a list.

    `like` is the form of the training data, when this is test data or new data.
    """
    read = _read(source, settings, y, groups, labelled, like or Form())
    lengths = read.cases.lengths
    steps = None if np.ptp(lengths) else int(lengths[0])
    return replace(read, form=replace(read.form, channels=read.cases.channels, steps=steps))


def _read(
    source: Any, settings: RecordingSettings, y: Any, groups: Any, labelled: bool, like: Form
) -> Recordings:
    if isinstance(source, pd.DataFrame) and source.size and np.ndim(source.iat[0, 0]) == 1:
        # sktime's nested frames hold a whole channel in each cell.
        source = [np.column_stack(list(row)) for row in source.to_numpy()]
        settings = replace(settings, axes="time,channel")
    if not isinstance(source, str | os.PathLike | pd.DataFrame):
        if labelled and y is None:
            raise ValueError("Training requires y to be passed, but the target y is None.")
        return of_array(source, y, groups, settings, like)
    if isinstance(source, pd.DataFrame) and not _is_long(settings, like):
        table = Table(cells_of_frame(source), settings)
        return read_case_rows(table, settings, like, labelled, y, groups)
    if y is not None or groups is not None:
        raise ValueError("A file or long table holds its own labels: name label= and group=.")
    if isinstance(source, pd.DataFrame):
        return _of_cells(cells_of_frame(source), settings, labelled, like)
    if str(source).startswith("demo:"):
        return _demo(str(source), settings, labelled, like)
    path = Path(source)
    if path.is_dir():
        files = recording_files(path, labelled)
        return _of_folder(join_files(path, files, settings, labelled), settings, labelled, like)
    wanted = [settings.label, settings.group, settings.sequence, *(settings.features or ())]
    content = read_file(path, settings, [name for name in wanted if name is not None])
    return _of_content(path, content, settings, labelled, like)


def _is_long(settings: RecordingSettings, like: Form) -> bool:
    return settings.window is not None or settings.sequence is not None or like.layout == "folder"


def _demo(name: str, settings: RecordingSettings, labelled: bool, like: Form) -> Recordings:
    require_choice("The demo", name, ("demo:vowels", "demo:sensors"))
    if name == "demo:sensors":
        return of_array(*demos.sensors(), None, settings, like)
    train, test = (
        _read(demos.vowels_file(part), settings, None, None, labelled, like)
        for part in ("TRAIN", "TEST")
    )
    return replace(train, test=test.cases)


def _of_content(
    path: Path, content: Content, settings: RecordingSettings, labelled: bool, like: Form
) -> Recordings:
    if isinstance(content, TsFile):
        return of_ts_file(path, content, settings, like, labelled)
    if not isinstance(content, Cells):
        large = [array for array in content.values() if array.size > 1]
        matrix = len(large) == 1 and large[0].ndim <= 2 and large[0].dtype != object
        if not matrix and not _is_long(settings, like):
            return of_named_arrays(path, content, settings, like, labelled)
        content = as_cells(path, content)
    return _of_cells(content, settings, labelled, like)


def _of_cells(cells: Cells, settings: RecordingSettings, labelled: bool, like: Form) -> Recordings:
    if not cells.headed and like.columns is not None:
        _renumber(cells, settings, labelled, like)
    if like.layout == "folder":
        return read_long(Table(cells, settings), settings, like, labelled)
    layout = read_long if _is_long(settings, like) else read_case_rows
    return layout(Table(cells, settings), settings, like, labelled)


def _of_folder(cells: Cells, settings: RecordingSettings, labelled: bool, like: Form) -> Recordings:
    read = read_long(Table(cells, settings), settings, like, labelled, recording=RECORDING)
    return replace(read, form=replace(read.form, layout="folder", columns=None))


def _renumber(cells: Cells, settings: RecordingSettings, labelled: bool, like: Form) -> None:
    """Without its label, a table's later columns are each one place further left."""
    names = positions(like.columns or 0)
    keyed = settings.group is not None or settings.sequence is not None
    if (
        len(cells.names) == len(names) - 1
        and not labelled
        and (not keyed or settings.label == names[-1])
    ):
        cells.names = [name for name in names if name != settings.label]
    elif len(cells.names) != len(names):
        raise ValueError(
            f"This table has {len(cells.names)} columns and the training table had {len(names)}. "
            "Without a header, they cannot be matched."
        )
