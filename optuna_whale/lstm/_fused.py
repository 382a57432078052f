"""Training on the CPU with TensorFlow's fused LSTM kernel.

A whole epoch is one graph call. Every size is a tensor, so one trace per depth serves all trials,
and the weights are one flat vector, so that no trial leaves variables behind. The kernel's steps
are too small to share between threads, so with a second core each batch is cut into two shards.
"""

from __future__ import annotations

import math
import os
from collections.abc import Iterator
from functools import cache, partial
from itertools import pairwise
from typing import Any

import joblib
import numpy as np
import tensorflow as tf

from optuna_whale._data.sequences import Sequences
from optuna_whale.lstm._network import Network, Weights

# Adam's constants, as in Keras.
_BETA_1, _BETA_2, _EPSILON = 0.9, 0.999, 1e-7


@tf.custom_gradient
def _lstm(x: Any, w: Any, b: Any) -> Any:
    """One layer over (time, case, channel); `w` is the kernel stacked on the recurrent kernel."""
    shape, units = tf.shape(x), tf.shape(b)[0] // 4
    state, no_peephole = tf.zeros([shape[1], units]), tf.zeros([units])
    given = {
        "seq_len_max": tf.cast(shape[0], tf.int64),
        "x": x,
        "w": w,
        "b": b,
        **dict.fromkeys(("cs_prev", "h_prev"), state),
        **dict.fromkeys(("wci", "wcf", "wco"), no_peephole),
        "use_peephole": False,
    }
    out = tf.raw_ops.BlockLSTMV2(**given, cell_clip=0)

    # The gradient that TensorFlow registers for this op assumes the first version's gate order,
    # and is silently wrong.
    def gradient(upstream: Any) -> tuple[Any, Any, Any]:
        grads = tf.raw_ops.BlockLSTMGradV2(
            **given, **out._asdict(), cs_grad=tf.zeros_like(out.cs), h_grad=upstream
        )
        return grads.x_grad, grads.w_grad, grads.b_grad

    return out.h, gradient


def _logits(flat: Any, sizes: Any, batch: tuple[Any, Any, Any], dropout: Any = None) -> Any:
    """`sizes` is the channels, each layer's units and the classes; `dropout` is (rate, seed)."""
    values, starts, lengths = batch
    depth, last = sizes.shape[0] - 2, lengths - 1
    n = tf.unstack(sizes)
    counts = [c for i in range(depth) for c in ((n[i] + n[i + 1]) * 4 * n[i + 1], 4 * n[i + 1])]
    parts = tf.split(flat, tf.stack([*counts, n[-2] * n[-1], n[-1]]), num=2 * depth + 2)
    # A short case repeats its last step. Its output is read at its own end, before any repeat.
    x = tf.gather(values, starts + tf.minimum(tf.range(tf.reduce_max(lengths))[:, None], last))
    for i in range(depth):
        x = _lstm(x, tf.reshape(parts[2 * i], [-1, 4 * n[i + 1]]), parts[2 * i + 1])
        if i == depth - 1:
            x = tf.gather_nd(x, tf.stack([last, tf.range(tf.size(last))], axis=1))
        if dropout is not None:
            rate, seed = dropout
            draws = tf.random.stateless_uniform(tf.shape(x), tf.add(seed, [i, 0]), alg="philox")
            x *= tf.cast(draws >= rate, tf.float32) / (1 - rate)
    return x @ tf.reshape(parts[-2], [n[-2], n[-1]]) + parts[-1]


def loss_gradient(flat: Any, sizes: Any, batch: Any, targets: Any, dropout: Any) -> Any:
    with tf.GradientTape() as tape:
        tape.watch(flat)
        log_p = tf.nn.log_softmax(_logits(flat, sizes, batch, dropout))
        loss = -tf.reduce_mean(tf.reduce_sum(targets * log_p, axis=1))
    return tape.gradient(loss, flat)


def _shards(data: Any, first: Any, end: Any, count: int) -> Iterator[tuple[Any, Any, Any]]:
    """Equal parts of the cases from `first` to `end`: each one's batch, rows, and which are real.

    The others are repeats of the last case, which only fill a part up.
    """
    values, starts, lengths = data
    each = (end - first + count - 1) // count
    for shard in range(count):
        numbers = first + shard * each + tf.range(each)
        rows = tf.minimum(numbers, end - 1)
        yield (values, tf.gather(starts, rows), tf.gather(lengths, rows)), rows, numbers < end


def _predict(shards: int, flat: Any, sizes: Any, data: Any) -> Any:
    cases = tf.size(data[1])
    logits = [_logits(flat, sizes, batch) for batch, *_ in _shards(data, 0, cases, shards)]
    return tf.nn.softmax(tf.concat(logits, axis=0)[:cases])


def _epoch(
    shards: int, state: Any, sizes: Any, data: Any, targets: Any, size: Any, rate: Any, drop: Any
) -> Any:
    cases, (dropout, seed) = tf.size(data[1]), drop

    def update(first: Any, flat: Any, m: Any, v: Any, step: Any) -> Any:
        end, step, parts = tf.minimum(first + size, cases), step + 1, []
        for i, (batch, rows, real) in enumerate(_shards(data, first, end, shards)):
            share = tf.cast(tf.size(rows) / (end - first), tf.float32)
            wanted = tf.where(real, share, 0)[:, None] * tf.gather(targets, rows)
            # Each layer of each shard has a seed of its own.
            noise = dropout, tf.stack([seed + i * sizes.shape[0], step])
            parts.append(loss_gradient(flat, sizes, batch, wanted, noise))
        g = tf.add_n(parts)
        m, v = m + (g - m) * (1 - _BETA_1), v + (g * g - v) * (1 - _BETA_2)
        t = tf.cast(step, tf.float32)
        alpha = rate * tf.sqrt(1 - _BETA_2**t) / (1 - _BETA_1**t)
        moved = flat - alpha * m / (tf.sqrt(v) + _EPSILON)
        return first + size, *(tf.reshape(x, [-1]) for x in (moved, m, v)), step

    return tf.while_loop(
        lambda first, *_: first < cases, update, (0, *state), parallel_iterations=1
    )[1:]


@cache
def _graphs(depth: int, shards: int) -> tuple[Any, Any]:
    floats, ints = tf.TensorSpec([None]), tf.TensorSpec([None], tf.int32)
    number, integer = tf.TensorSpec([]), tf.TensorSpec([], tf.int32)
    sizes, table = tf.TensorSpec([depth + 2], tf.int32), tf.TensorSpec([None, None])
    data, state = (table, ints, ints), (floats, floats, floats, integer)

    def trace(function: Any, *signature: Any) -> Any:
        graph = tf.function(partial(function, shards), autograph=False)
        return graph.get_concrete_function(*signature)

    return (
        trace(_epoch, state, sizes, data, table, integer, number, (number, integer)),
        trace(_predict, floats, sizes, data),
    )


@cache
def _shard_count() -> int:
    """Two if TensorFlow can run two operations at once. More have not been measured."""
    asked = tf.config.threading.get_inter_op_parallelism_threads()
    threads = asked or int(os.environ.get("TF_NUM_INTEROP_THREADS") or 0)
    return 1 if threads == 1 or joblib.cpu_count() == 1 else 2


def _real_weights(network: Network) -> np.ndarray:
    """Which entries of the flat vector are the network's own.

    The kernel is slow on odd sizes, and says so at every call. So each odd layer gets one more
    unit, whose weights are zero and receive no gradient.
    """
    real = [np.arange(n + n % 2) < n for n in (network.channels, *network.units)]
    parts = []
    for inputs, units in pairwise(real):
        gates = np.tile(units, 4)
        parts += [np.outer(inputs, gates), np.outer(units, gates), gates]
    every_class = np.ones(network.classes, bool)
    return np.concatenate([*parts, np.outer(real[-1], every_class), every_class], axis=None)


class FusedEngine:
    def __init__(self, network: Network, weights: Weights, seed: int) -> None:
        self._network, self._seed = network, seed
        self._epoch, self._predict = _graphs(len(network.units), _shard_count())
        self._real = _real_weights(network)
        even = [n + n % 2 for n in (network.channels, *network.units)]
        self._sizes = tf.constant([*even, network.classes])
        padded = np.zeros(len(self._real), np.float32)
        padded[self._real] = np.concatenate([w.ravel() for w in weights])
        flat = tf.constant(padded)
        self._state = (flat, tf.zeros_like(flat), tf.zeros_like(flat), tf.constant(0))
        self._values: tuple[np.ndarray, Any] | None = None

    def _tensors(self, cases: Sequences) -> tuple[Any, Any, Any]:
        if self._values is None or self._values[0] is not cases.values:
            odd = cases.channels % 2
            even = np.pad(cases.values, [(0, 0), (0, 1)]) if odd else cases.values
            self._values = cases.values, tf.constant(even, tf.float32)
        return self._values[1], *(tf.constant(a, tf.int32) for a in (cases.starts, cases.lengths))

    def train(self, cases: Sequences, targets: np.ndarray, batch_size: int, rate: float) -> None:
        with tf.device("CPU"):
            self._state = tuple(
                self._epoch(
                    self._state,
                    self._sizes,
                    self._tensors(cases),
                    tf.constant(targets, tf.float32),
                    tf.constant(batch_size, tf.int32),
                    tf.constant(rate, tf.float32),
                    (tf.constant(self._network.dropout, tf.float32), tf.constant(self._seed)),
                )
            )

    def predict(self, cases: Sequences) -> np.ndarray:
        with tf.device("CPU"):
            return self._predict(self._state[0], self._sizes, self._tensors(cases)).numpy()

    def weights(self) -> Weights:
        shapes = self._network.shapes
        parts = np.split(
            self._state[0].numpy()[self._real], np.cumsum([math.prod(s) for s in shapes[:-1]])
        )
        return [part.reshape(shape) for part, shape in zip(parts, shapes, strict=True)]
