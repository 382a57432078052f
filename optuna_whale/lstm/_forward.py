"""A trained network's answers in NumPy, which spares a prediction TensorFlow's long import."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from functools import partial

import numpy as np
from scipy.sparse import csr_array

from optuna_whale._data.sequences import Sequences
from optuna_whale._model.threads import map_in_threads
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
    each: Callable[..., Iterable[np.ndarray]] = map,
) -> np.ndarray:
    """A row for each case, from batches of like length, which `each` maps over."""
    # BLAS rounds by a case's place in its batch, so that place must not follow the caller's order.
    ends = cases.values[cases.starts], cases.values[cases.starts + cases.lengths - 1]
    order = np.lexsort([*np.hstack(ends).T, cases.lengths])
    runs = packing.like_lengths(cases.lengths[order], steps)
    return np.vstack([*each(lambda run: function(cases[order[run]]), runs)])[order.argsort()]


def forward(network: Network, weights: Weights, cases: Sequences) -> np.ndarray:
    """Each case's logits."""
    recurrent = any(isinstance(layer, layers.LSTM) for layer in network.layers)
    steps = _RECURRENT_BATCH_STEPS if recurrent else _BATCH_STEPS
    return in_batches(partial(_outputs, network.layers, weights), cases, steps, map_in_threads)


def _outputs(stack: Sequence[layers.Layer], weights: Weights, cases: Sequences) -> np.ndarray:
    x, lengths, summaries, by_channel = cases.packed(), cases.lengths, [], None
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
                # The banks follow one another, and so all read the same steps.
                by_channel = _by_channel(x, lengths) if by_channel is None else by_channel
                summaries.append(_positive_shares(layer, by_channel, lengths, *own))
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


def _by_channel(x: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """By (channel, time, case), with zeros after a short case."""
    (owners, steps), shape = packing.places(lengths), (x.shape[1], lengths.max(), len(lengths))
    table = np.zeros(shape, x.dtype)
    table[:, steps, owners] = x.T
    return table


def _positive_shares(
    layer: layers.PositiveShares,
    by_channel: np.ndarray,
    lengths: np.ndarray,
    kernel: np.ndarray,
    bias: np.ndarray,
) -> np.ndarray:
    """Time comes before cases, so that each copy, comparison and count runs along long rows."""
    steps, reach = by_channel.shape[1], layer.dilation * (layer.width // 2)
    x = np.zeros((len(layer.channels), steps + 2 * reach, len(lengths)), by_channel.dtype)
    x[:, reach : reach + steps] = by_channel[layer.channels]
    firsts = range(0, 2 * reach + 1, layer.dilation)
    taps = np.stack([x[:, first : first + steps : layer.stride] for first in firsts])
    outputs = taps.reshape(kernel[..., 0].size, -1).T @ kernel.reshape(-1, layer.filters)
    positive = outputs.reshape(-1, len(lengths), layer.filters) > np.tile(-bias, (len(lengths), 1))
    counts = packing.shortened(lengths, layer.stride)
    positive[np.arange(len(positive))[:, None] >= counts] = False
    sums = positive.view(np.uint8).sum(axis=0, dtype=np.min_scalar_type(len(positive)))
    return sums.astype(np.float32) / counts[:, None].astype(np.float32)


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
