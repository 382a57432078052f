"""Sequences as spans of one array of rows, so that overlapping windows share their memory."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn.utils.validation import column_or_1d

from optuna_whale._data.limits import MOST_WINDOWS
from optuna_whale._data.scaling import Scaler

_BLOCK_ROWS = 2**16
# A scaled reading is kept within this, so that no wild one overflows a network.
_WILDEST = 1e6


@dataclass(frozen=True)
class Sequences:
    """Case `i` is `values[starts[i] : starts[i] + lengths[i]]`.

    Attributes:
        labels: One per case, as given.
        groups: Cases of one group stay on one side of every split.
        ordered: Whether the cases follow one another in a single recording.
    """

    values: np.ndarray
    starts: np.ndarray
    lengths: np.ndarray
    labels: np.ndarray
    groups: np.ndarray | None = None
    ordered: bool = False

    @classmethod
    def of_cases(cls, cases: Any, labels: Any = None, groups: Any = None) -> Sequences:
        """From an array of (case, time, channel), or a list of arrays of (time, channel)."""
        if getattr(cases, "ndim", 1) > 1:
            block = _floats(cases)
            if block.ndim not in (2, 3):
                raise ValueError(f"X must have the axes (case, time, channel), got {block.shape}.")
            block = np.atleast_3d(block)
            values = block.reshape(len(block) * block.shape[1], block.shape[2])
            lengths = np.full(len(block), block.shape[1])
        else:
            arrays = [_floats(case) for case in cases]
            arrays = [case[:, None] if case.ndim == 1 else case for case in arrays]
            for i, case in enumerate(arrays):
                if case.ndim != 2 or case.shape[1] != arrays[0].shape[-1]:
                    raise ValueError(
                        f"Case {i} has the shape {case.shape}, but case 0 has {arrays[0].shape}; "
                        "every case must be (time, channel), with the same channels. If they are "
                        "(channel, time), say so with axes."
                    )
            values = np.concatenate(arrays) if arrays else np.empty((0, 0), np.float32)
            lengths = np.array([len(case) for case in arrays], int)
        if not values.size or not lengths.all():
            raise ValueError("X has no cases, or a case with no steps or channels.")
        starts = lengths.cumsum() - lengths
        if not np.isfinite(values).all():
            values, lengths = _unpadded(values, starts, lengths)
            starts = lengths.cumsum() - lengths
        if not np.isfinite(values).all():
            row, channel = np.argwhere(~np.isfinite(values))[0]
            case = starts.searchsorted(row, side="right") - 1
            raise ValueError(
                f"Case {case} has NaN or infinity at step {row - starts[case]}, channel {channel}."
            )
        labels = np.zeros(len(starts), int) if labels is None else _per_case("y", labels, starts)
        groups = None if groups is None else _per_case("groups", groups, starts)
        return cls(values, starts, lengths, labels, groups)

    def __len__(self) -> int:
        return len(self.starts)

    def __getitem__(self, cases: np.ndarray | slice) -> Sequences:
        return replace(
            self,
            starts=self.starts[cases],
            lengths=self.lengths[cases],
            labels=self.labels[cases],
            groups=None if self.groups is None else self.groups[cases],
        )

    @property
    def channels(self) -> int:
        return self.values.shape[1]

    def places_of(self, part: Sequences) -> np.ndarray:
        """Where the cases of `part` stand among these."""
        order = self.starts.argsort()
        return order[self.starts.searchsorted(part.starts, sorter=order)]

    def _covered(self) -> np.ndarray | slice:
        """Marks the rows that belong to at least one case."""
        depth = np.zeros(len(self.values) + 1, np.int32)
        np.add.at(depth, self.starts, 1)
        np.add.at(depth, self.starts + self.lengths, -1)
        covered = depth.cumsum(out=depth)[:-1] > 0
        return slice(None) if covered.all() else covered

    def covered_rows(self) -> np.ndarray:
        """The rows that belong to at least one case, each once."""
        return self.values[self._covered()]

    def scaler(self, kind: str) -> Scaler:
        """Fitted to the covered rows, a channel at a time so that they are never copied whole."""
        covered = self._covered()
        each = [Scaler.fit(channel[covered][:, None], kind) for channel in self.values.T]
        return Scaler([s.offset[0] for s in each], [s.scale[0] for s in each])

    def scaled(self, scaler: Scaler) -> Sequences:
        """In float32, which is safe only once a channel's offset and size are gone."""
        values = np.empty(self.values.shape, np.float32)
        for first in range(0, len(values), _BLOCK_ROWS):
            rows = slice(first, first + _BLOCK_ROWS)
            values[rows] = scaler.apply(self.values[rows].astype(float)).clip(-_WILDEST, _WILDEST)
        return replace(self, values=values)

    def packed(self) -> np.ndarray:
        """The cases' rows, end to end."""
        shifts = self.starts - (self.lengths.cumsum() - self.lengths)
        return self.values[np.repeat(shifts, self.lengths) + np.arange(self.lengths.sum())]

    def padded(self, filler: float, steps: int | None = None) -> np.ndarray:
        """An array of (case, time, channel), with `filler` after the end of each case."""
        offsets = np.arange(steps or self.lengths.max())
        block = self.values.take(self.starts[:, None] + offsets, axis=0, mode="clip")
        block[offsets >= self.lengths[:, None]] = filler
        return block


def _floats(given: Any) -> np.ndarray:
    """Nothing is rounded to float32 before it has been scaled."""
    array = np.asarray(given)
    return array.astype(np.float32 if np.can_cast(array.dtype, np.float32) else float, copy=False)


def _unpadded(
    values: np.ndarray, starts: np.ndarray, lengths: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Steps of nothing but NaN at the end of a case only fill it up to the longest."""
    step = np.arange(len(values)) - np.repeat(starts, lengths)
    real = np.maximum.reduceat(np.where(np.isnan(values).all(axis=1), 0, step), starts) + 1
    return values[step < np.repeat(real, lengths)], real


def _per_case(name: str, given: Any, starts: np.ndarray) -> np.ndarray:
    array = np.asarray(given)
    if array.shape == (len(starts), 1):
        array = column_or_1d(array, warn=True)
    if array.shape != starts.shape:
        raise ValueError(f"{name} must have one value per case ({len(starts)}), got {array.shape}.")
    if any(value is None or value != value for value in array.tolist()):
        raise ValueError(f"{name} has a missing value.")
    return array


def window_starts(recordings: np.ndarray, window: int, stride: int) -> np.ndarray:
    """First rows of the windows that fit inside recordings of these lengths, laid end to end."""
    counts = np.maximum((recordings - window) // stride + 1, 0)
    if not counts.any():
        raise ValueError(
            f"The window of {window} rows is longer than every recording; "
            f"the longest has {recordings.max()}."
        )
    if counts.sum() > MOST_WINDOWS:
        raise ValueError(
            f"{counts.sum():,} windows exceed the limit of {MOST_WINDOWS:,}; raise the stride."
        )
    within = np.arange(counts.sum()) - np.repeat(counts.cumsum() - counts, counts)
    return np.repeat(recordings.cumsum() - recordings, counts) + within * stride
