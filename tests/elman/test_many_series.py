"""One model for a long table of series, each with its own scale, start and length."""

import numpy as np
import pandas as pd
import pytest

from optuna_whale.elman import WhaleElmanRegressor

QUICK = {"target": "sales", "series": "shop", "horizon": 7, "n_trials": 1, "baseline": False}
SHOPS = {"007": (1, 0, 300), "7": (1e4, 40, 300), "=a": (30, 120, 300), "shut": (5, 0, 150)}


def shop(name, size, first, end):
    rng, days = np.random.default_rng(first + end), np.arange(first, end)
    sales = size * (10 + 3 * np.sin(2 * np.pi * days / 7 + first) + rng.normal(0, 0.2, len(days)))
    times = pd.Timestamp("2023-01-01") + pd.to_timedelta(days, "D")
    return pd.DataFrame({"shop": name, "day": times, "sales": sales})


TABLE = pd.concat([shop(name, *each) for name, each in SHOPS.items()], ignore_index=True)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    options = QUICK | {"baseline": True, "retrain_every": 40}
    return WhaleElmanRegressor(**options, out=tmp_path_factory.mktemp("run")).fit(TABLE)


def test_each_series_is_forecast_and_scored_on_its_own_scale(model):
    scores, table = model.result_["by_series"], model.forecast(TABLE)
    for name in ("007", "7", "=a"):
        size = SHOPS[name][0]
        assert scores[name]["all_leads"]["rmse"] < 0.3 * size
        own = table[table["series"] == name]
        assert own["time"].iloc[0] == pd.Timestamp("2023-10-28")
        assert own["forecast"].mean() == pytest.approx(10 * size, rel=0.05)
    assert scores["shut"] is None
    assert model.result_["walk_forward"]["rmse"] < 0.3e4


def test_all_series_are_split_at_one_time_so_none_tells_of_anothers_future(model):
    start = model.test_forecast_.groupby("series")["time"].min()
    assert start.nunique() == 1
    changed = TABLE.assign(sales=TABLE["sales"].mask(TABLE["day"] >= start.iloc[0], 1.0))
    other = WhaleElmanRegressor(**QUICK).fit(changed)
    assert np.array_equal(other.model_.pipeline.path.weights, model.model_.pipeline.path.weights)


def test_a_forecast_depends_neither_on_the_rows_order_nor_on_the_other_series(model):
    shuffled = TABLE.sample(frac=1, random_state=0)
    expected = model.predict(TABLE)
    assert model.predict(shuffled) == pytest.approx(expected[shuffled.index], nan_ok=True)
    own = TABLE["shop"] == "=a"
    assert model.predict(TABLE[own]) == pytest.approx(expected[own], nan_ok=True, rel=1e-5)


def test_a_new_series_is_forecast_and_one_too_young_stops_no_other(model):
    frame = pd.concat([TABLE, shop("new", 700, 270, 300), shop("newest", 1, 297, 300)])
    with pytest.warns(UserWarning, match="in series newest"):
        table = WhaleElmanRegressor.load(model.out).forecast(frame).set_index("series")["forecast"]
    assert table["new"].mean() == pytest.approx(7000, rel=0.05)
    assert table.index[table.isna()].unique().tolist() == ["newest"]


@pytest.mark.parametrize("layout", ["no time", "year and month", "a counter"])
def test_other_ways_to_tell_the_time_serve_each_series(layout):
    frame = TABLE[TABLE["shop"] != "shut"]
    step = (frame["day"] - frame["day"].min()).dt.days
    times = {
        "no time": {},
        "year and month": {"year": 1990 + step // 12, "month": step % 12 + 1},
        "a counter": {"t": step},
    }[layout]
    frame = frame.drop(columns="day").assign(**times)
    table = WhaleElmanRegressor(**QUICK).fit(frame).forecast(frame).groupby("series")["time"].min()
    expected = {"no time": 181, "year and month": pd.Timestamp("2015-01-01"), "a counter": 300}
    assert table["=a"] == expected[layout]


def test_a_long_table_without_the_option_names_it():
    with pytest.raises(ValueError, match=r"'shop' tells several series apart.*--series"):
        WhaleElmanRegressor(**QUICK | {"series": None}).fit(
            TABLE.assign(shop="no. " + TABLE["shop"])
        )
