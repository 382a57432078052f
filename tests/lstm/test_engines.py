"""The fused engine computes what stock Keras does."""

import keras
import numpy as np
import pytest
import tensorflow as tf

from optuna_whale._data.sequences import Sequences
from optuna_whale.lstm import _fused
from optuna_whale.lstm._network import PADDING, Network, keras_model
from optuna_whale.lstm._stock import KerasEngine

CLASS_WEIGHTS = np.array([0.5, 1, 3], np.float32)


@pytest.fixture(params=[[5], [6, 4, 3]], ids=["one layer", "three layers"])
def setting(request, cases):
    network = Network(2, request.param, 3, dropout=0.0)
    data = Sequences.of_cases([x.astype(np.float32) for x in cases[0]], np.arange(60) % 3)
    targets = np.diag(CLASS_WEIGHTS)[data.labels]
    return network, network.first_weights(np.random.default_rng(0)), data, targets


def test_gradients_match_keras_with_unequal_lengths_and_class_weights(setting):
    network, weights, data, targets = setting
    model = keras_model([network])
    model.set_weights(weights)
    with tf.GradientTape() as tape:
        loss = keras.losses.SparseCategoricalCrossentropy()(
            data.labels, model(data.padded(PADDING)), CLASS_WEIGHTS[data.labels]
        )
    expected = np.concatenate([np.ravel(g) for g in tape.gradient(loss, model.trainable_weights)])
    batch = (data.values, tf.constant(data.starts, tf.int32), tf.constant(data.lengths, tf.int32))
    flat = tf.constant(np.concatenate([w.ravel() for w in weights]))
    found = _fused.loss_gradient(flat, tf.constant([2, *network.units, 3]), batch, targets, None)
    assert found.numpy() == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize(("shards", "batch_size"), [(1, 16), (2, 16), (2, 59)])
def test_both_engines_train_to_the_same_weights_and_predictions(
    setting, shards, batch_size, monkeypatch
):
    """Batches of 59 and of 1 do not split evenly."""
    monkeypatch.setattr(_fused, "_shard_count", lambda: shards)
    network, weights, data, targets = setting
    fused, stock = _fused.FusedEngine(network, weights, 0), KerasEngine(network, weights, 0)
    for engine in (fused, stock):
        for rate in (0.01, 0.005):
            engine.train(data, targets, batch_size, rate)
    for ours, theirs, first in zip(fused.weights(), stock.weights(), weights, strict=True):
        assert ours == pytest.approx(theirs, abs=2e-4)
        assert np.abs(ours - first).max() > 0.01
    assert fused.predict(data) == pytest.approx(stock.predict(data), abs=1e-4)
    for engine in (fused, stock):
        assert engine.predict(data[:1]) == pytest.approx(engine.predict(data)[:1], abs=1e-6)


def test_stock_layers_qualify_for_cudnn():
    for layer in keras_model([Network(2, [4, 3], 2, 0.3)]).layers:
        if isinstance(layer, keras.layers.LSTM):
            config = layer.get_config()
            assert (config["activation"], config["recurrent_activation"]) == ("tanh", "sigmoid")
            assert (config["recurrent_dropout"], config["unroll"], config["use_bias"]) == (0, 0, 1)


def test_no_mask_reaches_an_lstm_layer(monkeypatch):
    """With one, only Keras's TensorFlow backend would use cuDNN."""
    masks, call = [], keras.layers.LSTM.call

    def spy(self, sequences, initial_state=None, mask=None, training=False):
        masks.append(mask)
        return call(self, sequences, initial_state, mask, training)

    model = keras_model([Network(2, [4, 3], 2, 0.3)])
    monkeypatch.setattr(keras.layers.LSTM, "call", spy)
    model(np.array([[[1, 2], [PADDING, PADDING]]], np.float32))
    assert masks == [None, None]
