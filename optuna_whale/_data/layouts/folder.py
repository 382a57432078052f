"""A folder with a file per recording and, for training, a subfolder per class."""

from __future__ import annotations

import re
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from optuna_whale._data.cells import Cells, Rows, as_text, name_key
from optuna_whale._data.formats import TABLE_SUFFIXES, is_clutter, read_cells
from optuna_whale._data.limits import require_bytes, require_rows
from optuna_whale._data.settings import RecordingSettings
from optuna_whale._warnings import listed, warn

#: The column that names each row's file.
RECORDING = "file"


def recording_files(folder: Path, labelled: bool) -> list[Path]:
    """Relative to the folder, with 2.csv before 10.csv."""
    found = (path.relative_to(folder) for path in folder.glob("*/**/*") if path.is_file())
    names = [*found, *(Path(path.name) for path in folder.iterdir() if path.is_file())]
    names = [name for name in names if not is_clutter(name)]
    tables = [name for name in names if name.suffix.lower() in TABLE_SUFFIXES]
    files = [name for name in tables if len(name.parts) > labelled]
    if not files:
        raise ValueError(
            f"{folder} needs a file per recording{', in a subfolder per class' * labelled}."
        )
    if labelled and {name.parts[0].lower() for name in files} >= {"train", "test"}:
        raise ValueError(f"{folder} is already split: name its train folder, and --test the other.")
    if skipped := sorted(set(names) - set(files)):
        warn(f"These files in {folder} are not recordings of a class: {listed(skipped)}.")
    require_bytes(folder, sum((folder / name).stat().st_size for name in files))
    return sorted(files, key=lambda name: re.sub(r"\d+", lambda m: m[0].zfill(20), name.as_posix()))


def join_files(
    folder: Path, files: list[Path], settings: RecordingSettings, labelled: bool
) -> Cells:
    """One long table, with the columns `RECORDING` and, if `labelled`, the label."""
    tables, rows, size = [], 0, 0
    for name in files:
        tables.append(cells := read_cells(folder / name, settings, settings.features or ()))
        require_rows(folder, rows := rows + len(cells.rows))
        require_bytes(folder, (size := size + sum(c.nbytes for c in cells.columns)) // 3)
    own = {RECORDING, name_key(settings.label)}
    keyed = [
        {
            name_key(n): c
            for n, c in zip(t.names, t.columns, strict=True)
            if n and name_key(n) not in own
        }
        for t in tables
    ]
    usual = Counter(frozenset(columns) for columns in keyed).most_common(1)[0][0]
    for name, table, columns in zip(files, tables, keyed, strict=True):
        if columns.keys() != usual:
            raise ValueError(
                f"{folder / name} has the columns {listed(table.names)}, but the other recordings "
                f"have {listed(sorted(usual))}."
            )
    names = [name for name in tables[0].names if name_key(name) in usual]
    joined = [_joined([columns[name_key(name)] for columns in keyed]) for name in names]
    file = np.repeat(np.arange(len(files), dtype=np.int32), [len(table.rows) for table in tables])
    paths = [name.as_posix() for name in files]
    added = {RECORDING: paths} | ({settings.label: [n.parts[0] for n in files]} if labelled else {})
    return Cells(
        [*names, *added],
        [*joined, *(pa.chunked_array([pa.array(texts).take(file)]) for texts in added.values())],
        Rows(
            np.concatenate([t.rows.numbers for t in tables]), pd.Categorical.from_codes(file, paths)
        ),
        tables[0].headed,
        tables[0].separator,
    )


def _joined(pieces: list[pa.ChunkedArray]) -> pa.ChunkedArray:
    if len({piece.type for piece in pieces}) > 1:
        pieces = [
            pa.chunked_array([list(map(as_text, p.to_pylist()))], pa.string()) for p in pieces
        ]
    chunks = [chunk for piece in pieces for chunk in piece.chunks]
    return pa.chunked_array(
        [pa.concat_arrays(chunks[i : i + 256]) for i in range(0, len(chunks), 256)]
    )
