"""One model forecasts every lead from one origin, and is refitted without a search."""

import shutil
from pathlib import Path

import numpy as np
import optuna
import pandas as pd
import pytest
from holidays import country_holidays
from hypothesis import given, settings
from hypothesis import strategies as st

from optuna_whale._data import demos
from optuna_whale.elman import ElmanObjective, WhaleElmanRegressor
from optuna_whale.elman._problem import Problem
from optuna_whale.elman._profile_features import ProfileFeatures, input_groups
from optuna_whale.elman._timeline import Stack

LOAD = demos.load()[["time", "load", "temperature"]]
QUICK = {"target": "load", "n_trials": 1, "baseline": False}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("run")


@pytest.fixture(scope="module")
def model(folder):
    return WhaleElmanRegressor(**QUICK | {"baseline": True}, horizon=26, out=folder).fit(LOAD)


def test_a_forecast_has_the_coming_steps_alone_with_their_leads_and_quantiles(model):
    table = model.forecast(LOAD[:900])
    assert table.columns.tolist() == ["time", "lead", "forecast", "q10", "q50", "q90"]
    assert table["time"].tolist() == LOAD["time"][900:926].tolist()
    assert table["lead"].tolist() == list(range(1, 27))
    assert table["forecast"].to_numpy() == pytest.approx(LOAD["load"][900:926], rel=0.15)
    assert (table["q90"] - table["q10"]).iloc[[0, 11]].is_monotonic_increasing


def test_the_next_step_follows_the_latest_readings(model):
    risen = LOAD.assign(load=LOAD["load"] * np.where(LOAD.index >= 977, 1.3, 1))
    before, after = (model.forecast(frame)["forecast"][0] for frame in (LOAD, risen))
    assert after / before > 1.15


@settings(max_examples=4)
@given(st.integers(810, 970))
def test_a_forecast_is_the_one_that_the_test_scored_and_so_knew_no_later_row(model, end):
    table = model.forecast(LOAD[:end])
    tested = model.test_forecast_.set_index("time")["forecast"]
    assert table["forecast"].iloc[-1] == pytest.approx(tested[table["time"].iloc[-1]], rel=1e-5)


@pytest.mark.parametrize("many", [None, "meter"])
def test_no_feature_of_any_lead_knows_a_step_after_its_origin(many):
    options = {"target": "load", "horizon": 50, "holidays": "US", "series": many}
    frame = LOAD.drop(index=[700, 890]).assign(meter="a")
    changed = frame.copy()
    changed.loc[901:, ["load", "temperature"]] += 50
    problems = [Problem.of_options(each, None, options, 0) for each in (frame, changed)]
    spec, stacks = problems[0].spec, [Stack(problem.panel.series) for problem in problems]
    inputs = [group for name in spec.input_names for group in input_groups(spec, name)]
    first, second = (ProfileFeatures(spec, stack, 1, [10], inputs) for stack in stacks)

    def values(features, step, lead):
        rows = features.linear(step, lead)
        return np.hstack([rows.x[0], *rows[1:], features.shared(step, lead, rows, np.zeros(1))[0]])

    for lead in spec.leads:
        step = np.array([900 + lead])
        assert values(first, step, lead) == pytest.approx(values(second, step, lead), abs=1e-5)
        assert not np.allclose(values(first, step + 1, lead), values(second, step + 1, lead))


def test_rows_past_the_last_target_are_predicted_at_the_shortest_lead(model):
    coming = LOAD.assign(load=LOAD["load"].mask(LOAD.index >= 990))
    expected = model.forecast(LOAD[:990])["forecast"][:10]
    assert model.predict(coming)[990:] == pytest.approx(expected, rel=1e-5)


def test_the_result_has_error_and_coverage_by_lead_for_the_baselines_too(model):
    result, load = model.result_, LOAD["load"]
    by_lead = result["by_lead"]
    assert by_lead["test"]["rmse"][-1] == pytest.approx(result["test"]["rmse"])
    assert by_lead["test"]["rmse"][0] < 0.6 * by_lead["test"]["rmse"][-1]
    naive = [np.sqrt(np.mean(load.diff(lead)[800:] ** 2)) for lead in by_lead["leads"]]
    assert by_lead["baselines"]["last_value"]["rmse"] == pytest.approx(naive)
    assert result["all_leads"]["baselines"]["last_value"]["rmse"] ** 2 == pytest.approx(
        np.mean(np.square(naive))
    )
    assert all(len(scores["coverage"]) == 26 for scores in by_lead["baselines"].values())
    assert 0.7 < result["all_leads"]["test"]["coverage"] < 0.9
    assert (result["trained_until"], result["ahead"]) == ("2024-05-03", "26 hours")


def test_a_gap_skips_steps():
    model = WhaleElmanRegressor(**QUICK, horizon=24, gap=14).fit(LOAD[:500])
    table = model.forecast(LOAD[LOAD["time"] <= "2024-04-25 09:00"])
    assert table["time"].tolist() == list(pd.date_range("2024-04-26", periods=24, freq="h"))
    assert table["lead"].tolist() == model.result_["by_lead"]["leads"] == list(range(15, 39))


def test_the_published_recipe_forecasts_too_and_horizon_0_says_why_not():
    options = {"recipe": "published", "generations": 2, "horizon": 3}
    table = WhaleElmanRegressor(**QUICK, **options).fit(LOAD[:300]).forecast(LOAD[:300])
    assert table.notna().all(axis=None)
    assert table["lead"].tolist() == [1, 2, 3]
    with pytest.raises(ValueError, match="use predict"):
        WhaleElmanRegressor(**QUICK, horizon=0).fit(LOAD[:300]).forecast(LOAD[:300])


def test_a_refit_of_the_same_rows_is_the_same_model_and_of_more_rows_a_later_one(
    model, folder, tmp_path
):
    again = WhaleElmanRegressor.load(folder).refit(LOAD[:775])
    pd.testing.assert_frame_equal(again.forecast(LOAD), model.forecast(LOAD))
    later = again.refit(LOAD, out=tmp_path).forecast(LOAD)
    stored = WhaleElmanRegressor.load(tmp_path)
    pd.testing.assert_frame_equal(stored.forecast(LOAD), later)
    assert stored.model_.last_day == "2024-05-12"
    assert not np.allclose(later["forecast"], model.forecast(LOAD)["forecast"])


def test_a_refit_keeps_out_of_the_runs_folder_and_needs_enough_rows(model, folder):
    with pytest.raises(ValueError, match="holds another run"):
        WhaleElmanRegressor.load(folder).refit(LOAD, out=folder)
    with pytest.raises(ValueError, match="give it all rows"):
        WhaleElmanRegressor.load(folder).refit(LOAD[-60:])


def test_a_model_of_format_1_forecasts_and_says_how_to_refit_it(tmp_path):
    run = shutil.copytree(Path(__file__).parents[1] / "cli/format_1/elman", tmp_path / "run")
    model, then = WhaleElmanRegressor.load(run), pd.read_csv(run / "predictions.csv")
    assert model.forecast(run / "data.csv")["forecast"][0] == pytest.approx(
        then["forecast"].iloc[-1]
    )
    with pytest.raises(ValueError, match="command once more"):
        model.refit(run / "data.csv")


def test_a_countrys_holidays_are_forecast_like_days_off():
    days = pd.date_range("2021-01-01", "2024-05-31")
    off = (days.day_of_week >= 5) | days.isin(
        pd.to_datetime(list(country_holidays("DE", years=range(2021, 2025))))
    )
    noise = np.random.default_rng(0).normal(0, 2, len(days))
    frame = pd.DataFrame({"day": days, "load": 100 - 50 * off + noise})
    blind, told = (
        WhaleElmanRegressor(**QUICK, horizon=2, holidays=place).fit(frame) for place in (None, "de")
    )
    assert told.result_["test"]["rmse"] < 0.6 * blind.result_["test"]["rmse"]
    eve = frame[frame["day"] <= "2024-05-08"]
    assert told.forecast(eve)["forecast"].tolist() == pytest.approx([50, 100], abs=12)


@pytest.mark.parametrize(
    ("frame", "options", "message"),
    [
        (LOAD, {"holidays": "Narnia"}, "a country's code"),
        (LOAD, {"holidays": "AU-XYZ"}, "one of its regions: .*VIC"),
        (LOAD.drop(columns="time"), {"holidays": "DE"}, "needs dates"),
        (LOAD, {"horizon": 0, "gap": 2}, "gap must be 0"),
        (LOAD, {"season": 400}, "season of 400 steps needs 1,201"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_option_that_cannot_be_used_is_refused(frame, options, message):
    with pytest.raises(ValueError, match=message):
        WhaleElmanRegressor(**QUICK, **options).fit(frame)


def test_a_trial_reports_as_it_trains_and_can_be_pruned():
    study = optuna.create_study(pruner=optuna.pruners.ThresholdPruner(upper=0, n_warmup_steps=3))
    study.optimize(ElmanObjective(LOAD[:400], target="load", horizon=4), 1)
    (trial,) = study.trials
    assert (trial.state.name, list(trial.intermediate_values)) == ("PRUNED", [0, 3])
