import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from optuna_whale.elman import _tuning
from optuna_whale.elman._network import Network

contexts = st.sampled_from(["learned", "fixed", "none"])
networks = st.builds(Network, st.integers(1, 4), st.integers(1, 5), contexts)


def draw(network, steps=12, seed=0):
    rng = np.random.default_rng(seed)
    return rng.uniform(-0.8, 0.8, network.size), rng.normal(size=(steps, network.inputs))


def differences(function, vector):
    nudges = 1e-6 * np.eye(len(vector))
    return np.array([(function(vector + d) - function(vector - d)) / 2e-6 for d in nudges])


def test_a_5_8_1_network_has_the_published_sizes():
    assert (Network(5, 8, "fixed").size, Network(5, 8, "learned").size) == (57, 121)


@pytest.mark.parametrize("context", ["learned", "fixed"])
def test_the_forward_pass_is_a_keras_simple_rnn(context):
    import keras

    network = Network(5, 8, context)
    vector, x = draw(network, 30)
    w = network.unpack(vector / 2)
    rnn, dense = keras.layers.SimpleRNN(8, return_sequences=True), keras.layers.Dense(1)
    model = keras.Sequential([keras.Input((None, 5)), rnn, dense])
    model.set_weights([w.W, np.eye(8) if w.U is None else w.U, w.b, w.V, w.c])
    assert network.forward(vector / 2, x) == pytest.approx(np.array(model(x[None]))[0], abs=1e-5)


@given(networks, st.integers(1, 5))
def test_a_pod_gives_each_whales_own_forward_pass(network, whales):
    pod = np.array([draw(network, seed=seed)[0] / 2 for seed in range(whales)])
    x = 30 * draw(network, 300)[1]
    expected = np.hstack([network.forward(whale, x) for whale in pod])
    assert network.forward_pod(pod, x) == pytest.approx(expected, abs=1e-9)


@given(networks)
def test_the_jacobian_matches_finite_differences(network):
    vector, x = draw(network)
    expected = differences(lambda v: network.forward(v, x)[:, 0], vector).T
    assert network.jacobian(vector, x) == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("levels", [None, np.array([0.1, 0.5, 0.9])], ids=["squared", "pinball"])
@pytest.mark.parametrize("context", ["learned", "fixed", "none"])
def test_the_gradient_matches_finite_differences(context, levels):
    network = Network(3, 4, context, 1 if levels is None else 3)
    vector, x = draw(network)
    task = _tuning.Task(x, np.sin(np.arange(12)), np.arange(12) % 3.0, levels)
    found = network.gradient(vector, x[:, None], np.zeros((1, 4)), task.slope(np.arange(12)))[0]
    expected = differences(lambda v: task.losses(network.forward(v, x)).sum(), vector)
    assert found == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("optimizer", ["lm", "adam"])
def test_fine_tuning_learns_a_target_that_needs_the_context(optimizer):
    network = Network(1, 4, "learned")
    vector, x = draw(network, 300)
    task = _tuning.Task(x, np.roll(x[:, 0], 1) / 2, np.ones(300))
    tuned = _tuning.after_rounds(
        _tuning.rounds(optimizer, network, vector / 4, task, 0, 0), vector, 40
    )
    assert task.losses(network.forward(tuned, x))[0] < 0.01


def test_tuning_stops_on_validation_and_keeps_the_best():
    verdicts = iter([5, 4, 3] + [3.5] * 100)
    best, curve = _tuning.until_stale(iter(range(1, 100)), 0, lambda _: next(verdicts))
    assert (best, curve, len(list(verdicts))) == (2, [5, 4, 3], 100 - _tuning.STOP_AFTER)
