"""A network as a list of layers, the two that the recipes search, and their first weights."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any, NamedTuple

import numpy as np

from optuna_whale.lstm import _layers as layers
from optuna_whale.lstm._layers import Layer, Shapes

Weights = dict[str, np.ndarray]

# Longer cases are first read with a stride, which bounds the cost of a training.
_MOST_POSITIONS = 256
_SECOND_WIDTH = 5


@dataclass(frozen=True)
class Network:
    """The last layer gives each class's logit."""

    channels: int
    layers: Sequence[Layer]

    @property
    def shapes(self) -> Shapes:
        return {name: shape for layer in self.layers for name, shape in layer.shapes.items()}

    @property
    def size(self) -> int:
        return sum(map(math.prod, self.shapes.values()))

    def operations(self, steps: float) -> float:
        """Roughly, the multiplications for a case of so many steps."""
        total = 0.0
        for layer in self.layers:
            match layer:
                case layers.Convolution(stride=factor) | layers.MaxPooling(steps=factor):
                    steps /= factor
                case layers.Head():
                    steps = 1
            total += steps * sum(map(math.prod, layer.shapes.values()))
        return total

    def first_weights(self, rng: np.random.Generator) -> Weights:
        """Keras's defaults: Glorot kernels, orthogonal recurrence and an open forget gate."""
        weights, shapes = {}, self.shapes
        for name, shape in shapes.items():
            owner, variable = name.split("/")
            if variable == "kernel":
                fans = math.prod(shape[:-2]) * sum(shape[-2:])
                value = rng.uniform(-1, 1, shape) * math.sqrt(6 / fans)
            elif variable == "recurrent_kernel":
                q, r = np.linalg.qr(rng.standard_normal(shape[::-1]))
                value = (q * np.sign(r.diagonal())).T
            elif f"{owner}/recurrent_kernel" in shapes:
                value = np.repeat([0, 1, 0, 0], shape[0] // 4)
            else:
                value = np.full(shape, variable in ("gamma", "moving_variance"))
            weights[name] = value.astype(np.float32)
        return weights

    def to_json(self) -> dict[str, Any]:
        described = [{"kind": type(layer).__name__, **asdict(layer)} for layer in self.layers]
        return {"channels": self.channels, "layers": described}

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> Network:
        kinds = {k: v for k, v in vars(layers).items() if Layer in getattr(v, "__mro__", ())}
        described = [dict(layer) for layer in stored["layers"]]
        return cls(stored["channels"], [kinds[each.pop("kind")](**each) for each in described])


class Trained(NamedTuple):
    network: Network
    weights: Weights


def layer_units(params: Mapping[str, Any]) -> list[int]:
    return [params[f"units_{i + 1}"] for i in range(params["layers"])]


def stacked(channels: int, units: Sequence[int], classes: int, dropout: float) -> Network:
    """The published network: LSTM layers, each followed by dropout, read at the last step."""
    body: list[Layer] = []
    for i, (inputs, size) in enumerate(zip([channels, *units], units, strict=False), 1):
        body += [layers.LSTM(f"lstm_{i}", inputs, size), layers.Dropout(dropout)]
    head = [layers.LastStep(), layers.Head(), body.pop()]
    return Network(channels, [*body, *head, layers.Dense("logits", units[-1], classes)])


def convolutional(
    params: Mapping[str, Any], views: layers.Views, steps: int, classes: int
) -> Network:
    """Two convolutions shorten a case of `steps` for bidirectional LSTMs. The head sees both."""
    channels, filters = len(views.scale) // 2, params["filters"]
    stride = math.ceil(steps / _MOST_POSITIONS)
    shrink = max(steps / stride / params["pooled_steps"], 1)
    first_pool = round(shrink ** (2 / 3))
    blocks = [
        (4 * channels, params["width"] * stride, stride, first_pool),
        (filters, _SECOND_WIDTH, 1, max(round(shrink / first_pool), 1)),
    ]
    body: list[Layer] = [views]
    for i, (inputs, width, step, pool) in enumerate(blocks, 1):
        body += [
            layers.Convolution(f"convolution_{i}", inputs, filters, width, step),
            layers.MaxPooling(pool),
            layers.BatchNormalization(f"normalization_{i}", filters),
            layers.ReLU(),
        ]
    body.append(layers.MeanAndMax())
    inputs = filters
    for i, units in enumerate(layer_units(params), 1):
        body.append(layers.BidirectionalLSTM(f"lstm_{i}", inputs, units))
        inputs = 2 * units
    features = 2 * (filters + inputs)
    head = [
        layers.MeanAndMax(),
        layers.Head(),
        layers.BatchNormalization("normalization_3", features),
        layers.Dropout(params["dropout"]),
        layers.Dense("logits", features, classes),
    ]
    return Network(channels, [*body, *head])
