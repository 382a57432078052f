"""What would let a classifier score without learning: the label as an input, and copied cases."""

from __future__ import annotations

import hashlib
import math

import numpy as np
import pandas as pd

from optuna_whale._data.sequences import Sequences
from optuna_whale._data.table import Table
from optuna_whale._warnings import warn

# A case is a copy only if it holds this many bits more than it takes to number all pairs of cases.
# One that holds fewer, such as a switch that stays off, recurs by itself.
_BEYOND_CHANCE = 6


def _determines(cause: np.ndarray, effect: np.ndarray) -> bool:
    codes, distinct = pd.factorize(cause, use_na_sentinel=False)
    expected = np.empty(len(distinct), effect.dtype)
    expected[codes] = effect
    return bool((expected[codes] == effect).all())


def is_constant_by_class(values: np.ndarray, labels: np.ndarray) -> bool:
    """As the label's number or an indicator of one class is."""
    return (
        len(values) > len(set(labels[:1000])) and np.ptp(values) > 0 and _determines(labels, values)
    )


def gives_label_away(
    channel: np.ndarray,
    first: np.ndarray,
    last: np.ndarray,
    labels: np.ndarray,
    recordings: np.ndarray,
) -> bool:
    """`first` and `last` are each case's rows in `channel`, which is in the file's order."""
    values = channel[last]
    if is_constant_by_class(values, labels):
        return True
    if not np.ptp(values) or not np.ptp(labels):
        return False
    coded = np.mean(channel[first] == values) > 0.5 and _determines(recordings, values)
    if coded and _determines(values, labels) and len(np.unique(values)) <= recordings.max() / 2:
        # A finer code, such as a subclass.
        return True
    if (coded and not (values % 1).any()) or _only_rises(channel):
        # A serial number or a clock, where the classes were recorded one after another.
        ends = pd.Series(values).groupby(labels).agg(["min", "max"]).sort_values("min")
        return bool((ends["min"].to_numpy()[1:] > ends["max"].to_numpy()[:-1]).all())
    return False


def _only_rises(channel: np.ndarray) -> bool:
    return all((np.diff(part) >= 0).all() for part in (channel[:1000], channel))


def leave_out_giveaway(table: Table, name: str) -> bool:
    """A user who names it among the features is told, and keeps it."""
    if table.settings.features is not None:
        warn(f"Column {name!r} gives the label away, so the scores say little about the others.")
        return False
    warn(f"Column {name!r} gives the label away, and is left out.")
    table.left_out[name] = "gives the label away"
    return True


def originals(*parts: Sequences) -> np.ndarray:
    """For each case of all the parts, the number of the first one that it copies, or its own."""
    glimpses = np.concatenate([_glimpses(part) for part in parts])
    result = np.arange(len(glimpses))
    (suspects,) = pd.Index(glimpses).duplicated(keep=False).nonzero()
    if not len(suspects):
        return result
    rows = parts[0].values
    alphabet = len(np.unique(rows[:: len(rows) // 5000 + 1], axis=0))
    fewest_changes = (2 * math.log2(len(result)) + _BEYOND_CHANCE) / math.log2(max(alphabet, 2))
    seen: dict[bytes, int] = {}
    ends = np.cumsum([len(part) for part in parts])
    for number, owner in zip(suspects.tolist(), ends.searchsorted(suspects, "right"), strict=True):
        part = parts[owner]
        case = number - ends[owner] + len(part)
        values = part.values[part.starts[case] :][: part.lengths[case]]
        if (values[1:] != values[:-1]).any(axis=1).sum() + 1 >= fewest_changes:
            digest = hashlib.blake2b(
                (values.astype(float) + 0.0).tobytes(), digest_size=16
            ).digest()
            result[number] = seen.setdefault(digest, number)
    return result


def _glimpses(cases: Sequences) -> np.ndarray:
    """A hash of a few steps of each case, which is enough to clear nearly all of them."""
    hashes = cases.lengths.astype(np.uint64)
    for share in (0, 0.3, 0.7, 1):
        rows = cases.starts + (share * (cases.lengths - 1)).astype(int)
        for channel in cases.values.T[:8]:
            bits = (channel[rows].astype(float) + 0.0).view(np.uint64)
            hashes = (hashes ^ bits ^ (bits >> np.uint64(32))) * np.uint64(0x9E3779B97F4A7C15)
    return hashes
