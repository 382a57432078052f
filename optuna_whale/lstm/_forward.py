"""A trained network's answers in NumPy, which spares a prediction TensorFlow's long import."""

from __future__ import annotations

import numpy as np
from scipy.special import softmax

from optuna_whale._data.sequences import Sequences
from optuna_whale.lstm._network import Weights

# Cases that step together: enough to hide Python's cost, and few enough to stay in the cache.
_BATCH = 512


def forward(weights: Weights, cases: Sequences) -> np.ndarray:
    """Each case's probabilities. Cases of like length are batched together."""
    *recurrent, kernel, bias = weights
    layers = [_joined(*recurrent[i : i + 3]) for i in range(0, len(recurrent), 3)]
    logits = np.empty((len(cases), len(bias)), np.float32)
    # BLAS rounds by a case's place in its batch, so that place must not follow the caller's order.
    order = np.lexsort([*cases.values[cases.starts].T, cases.lengths])
    for rows in np.split(order, range(_BATCH, len(cases), _BATCH)):
        logits[rows] = _last_outputs(layers, cases[rows]) @ kernel + bias
    return softmax(logits, axis=1)


def _joined(kernel: np.ndarray, recurrent: np.ndarray, bias: np.ndarray) -> np.ndarray:
    """One matrix for the column (input, state, 1), with the gates in Keras's order.

    The three sigmoid gates' rows are halved: sigmoid(z) = (1 + tanh(z / 2)) / 2.
    """
    halves = np.repeat(np.array([0.5, 0.5, 1, 0.5], np.float32), len(recurrent))
    return (np.vstack([kernel, recurrent, bias]) * halves).T


def _last_outputs(layers: list[np.ndarray], cases: Sequences) -> np.ndarray:
    last, one = cases.lengths - 1, np.ones((1, len(cases)), np.float32)
    states = [np.zeros((2, len(matrix) // 4, len(cases)), np.float32) for matrix in layers]
    outputs = np.empty_like(states[-1][0].T)
    for t in range(last.max() + 1):
        x = cases.values[cases.starts + np.minimum(t, last)].T
        for matrix, (h, c) in zip(layers, states, strict=True):
            i, f, g, o = np.tanh(matrix @ np.concatenate([x, h, one])).reshape(4, *h.shape)
            c[:] = ((1 + f) * c + (1 + i) * g) / 2
            h[:] = x = (1 + o) * np.tanh(c) / 2
        outputs[last == t] = x.T[last == t]
    return outputs
