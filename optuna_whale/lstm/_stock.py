"""Training with stock Keras layers, through the Keras 3 interface alone. It is the GPU's path."""

from __future__ import annotations

import keras
import numpy as np

from optuna_whale._data.sequences import Sequences
from optuna_whale.lstm._network import PADDING, Network, Weights, keras_model


class KerasEngine:
    def __init__(self, network: Network, weights: Weights, seed: int) -> None:
        self._model = keras_model([network], seed)
        self._model.set_weights(weights)
        # XLA would compile anew for each configuration, and cannot use cuDNN's kernel.
        self._model.compile(keras.optimizers.Adam(), "categorical_crossentropy", jit_compile=False)

    def train(self, cases: Sequences, targets: np.ndarray, batch_size: int, rate: float) -> None:
        self._model.optimizer.learning_rate = rate
        # TensorFlow's cross-entropy has the right gradient only for rows that sum to 1.
        weights = targets.sum(axis=1)
        labels = targets / weights[:, None]
        for first in range(0, len(cases), batch_size):
            rows = slice(first, first + batch_size)
            self._model.train_on_batch(cases[rows].padded(PADDING), labels[rows], weights[rows])

    def predict(self, cases: Sequences) -> np.ndarray:
        return self._model.predict_on_batch(cases.padded(PADDING))

    def weights(self) -> Weights:
        return self._model.get_weights()
