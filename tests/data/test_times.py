"""Times as people write them, and the steps between them."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

HOURS = pd.date_range("2023-12-29", periods=24 * 17, freq="h")
DAYS = pd.date_range("2023-12-20", periods=60)
MONTHS = pd.date_range("1949-01-01", periods=300, freq="MS")
QUARTERS = pd.date_range("2010-01-01", periods=30, freq="QS")
YEARS = pd.date_range("1871-01-01", periods=30, freq="YS")
SECONDS = HOURS.as_unit("s").astype(int)


def table(**columns):
    count = len(next(iter(columns.values())))
    return pd.DataFrame(columns | {"load": np.arange(count) ** 2 + 0.5})


def spelled(times, *formats):
    return [(times, {"when": times.strftime(each)}) for each in formats]


def ranges(between, end):
    ends = (HOURS + pd.Timedelta("1h")).strftime(end)
    return HOURS, {"Time (CET)": HOURS.strftime("%d.%m.%Y %H:%M") + between + ends}


SPELLINGS = [
    *spelled(MONTHS, "%Y-%m", "%b %Y", "%B %Y", "%Y %b", "%m/%Y", "%YM%m", "%b-%y", "%m/%d/%y"),
    *spelled(DAYS, "%d.%m.%y", "%y-%m-%d", "%m/%d/%y", "%d-%b-%y", "%A, %B %d, %Y", "%Y年%m月%d日"),
    *spelled(HOURS, "%Y%m%dT%H%M", "%d/%m/%Y %I %p", "%d.%m.%Y %H.%M.%S", "%a %b %d %H:%M:%S %Y"),
    *spelled(HOURS, "%d/%b/%Y:%H:%M:%S", "%Y-%m-%d %H:%M CET", "%H:%M %d/%m/%Y", "%Y-%m-%d %H"),
    (QUARTERS, {"when": QUARTERS.to_period().astype(str)}),
    (QUARTERS, {"when": QUARTERS.to_period().strftime("Q%q %Y")}),
    (QUARTERS, {"year": QUARTERS.year, "quarter": QUARTERS.quarter}),
    (YEARS, {"Year": YEARS.year}),
    (MONTHS, {"time": np.round(MONTHS.year + (MONTHS.month - 1) / 12, 4)}),
    (MONTHS, {"Month": MONTHS.strftime("%Y%m")}),
    (MONTHS, {"Year": MONTHS.year, "Month": MONTHS.strftime("%B")}),
    (DAYS, {"id": DAYS.strftime("%Y%m%d")}),
    (DAYS, {"Date": (DAYS - pd.Timestamp("1899-12-30")).days}),
    (DAYS, {"YEAR": DAYS.year, "DOY": DAYS.day_of_year}),
    (HOURS, {"time": np.round(SECONDS / 86_400 + 25_569, 5)}),
    (HOURS, {"MESS_DATUM": HOURS.strftime("%Y%m%d%H")}),
    *((HOURS, {"timestamp": SECONDS * unit}) for unit in (1, 1000, 10**9)),
    (HOURS, {"year": HOURS.year, "month": HOURS.month, "day": HOURS.day, "hour": HOURS.hour}),
    (HOURS, {"date": HOURS.strftime("%Y%m%d"), "hour": HOURS.hour + 1}),
    (HOURS, {"date": HOURS.strftime("%Y-%m-%d"), "time": HOURS.hour * 100}),
    (HOURS, {"when": (HOURS - pd.Timedelta("1h")).map(lambda t: f"{t:%m/%d/%Y} {t.hour + 1}:00")}),
    ranges(" - ", "%d.%m.%Y %H:%M"),
    ranges("-", "%H:%M"),
]


@pytest.mark.parametrize(
    ("times", "columns"), SPELLINGS, ids=[str([v[1] for v in c.values()]) for _, c in SPELLINGS]
)
def test_a_spelling_gives_the_same_times_in_either_direction(times, columns, series_of):
    frame = table(**columns)
    for rows in (frame, frame[::-1]):
        series = series_of(rows.to_csv(index=False))
        assert series.stamps().tz_localize(None).tolist() == times.tolist()
        assert series.target.tolist() == frame["load"].tolist()
        assert series.inputs.empty


@given(
    start=st.dates(pd.Timestamp("1960-01-01").date(), pd.Timestamp("2040-01-01").date()),
    step=st.sampled_from(["h", "D", "7D", "28D", "30D", "MS", "ME", "QE", "B", "BME"]),
    spelling=st.sampled_from(["%d/%m/%Y", "%m/%d/%Y", "%d.%m.%y", "%m-%d-%y", "%y/%m/%d"]),
    lost=st.integers(1, 37),
)
def test_a_series_goes_on_as_pandas_would_or_the_order_is_asked_for(
    start, step, spelling, lost, series_of
):
    times = pd.date_range(start, periods=43, freq=step)
    text = table(when=times[:40].strftime(f"{spelling} %H:%M")).drop(lost).to_csv(index=False)
    order = "".join(letter for letter in spelling.lower() if letter in "dmy")
    assert series_of(text, date_order=order).on_steps(0, 43).stamps().tolist() == times.tolist()
    try:
        guessed = series_of(text).stamps().tolist()
    except ValueError as error:
        guessed = "--date-order" in str(error) and times[:40].tolist()
    assert guessed == times[:40].tolist()


def test_the_date_order_holds_even_where_another_would_fit(series_of):
    with pytest.raises(ValueError, match=r"row 2.*'12/20/2023', and the date order is dmy"):
        series_of(table(when=DAYS.strftime("%m/%d/%Y")).to_csv(index=False), date_order="dmy")


def test_named_columns_add_up_to_one_time(series_of):
    frame = table(a=HOURS.year, b=HOURS.month, c=HOURS.day, d=HOURS.hour)
    assert series_of(frame, time="a,b,c,d").stamps().tolist() == HOURS.tolist()
    halves = pd.date_range("2024-01-01", periods=96, freq="30min")
    frame = table(day=halves.strftime("%Y%m%d"), slot=np.arange(96) % 48 + 1)
    assert series_of(frame, time="day,slot").stamps().tolist() == halves.tolist()


def test_a_clock_runs_on_past_midnight(series_of):
    frame = table(time=HOURS[20:70].strftime("%H:%M"))
    for rows in (frame, frame[::-1]):
        assert series_of(rows.to_csv(index=False)).target.tolist() == frame["load"].tolist()


def test_a_clock_that_runs_fast_loses_no_row(series_of):
    frame = table(time=pd.date_range("2024-01-01", periods=500, freq="59s"))
    assert series_of(frame).target.tolist() == frame["load"].tolist()


AUTUMN = pd.date_range("2023-10-27", periods=100, freq="h", tz="Europe/Paris")


def test_times_keep_their_offsets_and_hours_are_counted_as_they_pass(series_of):
    series = series_of(table(time=AUTUMN).to_csv(index=False))
    assert list(map(str, series.stamps())) == list(map(str, AUTUMN))
    assert (series.times % 86_400 // 3600).tolist() == AUTUMN.hour.tolist()
    in_utc = table(time=AUTUMN[:30].tz_convert("UTC")).to_csv(index=False)
    for named in (series_of(in_utc, timezone="Europe/Paris"), series_of(table(time=AUTUMN[:30]))):
        assert list(map(str, named.on_steps(0, 100).stamps())) == list(map(str, AUTUMN))


@pytest.mark.parametrize("suffix", ["", " DST"])
def test_a_repeated_hour_is_averaged_or_kept_if_the_zone_is_named(suffix, series_of):
    wall = AUTUMN.strftime("%Y-%m-%d %H:%M")
    frame = table(time=wall + np.where(wall.duplicated(), suffix, ""))
    with pytest.warns(UserWarning, match="2023-10-29 02:00:00.*averaged"):
        series = series_of(frame)
    assert (len(series), series.target[50]) == (99, frame["load"][50:52].mean())
    for rows in (frame, frame[::-1]):
        zoned = series_of(rows, timezone="Europe/Paris")
        assert zoned.stamps().tolist() == AUTUMN.tolist()
        assert zoned.target.tolist() == frame["load"].tolist()


def test_the_hour_that_spring_skips_is_a_gap_only_on_the_wall_clock(series_of):
    spring = pd.date_range("2023-03-25", periods=50, freq="h", tz="Europe/Paris")
    frame = table(time=spring.tz_localize(None))
    assert np.isnan(series_of(frame).target).sum() == 1
    assert series_of(frame, timezone="Europe/Paris").stamps().tolist() == spring.tolist()


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"date": ["11:34", *DAYS.strftime("%Y/%m/%d")]}, "no readable time in row 2"),
        ({"date": ["2024-02-30", *DAYS.strftime("%Y-%m-%d")]}, "no readable time in row 2"),
        ({"Period": [f"FY{i}/H1" for i in range(40)]}, "'Period' seems to be the time.*--drop"),
        ({"Date": DAYS.strftime("%d-%b")}, "'Date' seems to be the time"),
        ({"time": ["2023-10-26 23:00", *map(str, AUTUMN)]}, "in row 2 has none"),
        ({"time": DAYS.repeat(2), "meter": ["A", "B"] * 60}, "'meter' tells several series apart"),
    ],
)
def test_a_time_that_cannot_be_used_is_named(columns, message, series_of):
    with pytest.raises(ValueError, match=message):
        series_of(table(**columns).to_csv(index=False))


def test_numbers_that_only_look_like_times_stay_inputs(series_of):
    rng = np.random.default_rng(0)
    frame = table(people=10**9 + rng.integers(10**6, 10**7, 40).cumsum(), T=rng.random(40))
    frame = frame.assign(t=rng.random(40), sales_per_day=rng.integers(20_000, 30_000, 40))
    assert series_of(frame).inputs.columns.tolist() == ["people", "T", "t", "sales_per_day"]


def test_the_files_order_is_not_used_in_silence(series_of):
    with pytest.warns(UserWarning, match="'slot' does not give each row a time"):
        series_of(table(slot=[f"s{i}" for i in range(40)]))


@pytest.mark.parametrize(
    "names",
    [
        [f"h{i}" for i in range(1, 25)],
        [f"{i // 2 % 24}:{i % 2 * 30:02d}" for i in range(1, 49)],
        [f"T{i // 4:02d}{i % 4 * 15:02d}" for i in range(96)],
    ],
    ids=len,
)
def test_a_row_per_day_becomes_a_series_without_its_daily_total(names, series_of):
    readings = np.random.default_rng(0).random((60, len(names))).round(4)
    frame = pd.DataFrame(readings, columns=names).assign(
        date=DAYS, total=readings.sum(axis=1), weekend=DAYS.day_of_week // 5
    )
    for each in (frame, frame[sorted(frame)] if len(names) == 24 else frame[::-1]):
        series = series_of(each.to_csv(index=False), known_ahead="weekend")
        assert series.target.tolist() == readings.ravel().tolist()
        assert (series.stamps()[0], series.step) == (DAYS[0], 86_400 / len(names))
        assert series.inputs.columns.tolist() == ["weekend"]
