"""NumPy's and MATLAB's files, as named arrays. No code in them is ever run."""

from __future__ import annotations

import math
from pathlib import Path
from typing import IO, Any

import numpy as np

from optuna_whale._data.cells import Cells, numbered, positions, to_column
from optuna_whale._data.limits import require_bytes, require_rows
from optuna_whale._warnings import listed

Arrays = dict[str, np.ndarray]


def read_array(path: Path, file: IO[bytes]) -> np.ndarray:
    try:
        return np.lib.format.read_array(file, allow_pickle=False)
    except ValueError as error:
        raise ValueError(f"{path} cannot be read as arrays of numbers or text: {error}") from error


def read_npy(path: Path, file: IO[bytes]) -> Arrays:
    return {"X": read_array(path, file)}


def read_mat(path: Path, file: IO[bytes]) -> Arrays:
    from scipy.io import matlab

    try:
        require_bytes(path, 4 * sum(math.prod(shape) for _, shape, _ in matlab.whosmat(file)))
        variables = matlab.loadmat(file, simplify_cells=False)
    except NotImplementedError as error:
        raise ValueError(f"{path} is a MATLAB 7.3 file; save it with the option -v7.") from error
    except (matlab.MatReadError, TypeError, OSError) as error:
        raise ValueError(f"{path} cannot be read: {error}") from error
    arrays: Arrays = {}
    for name, value in variables.items():
        if isinstance(value, matlab.MatlabOpaque):
            raise ValueError(
                f"{path} holds a MATLAB object, such as a table or a categorical array. Save plain "
                "matrices or cell arrays."
            )
        if isinstance(value, np.ndarray) and not name.startswith("__"):
            whole = value.dtype.names is None or value.size != 1
            fields = (
                {name: value} if whole else {n: value.flat[0][n] for n in value.dtype.names or ()}
            )
            arrays |= {key: _plain(array) for key, array in fields.items()}
    return arrays


def _plain(array: Any) -> np.ndarray:
    """MATLAB has no vectors, pads its text, and wraps each cell of a cell array."""
    if array.ndim == 2 and 1 in array.shape:
        array = array.ravel()
    if array.dtype == object and all(np.size(cell) == 1 for cell in array.flat):
        array = np.array([np.asarray(cell).item() for cell in array.flat])
    return np.char.strip(array) if array.dtype.kind == "U" else array


def as_cells(path: Path, arrays: Arrays) -> Cells:
    """One matrix is a table without a header, and vectors of one length are named columns."""
    large = {name: array for name, array in arrays.items() if array.size > 1}
    lone = next(iter(large.values())) if len(large) == 1 else None
    if lone is not None and lone.dtype.names:
        large = {name: lone[name] for name in lone.dtype.names}
    elif lone is not None and (lone.ndim == 2 or (lone.ndim == 1 and "X" in large)):
        require_rows(path, len(lone))
        columns = [to_column(column) for column in lone.reshape(len(lone), -1).T]
        return Cells(positions(len(columns)), columns, numbered(len(lone)), headed=False)
    shapes = {array.shape for array in large.values()}
    if len(shapes) != 1 or len(shape := shapes.pop()) != 1:
        raise ValueError(
            f"A table is a matrix, or vectors of one length; {path} holds {described(arrays)}."
        )
    require_rows(path, shape[0])
    return Cells(list(large), [to_column(array) for array in large.values()], numbered(shape[0]))


def described(arrays: Arrays) -> str:
    return listed(f"{name} {array.shape}" for name, array in arrays.items()) or "nothing"
