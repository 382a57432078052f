"""Training on the CPU with TensorFlow's fused LSTM kernel.

The graph gives one batch's gradient. Its cases are packed end to end, and every size is a tensor,
so one trace serves all networks with the same kinds of layer. The weights are one flat array, so
that no trial leaves variables behind.
"""

from __future__ import annotations

import math
import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial, reduce
from typing import Any

import joblib
import numpy as np
import tensorflow as tf

from optuna_whale._data.sequences import Sequences
from optuna_whale.lstm import _layers as layers
from optuna_whale.lstm import _packing as packing
from optuna_whale.lstm._forward import forward
from optuna_whale.lstm._network import Network, Weights
from optuna_whale.lstm._views import views_of

# Adam's constants, as in Keras.
_BETA_1, _BETA_2, _EPSILON = 0.9, 0.999, 1e-7
# A batch is taken apart by length if padding would make it so many times its size.
_MOST_PADDING = 4

# Each layer's class, and its number of weights.
Kinds = tuple[tuple[type, int], ...]


@tf.custom_gradient
def _block_lstm(x: Any, w: Any, b: Any) -> Any:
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


def _take(x: Any, rows: Any) -> Any:
    """The row after the last is zeros."""
    return tf.gather(tf.pad(x, [[0, 1], [0, 0]]), rows)


def _moved(move: Callable[[Any], Any], move_back: Callable[[Any], Any], x: Any) -> Any:
    """The gradient of a rearrangement is the way back, which is far quicker than a scatter."""
    return tf.custom_gradient(lambda x: (move(x), move_back))(x)


def _convolution(x: Any, patches: Any, kernel: Any) -> Any:
    """The gradient for `x` holds for stride 1 and an odd width. A first layer needs none."""

    def taps(x: Any) -> Any:
        return tf.reshape(_take(x, patches), [tf.shape(patches)[0], -1])

    @tf.custom_gradient
    def convolve(x: Any, kernel: Any) -> Any:
        read, inputs = taps(x), tf.shape(x)[1]

        def gradient(upstream: Any) -> tuple[Any, Any]:
            mirrored = tf.reverse(tf.reshape(kernel, [tf.shape(patches)[1], inputs, -1]), [0])
            back = tf.reshape(tf.transpose(mirrored, [0, 2, 1]), [-1, inputs])
            return taps(upstream) @ back, tf.matmul(read, upstream, transpose_a=True)

        return read @ kernel, gradient

    return convolve(x, kernel)


def _lstm(x: Any, rows: Any, back: Any, kernel: Any, recurrent: Any, bias: Any) -> Any:
    """The kernel is slow on odd sizes, and says so at every call, so they get a row of zeros."""
    inputs, units = tf.shape(kernel)[0], tf.shape(recurrent)[0]

    def even(weight: Any, more_rows: Any) -> Any:
        padded = tf.pad(
            tf.reshape(weight, [-1, 4, units]), [[0, more_rows], [0, 0], [0, units % 2]]
        )
        return tf.reshape(padded, [-1, 4 * (units + units % 2)])

    def in_time(x: Any) -> Any:
        return _take(x, rows)

    def packed(x: Any) -> Any:
        return tf.gather(tf.reshape(x, [tf.size(rows), -1]), back)

    w = tf.concat([even(kernel, inputs % 2), even(recurrent, units % 2)], axis=0)
    x = _moved(in_time, packed, tf.pad(x, [[0, 0], [0, inputs % 2]]))
    h = _block_lstm(x, w, tf.reshape(even(bias, 0), [-1]))
    return tf.slice(_moved(packed, in_time, h), [0, 0], [-1, units])


def _feeds(stack: Sequence[layers.Layer], lengths: np.ndarray) -> list[list[Any]]:
    """What each layer of `_logits` needs besides its weights: mostly, which rows it reads."""
    feeds = []
    for layer in stack:
        rows: Sequence[np.ndarray] = []
        match layer:
            case layers.Convolution(width=width, stride=stride):
                rows = [packing.patches(lengths, width, stride)]
                lengths = packing.shortened(lengths, stride)
            case layers.MaxPooling(steps=steps):
                owners, places = packing.places(lengths)
                lengths = packing.shortened(lengths, steps)
                rows = [(lengths.cumsum() - lengths)[owners] + places // steps]
            case layers.LSTM():
                ways = range(len(layer.shapes) // 3)
                rows = [table for way in ways for table in packing.timeline(lengths, bool(way))]
            case layers.LastStep():
                rows = [lengths.cumsum() - 1]
            case layers.MeanAndMax():
                rows = [packing.places(lengths)[0]]
        rate = [tf.constant(np.float32(layer.rate))] if isinstance(layer, layers.Dropout) else []
        feeds.append([tf.constant(table.astype(np.int32)) for table in rows] + rate)
    return feeds


def _logits(kinds: Kinds, weights: list[Any], feeds: Any, x: Any, seed: Any) -> tuple[Any, Any]:
    """Also the batch's mean and variance at each normalisation. Every weight is a matrix."""
    summaries, moments = [], []
    for i, ((kind, count), feed) in enumerate(zip(kinds, feeds, strict=True)):
        own, weights = weights[:count], weights[count:]
        match kind:
            case layers.Convolution:
                x = _convolution(x, *feed, *own)
            case layers.MaxPooling:
                x = tf.math.segment_max(x, *feed)
            case layers.BatchNormalization:
                shape, (gamma, beta) = tf.shape(x), (tf.reshape(w, [-1]) for w in own[:2])
                x, mean, variance = tf.compat.v1.nn.fused_batch_norm(
                    tf.reshape(x, [1, 1, -1, shape[1]]), gamma, beta, epsilon=kind.epsilon
                )
                # The kernel gives the unbiased variance, and Keras keeps the plain one.
                moments += [mean, variance * (1 - 1 / tf.cast(shape[0], tf.float32))]
                x = tf.reshape(x, [shape[0], shape[1]])
            case layers.ReLU:
                x = tf.nn.relu(x)
            case layers.LSTM:
                x = _lstm(x, *feed, *own)
            case layers.BidirectionalLSTM:
                x = tf.concat([_lstm(x, *feed[:2], *own[:3]), _lstm(x, *feed[2:], *own[3:])], 1)
            case layers.Dropout:
                draws = tf.random.stateless_uniform(tf.shape(x), [seed, i], alg="philox")
                x *= tf.cast(draws >= feed[0], tf.float32) / (1 - feed[0])
            case layers.LastStep:
                summaries.append(tf.gather_nd(x, feed[0][:, None]))
            case layers.MeanAndMax:
                summaries += [tf.math.segment_mean(x, feed[0]), tf.math.segment_max(x, feed[0])]
            case layers.Head:
                x = tf.concat(summaries, axis=1)
            case layers.Dense:
                x = x @ own[0] + own[1]
    return x, moments


def _gradient(
    kinds: Kinds, flat: Any, shapes: Any, feeds: Any, x: Any, targets: Any, seed: Any
) -> tuple[Any, Any]:
    parts = tf.split(flat, tf.reduce_prod(shapes, axis=1))
    weights = [tf.reshape(*each) for each in zip(parts, tf.unstack(shapes), strict=True)]
    with tf.GradientTape() as tape:
        tape.watch(weights)
        logits, moments = _logits(kinds, weights, feeds, x, seed)
        loss = -tf.reduce_sum(targets * tf.nn.log_softmax(logits))
    found = tape.gradient(loss, weights, unconnected_gradients="zero")
    return tuple(
        tf.concat([tf.zeros(0), *(tf.reshape(part, [-1]) for part in each)], axis=0)
        for each in (found, moments)
    )


_GRAPHS: dict[Kinds, Any] = {}


def _graph(stack: Sequence[layers.Layer]) -> Any:
    kinds = tuple((type(layer), len(layer.shapes)) for layer in stack)
    if kinds not in _GRAPHS:
        table = tf.TensorSpec([None, None])
        feeds = [
            [tf.TensorSpec([None] * t.ndim, t.dtype) for t in feed]
            for feed in _feeds(stack, np.ones(1, int))
        ]
        shapes = tf.TensorSpec([sum(count for _, count in kinds), 2], tf.int32)
        function = tf.function(partial(_gradient, kinds), autograph=False)
        with tf.device("CPU"):
            _GRAPHS[kinds] = function.get_concrete_function(
                tf.TensorSpec([None]), shapes, feeds, table, table, tf.TensorSpec([], tf.int32)
            )
    return _GRAPHS[kinds]


@cache
def _shard_count() -> int:
    """Two if TensorFlow can run two operations at once. More have not been measured."""
    asked = tf.config.threading.get_inter_op_parallelism_threads()
    threads = asked or int(os.environ.get("TF_NUM_INTEROP_THREADS") or 0)
    return 1 if threads == 1 or joblib.cpu_count() == 1 else 2


@cache
def _threads() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(2)


class FusedEngine:
    def __init__(
        self, network: Network, weights: Weights, seed: int, decay: float, clip: float | None
    ) -> None:
        self._network, self._decay, self._clip = network, decay, clip
        self._rng, self._graph = np.random.default_rng(seed), _graph(network.layers)
        shapes = network.shapes
        self._shapes = tf.constant([(math.prod(s[:-1]), s[-1]) for s in shapes.values()])
        self._flat = np.concatenate([weights[name] for name in shapes], axis=None)
        self._moving = np.flatnonzero(
            np.repeat(
                ["/moving_" in name for name in shapes], list(map(math.prod, shapes.values()))
            )
        )
        self._m, self._v, self._step = np.zeros_like(self._flat), np.zeros_like(self._flat), 0
        self._last_feeds: tuple[bytes, Any] = b"", None

    def train(self, cases: Sequences, targets: np.ndarray, rate: float) -> None:
        parts = self._parts(cases.lengths)
        calls = [self._call(cases[rows], targets[rows] / len(cases)) for rows in parts]
        run = _threads().map if _shard_count() > 1 < len(calls) else map
        gradients, moments = zip(*run(lambda call: call(), calls), strict=True)
        # A diverging trial is recognised by its predictions.
        with np.errstate(all="ignore"):
            self._update(reduce(np.add, (g.numpy() for g in gradients)), moments[0].numpy(), rate)

    def _parts(self, lengths: np.ndarray) -> Sequence[np.ndarray | slice]:
        """Without normalisation a gradient is a sum over cases, so a batch can be taken apart.

        That keeps a long case from padding the rest, and gives a second core work: the kernel's
        steps are too small to share between threads.
        """
        if len(self._moving):
            return [slice(None)]
        order, total = lengths.argsort(kind="stable"), lengths.sum()
        if lengths.max() * len(lengths) > _MOST_PADDING * total:
            return [order[run] for run in packing.like_lengths(lengths[order], total)]
        return np.array_split(order, min(_shard_count(), len(order)))

    def _call(self, cases: Sequences, targets: np.ndarray) -> Any:
        """The first layer may be `Views`, which has nothing to learn and so stays in NumPy."""
        stack, x = self._network.layers, cases.packed()
        if isinstance(stack[0], layers.Views):
            x = views_of(stack[0], x, cases.lengths)
        with tf.device("CPU"):
            if self._last_feeds[0] != cases.lengths.tobytes():
                self._last_feeds = cases.lengths.tobytes(), _feeds(stack, cases.lengths)
            seed = np.int32(self._rng.integers(2**31))
            flat, *batch = map(tf.constant, (self._flat, x, targets, seed))
        return partial(self._graph, flat, self._shapes, self._last_feeds[1], *batch)

    def _update(self, g: np.ndarray, moments: np.ndarray, rate: float) -> None:
        """AdamW, and the normalisations' moving averages."""
        flat, kept = self._flat, layers.BatchNormalization.momentum
        moving = kept * flat[self._moving] + (1 - kept) * moments
        if self._clip is not None:
            g *= self._clip / max(float(np.linalg.norm(g)), self._clip)
        self._step += 1
        self._m += (g - self._m) * (1 - _BETA_1)
        self._v += (g * g - self._v) * (1 - _BETA_2)
        alpha = rate * math.sqrt(1 - _BETA_2**self._step) / (1 - _BETA_1**self._step)
        self._flat = flat * (1 - rate * self._decay) - alpha * self._m / (
            np.sqrt(self._v) + _EPSILON
        )
        self._flat[self._moving] = moving

    def logits(self, cases: Sequences) -> np.ndarray:
        with np.errstate(all="ignore"):
            return forward(self._network, self.weights(), cases)

    def weights(self) -> Weights:
        shapes = self._network.shapes
        parts = np.split(self._flat, np.cumsum(list(map(math.prod, shapes.values())))[:-1])
        return {name: part.reshape(shapes[name]) for name, part in zip(shapes, parts, strict=True)}
