"""Networks in stock Keras layers, through the Keras 3 interface alone.

This is the reference for the other two forms, the saved model, and the GPU's path.
"""

from __future__ import annotations

import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import keras
import numpy as np
from keras import ops

from optuna_whale._data.sequences import Sequences
from optuna_whale.lstm import _layers as layers
from optuna_whale.lstm._forward import in_batches
from optuna_whale.lstm._model import PADDING, Classifier, keras_name
from optuna_whale.lstm._network import Network, Weights

_LOWEST = -1e30


class _Batch:
    """A padded batch on its way through the layers. `real` is 1 at a case's own steps, or else 0.

    A mask would keep Keras's PyTorch and JAX backends off cuDNN. So the LSTMs run over the padding
    too, always after a case's own steps, and no output is taken from it.
    """

    def __init__(self, x: Any, real: Any, member: int = 0, seed: int | None = None) -> None:
        self.x, self.real, self._member, self._seed = x, real, member, seed
        self._summaries: list[Any] = []
        self.weighted: dict[str, Any] = {}

    @classmethod
    def of(cls, cases: Any, seed: int | None = None) -> _Batch:
        real = ops.not_equal(cases[:, :, :1], PADDING)
        return cls(ops.where(real, cases, 0.0), ops.cast(real, "float32"), seed=seed)

    def through(self, stack: Sequence[layers.Layer]) -> Any:
        for layer in stack:
            self.x = self._output(layer, self.x)
        return self.x

    def assign(self, network: Network, weights: Weights) -> None:
        for name, layer in self.weighted.items():
            layer.set_weights([weights[n] for n in network.shapes if n.startswith(f"{name}/")])

    def _layer(self, kind: type, name: str, *arguments: Any, **options: Any) -> Any:
        self.weighted[name] = kind(*arguments, **options, name=keras_name(self._member, name))
        return self.weighted[name]

    def _output(self, layer: layers.Layer, x: Any) -> Any:
        stock, real = keras.layers, self.real
        match layer:
            case layers.Views():
                return self._views(layer, x)
            case layers.Convolution(name, _, filters, width, stride):
                self.real = real[:, ::stride]
                padded = stock.ZeroPadding1D((width // 2, (width - 1) // 2))(x * real)
                return self._layer(stock.Conv1D, name, filters, width, stride, use_bias=False)(
                    padded
                )
            case layers.MaxPooling(steps) if steps > 1:
                x, real = (stock.ZeroPadding1D((0, steps - 1))(each) for each in (x, real))
                self.real = stock.MaxPooling1D(steps)(real)
                return stock.MaxPooling1D(steps)(ops.where(real > 0, x, _LOWEST)) * self.real
            case layers.BatchNormalization(name):
                options = {"momentum": layer.momentum, "epsilon": layer.epsilon}
                mask = None if real is None else real[:, :, 0] > 0
                return self._layer(stock.BatchNormalization, name, **options)(x, mask=mask)
            case layers.ReLU():
                return ops.relu(x)
            case layers.BidirectionalLSTM(name, _, units):
                steps = ops.cumsum(ops.ones_like(real, "int32"), axis=1)
                mirror = ops.maximum(self._lengths() - steps, 0)
                backward = self._lstm(f"{name}_backward", units, _at(x, mirror))
                return ops.concatenate([self._lstm(name, units, x), _at(backward, mirror)], axis=2)
            case layers.LSTM(name, _, units):
                return self._lstm(name, units, x)
            case layers.Dropout(rate):
                seed = None if self._seed is None else self._seed + len(self.weighted)
                return stock.Dropout(rate, seed=seed)(x)
            case layers.LastStep():
                self._summaries.append(ops.squeeze(_at(x, self._lengths() - 1), axis=1))
            case layers.MeanAndMax():
                highest = ops.max(ops.where(real > 0, x, _LOWEST), axis=1)
                self._summaries += [_mean(x, real), highest]
            case layers.PositiveShares(name, channels, filters, dilation, stride):
                dilated = {"padding": "same", "dilation_rate": dilation}
                bank = self._layer(stock.Conv1D, name, filters, layer.width, **dilated)
                positive = bank(ops.take(x, np.array(channels), axis=2))[:, ::stride] > 0
                self._summaries.append(_mean(ops.cast(positive, "float32"), real[:, ::stride]))
            case layers.ByLength(shortest, longest):
                factor = ops.sqrt(ops.clip(ops.sum(real, axis=1), shortest, longest) / longest)
                self._summaries = [ops.concatenate(self._summaries, axis=1) * factor]
            case layers.Head():
                self.real = None
                return ops.concatenate(self._summaries, axis=1)
            case layers.Dense(name, _, units):
                return self._layer(stock.Dense, name, units)(x)
        return x

    def _lengths(self) -> Any:
        return ops.sum(ops.cast(self.real, "int32"), axis=1, keepdims=True)

    def _lstm(self, name: str, units: int, x: Any) -> Any:
        return self._layer(keras.layers.LSTM, name, units, return_sequences=True)(x)

    def _views(self, layer: layers.Views, x: Any) -> Any:
        offset, scale, gain = np.array([layer.offset, layer.scale, layer.gain], np.float32)
        moved = x - x[:, :1]
        changes = x - ops.concatenate([x[:, :1], x[:, :-1]], axis=1)
        own = ops.concatenate([moved - _mean(moved, self.real, keepdims=True), changes], axis=2)
        size = ops.sqrt(_mean(own * own, self.real, keepdims=True)) + layer.epsilon
        tamed = ops.arcsinh((ops.concatenate([x, changes], axis=2) - offset) / scale) * gain
        return ops.concatenate([tamed, own / size], axis=2) * self.real


def _at(x: Any, steps: Any) -> Any:
    return ops.take_along_axis(x, steps, axis=1)


def _mean(x: Any, real: Any, keepdims: bool = False) -> Any:
    return ops.sum(x * real, axis=1, keepdims=keepdims) / ops.sum(real, axis=1, keepdims=keepdims)


def keras_model(model: Classifier) -> Any:
    """From scaled and padded cases to the classifier's probabilities."""
    cases = keras.Input((None, model.channels), name="cases")
    given, logits = _Batch.of(cases), []
    for member, (network, weights) in enumerate(model.members):
        batch = _Batch(given.x, given.real, member)
        logits.append(batch.through(network.layers))
        batch.assign(network, weights)
    votes = [ops.softmax(each) for each in logits[: len(model.networks)]]
    vote = votes[0] if len(votes) == 1 else keras.layers.Average()(votes)
    blended = ops.log(ops.maximum(vote, model.blend.floor)) * model.blend.networks
    if model.kernel_path is not None:
        blended = blended + logits[-1] * model.blend.kernel_path
    return keras.Model(cases, ops.softmax(blended))


def keras_file(model: Classifier) -> bytes:
    with tempfile.TemporaryDirectory() as folder:
        keras_model(model).save(path := Path(folder, "model.keras"))
        return path.read_bytes()


class KerasEngine:
    def __init__(
        self, network: Network, weights: Weights, seed: int, decay: float, clip: float | None
    ) -> None:
        cases = keras.Input((None, network.channels))
        self._network, self._batch = network, _Batch.of(cases, seed)
        self._model = keras.Model(cases, self._batch.through(network.layers))
        self._batch.assign(network, weights)
        # XLA would compile anew for each configuration, and cannot use cuDNN's kernel.
        self._model.compile(
            keras.optimizers.Adam(weight_decay=decay or None, global_clipnorm=clip),
            keras.losses.CategoricalCrossentropy(from_logits=True),
            jit_compile=False,
        )

    def train(self, cases: Sequences, targets: np.ndarray, rate: float) -> None:
        self._model.optimizer.learning_rate = rate
        # TensorFlow's cross-entropy has the right gradient only for rows that sum to 1.
        weights = targets.sum(axis=1)
        self._model.train_on_batch(cases.padded(PADDING), targets / weights[:, None], weights)

    def logits(self, cases: Sequences) -> np.ndarray:
        return in_batches(lambda batch: self._model.predict_on_batch(batch.padded(PADDING)), cases)

    def weights(self) -> Weights:
        found = {name: iter(layer.get_weights()) for name, layer in self._batch.weighted.items()}
        return {name: next(found[name.split("/")[0]]) for name in self._network.shapes}
