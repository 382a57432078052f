"""Where the recordings of a long table begin, and in which order their rows come."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from optuna_whale._data.cells import Rows
from optuna_whale._data.columns.labels import Labels
from optuna_whale._data.time_columns import Conventions
from optuna_whale._warnings import listed, warn

# Rows are shuffled or interleaved if more than this share of them break the order.
_DISORDER = 0.25
# A clock that falls back by up to this many intervals has only delivered a row late.
_LATE = 3
# A pause ends a stretch if it lasts this many intervals, and two windows.
_PAUSE = 50


@dataclass(frozen=True)
class Boundaries:
    """Places count along `order`, which lists the rows by recording and then by time.

    Attributes:
        recordings: The place at which each begins.
        stretches: The same, and the places after a long pause. No window crosses one.
        interval: The time between rows, if it is regular.
    """

    order: np.ndarray
    recordings: np.ndarray
    stretches: np.ndarray
    interval: float | None = None

    def recording_at(self, places: np.ndarray) -> np.ndarray:
        return self.recordings.searchsorted(places, side="right") - 1


def find_boundaries(
    rows: Rows,
    keys: Sequence[Labels],
    clock: np.ndarray | None,
    labels: Labels | None,
    window: int | None,
    conventions: Conventions,
) -> Boundaries:
    key = np.zeros(len(rows), np.int8)
    for each in keys:
        size = (int(key.max()) + 1) * len(each.names)
        key = key.astype(np.min_scalar_type(-size - 1)) * len(each.names) + each.codes
    order = key.argsort(kind="stable").astype(np.int32)
    new = np.append(True, np.diff(key[order]) != 0)
    if clock is None:
        returns = np.append(False, np.diff(order) != 1) & ~new
        if 0 < returns.mean() <= _DISORDER and not conventions.format_1:
            new |= _announced(returns, "A name comes back after other rows", rows, order)
        return Boundaries(order, np.flatnonzero(new), np.flatnonzero(new))

    gaps = _gaps(clock[order], new)
    if (gaps < 0).sum() > (gaps > 0).sum():
        # A file that is newest first also reverses the rows that share a time.
        order = (len(key) - 1 - key[::-1].argsort(kind="stable")).astype(np.int32)
        gaps = _gaps(clock[order], new)
    if (back := gaps < 0).any():
        if back.mean() <= _DISORDER:
            restarts = _restarts(
                clock[order], gaps, new, None if labels is None else labels.codes[order]
            )
            new |= _announced(restarts, "The clock starts again", rows, order)
        order = order[np.lexsort([clock[order], new.cumsum(dtype=np.int32)])]
        gaps = _gaps(clock[order], new)
    if labels is not None:
        _require_not_interleaved(gaps, new, labels.codes[order], rows, order)
    recordings, (interval, regular) = np.flatnonzero(new), _interval(gaps)
    if window is not None and interval and not conventions.format_1:
        pauses = gaps > interval * max(_PAUSE, 2 * window)
        if pauses.any():
            warn(f"No window crosses the pauses before {listed(map(rows.name, order[pauses]))}.")
        new |= pauses
    return Boundaries(order, recordings, np.flatnonzero(new), interval if regular else None)


def _gaps(times: np.ndarray, new: np.ndarray) -> np.ndarray:
    """The time since the row before, and NaN at the start of a recording."""
    gaps = np.empty(len(times))
    np.subtract(times[1:], times[:-1], out=gaps[1:])
    gaps[new] = np.nan
    return gaps


def _interval(gaps: np.ndarray) -> tuple[float | None, bool]:
    """The usual time between rows, and whether nearly all keep to it."""
    opening = gaps[:200_000][~np.isnan(gaps[:200_000])]
    if not (opening > 0).any():
        return None, False
    usual = float(np.median(opening[opening > 0]))
    return usual, bool(np.mean(np.abs(opening - usual) <= usual / 4) > 0.8)


def _announced(starts: np.ndarray, reason: str, rows: Rows, order: np.ndarray) -> np.ndarray:
    if starts.any():
        places = listed(map(rows.name, np.sort(order[starts])), 5)
        warn(f"{reason} at {places}. Each time, a new recording begins.")
    return starts


def _restarts(
    times: np.ndarray, gaps: np.ndarray, new: np.ndarray, labels: np.ndarray | None
) -> np.ndarray:
    """Where the clock falls back to times that it has shown before."""
    (back,) = (gaps < 0).nonzero()
    firsts = np.flatnonzero(new)
    owner = firsts.searchsorted(back, side="right") - 1
    far = (gaps[back] < -_LATE * (_interval(gaps)[0] or 0)) | (times[back] == times[firsts[owner]])
    if labels is not None:
        far |= labels[back] != labels[back - 1]
    # Pieces of one recording that are merely out of order cover different times.
    pieces = np.union1d(firsts, back[far])
    owners = firsts.searchsorted(pieces, side="right") - 1
    low, high = np.minimum.reduceat(times, pieces), np.maximum.reduceat(times, pieces)
    by_time = np.lexsort([low, owners])
    owners, low, high = owners[by_time], low[by_time], high[by_time]
    overlapping = owners[1:][(owners[1:] == owners[:-1]) & (low[1:] <= high[:-1])]
    restarts = np.zeros(len(times), bool)
    restarts[back[far & np.isin(owner, overlapping)]] = True
    return restarts


def _require_not_interleaved(
    gaps: np.ndarray, new: np.ndarray, labels: np.ndarray, rows: Rows, order: np.ndarray
) -> None:
    mixed = (gaps[1:] == 0) & (labels[1:] != labels[:-1])
    moments = (gaps > 0).sum() + new.sum()
    # A coarse clock also shows one time across a change of label, but only now and then.
    if mixed.sum() > max(moments / 2, len(gaps) / 100):
        first, second = (rows.name(row) for row in order[mixed.argmax() :][:2])
        raise ValueError(
            f"Recordings are interleaved: {first} and {second} have one time and different labels. "
            "Name the column that tells them apart with --sequence."
        )
