"""The saved model, and its answers without TensorFlow."""

import json
import subprocess
import sys
from pathlib import Path

import keras
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.lib.stride_tricks import sliding_window_view
from threadpoolctl import threadpool_limits

from optuna_whale._data.recordings import Form
from optuna_whale._data.sequences import Sequences
from optuna_whale._data.settings import RecordingSettings
from optuna_whale._model.threads import map_in_threads
from optuna_whale._search.files import replace_files
from optuna_whale.lstm import _kernel_path
from optuna_whale.lstm._calibration import Blend
from optuna_whale.lstm._forward import forward
from optuna_whale.lstm._layers import Head, PositiveShares
from optuna_whale.lstm._model import PADDING, Classifier, Tuned
from optuna_whale.lstm._network import Network, Trained, convolutional, stacked
from optuna_whale.lstm._settings import LSTMSettings
from optuna_whale.lstm._training import TrainingSet

FRONT = {"filters": 4, "width": 4, "pooled_steps": 2, "dropout": 0.1, "layers": 1, "units_1": 3}


@pytest.fixture
def data(cases):
    return Sequences.of_cases([*cases[0], np.ones((1, 2)), np.ones((70, 2))], np.arange(62) % 3)


@pytest.fixture
def model(data, monkeypatch):
    """Networks of unlike layers, which Keras stores interleaved, and a strided kernel path."""
    monkeypatch.setattr(_kernel_path, "_MOST_POSITIONS", 20)
    monkeypatch.setattr(_kernel_path, "_BANKS", 4)
    rng, training = np.random.default_rng(0), TrainingSet.of(data, 3, LSTMSettings())
    vars(training)["steps"] = 30
    networks = [stacked(2, [3, 3, 3], 3, 0.1), convolutional(FRONT, training.views, 6, 3)]
    return Classifier(
        [Trained(network, network.first_weights(rng)) for network in networks],
        _kernel_path.KernelPath(training, 0).fitted(),
        Tuned("default", {}, [FRONT], len(data), Blend(1.5, 2.0)),
        training.scaler,
        np.arange(3),
        RecordingSettings(),
        Form(),
    )


@pytest.fixture
def saved(model, tmp_path):
    replace_files(tmp_path, model.writers(model.keras_file()))
    return model


def test_the_order_of_the_cases_does_not_change_even_the_rounding(model, data):
    order = np.random.default_rng(0).permutation(len(data))
    assert np.array_equal(model.probabilities(data[order]), model.probabilities(data)[order])


@settings(max_examples=25, derandomize=True, deadline=None)
@given(st.lists(st.integers(1, 600), min_size=1, max_size=4), st.integers(1, 40), st.integers(1, 3))
def test_a_bank_gives_each_filters_share_of_positive_steps(lengths, dilation, stride):
    rng, bank = np.random.default_rng(0), PositiveShares("bank", [1], 3, dilation, stride)
    cases = [rng.integers(-9, 9, (n, 2)).astype(np.float32) for n in lengths]
    kernel, bias = rng.integers(-3, 3, (9, 1, 3)).astype(np.float32), np.float32([-0.5, 9.5, 999])
    weights = dict(zip(bank.shapes, (kernel, bias), strict=True))
    found = forward(Network(2, [bank, Head()]), weights, Sequences.of_cases(cases))
    for case, shares in zip(cases, found, strict=True):
        spans = sliding_window_view(np.pad(case[:, 1], 4 * dilation), 8 * dilation + 1)
        outputs = spans[::stride, ::dilation] @ kernel[:, 0] + bias
        assert shares == pytest.approx((outputs > 0).mean(axis=0))


def test_threads_change_no_answer_and_keep_the_callers_errstate(model, data):
    many, found = data[np.tile(np.arange(len(data)), 80)], []
    for threads in (1, 3):
        with threadpool_limits(threads):
            found.append(model.probabilities(many))
            with np.errstate(divide="raise"), pytest.raises(FloatingPointError):
                map_in_threads(np.log, np.zeros(4))
    assert np.array_equal(*found)


def test_an_ensemble_comes_back_whole_with_keras_and_without(saved, data, tmp_path):
    expected = saved.probabilities(data)
    assert np.array_equal(Classifier.load(tmp_path).probabilities(data), expected)
    stock = keras.saving.load_model(tmp_path / "model.keras")
    found = stock.predict_on_batch(data.scaled(saved.scaler).padded(PADDING))
    assert found == pytest.approx(expected, abs=1e-5)


def test_a_description_of_other_layers_is_refused(saved, tmp_path):
    about = json.loads((tmp_path / "model.json").read_text())
    about["networks"][0]["layers"][0]["units"] = 4
    (tmp_path / "model.json").write_text(json.dumps(about))
    with pytest.raises(ValueError, match="does not hold the weights"):
        Classifier.load(tmp_path)


def test_predicting_loads_no_tensorflow():
    script = """
import sys
from optuna_whale.lstm import WhaleLSTMClassifier
assert len(WhaleLSTMClassifier.load(".").predict("data.csv"))
assert not sys.modules.keys() & {"tensorflow", "keras"}
"""
    run = Path(__file__).parents[1] / "cli/format_1/lstm"
    subprocess.run([sys.executable, "-c", script], cwd=run, check=True)
