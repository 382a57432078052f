import pickle
import shutil
import warnings

import numpy as np
import optuna
import pandas as pd
import pytest
from sklearn.base import clone

from optuna_whale.elman import (
    ElmanObjective,
    ElmanWeightsObjective,
    WhaleElmanRegressor,
    compare_published,
)
from optuna_whale.elman._scores import scores


def regressor(**options):
    return WhaleElmanRegressor(**{"target": "load", "n_trials": 2, "baseline": False} | options)


def test_it_beats_the_naive_baselines_in_the_targets_units(load):
    model = clone(regressor(baseline=True)).fit(load)
    result = model.result_
    assert result["baselines"].keys() == {"last_value", "seasonal", "ridge", "boosting"}
    assert result["test"]["rmse"] < 0.7 * result["baselines"]["last_value"]["rmse"]
    assert result["test"] == pytest.approx(
        scores(load["load"].to_numpy()[320:], model.predict(load[320:]))
    )
    naive = np.sqrt(np.mean(load["load"].diff()[320:] ** 2))
    assert result["baselines"]["last_value"]["rmse"] == pytest.approx(naive)


def test_a_winning_baseline_is_said_to_win(load):
    load["load"] = load["load"][:24].to_numpy()[np.arange(400) % 24]
    model = regressor(baseline=True, recipe="published", generations=5).fit(load)
    assert model.result_["uncertainty"]["baseline"] == "seasonal"
    assert model.result_["uncertainty"]["advantage"][1] < 0
    assert model.test_forecast_["baseline"].equals(model.test_forecast_["actual"])


@pytest.mark.parametrize("horizon", [0, 1, 5, 30])
def test_changing_future_rows_changes_no_earlier_forecast(load, horizon):
    options = {"horizon": horizon, "quantiles": True, "retrain_every": 30, "ensemble": 1}
    changed = load.copy()
    changed.loc[355:, ["load", "temperature", "wind"]] *= 3
    first, second = (regressor(**options).fit(frame) for frame in (load, changed))
    assert [t.value for t in first.study_.trials] == [t.value for t in second.study_.trials]
    a, b = (m.test_forecast_.drop(columns=["time", "actual"]) for m in (first, second))
    unaffected = 355 - 320 + horizon
    pd.testing.assert_frame_equal(a[:unaffected], b[:unaffected], atol=1e-6, rtol=0)
    assert (a.iloc[unaffected] != b.iloc[unaffected]).all()


def test_a_known_ahead_column_is_used_for_the_forecast_step(load):
    load["event"] = np.random.default_rng(0).choice(["quiet", "match"], 400)
    load["load"] += 150 * (load["event"] == "match")
    blind, told = (regressor(known_ahead=names).fit(load) for names in ((), ["Event"]))
    assert told.result_["test"]["rmse"] < blind.result_["test"]["rmse"] / 3


def test_gaps_are_neither_scored_nor_allowed_to_shift_the_lags(load):
    gappy = load.drop(index=[100, 101, 330]).assign(
        load=lambda f: f["load"].mask(f.index == 340, -200)
    )
    model = regressor(missing=["-200"], baseline=True).fit(gappy)
    test = model.test_forecast_.set_index("time")
    assert test.index[test["actual"].isna()].tolist() == load["time"][[330, 340]].tolist()
    seasonal = (
        test["actual"]
        - load.set_index("time")["load"]
        .drop(load["time"][[330, 340]])
        .asfreq("h")
        .ffill()
        .shift(24)
    ).dropna()
    assert model.result_["baselines"]["seasonal"]["mae"] == pytest.approx(seasonal.abs().mean())


def test_quantiles_never_cross_and_cover_what_they_claim():
    model = regressor(quantiles=True).fit("demo:load")
    assert (np.diff(model.test_forecast_[["q10", "q50", "q90"]]) >= 0).all()
    assert 0.75 <= model.result_["intervals"]["coverage"] <= 0.85


def test_a_single_quantile_is_not_called_an_interval(load):
    remarks = regressor(quantiles=[0.9]).fit(load).result_["remarks"]
    assert any("of test rows lie below the 0.9 quantile" in remark for remark in remarks)


def test_a_saved_model_forecasts_alike_and_past_the_last_row(load, tmp_path):
    model = regressor(out=tmp_path, quantiles=True, horizon=2).fit(load)
    table = WhaleElmanRegressor.load(tmp_path).predict_table(load)
    assert table["time"].iloc[-1] == load["time"].iloc[-1] + pd.Timedelta(hours=2)
    assert table.iloc[-2:, 2:].notna().all(axis=None)
    pd.testing.assert_frame_equal(table[-82:-2].reset_index(drop=True), model.test_forecast_)
    with pytest.raises(ValueError, match="include the rows that came before"):
        WhaleElmanRegressor.load(tmp_path).predict(load[-5:])


def test_arrays_work_and_the_cycle_is_found_without_dates(load):
    X, y = load[["temperature", "wind"]].to_numpy(), load["load"].to_numpy()
    model = regressor(target=None).fit(X, y)
    assert model.model_.spec.season in (23, 24, 25)
    assert model.score(X, y) > 0.9
    assert regressor(target=None, horizon=0).fit(X, y).predict(X[:3]).shape == (3,)


@pytest.mark.parametrize(
    "options",
    [
        {"metric": "mae"},
        {"metric": "mape"},
        {"optimizer": "lm", "polish_rounds": 1, "active_share": 0.5, "space": {"hidden": 2}},
        {"search": "weights", "n_trials": 12, "sampler": "tpe"},
    ],
)
def test_other_ways_to_train_beat_the_last_value(load, options):
    assert regressor(**options).fit(load).result_["test"]["rmse"] < load["load"].diff()[320:].std()


def test_the_objectives_run_under_any_sampler(load):
    options = {"target": "load", "recipe": "published", "generations": 3}
    for kind, count in ((ElmanObjective, 4), (ElmanWeightsObjective, 57)):
        study = optuna.create_study(sampler=optuna.samplers.RandomSampler(0))
        study.optimize(kind(load, **options), 2)
        assert len(study.best_params) == count


def test_the_published_comparison_has_four_models(load):
    found = compare_published(load, target="load", repeats=2, generations=4)
    assert found.table.index.tolist() == ["feed-forward", "Elman", "WOA-Elman", "GSWOA-Elman"]
    assert (found.table["rmse", "std"] > 0).all()
    assert found.swarm_curves["WOA-Elman"].shape == (2, 4)


def test_zeros_do_not_make_the_percentage_error_absurd():
    assert scores(np.array([0, 1e-9, 100, 200]), np.array([5, 5, 110, 180]))[
        "mape"
    ] == pytest.approx(10)
    assert scores(np.zeros(3), np.ones(3))["mape"] is None


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (lambda f: f.assign(load=7), {}, "'load' is constant"),
        (lambda f: f.assign(load=np.nan), {}, "'load' is missing in every row"),
        (lambda f: f.assign(load="high"), {}, "holds text"),
        (lambda f: f[:30], {}, "Too few rows"),
        (lambda f: f, {"target": None}, "--target"),
        (
            lambda f: f.assign(rest=f["load"] - f["wind"]),
            {"horizon": 0},
            "exactly from wind, rest,",
        ),
        (lambda f: f.assign(next=f["load"].shift(-1)), {}, "exactly from next,"),
        (lambda f: f, {"known_ahead": "load"}, "cannot be known ahead"),
        (lambda f: f, {"search": "weights", "space": {"hidden": 100}}, "limit of 2,000"),
    ],
)
def test_bad_data_is_explained(load, change, options, message):
    with pytest.raises(ValueError, match=message):
        regressor(**options).fit(change(load))


def test_a_marker_among_the_test_rows_stops_the_run_too(load):
    load.loc[350:360, "temperature"] = -200
    ElmanObjective(load, target="load", missing=("-200",))
    with pytest.raises(ValueError, match="--missing=-200"):
        regressor().fit(load)


def test_every_warning_is_in_the_result_even_if_the_program_hides_them(load):
    load.loc[50, "load"] = -9999
    with warnings.catch_warnings(action="ignore"):
        (said,) = regressor().fit(load).result_["warnings"]
    assert "-9999 in row 51" in said


def test_the_estimator_shows_no_password():
    assert "postgresql://me:***@db/x" in repr(regressor(storage="postgresql://me:secret@db/x"))


def test_a_fitted_estimator_pickles_and_outlives_its_folder(load, tmp_path):
    model = regressor(out=tmp_path / "run").fit(load)
    stored, trials = pickle.dumps(model), model.study_.trials
    shutil.rmtree(tmp_path / "run")
    copy = pickle.loads(stored)
    assert [t.params for t in copy.study_.trials] == [t.params for t in trials]
    assert np.array_equal(copy.predict(load[320:]), model.predict(load[320:]))
