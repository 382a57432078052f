"""Both estimators keep scikit-learn's contract."""

import numpy as np
import optuna
import pandas as pd
import pytest
from sklearn.metrics import r2_score
from sklearn.model_selection import TimeSeriesSplit, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from optuna_whale._data import demos
from optuna_whale.elman import ElmanObjective, WhaleElmanRegressor, _problem
from optuna_whale.lstm import LSTMObjective, WhaleLSTMClassifier

QUICK = {"n_trials": 1, "baseline": False, "test_size": 0}
TINY_LSTM = {"layers": 1, "units_1": 8, "epochs": 15, "learning_rate": 0.05, "batch_size": 16}
ONE_NETWORK = {"folds": 1, "ensemble": 1}
CANNOT_APPLY = {
    WhaleElmanRegressor: {
        "check_methods_sample_order_invariance": "rows are time steps, and the network remembers",
        "check_methods_subset_invariance": "rows are time steps, and the network remembers",
        "check_estimators_empty_data_messages": "a target alone, without features, can be forecast",
        "check_fit1d": "a vector is a series of one column",
        "check_fit2d_predict1d": "a vector is a series of one column",
        "check_fit2d_1sample": "the refusal counts the rows of a series, in other words",
    },
    WhaleLSTMClassifier: {},
}


@pytest.mark.filterwarnings("ignore::UserWarning")
@parametrize_with_checks(
    # At horizon 0 a forecast needs no earlier target, as the checks assume.
    [
        WhaleElmanRegressor(horizon=0, **QUICK),
        WhaleLSTMClassifier(space=TINY_LSTM, **QUICK, **ONE_NETWORK),
    ],
    expected_failed_checks=lambda estimator: CANNOT_APPLY[type(estimator)],
)
def test_estimator_checks(estimator, check, monkeypatch):
    # Most checks have fewer rows than a forecast is allowed to rest on.
    monkeypatch.setattr(_problem, "FEWEST_TAUGHT", 4)
    monkeypatch.setattr(_problem, "_FEWEST_JUDGED", 1)
    check(estimator)


LOAD = demos.load()
FORMS = {"dated": LOAD[["time", "wind"]], "undated": LOAD[["wind"]].to_numpy()}


@pytest.mark.parametrize("form", FORMS)
def test_the_fitted_rows_can_be_predicted_without_their_target(form):
    X, y = FORMS[form], LOAD["load"]
    model = WhaleElmanRegressor(**QUICK).fit(X[:900], y[:900])
    assert np.array_equal(model.predict(X[:900]), model.predict(X[:900], y[:900]), equal_nan=True)
    assert model.n_features_in_ == X.shape[1]
    with pytest.raises(ValueError, match="these rows lack it"):
        model.predict(X[900:])


@pytest.mark.parametrize("gap", [0, 7])
@pytest.mark.parametrize("form", FORMS)
def test_a_fold_is_forecast_as_within_the_whole_series_once_it_has_its_own_history(form, gap):
    # A forecast remembers 42 cycles, and so a fold must be longer than that.
    long = pd.concat([LOAD[:840]] * 5, ignore_index=True)
    long["time"] = pd.date_range("2024-04-01", periods=len(long), freq="h")
    y = long["load"] + np.random.default_rng(0).normal(0, 5, len(long))
    X = long[["time", "wind"]] if form == "dated" else long[["wind"]].to_numpy()
    folds = TimeSeriesSplit(2, test_size=1250, gap=gap)
    model, expected = WhaleElmanRegressor(horizon=6, **QUICK), []
    for train, test in folds.split(X):
        fold = slice(test[0], test[-1] + 1)
        forecast = model.fit(X[: len(train)], y[train]).predict(X[fold], y[fold])
        assert forecast[-30:] == pytest.approx(model.predict(X, y)[fold][-30:])
        expected.append(r2_score(y[fold][np.isfinite(forecast)], forecast[np.isfinite(forecast)]))
    assert cross_val_score(model, X, y, cv=folds, error_score="raise") == pytest.approx(expected)


@pytest.mark.parametrize("output", ["pandas", "default"])
def test_a_pipeline_that_scales_the_target_among_the_features_predicts_what_it_scores(output):
    X, y = LOAD[["load", "wind"]], LOAD["load"]
    pipeline = make_pipeline(
        StandardScaler().set_output(transform=output), WhaleElmanRegressor(**QUICK)
    )
    forecast = pipeline.fit(X[:700], y[:700]).predict(X[700:])
    known = ~np.isnan(forecast)
    assert r2_score(y[700:][known], forecast[known]) == pytest.approx(
        pipeline.score(X[700:], y[700:])
    )
    assert pipeline.score(X[700:], y[700:]) > 0.95


def test_a_feature_that_only_shares_the_targets_name_is_kept():
    X = LOAD[["temperature", "wind"]].set_axis(["x", "y"], axis=1)
    model = WhaleElmanRegressor(horizon=0, **QUICK).fit(X, 50 * X["y"].to_numpy() ** 2)
    assert model.model_.reading.features == ("x", "y")
    assert r2_score(50 * X["y"] ** 2, model.predict(X)) > 0.9


def test_an_objective_refuses_a_study_of_the_other_direction(cases):
    for objective, wrong in (
        (LSTMObjective(*cases), "minimize"),
        (ElmanObjective("demo:load"), "maximize"),
    ):
        with pytest.raises(ValueError, match=f"needs a study with directions.*got .'{wrong}'"):
            optuna.create_study(direction=wrong).optimize(objective, 1)


def test_a_trial_that_the_user_added_is_not_refitted(tmp_path):
    model = WhaleElmanRegressor(out=tmp_path, **QUICK).fit("demo:load")
    model.study_.tell(model.study_.ask(), 0.0)
    assert model.fit("demo:load").result_["best_trial"] == 0
