"""A trained network's answers in NumPy, which spares a prediction TensorFlow's long import."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np
from scipy.sparse import csr_array

from optuna_whale._data.sequences import Sequences
from optuna_whale.lstm import _layers as layers
from optuna_whale.lstm import _packing as packing
from optuna_whale.lstm._network import Network, Weights
from optuna_whale.lstm._views import views_of

# Steps in a batch: enough to hide Python's cost, and few enough to stay in the cache. An LSTM costs
# Python's time at every step, and so needs more.
_BATCH_STEPS, _RECURRENT_BATCH_STEPS = 4096, 32_768


def in_batches(
    function: Callable[[Sequences], np.ndarray],
    cases: Sequences,
    steps: int = _RECURRENT_BATCH_STEPS,
) -> np.ndarray:
    """A row for each case, from batches of like length."""
    # BLAS rounds by a case's place in its batch, so that place must not follow the caller's order.
    ends = cases.values[cases.starts], cases.values[cases.starts + cases.lengths - 1]
    order = np.lexsort([*np.hstack(ends).T, cases.lengths])
    runs = packing.like_lengths(cases.lengths[order], steps)
    return np.vstack([function(cases[order[run]]) for run in runs])[order.argsort()]


def forward(network: Network, weights: Weights, cases: Sequences) -> np.ndarray:
    """Each case's logits."""
    recurrent = any(isinstance(layer, layers.LSTM) for layer in network.layers)
    steps = _RECURRENT_BATCH_STEPS if recurrent else _BATCH_STEPS
    return in_batches(lambda batch: _outputs(network.layers, weights, batch), cases, steps)


def _outputs(stack: Sequence[layers.Layer], weights: Weights, cases: Sequences) -> np.ndarray:
    x, lengths, summaries = cases.packed(), cases.lengths, []
    for layer in stack:
        own = [weights[name] for name in layer.shapes]
        match layer:
            case layers.Views():
                x = views_of(layer, x, lengths)
            case layers.Convolution(width=width, stride=stride):
                x = convolved(x, packing.patches(lengths, width, stride), *own)
                lengths = packing.shortened(lengths, stride)
            case layers.MaxPooling(steps=steps):
                x = x.take(packing.pools(lengths, steps), axis=0).max(axis=0)
                lengths = packing.shortened(lengths, steps)
            case layers.BatchNormalization():
                gamma, beta, mean, variance = own
                x = (x - mean) * (gamma / np.sqrt(variance + layer.epsilon)) + beta
            case layers.ReLU():
                x = np.maximum(x, 0)
            case layers.LSTM():
                ways = range(len(own) // 3)
                x = np.hstack([_lstm(x, lengths, bool(i), *own[3 * i : 3 * i + 3]) for i in ways])
            case layers.LastStep():
                summaries.append(x[lengths.cumsum() - 1])
            case layers.MeanAndMax():
                summaries.append(_sums(x, lengths) / lengths[:, None].astype(x.dtype))
                summaries.append(x.take(packing.pools(lengths, lengths.max()), axis=0).max(axis=0))
            case layers.PositiveShares():
                summaries.append(_positive_shares(layer, x, lengths, *own))
            case layers.ByLength(shortest, longest):
                factor = np.sqrt(lengths.clip(shortest, longest) / longest, dtype=np.float32)
                summaries = [np.hstack(summaries) * factor[:, None]]
            case layers.Head():
                x = np.hstack(summaries)
            case layers.Dense():
                x = x @ own[0] + own[1]
    return x


def convolved(x: np.ndarray, patches: np.ndarray, kernel: np.ndarray) -> np.ndarray:
    taps = np.vstack([x, np.zeros_like(x[:1])]).take(patches, axis=0)
    return taps.reshape(len(patches), -1) @ kernel.reshape(-1, kernel.shape[-1])


def _positive_shares(
    layer: layers.PositiveShares,
    x: np.ndarray,
    lengths: np.ndarray,
    kernel: np.ndarray,
    bias: np.ndarray,
) -> np.ndarray:
    patches = packing.patches(lengths, layer.width, layer.stride, layer.dilation)
    positive = convolved(x[:, layer.channels], patches, kernel) > -bias
    counts = packing.shortened(lengths, layer.stride)
    return _sums(positive.astype(np.float32), counts) / counts[:, None].astype(np.float32)


def _sums(x: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """Of each case's rows. A sparse product is several times quicker than `np.add.reduceat`."""
    ends = np.append(0, lengths.cumsum())
    return csr_array((np.ones(len(x), x.dtype), np.arange(len(x)), ends)) @ x


def _lstm(
    x: np.ndarray,
    lengths: np.ndarray,
    backward: bool,
    kernel: np.ndarray,
    recurrent: np.ndarray,
    bias: np.ndarray,
) -> np.ndarray:
    """The three sigmoid gates' weights are halved: sigmoid(z) = (1 + tanh(z / 2)) / 2."""
    halves = np.repeat(np.array([0.5, 0.5, 1, 0.5], np.float32), len(recurrent))
    matrix = (np.vstack([kernel, recurrent, bias]) * halves).T
    rows, back = packing.timeline(lengths, backward)
    h, c = np.zeros((2, len(recurrent), len(lengths)), np.float32)
    outputs, one = np.empty((*rows.shape, len(h)), np.float32), np.ones_like(h[:1])
    for now, output in zip(x.take(rows, axis=0, mode="clip"), outputs, strict=True):
        i, f, g, o = np.tanh(matrix @ np.concatenate([now.T, h, one])).reshape(4, *h.shape)
        c = ((1 + f) * c + (1 + i) * g) / 2
        h = (1 + o) * np.tanh(c) / 2
        output[:] = h.T
    return outputs.reshape(-1, len(h)).take(back, axis=0)
