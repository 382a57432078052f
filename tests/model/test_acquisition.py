from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from optuna._hypervolume import compute_hypervolume
from scipy import stats

from optuna_whale._model.acquisition import Acquisition
from optuna_whale._model.grid import Axis, Grid
from optuna_whale._model.hypervolume import HypervolumeGain
from optuna_whale._model.improvement import log_expected_improvement
from optuna_whale._model.local_subset import LocalSubset
from optuna_whale._model.observations import Observations

GRID, LINE = Grid([Axis(0, 1)]), np.linspace(0, 1, 201)[:, None]
X = np.array([0, 0.1, 0.2, 0.42, 0.5, 0.6, 0.7, 0.8, 0.9, 1])[:, None]
BOWL = Observations.of_losses(X, (X[:, 0] - 0.3) ** 2)


def scores(observations, pending=LINE[:0], forecast=np.nan):
    subset = LocalSubset(observations, len(observations))
    forecast = np.full((len(pending), 2), forecast)
    return Acquisition(np.random.default_rng(0), GRID, subset, pending, forecast)(LINE)


def best(observations):
    return LINE[scores(observations).argmax(), 0]


@given(st.floats(-5, 5), st.floats(0.1, 3))
def test_expected_improvement_is_the_closed_form(mean, deviation):
    z = -mean / deviation
    expected = deviation * (stats.norm.pdf(z) + z * stats.norm.cdf(z))
    found = np.exp(log_expected_improvement(np.array([mean]), np.array([deviation]), 0))
    assert found[0] == pytest.approx(expected, rel=1e-6, abs=1e-12)


def test_expected_improvement_still_ranks_where_it_would_underflow():
    found = log_expected_improvement(np.array([-90.0, -30, 0, 40, 400, 4000]), np.ones(6), 0)
    assert np.isfinite(found).all()
    assert (np.diff(found) < 0).all()


def test_the_gap_around_the_optimum_is_chosen_unless_it_is_infeasible_or_fails():
    assert best(BOWL) == pytest.approx(0.3, abs=0.05)
    assert 0.54 < best(replace(BOWL, constraints=0.55 - X)) < 0.6
    assert (
        best(Observations.of_losses(X, np.where(X[:, 0] < 0.45, np.nan, BOWL.losses[:, 0]))) > 0.46
    )


def test_a_running_trial_takes_the_promise_from_its_neighbourhood():
    alone = scores(BOWL)
    near = np.abs(LINE[:, 0] - best(BOWL)) <= 0.021
    assert (scores(BOWL, LINE[[alone.argmax()]])[near] < alone[near] - 5).all()


@pytest.mark.parametrize("objectives", [2, 3])
def test_the_hypervolume_gain_ranks_points_as_the_exact_one_does(objectives):
    rng = np.random.default_rng(0)
    front = np.abs(rng.normal(size=(8, objectives)))
    front /= np.linalg.norm(front, axis=1, keepdims=True)
    gain, points = HypervolumeGain(rng, front), rng.random((60, objectives))
    volumes = [compute_hypervolume(np.vstack([front, p]), gain._reference) for p in points]
    exact, found = volumes - compute_hypervolume(front, gain._reference), gain(points)
    assert stats.spearmanr(found[exact > 1e-9], exact[exact > 1e-9]).statistic > 0.9
    assert found[exact <= 1e-9].max() < np.median(found[exact > 1e-9])


def test_a_running_trial_whose_curve_is_good_draws_the_next_one_to_its_side():
    sparse, running = BOWL[[0, 1, 2, 3, 9]], LINE[[150]]
    good, bad = (scores(sparse, running, forecast)[130] for forecast in (0.001, 0.5))
    assert good > bad + 1
