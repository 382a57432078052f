"""The saved model, and its answers without TensorFlow."""

import json
import subprocess
import sys
from pathlib import Path

import keras
import numpy as np
import pytest

from optuna_whale._data.recordings import Form
from optuna_whale._data.sequences import Sequences
from optuna_whale._data.settings import RecordingSettings
from optuna_whale._search.files import replace_files
from optuna_whale.lstm import _kernel_path
from optuna_whale.lstm._calibration import Blend
from optuna_whale.lstm._model import PADDING, Classifier, Tuned
from optuna_whale.lstm._network import Trained, convolutional, stacked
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
