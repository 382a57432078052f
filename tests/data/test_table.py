"""A file as people save it gives what a clean one gives, or a message that names the cause."""

import gzip

import numpy as np
import pandas as pd
import pytest

from optuna_whale._data import files
from optuna_whale._data.export import csv_writer
from optuna_whale._data.series import as_table, read_series
from optuna_whale._data.settings import SeriesSettings

CLEAN = pd.DataFrame(
    {
        "time": pd.date_range("2024-03-12 20:00", periods=30, freq="h"),
        "load": np.arange(30) * 101.25 + 0.5,
        "température": np.arange(30) % 7 - 2.5,
        "day": ["été", "fête"] * 15,
    }
)
TEXT = CLEAN.to_csv(index=False, lineterminator="\n")


def read(path, **options):
    table, settings = as_table(path, None, SeriesSettings(**{"target": "load"} | options))
    return read_series(table, settings)


def csv(frame=CLEAN, **options):
    return frame.to_csv(**{"index": False} | options).encode()


def apart(date, clock):
    times = CLEAN["time"].dt
    return csv(CLEAN.assign(time=times.strftime(date), hour=times.strftime(clock)))


VARIANTS = {
    "semicolons and decimal commas": csv(sep=";", decimal=","),
    "quoted decimal commas": csv(decimal=","),
    "tabs": csv(sep="\t"),
    "byte-order mark": TEXT.encode("utf-8-sig"),
    "utf-16": TEXT.encode("utf-16"),
    "windows lines": TEXT.replace("\n", "\r\n").encode(),
    "old mac lines": TEXT.replace("\n", "\r").encode(),
    "title": ("Load report\nMarch, 2024\n\n" + TEXT).encode(),
    "padded title": ("Load report,,,\n,,,\n" + TEXT).encode(),
    "empty rows and columns": (TEXT.replace("\n", ",,\n\n") + ",,,,,\n").encode(),
    "spaces and case": TEXT.replace("load", " LOAD ").replace(",", ", ").encode(),
    "row names": csv(index=True),
    "R's row names": csv(index=True)[1:],
    "reversed": csv(CLEAN[::-1]),
    "day first": csv(date_format="%d/%m/%Y %H:%M"),
    "month first": csv(date_format="%m/%d/%y %I:%M %p"),
    "utc": csv(date_format="%Y-%m-%dT%H:%M:%SZ"),
    "date and time": apart("%d.%m.%Y", "%H:%M:%S"),
    "date and hour": apart("%Y-%m-%d", "%H"),
    "thousands": csv(CLEAN.assign(load=CLEAN["load"].map("{:,.2f}".format))),
}


def assert_clean(series):
    assert series.target.tolist() == CLEAN["load"].tolist()
    assert series.stamps().tolist() == CLEAN["time"].tolist()
    assert series.inputs.to_numpy().tolist() == CLEAN.iloc[:, 2:].to_numpy().tolist()


@pytest.mark.parametrize("variant", VARIANTS)
def test_a_text_variant_reads_like_the_clean_file(variant, tmp_path):
    (tmp_path / "a.csv").write_bytes(VARIANTS[variant])
    assert_clean(read(tmp_path / "a.csv"))


def test_other_formats_read_like_the_clean_file(tmp_path):
    (tmp_path / "a.csv.gz").write_bytes(gzip.compress(TEXT.encode()))
    (tmp_path / "latin.csv").write_bytes(TEXT.encode("latin-1"))
    CLEAN.to_excel(tmp_path / "a.xlsx", index=False, startrow=2, startcol=1)
    CLEAN.set_index("time").to_parquet(tmp_path / "a.parquet")
    for name in ("a.csv.gz", "a.xlsx", "a.parquet"):
        assert_clean(read(tmp_path / name))
    assert_clean(read(tmp_path / "latin.csv"))
    (tmp_path / "mac.csv").write_bytes(TEXT.encode("mac_roman"))
    assert_clean(read(tmp_path / "mac.csv", encoding="mac_roman"))
    assert_clean(read(CLEAN))


def test_chinese_headers_in_gbk_are_found(tmp_path):
    frame = CLEAN.assign(day=["工作日", "节假日"] * 15).set_axis(
        ["时间", "负荷", "温度", "日期类型"], axis=1
    )
    (tmp_path / "a.csv").write_bytes(frame.to_csv(index=False).encode("gbk"))
    series = read(tmp_path / "a.csv", target="负荷")
    assert series.inputs.iloc[0].to_dict() == {"温度": -2.5, "日期类型": "工作日"}


def test_utf_8_is_never_taken_for_gbk(tmp_path):
    (tmp_path / "a.csv").write_bytes(TEXT.replace("été", "Çà-et-là-Noël").encode())
    assert read(tmp_path / "a.csv").inputs["day"][0] == "Çà-et-là-Noël"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (TEXT.replace("304.25", "broken"), "'load' holds numbers, but row 5 says 'broken'"),
        (CLEAN[:4].to_csv(index=False, date_format="%d/%m/%Y %H:%M"), "--date-order"),
        ("load;b\n1,234;1\n2,345;7\n", "--decimal"),
        (TEXT.replace("22:00", "21:00", 1), "21:00:00 in row 4 is repeated"),
        (TEXT.replace("2024-03-12 22:00:00", "noon"), "Row 4 has no readable time"),
        (TEXT.replace("2024-03-12 22", "1970-03-12 22"), "check the times"),
        (TEXT.replace("load", "power"), "no column 'load'.*'power'"),
        (TEXT.replace("day", "Load"), "More than one column is named 'Load'"),
        ("time,load\n", "at least one row"),
        ("", "at least one row"),
    ],
)
def test_what_is_wrong_or_ambiguous_is_named(text, message, tmp_path):
    (tmp_path / "a.csv").write_text(text, encoding="utf-8")
    with pytest.raises(ValueError, match=message):
        read(tmp_path / "a.csv")


def test_missing_steps_and_markers_become_gaps():
    frame = CLEAN.drop(index=[3, 4]).replace({"load": {0.5: -200}})
    assert np.flatnonzero(np.isnan(read(frame, missing=[-200]).target)).tolist() == [0, 3, 4]


def test_months_count_as_equal_steps():
    series = read(CLEAN.assign(time=pd.date_range("2020-01-01", periods=30, freq="MS")))
    assert len(series) == 30
    assert series.on_steps(0, 31).stamps()[-1] == pd.Timestamp("2022-07-01")


def test_a_file_that_unpacks_past_the_limit_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "MOST_UNPACKED_BYTES", 10_000)
    (tmp_path / "a.csv.gz").write_bytes(gzip.compress(b"1,2\n" * 100_000))
    with pytest.raises(ValueError, match="limit of 10,000 bytes"):
        read(tmp_path / "a.csv.gz")


def test_text_never_becomes_a_spreadsheet_formula(tmp_path):
    csv_writer(pd.DataFrame({"=a": ["=1+1", "-2", "@x", "ok"], "b": -1.5}))(tmp_path / "a.csv")
    lines = (tmp_path / "a.csv").read_text().split()
    assert lines == ["'=a,b", "'=1+1,-1.5", "-2,-1.5", "'@x,-1.5", "ok,-1.5"]
