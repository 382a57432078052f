"""The `.ts` format of sktime and aeon: a line per case, with a colon after each channel."""

from __future__ import annotations

import re
import unicodedata
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

_DATA = re.compile(rb"(?im)^[ \t]*@data[ \t]*$")


@dataclass(frozen=True)
class TsFile:
    """`cases` are (time, channel). `regression` says that `labels` are targets, not classes."""

    cases: list[np.ndarray]
    labels: list[str] | None
    regression: bool


def is_ts(data: bytes) -> bool:
    opening = data[: 2**16]
    return bool(_DATA.search(opening) and re.search(rb"(?im)^\s*@(class|target)label", opening))


def read_ts(path: Path, data: bytes) -> TsFile:
    header, body = (part.decode() for part in _DATA.split(data, maxsplit=1))

    def declared(tag: str) -> list[str] | None:
        found = re.search(rf"(?im)^\s*@{tag}\s+true(.*)$", header)
        return None if found is None else found[1].split()

    classes, regression = declared("classlabel"), declared("targetlabel") is not None
    labelled, stamped = classes is not None or regression, declared("timestamps") is not None
    # The format ignores the letter case of a label, unless the header itself tells them apart.
    spelling = {name.lower(): name for name in classes or ()} | {n: n for n in classes or ()}
    cases, labels = [], []
    for number, line in enumerate(body.split("\n"), header.count("\n") + 1):
        if not line.strip() or line.lstrip().startswith(("#", "%")):
            continue
        if labelled:
            line, _, label = line.rpartition(":")
            label = spelling.get(label.strip()) or spelling.get(
                label.strip().lower(), label.strip()
            )
            labels.append(unicodedata.normalize("NFC", label))
        try:
            channels = (
                _stamped(line) if stamped else [_numbers(c.split(",")) for c in line.split(":")]
            )
            if len({len(channel) for channel in channels}) > 1:
                raise ValueError("its channels differ in length")
        except ValueError as error:
            raise ValueError(f"Line {number} of {path} cannot be read: {error}.") from error
        cases.append(np.column_stack(channels))
    return TsFile(cases, labels if labelled else None, regression)


def _numbers(texts: list[str]) -> np.ndarray:
    return np.array([text.replace("?", "nan") for text in texts], float)


def _stamped(line: str) -> list[np.ndarray]:
    """Channels of (time, value) pairs, in time order. A network knows only equal steps."""
    channels, clocks = [], []
    for channel in re.split(r"(?<=\))\s*:", line):
        stamps, values = zip(*re.findall(r"\(([^()]*),([^(),]*)\)", channel), strict=True)
        try:
            times = np.array(stamps, float)
        except ValueError:
            dates = pd.to_datetime([stamp.strip() for stamp in stamps], format="ISO8601", utc=True)
            times = (dates - dates.min()).total_seconds().to_numpy()
        channels.append(_numbers(list(values))[times.argsort()])
        clocks.append(np.sort(times))
    gaps = np.diff(clocks[0])
    if len(gaps) and not np.allclose(gaps, np.median(gaps), rtol=0.25, atol=0):
        raise ValueError("its time stamps are not evenly spaced; resample it")
    if not all(np.array_equal(clock, clocks[0]) for clock in clocks):
        raise ValueError("its channels have different time stamps; resample it")
    return channels
