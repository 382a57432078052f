import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import approx_fprime
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import Matern

from optuna_whale._model.features import Features
from optuna_whale._model.gaussian_process import (
    GaussianProcess,
    Kernel,
    TrainingSet,
    _negative_log_likelihood,
    fit_kernel,
)
from optuna_whale._model.grid import Axis, Grid

GRID = Grid([Axis(0, 1), Axis(0, 2, 1, categorical=True), Axis(1, 9, 1)])
FEATURES = Features(GRID, np.empty((0, 3)))


def training_set(rng, rows):
    features, effects = FEATURES(GRID.snap(rng.random((rows, 3))))
    return TrainingSet(features, effects, rng.normal(size=rows), 0.1 * rng.integers(0, 2, rows))


@given(st.integers(0, 1000), st.integers(2, 30))
def test_the_gradient_is_that_of_finite_differences(seed, rows):
    rng = np.random.default_rng(seed)
    data, theta = training_set(rng, rows), rng.uniform(-2, 1, 6)

    def objective(at):
        return _negative_log_likelihood(at, data, FEATURES.owners, data.effects @ data.effects.T)

    numeric = approx_fprime(theta, lambda at: objective(at)[0], 1e-6)
    assert objective(theta)[1] == pytest.approx(numeric, rel=1e-3, abs=1e-4)


@given(st.integers(0, 1000), st.integers(1, 30))
def test_the_posterior_and_the_likelihood_are_scikit_learns(seed, rows):
    rng = np.random.default_rng(seed)
    data, new, theta = training_set(rng, rows), training_set(rng, 5), rng.uniform(-2, 1, 6)
    *scales, signal, additive, noise = np.exp(theta)
    lengths, width = np.array(scales)[FEATURES.owners] ** -0.5, data.features.shape[1]

    class Reference(Matern):
        """Matérn on the features, plus a linear kernel on the main effects."""

        def __call__(self, a, b=None, eval_gradient=False):
            b = a if b is None else b
            smooth = super().__call__(a[:, :width], b[:, :width])
            return signal * smooth + additive * a[:, width:] @ b[:, width:].T

        def diag(self, a):
            return self(a).diagonal()

    reference = GaussianProcessRegressor(
        Reference(lengths, "fixed", nu=2.5), alpha=noise + data.noise_variance, optimizer=None
    ).fit(x := np.hstack([data.features, data.effects]), data.targets)
    ours = GaussianProcess(data, Kernel(np.sqrt(5) / lengths, signal, additive, noise))
    expected = reference.predict(np.hstack([new.features, new.effects]), return_std=True)
    assert np.array(ours.predict(new.features, new.effects)) == pytest.approx(
        np.array(expected), abs=1e-6
    )
    assert ours.denoised == pytest.approx(reference.predict(x), abs=1e-6)
    value = _negative_log_likelihood(theta, data, FEATURES.owners, data.effects @ data.effects.T)[0]
    constant = rows / 2 * np.log(2 * np.pi)
    assert -value - constant == pytest.approx(reference.log_marginal_likelihood_value_, abs=1e-5)


def test_fitting_finds_the_parameter_that_matters():
    features, effects = FEATURES(positions := GRID.snap(np.random.default_rng(0).random((80, 3))))
    data = TrainingSet(features, effects, np.sin(12 * positions[:, 0]), np.zeros(80))
    kernel = fit_kernel(data, FEATURES.owners)
    assert kernel.scales[0] > 5 * kernel.scales[1:].max()
    assert kernel.noise < 0.01
