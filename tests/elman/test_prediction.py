"""New rows are checked as training rows are, and no forecast is made up."""

import numpy as np
import pandas as pd
import pytest

from optuna_whale._data import demos
from optuna_whale.elman import WhaleElmanRegressor

LOAD = demos.load().head(500)[["time", "load", "wind"]]
LOAD["holiday"] = np.where(np.arange(500) // 24 % 5 == 2, "Feast", "None")
LOAD["load"] -= 200 * (LOAD["holiday"] == "Feast")


def fitted(frame, folder, **options):
    options = {"target": "load", "horizon": 6, "known_ahead": "holiday"} | options
    WhaleElmanRegressor(n_trials=2, baseline=False, out=folder, **options).fit(frame)
    return lambda **reading: WhaleElmanRegressor.load(folder, **reading)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return fitted(LOAD, tmp_path_factory.mktemp("run"))


def coming(frame, steps=6):
    return frame.assign(load=frame["load"].mask(frame.index >= len(frame) - steps))


def zoned(frame, zone):
    return frame.assign(time=frame["time"].dt.tz_localize(zone).astype(str))


def test_a_forecast_whose_known_ahead_column_is_not_given_is_empty(model):
    assert model().predict_table(coming(LOAD))["forecast"].notna().all()
    with pytest.warns(UserWarning, match="'holiday' is not given for 4 coming steps"):
        table = model().predict_table(coming(LOAD)[:-4])
    assert table["forecast"].tail(6).isna().tolist() == [False] * 2 + [True] * 4


def test_rows_beyond_the_horizon_are_kept_but_empty(model):
    with pytest.warns(UserWarning, match="3 rows lie.*--horizon 9"):
        table, values = model().predict_table(coming(LOAD, 9)), model().predict(coming(LOAD, 9))
    assert table["time"].iloc[-1] == LOAD["time"].iloc[-1]
    assert np.isnan(values[-9:]).tolist() == [False] * 6 + [True] * 3
    assert np.array_equal(table["forecast"].tail(9), values[-9:], equal_nan=True)


def test_categories_match_in_any_case_and_unseen_ones_are_named(model):
    expected = model().predict(LOAD)
    shouted = LOAD.assign(holiday=LOAD["holiday"].str.upper()).rename(columns=str.upper)
    assert np.array_equal(model().predict(shouted), expected, equal_nan=True)
    with pytest.warns(UserWarning, match="training did not: 'Fest'"):
        model().predict(LOAD.replace("Feast", "Fest"))


def test_an_empty_cell_among_holiday_names_is_no_holiday(model, tmp_path):
    blanks = LOAD.replace("None", np.nan)
    assert fitted(blanks, tmp_path)().predict(blanks)[40:] == pytest.approx(
        model().predict(LOAD)[40:]
    )


def test_a_model_without_a_zone_goes_by_the_wall_clock(model):
    expected = model().predict(LOAD)
    with pytest.warns(UserWarning, match="by their wall clock"):
        assert np.array_equal(model().predict(zoned(LOAD, "America/New_York")), expected, True)
    in_utc = LOAD.assign(time=LOAD["time"].dt.tz_localize("Asia/Tokyo").dt.tz_convert("UTC"))
    with pytest.raises(ValueError, match="--timezone"):
        model().predict(in_utc)
    assert np.array_equal(model(timezone="Asia/Tokyo").predict(in_utc), expected, True)


def test_a_model_with_a_zone_keeps_to_it(model, tmp_path):
    expected, elsewhere = model().predict(LOAD), LOAD["time"].dt.tz_localize("Europe/Paris")
    elsewhere = LOAD.assign(time=elsewhere.dt.tz_convert("Asia/Tokyo").astype(str))
    named = fitted(LOAD, tmp_path / "named", timezone="Europe/Paris")
    assert np.array_equal(named().predict(elsewhere), expected, True)
    offsets = fitted(zoned(LOAD, "Europe/Paris"), tmp_path / "offsets")
    assert (
        (tmp_path / "offsets/test.csv")
        .read_text()
        .splitlines()[-1]
        .startswith("2024-04-21 19:00:00+02:00")
    )
    with pytest.raises(ValueError, match=r"in UTC\+09:00, but the model's were in UTC\+02:00"):
        offsets().predict(elsewhere)
    assert np.array_equal(offsets(timezone="Europe/Paris").predict(elsewhere), expected, True)


def test_what_training_settled_serves_a_file_too_short_to_settle_it(tmp_path):
    apart = LOAD.assign(time=LOAD["time"].dt.strftime("%d/%m/%Y"), hour=LOAD["time"].dt.hour + 1)
    table = fitted(apart, tmp_path, horizon=0)().predict_table(apart[30:35])
    assert table["time"].tolist() == LOAD["time"][30:35].tolist()


def test_working_days_go_on_over_the_weekend(tmp_path):
    days = LOAD[:300].assign(time=pd.bdate_range("2022-01-03", periods=300))
    model = fitted(days, tmp_path, horizon=2, known_ahead=())()
    assert model.predict_table(days)["time"].tail(3).dt.day_name().str[:3].tolist() == [
        "Fri",
        "Mon",
        "Tue",
    ]
    with pytest.raises(ValueError, match="row 6 is a Saturday"):
        model.predict(days.assign(time=pd.date_range("2022-01-03", periods=300)))


@pytest.mark.parametrize(
    ("frame", "message"),
    [
        (LOAD.assign(time=pd.date_range("2024", periods=500)), "1 day apart.*were 1 hour apart"),
        (LOAD.assign(time=pd.date_range("2024", periods=500, freq="30min")), "30 minutes apart"),
        (LOAD.drop(columns="time"), "had dates"),
        (LOAD.drop(columns="wind"), "no column 'wind'"),
        (LOAD.assign(wind=np.nan), "'wind' is an input, but is missing in every row"),
        (LOAD.assign(wind="calm"), "held numbers in training"),
        (LOAD.drop(range(400, 499)), "missing in 96% of the last 24 steps"),
        (
            LOAD.assign(load=LOAD["load"].where(LOAD.index > 470)),
            "include the rows that came before",
        ),
        (LOAD.assign(load=LOAD["load"].mask(LOAD.index > 490, -200)), "--missing=-200"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_rows_unlike_the_training_rows_are_refused(model, frame, message):
    with pytest.raises(ValueError, match=message):
        model().predict_table(frame)
