"""The saved model, and its answers without TensorFlow."""

import json
import subprocess
import sys
from pathlib import Path

import keras
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from optuna_whale._data.recordings import Form
from optuna_whale._data.scaling import Scaler
from optuna_whale._data.sequences import Sequences
from optuna_whale._data.settings import RecordingSettings
from optuna_whale._search.files import replace_files
from optuna_whale.lstm._forward import forward
from optuna_whale.lstm._fused import FusedEngine
from optuna_whale.lstm._model import Classifier
from optuna_whale.lstm._network import PADDING, Network


def random_weights(network, rng):
    return [rng.normal(size=shape).astype(np.float32) for shape in network.shapes]


@given(
    units=st.lists(st.integers(1, 6), min_size=1, max_size=3),
    channels=st.integers(1, 3),
    count=st.sampled_from([1, 7, 512, 513]),
    seed=st.integers(0, 1000),
)
def test_numpy_answers_as_the_training_engine_does(units, channels, count, seed):
    rng, network = np.random.default_rng(seed), Network(channels, units, 3, 0.3)
    cases = Sequences.of_cases([rng.normal(size=(n, channels)) for n in rng.integers(1, 9, count)])
    weights = random_weights(network, rng)
    expected = FusedEngine(network, weights, 0).predict(cases)
    assert np.allclose(forward(weights, cases), expected, atol=1e-4)


def test_the_order_of_the_cases_does_not_change_even_the_rounding():
    rng = np.random.default_rng(0)
    weights, X = random_weights(Network(2, [16], 3, 0.3), rng), rng.normal(size=(77, 5, 2))
    order = rng.permutation(len(X))
    shuffled = forward(weights, Sequences.of_cases(X[order]))
    assert np.array_equal(shuffled, forward(weights, Sequences.of_cases(X))[order])


@pytest.fixture
def saved(tmp_path):
    """Networks of unlike depth, whose layers Keras stores interleaved."""
    rng = np.random.default_rng(0)
    networks = [Network(2, units, 3, 0.1) for units in ([3], [3, 3, 3], [3, 3])]
    weights = [random_weights(network, rng) for network in networks]
    model = Classifier(
        networks, weights, Scaler([0, 0], [1, 1]), np.arange(3), RecordingSettings(), Form()
    )
    replace_files(tmp_path, model.writers(model.keras_file()))
    return model


def test_an_ensemble_comes_back_whole_with_keras_and_without(saved, cases, tmp_path):
    data = Sequences.of_cases(cases[0])
    expected = saved.probabilities(data)
    assert np.array_equal(Classifier.load(tmp_path).probabilities(data), expected)
    stock = keras.saving.load_model(tmp_path / "model.keras")
    assert stock.predict_on_batch(data.padded(PADDING)) == pytest.approx(expected, abs=1e-5)


def test_a_description_of_other_layers_is_refused(saved, tmp_path):
    about = json.loads((tmp_path / "model.json").read_text())
    about["networks"][0]["units"] = [3, 3]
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
