"""A bad model is never the default result."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.ensemble import ExtraTreesRegressor

from optuna_whale._data.wild_cells import wild_cells
from optuna_whale.elman import WhaleElmanRegressor, _forest
from optuna_whale.elman._problem import Problem
from optuna_whale.elman._tuning import Task

STEPS = np.arange(800)
WAVE = 100 + 20 * np.sin(2 * np.pi * STEPS / 24) + np.random.default_rng(0).normal(0, 2, 800)


def fitted(y, columns=(), **options):
    frame = pd.DataFrame({"time": pd.date_range("2024", periods=len(y), freq="h"), "y": y})
    options = {"target": "y", "n_trials": 1, "baseline": False} | options
    return WhaleElmanRegressor(**options).fit(frame.join(pd.DataFrame(columns).add_prefix("c")))


def rmse(model):
    return model.result_["test"]["rmse"]


def test_wandering_columns_do_no_harm_and_a_real_one_is_found_among_them():
    rng = np.random.default_rng(1)
    columns = rng.normal(size=(800, 30)).cumsum(axis=0)
    y = WAVE + rng.normal(0, 0.5, 800).cumsum()
    assert rmse(fitted(y, columns, gap=11)) < 1.05 * rmse(fitted(y, gap=11))
    columns[:, 7] = rng.normal(size=800)
    model = fitted(y + 8 * np.roll(columns[:, 7], 12), columns, gap=11)
    assert {name for name, _ in model.model_.pipeline.choices.inputs} == {"c7"}
    assert "did not help out of sample, and are not used: c0, c1" in model.result_["remarks"][-2]


def test_a_few_weeks_of_a_wandering_level_are_forecast_about_as_well_as_by_the_last_cycle():
    rng, steps = np.random.default_rng(0), np.arange(96 * 24)
    y = 900 + 100 * np.sin(2 * np.pi * steps / 96) + rng.normal(0, 2, len(steps)).cumsum()
    simple = np.sqrt(np.mean(pd.Series(y).diff(96)[1843:] ** 2))
    assert rmse(fitted(y, season=96, gap=95)) < 1.1 * simple


def test_a_column_is_not_followed_far_outside_its_training_range():
    column = np.random.default_rng(1).normal(size=800)
    y = WAVE + 5 * column
    column[700:] += 1000
    forecast = fitted(y, column, known_ahead="c0").test_forecast_["forecast"]
    assert (forecast - y[640:]).abs().max() < 60


def test_of_two_thousand_columns_the_likeliest_are_kept():
    columns = np.random.default_rng(1).normal(size=(400, 2000))
    model = fitted(WAVE[:400] + 8 * np.roll(columns[:, 1234], 1), columns)
    assert len(model.model_.reading.features) == 48
    assert rmse(model) < 4


def test_the_forecast_follows_a_break_that_training_never_saw():
    model = fitted(WAVE + 200 * (STEPS >= 680))
    late = model.test_forecast_[-100:]
    assert (late["forecast"] - late["actual"]).abs().mean() < 10


def test_nights_of_zeros_do_not_make_the_morning_zero():
    y = (WAVE - 100).clip(0) * (STEPS % 24 < 12)
    test = fitted(y, gap=5).test_forecast_
    assert test["forecast"][test["actual"] > 12].min() > 6


@pytest.mark.parametrize("customers", [np.ones(1200), np.random.default_rng(0).poisson(50, 1200)])
def test_a_closed_weekend_is_not_taken_for_a_break(customers):
    hours = np.arange(1200)
    usual = customers.mean() * ((hours % 24 - 8) % 24 < 10) * (hours // 24 % 7 < 5)
    forecast = fitted(customers * (usual > 0), gap=23).test_forecast_["forecast"]
    assert (forecast - usual[960:]).abs().max() < 0.3 * usual.max()


@pytest.mark.parametrize("seed", range(3))
def test_rare_sales_are_forecast_by_their_mean_and_not_by_zero(seed):
    rng = np.random.default_rng(seed)
    y = (1 + rng.poisson(3, 1500)) * (rng.random(1500) < 0.08)
    assert fitted(y, horizon=3).test_forecast_["forecast"].mean() == pytest.approx(0.32, rel=0.4)


@pytest.mark.parametrize(
    ("step", "span"), [("W", "2 weeks"), ("QS", "2 quarters"), ("YS", "2 years")]
)
def test_the_lead_is_named_in_the_series_own_steps(step, span):
    frame = pd.DataFrame({"time": pd.date_range("1900", periods=120, freq=step), "y": WAVE[:120]})
    model = WhaleElmanRegressor(target="y", horizon=2, n_trials=1, baseline=False).fit(frame)
    assert model.result_["ahead"] == span


@pytest.mark.parametrize(("row", "value"), [(200, 1000), (600, 0), (750, 300)])
def test_one_wild_cell_is_named_and_changes_little(row, value):
    y = np.where(row == STEPS, value, WAVE)
    with pytest.warns(UserWarning, match=f"{value} in row {row + 1}"):
        assert rmse(fitted(y)) < 1.05 * rmse(fitted(WAVE))


def test_a_wild_cell_that_is_said_to_be_real_is_kept():
    model = fitted(np.where(STEPS == 750, 300, WAVE), not_missing="300")
    assert model.test_forecast_["actual"].max() == 300


def test_recurring_spikes_and_lasting_jumps_are_not_wild():
    assert not len(wild_cells(WAVE + 500 * (STEPS % 100 == 0)))
    assert not len(wild_cells(WAVE + 500 * (STEPS > 400)))
    assert wild_cells(np.append(WAVE, 900)).tolist() == [800]


def season_of(y):
    return Problem.of_options(pd.DataFrame({"y": y}), None, {"target": "y"}, 0).spec.season


@settings(max_examples=25)
@given(st.sampled_from([4, 7, 12, 24, 48]), st.floats(0, 0.4), st.integers(0, 99))
def test_a_cycle_without_dates_is_found_and_not_a_multiple_of_it(period, noise, seed):
    rng, angle = np.random.default_rng(seed), 2 * np.pi * STEPS / period
    y = np.sin(angle) + 0.6 * np.sin(2 * angle + 1) + rng.normal(0, noise, 800)
    assert season_of(y + rng.normal(0, 0.05, 800).cumsum()) == period


@settings(max_examples=15)
@given(st.integers(0, 99))
def test_a_random_walk_has_no_cycle(seed):
    assert season_of(np.random.default_rng(seed).normal(size=500).cumsum()) == 1


def test_without_dates_the_forecast_is_the_same_wherever_the_file_starts():
    frame = pd.DataFrame({"y": WAVE})
    model = WhaleElmanRegressor(target="y", horizon=5, n_trials=1, baseline=False).fit(frame)
    whole, later = (model.forecast(frame[first:])["forecast"] for first in (0, 307))
    assert later.to_numpy() == pytest.approx(whole, rel=1e-6)


def test_the_stored_forest_predicts_as_scikit_learns(monkeypatch):
    made = []
    monkeypatch.setattr(
        _forest,
        "ExtraTreesRegressor",
        lambda *a, **k: made.append(ExtraTreesRegressor(*a, **k)) or made[0],
    )
    x = np.random.default_rng(0).normal(size=(900, 6)).astype(np.float32)
    forest = _forest.Forest.fit(Task(x[:600], x[:600, 0] * x[:600, 1], np.ones(600)), 0)
    assert forest.predict(x[600:]) == pytest.approx(made[0].predict(x[600:]), abs=1e-5)
