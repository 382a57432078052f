"""Cases laid end to end in one array of rows, so that no padding is stored or computed on.

These functions say which rows a layer reads. Each takes the cases' lengths.
"""

from __future__ import annotations

import numpy as np


def places(lengths: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each row's case, and its step within that case."""
    owners = np.repeat(np.arange(len(lengths)), lengths)
    return owners, np.arange(len(owners)) - (lengths.cumsum() - lengths)[owners]


def shortened(lengths: np.ndarray, factor: int) -> np.ndarray:
    return -(-lengths // factor)


def patches(lengths: np.ndarray, width: int, stride: int, dilation: int = 1) -> np.ndarray:
    """By (output, tap). A tap beyond a case's end reads the row after the last, to be zeros."""
    owners, outputs = places(shortened(lengths, stride))
    steps = stride * outputs[:, None] + dilation * (np.arange(width) - width // 2)
    inside = (steps >= 0) & (steps < lengths[owners, None])
    return np.where(inside, (lengths.cumsum() - lengths)[owners, None] + steps, lengths.sum())


def pools(lengths: np.ndarray, steps: int) -> np.ndarray:
    """By (member, pool). A case's last pool is filled up with its last row."""
    owners, outputs = places(shortened(lengths, steps))
    members = np.minimum(steps * outputs + np.arange(steps)[:, None], lengths[owners] - 1)
    return (lengths.cumsum() - lengths)[owners] + members


def timeline(lengths: np.ndarray, backward: bool) -> tuple[np.ndarray, np.ndarray]:
    """The rows by (time, case), and the place of each row in that table.

    After a short case's end, the table has the row after the last.
    """
    owners, steps = places(lengths)
    back = (lengths[owners] - 1 - steps if backward else steps) * len(lengths) + owners
    rows = np.full(lengths.max() * len(lengths), len(back))
    rows[back] = np.arange(len(back))
    return rows.reshape(-1, len(lengths)), back


def like_lengths(lengths: np.ndarray, most_steps: int) -> list[slice]:
    """Cuts sorted cases into runs that have at most so many steps once padded, or one case."""
    runs, first = [], 0
    while first < len(lengths):
        ahead = lengths[first : first + most_steps // lengths[first] + 1]
        count = max(int(np.sum(ahead * np.arange(1, len(ahead) + 1) <= most_steps)), 1)
        runs.append(slice(first, first := first + count))
    return runs
