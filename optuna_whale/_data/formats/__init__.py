"""From a file's bytes to its cells, arrays or cases.

A format is known by its content, since names lie: many an `.xls` export is text. To add one,
write its reader in this package and give its first bytes a line in `_read`.
"""

from __future__ import annotations

import bz2
import csv
import gzip
import io
import lzma
import zipfile
import zlib
from collections.abc import Collection
from pathlib import Path, PurePath
from typing import IO, Any

import pyarrow as pa

from optuna_whale._data.cells import Cells, cells_of_frame
from optuna_whale._data.formats import arrays, delimited, ts, workbook
from optuna_whale._data.formats.arrays import Arrays
from optuna_whale._data.formats.ts import TsFile
from optuna_whale._data.limits import read_within_limit, require_bytes, require_rows
from optuna_whale._data.settings import TableSettings
from optuna_whale._warnings import listed

Content = Cells | Arrays | TsFile

TABLE_SUFFIXES = {".csv", ".tsv", ".txt", ".dat", ".data", ".xlsx", ".xlsm", ".xls", ".ods"}
TABLE_SUFFIXES |= {".parquet", ".pq", ".npy", ".mat", ".gz", ".bz2", ".xz"}
_COMPRESSED: dict[bytes, Any] = {
    b"\x1f\x8b": gzip.open,
    b"BZh91AY": bz2.open,
    b"\xfd7zXZ": lzma.open,
}
_DAMAGE = (zipfile.BadZipFile, zlib.error, lzma.LZMAError, gzip.BadGzipFile, EOFError, csv.Error)


def read_file(path: Path, settings: TableSettings, wanted: Collection[str] = ()) -> Content:
    """`wanted` names columns that the table should have, which helps to find sheet and header."""
    require_bytes(path, path.stat().st_size)
    try:
        with open(path, "rb") as file:
            # A pipe cannot be read twice.
            source = file if file.seekable() else io.BytesIO(read_within_limit(path, file))
            return _read(path, source, settings, wanted)
    except (*_DAMAGE, pa.ArrowInvalid, pa.ArrowNotImplementedError, RuntimeError) as error:
        raise ValueError(f"{path} cannot be read: {str(error).strip()}") from error


def read_cells(path: Path, settings: TableSettings, wanted: Collection[str] = ()) -> Cells:
    content = read_file(path, settings, wanted)
    if isinstance(content, TsFile):
        raise ValueError(f"{path} holds cases to classify, not a table.")
    return content if isinstance(content, Cells) else arrays.as_cells(path, content)


def _read(path: Path, file: IO[bytes], settings: TableSettings, wanted: Collection[str]) -> Content:
    start = file.read(16)
    file.seek(0)
    for magic, unpack in _COMPRESSED.items():
        if start.startswith(magic):
            return _read(path, _unpacked(path, unpack(file)), settings, wanted)
    if start.startswith(b"PK\x03\x04"):
        return _read_zip(path, file, settings, wanted)
    if start.startswith(b"\xd0\xcf\x11\xe0"):
        return workbook.read_workbook(path, file, settings.sheet, wanted)
    if start.startswith(b"PAR1\x15"):
        return _read_parquet(path, file)
    if start.startswith(b"\x93NUMPY"):
        return arrays.read_npy(path, file)
    if start.startswith((b"MATLAB 5.0 MAT", b"MATLAB 7.3 MAT")):
        return arrays.read_mat(path, file)
    text = delimited.Text(path, file, settings.encoding)
    return ts.read_ts(path, text.data) if ts.is_ts(text.data) else text.cells(wanted)


def _unpacked(path: Path, file: IO[bytes]) -> IO[bytes]:
    return io.BytesIO(read_within_limit(path, file))


def _read_zip(
    path: Path, file: IO[bytes], settings: TableSettings, wanted: Collection[str]
) -> Content:
    archive = zipfile.ZipFile(file)
    require_bytes(path, sum(member.file_size for member in archive.infolist()))
    names = [PurePath(member.filename) for member in archive.infolist() if not member.is_dir()]
    if any(name.parts[0] in ("xl", "content.xml") for name in names):
        return workbook.read_workbook(path, file, settings.sheet, wanted)
    if all(name.suffix == ".npy" for name in names):
        return {name.stem: arrays.read_array(path, archive.open(name.as_posix())) for name in names}
    tables = [
        name
        for name in names
        if name.suffix.lower() in TABLE_SUFFIXES | {".ts", ".npz"} and not is_clutter(name)
    ]
    if len(tables) != 1:
        raise ValueError(
            f"{path} must hold one table, but holds {listed(tables or names)}. Unpack it, and name "
            "the file or folder to read."
        )
    return _read(path, _unpacked(path, archive.open(tables[0].as_posix())), settings, wanted)


def is_clutter(name: PurePath) -> bool:
    """What systems and publishers put beside the data."""
    hidden = any(part.startswith((".", "__MACOSX", "~$")) for part in name.parts)
    return hidden or name.name.lower().startswith(("readme", "licen", "thumbs.db", "desktop.ini"))


def _read_parquet(path: Path, file: IO[bytes]) -> Cells:
    from pyarrow import parquet

    meta = parquet.read_metadata(file)
    require_rows(path, meta.num_rows)
    stored = sum(meta.row_group(i).total_byte_size for i in range(meta.num_row_groups))
    require_bytes(path, max(stored, 8 * meta.num_rows * meta.num_columns))
    return cells_of_frame(parquet.ParquetFile(file).read().to_pandas(self_destruct=True))
