"""The network's shape, its first weights and its stock Keras form."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

# Steps after the end of a case hold this value, which no scaled reading can have.
PADDING = -1e30

Weights = list[np.ndarray]


@dataclass(frozen=True)
class Network:
    """Stacked LSTM layers, each followed by dropout, and a softmax layer."""

    channels: int
    units: Sequence[int]
    classes: int
    dropout: float

    @classmethod
    def of_params(cls, params: Mapping[str, Any], channels: int, classes: int) -> Network:
        units = [params[f"units_{i + 1}"] for i in range(params["layers"])]
        return cls(channels, units, classes, params["dropout"])

    @property
    def shapes(self) -> list[tuple[int, ...]]:
        """Of the weights, in Keras's order."""
        shapes: list[tuple[int, ...]] = []
        for inputs, units in pairwise([self.channels, *self.units]):
            shapes += [(inputs, 4 * units), (units, 4 * units), (4 * units,)]
        return [*shapes, (self.units[-1], self.classes), (self.classes,)]

    @property
    def size(self) -> int:
        return sum(map(math.prod, self.shapes))

    def first_weights(self, rng: np.random.Generator) -> Weights:
        """Keras's defaults: Glorot kernels, orthogonal recurrence and an open forget gate."""

        def glorot(shape: tuple[int, ...]) -> np.ndarray:
            return rng.uniform(-1, 1, shape) * math.sqrt(6 / sum(shape))

        weights, shapes = [], self.shapes
        for i, units in enumerate(self.units):
            q, r = np.linalg.qr(rng.standard_normal((4 * units, units)))
            gates = np.repeat([0, 1, 0, 0], units)
            weights += [glorot(shapes[3 * i]), (q * np.sign(r.diagonal())).T, gates]
        weights += [glorot(shapes[-2]), np.zeros(self.classes)]
        return [w.astype(np.float32) for w in weights]


def keras_model(networks: Sequence[Network], seed: int | None = None) -> Any:
    """Stock layers that qualify for cuDNN. Several networks vote with their probabilities."""
    import keras

    cases = keras.Input((None, networks[0].channels), name="cases")
    # A mask would keep Keras's PyTorch and JAX backends off cuDNN. So the padding is run as zeros,
    # and each case's output is read at its own end, before any padding.
    real = keras.ops.not_equal(cases, PADDING)
    last = keras.ops.sum(keras.ops.cast(real[:, :, :1], "int32"), axis=1, keepdims=True) - 1
    zeroed = keras.ops.where(real, cases, 0.0)
    votes = []
    for n, network in enumerate(networks):
        x = zeroed
        for i, units in enumerate(network.units, 1):
            x = keras.layers.LSTM(units, return_sequences=True, name=f"lstm_{n}_{i}")(x)
            if i == len(network.units):
                x = keras.ops.squeeze(keras.ops.take_along_axis(x, last, axis=1), axis=1)
            own_seed = None if seed is None else seed + i
            x = keras.layers.Dropout(network.dropout, seed=own_seed, name=f"dropout_{n}_{i}")(x)
        votes.append(keras.layers.Dense(network.classes, "softmax", name=f"softmax_{n}")(x))
    return keras.Model(cases, votes[0] if len(votes) == 1 else keras.layers.Average()(votes))


def layer_names(index: int, network: Network) -> list[str]:
    """Of the layers in `keras_model` that hold the weights of its network `index`."""
    return [f"lstm_{index}_{i + 1}" for i in range(len(network.units))] + [f"softmax_{index}"]
