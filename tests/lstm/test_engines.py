"""The fused trainer and the NumPy predictor compute what stock Keras does."""

import keras
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from optuna_whale._data.sequences import Sequences
from optuna_whale.lstm import _fused, _packing, _training
from optuna_whale.lstm._forward import forward
from optuna_whale.lstm._model import PADDING
from optuna_whale.lstm._network import convolutional, stacked
from optuna_whale.lstm._stock import KerasEngine
from optuna_whale.lstm._views import fit_views

CLASS_WEIGHTS = np.array([0.5, 1, 3], np.float32)
FRONT = {"filters": 5, "width": 3, "pooled_steps": 20, "dropout": 0.0}
NETWORKS = {
    "one layer": lambda views: stacked(3, [5], 3, 0.0),
    "three layers": lambda views: stacked(3, [6, 4, 3], 3, 0.0),
    "convolutional, not pooled": lambda views: convolutional(
        FRONT | {"layers": 1, "units_1": 4}, views, 12, 3
    ),
    "convolutional, strided and pooled": lambda views: convolutional(
        FRONT | {"layers": 2, "units_1": 3, "units_2": 4}, views, 300, 3
    ),
}


@pytest.fixture
def data():
    """Unequal lengths, from one step to one case far longer, and a channel that often rests."""
    rng, lengths = np.random.default_rng(0), [1, 2, 400, *range(5, 47, 2)]
    X = [rng.normal(size=(n, 3)) * [1, 1, i % 2] + i % 3 for i, n in enumerate(lengths)]
    return Sequences.of_cases([x.astype(np.float32) for x in X], np.arange(len(X)) % 3)


@pytest.mark.parametrize(("name", "shards"), [*((name, 1) for name in NETWORKS), ("one layer", 2)])
def test_all_three_forms_train_and_predict_as_keras_does(data, name, shards, monkeypatch):
    monkeypatch.setattr(_fused, "_shard_count", lambda: shards)
    network = NETWORKS[name](fit_views(data))
    first = network.first_weights(np.random.default_rng(0))
    fused, stock = (kind(network, first, 0, 0.3, 0.5) for kind in (_fused.FusedEngine, KerasEngine))
    for engine in (fused, stock):
        for rows, rate in ((slice(0, 13), 0.01), (slice(13, 24), 0.02), (slice(3, 24), 0.005)):
            engine.train(data[rows], np.diag(CLASS_WEIGHTS)[data[rows].labels], rate)
    ours, theirs = fused.weights(), stock.weights()
    for weight in network.shapes:
        assert ours[weight] == pytest.approx(theirs[weight], abs=2e-4), weight
        assert np.abs(ours[weight] - first[weight]).max() > 0.005, weight
    expected = stock.logits(data)
    assert forward(network, theirs, data) == pytest.approx(expected, abs=1e-4)
    for alone in (stock.logits(data[3:4]), forward(network, theirs, data[3:4])):
        assert alone == pytest.approx(expected[3:4], abs=1e-4)


def test_stock_layers_qualify_for_cudnn_and_get_no_mask(data, monkeypatch):
    """With a mask, only Keras's TensorFlow backend would use cuDNN."""
    network = NETWORKS["convolutional, not pooled"](fit_views(data))
    engine = KerasEngine(network, network.first_weights(np.random.default_rng(0)), 0, 0, None)
    masks, call = [], keras.layers.LSTM.call

    def spy(self, sequences, initial_state=None, mask=None, training=False):
        config = self.get_config()
        assert (config["activation"], config["recurrent_activation"]) == ("tanh", "sigmoid")
        assert (config["recurrent_dropout"], config["unroll"], config["use_bias"]) == (0, 0, 1)
        masks.append(mask)
        return call(self, sequences, initial_state, mask, training)

    monkeypatch.setattr(keras.layers.LSTM, "call", spy)
    engine._model(data[:2].padded(PADDING))
    assert masks == [None, None]


def test_auto_takes_a_gpu_only_for_large_batches(monkeypatch):
    monkeypatch.setattr(_training, "_has_gpu", lambda: True)
    operations = stacked(6, [128, 64], 7, 0.2).operations
    assert _training.engine_class("auto", 32 * operations(20)) is _fused.FusedEngine
    assert _training.engine_class("auto", 32 * operations(200)) is KerasEngine


@given(st.lists(st.integers(1, 300), min_size=1, max_size=40), st.integers(1, 500))
def test_batches_of_like_length_cover_all_cases_within_their_size(lengths, most):
    lengths = np.sort(lengths)
    runs = [lengths[run] for run in _packing.like_lengths(lengths, most)]
    assert np.array_equal(np.concatenate(runs), lengths)
    assert all(len(run) == 1 or len(run) * run.max() <= most for run in runs)
