"""Cases that come as cases: in an array, a list, a file of arrays or a `.ts` file."""

from __future__ import annotations

import re
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.utils import check_array

from optuna_whale._data.columns.labels import whole_if_possible
from optuna_whale._data.formats.arrays import Arrays, described
from optuna_whale._data.formats.ts import TsFile
from optuna_whale._data.recordings import Form, Recordings
from optuna_whale._data.sequences import Sequences
from optuna_whale._data.settings import RecordingSettings

_ROLES = {"x": "x|data|cases|signals?", "y": "y|labels?|class(es)?|targets?", "groups": "groups?"}


def of_array(
    cases: Any, y: Any, groups: Any, settings: RecordingSettings, like: Form
) -> Recordings:
    if settings.window is not None:
        raise ValueError("window cuts a long table, but this data already comes as cases.")
    if not isinstance(cases, list | tuple) and getattr(cases, "dtype", None) != np.dtype(object):
        cases = check_array(cases, dtype=None, allow_nd=True, ensure_all_finite=False)
    axes = settings.axes or _axes(cases, like)
    if axes == "channel,time":
        block = isinstance(cases, np.ndarray) and cases.ndim == 3
        cases = cases.swapaxes(1, 2) if block else [np.transpose(case) for case in cases]
    form = Form("cases", conventions=like.conventions)
    return Recordings(Sequences.of_cases(cases, y, groups), replace(settings, axes=axes), form)


def _axes(cases: Any, like: Form) -> str:
    """Time comes first, unless the shapes cast doubt on that."""
    shapes = {np.shape(case) for case in (cases[:1] if getattr(cases, "ndim", 1) > 1 else cases)}
    if not shapes or any(len(shape) != 2 for shape in shapes):
        return "time,channel"
    firsts, seconds = (set(sizes) for sizes in zip(*shapes, strict=True))
    if like.channels:
        turned = firsts == {like.channels} != seconds and (
            len(seconds) > 1 or seconds == {like.steps}
        )
        return "channel,time" if turned else "time,channel"
    # Lengths may differ, but channels may not.
    if len(firsts) == 1 and (len(seconds) > 1 or min(firsts) < min(seconds)):
        if like.conventions.format_1:
            return "time,channel"
        raise ValueError(
            f"The cases are {min(firsts)} by {max(seconds)}. Say which is time: "
            "--axes channel,time or --axes time,channel."
        )
    return "time,channel"


def of_named_arrays(
    path: Path, arrays: Arrays, settings: RecordingSettings, like: Form, labelled: bool
) -> Recordings:
    parts = _parts(arrays)
    usable = [p for p in ("", "train", "test") if {"x", *"y" * labelled} <= parts[p].keys()]
    if not usable or (labelled and not like.layout and usable == ["test"]):
        raise ValueError(
            f"{path} must hold X and y, or X_train and y_train; it holds {described(arrays)}."
        )

    def read(part: str, settings: RecordingSettings) -> Recordings:
        x = parts[part]["x"]
        y, groups = (_vector(parts[part].get(role)) for role in ("y", "groups"))
        if y is not None and len(x) != len(y) == x.shape[-1]:
            # MATLAB stacks cases along the last axis.
            x = np.moveaxis(x, -1, 0)
        return of_array(x, y, groups, settings, like)

    first = read(usable[0], settings)
    test = read("test", first.settings).cases if "test" in usable[1:] else None
    return replace(first, test=test)


def _vector(array: np.ndarray | None) -> np.ndarray | None:
    if array is None:
        return None
    array = array.ravel() if array.ndim == 2 and 1 in array.shape else array
    return whole_if_possible(array.astype(str) if array.dtype.kind == "S" else array)


def _parts(arrays: Arrays) -> dict[str, Arrays]:
    """The arrays by part and role, from names such as X_train, XTrain or train_labels."""
    parts: dict[str, Arrays] = {"": {}, "train": {}, "test": {}}
    for name, array in arrays.items():
        part = next((part for part in ("train", "test") if part in name.lower()), "")
        rest = name.lower().replace(part, "").strip("_")
        for role, pattern in _ROLES.items():
            if re.fullmatch(pattern, rest):
                parts[part].setdefault(role, array)
    if not any("x" in part for part in parts.values()):
        large = [array for array in arrays.values() if array.size > 1]
        cases = [array for array in large if array.ndim > 1 or array.dtype == object]
        if len(cases) == 1 and len(large) <= 2:
            parts[""] = {"x" if array is cases[0] else "y": array for array in large}
    return parts


def of_ts_file(
    path: Path, file: TsFile, settings: RecordingSettings, like: Form, labelled: bool
) -> Recordings:
    if labelled and (file.labels is None or file.regression):
        has = "regression targets, not" if file.regression else "no"
        raise ValueError(f"{path} has {has} class labels.")
    labels = file.labels if labelled else None
    read = of_array(file.cases, labels, None, replace(settings, axes="time,channel"), like)
    return replace(read, settings=settings)
