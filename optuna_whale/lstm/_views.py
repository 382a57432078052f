"""The `Views` layer: its constants, learned from the training cases, and its outputs in NumPy."""

from __future__ import annotations

import numpy as np

from optuna_whale._data.sequences import Sequences
from optuna_whale.lstm._layers import Views

# Medians need no more rows than this.
_MOST_ROWS = 200_000


def fit_views(cases: Sequences) -> Views:
    sample = cases[:: cases.lengths.sum() // _MOST_ROWS + 1]
    x = sample.packed()
    both = np.hstack([x, _changes(x, sample.lengths)]).astype(float)
    offset = np.median(both, axis=0)
    # A channel that mostly rests is measured by its moves.
    moves = (column[column > Views.epsilon] for column in np.abs(both - offset).T)
    scale = np.array([2 * np.median(column) if len(column) else 1 for column in moves])
    spread = np.sqrt(np.mean(np.arcsinh((both - offset) / scale) ** 2, axis=0))
    return Views(offset.tolist(), scale.tolist(), (1 / np.maximum(spread, 0.1)).tolist())


def views_of(layer: Views, x: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    starts, counts = lengths.cumsum() - lengths, lengths[:, None].astype(x.dtype)
    offset, scale, gain = np.array([layer.offset, layer.scale, layer.gain], x.dtype)

    def spread_out(per_case: np.ndarray) -> np.ndarray:
        return np.repeat(per_case, lengths, axis=0)

    # Less its first value, a constant channel is exactly zero, with no rounding to magnify.
    moved, changes = x - spread_out(x[starts]), _changes(x, lengths)
    own = np.hstack([moved - spread_out(np.add.reduceat(moved, starts) / counts), changes])
    size = np.sqrt(np.add.reduceat(own * own, starts) / counts) + layer.epsilon
    tamed = gain * np.arcsinh((np.hstack([x, changes]) - offset) / scale)
    return np.hstack([tamed, own / spread_out(size)])


def _changes(x: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    changes = np.diff(x, axis=0, prepend=x[:1])
    changes[lengths.cumsum() - lengths] = 0
    return changes
