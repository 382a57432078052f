"""A file as people save it gives what a clean one gives, or a message that names the cause."""

import gzip
import lzma
import zipfile

import numpy as np
import pandas as pd
import pytest
import scipy.io
import xlwt

from optuna_whale._data import limits
from optuna_whale._data.export import csv_writer
from optuna_whale._data.formats import delimited

CLEAN = pd.DataFrame(
    {
        "time": pd.date_range("2024-03-12 20:00", periods=30, freq="h"),
        "load": np.arange(30) * 101.25 + 0.5,
        "température": np.arange(30) % 7 - 2.5,
        "day": ["été", "fête"] * 15,
    }
)
TEXT = CLEAN.to_csv(index=False, lineterminator="\n")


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
    "currency": csv(CLEAN.assign(load=CLEAN["load"].map("${:,.2f}".format))),
    "latin-1": TEXT.encode("latin-1"),
    "gzip": gzip.compress(TEXT.encode()),
    "xz": lzma.compress(TEXT.encode()),
    "spaces": csv(sep=" "),
    "aligned": csv(sep=" ", date_format="%Y-%m-%dT%H:%M").replace(b" ", b" \t  "),
    "spaces and decimal commas": csv(sep=" ", decimal=",", date_format="%Y-%m-%dT%H:%M"),
    "semicolons that end the lines": TEXT.replace("\n", ";\n").encode(),
    "a separator that ends only the header": TEXT.replace("\n", ",\n", 1).encode(),
    "a separator that ends one row": TEXT.replace("fête\n", "fête,\n", 1).encode(),
    "comments": ("# logger 7\n# " + TEXT).encode(),
    "a commented header and units": ("#" + TEXT.replace("\n", "\n#-,kW,°C,\n\n", 1)).encode(),
    "details": ("station,7,height,12\nseries,load,,\n\n" + TEXT).encode(),
    "units": TEXT.replace("\n", "\n-,kW,°C,\n", 1).encode(),
    "total and source": (TEXT + "Total,44058.75,,\n\nSource: the meter\n").encode(),
    "nameless index of times": CLEAN.set_index("time").rename_axis(None).to_csv().encode(),
    "quotes after spaces": csv(quoting=1).replace(b'","', b'", "'),
}


def assert_clean(series):
    assert series.target.tolist() == CLEAN["load"].tolist()
    assert series.stamps().tz_localize(None).tolist() == CLEAN["time"].tolist()
    assert series.inputs.to_numpy().tolist() == CLEAN.iloc[:, 2:].to_numpy().tolist()


@pytest.mark.filterwarnings("ignore:.*(units|table ends)")
@pytest.mark.parametrize("variant", VARIANTS)
def test_a_text_variant_reads_like_the_clean_file(variant, series_of):
    series = series_of(VARIANTS[variant])
    assert_clean(series)
    assert series.inputs.columns.tolist() == ["température", "day"]


def test_other_formats_read_like_the_clean_file(tmp_path, series_of):
    CLEAN.to_excel(tmp_path / "a.xlsx", index=False, startrow=2, startcol=1)
    CLEAN.set_index("time").to_parquet(tmp_path / "a.parquet")
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        for name in ("data/a.csv", "README.txt", "__MACOSX/data/._a.csv"):
            archive.writestr(name, TEXT if name == "data/a.csv" else "notes")
    (tmp_path / "text.xls").write_bytes(csv(sep="\t"))
    book = xlwt.Workbook()
    sheet, dated = book.add_sheet("data"), xlwt.easyxf(num_format_str="D/M/YY h:mm")
    for (i, j), cell in np.ndenumerate(np.vstack([CLEAN.columns, CLEAN.astype(object)])):
        sheet.write(i, j, cell, *[dated] * (j == 0))
    book.save(tmp_path / "a.xls")
    for name in ("a.xlsx", "a.parquet", "a.zip", "text.xls", "a.xls"):
        assert_clean(series_of(tmp_path / name))
    assert_clean(series_of(TEXT.encode("mac_roman"), encoding="mac_roman"))
    assert_clean(series_of(CLEAN))
    assert_clean(series_of(CLEAN.set_index("time").to_period("h")))


def test_without_a_header_columns_are_named_by_position(tmp_path, series_of):
    assert_clean(series_of(csv(header=False), target="2"))
    with pytest.raises(ValueError, match=r"no header.*from 1 to 4"):
        series_of(csv(header=False))
    numbers = CLEAN[["load", "température"]].to_numpy()
    np.save(tmp_path / "a.npy", numbers)
    scipy.io.savemat(tmp_path / "matrix.mat", {"data": numbers, "rate": 1})
    scipy.io.savemat(tmp_path / "vectors.mat", {"load": numbers[:, 0], "warmth": numbers[:, 1]})
    for name, target in (("a.npy", "1"), ("matrix.mat", "1"), ("vectors.mat", "load")):
        series = series_of(tmp_path / name, target=target)
        assert np.array_equal(np.column_stack([series.target, series.inputs]), numbers)


def test_the_sheet_with_the_target_is_read_and_a_rival_is_named(tmp_path, series_of):
    with pd.ExcelWriter(path := tmp_path / "a.xlsx") as book:
        pd.DataFrame({"column": ["time", "load"], "unit": ["", "kW"]}).to_excel(
            book, sheet_name="notes"
        )
        CLEAN.to_excel(book, sheet_name="2024", index=False)
        CLEAN.assign(load=-CLEAN["load"]).to_excel(book, sheet_name="Plan", index=False)
    with pytest.warns(UserWarning, match="'2024' is read, and not Plan"):
        assert_clean(series_of(path))
    assert series_of(path, sheet="plan").target[0] == series_of(path, sheet="3").target[0] == -0.5
    with pytest.raises(ValueError, match=r"no sheet 'x'.*'notes'"):
        series_of(path, sheet="x")


@pytest.mark.parametrize(
    ("name", "encoding"),
    [
        *((name, "latin-1") for name in ("Höhe", "Wärme", "año", "débit", "pressão", "°C")),
        *((name, "gbk") for name in ("温度", "日期类型", "最高温度")),
        ("Çà-et-là-Noël", "utf-8"),
    ],
)
def test_a_lone_name_outside_ascii_is_decoded(name, encoding, series_of):
    text = CLEAN.drop(columns="day").rename(columns={"température": name}).to_csv(index=False)
    assert series_of(text.encode(encoding)).inputs.columns.tolist() == [name]


@pytest.mark.parametrize(
    ("text", "options", "expected"),
    [
        ("load;b\n988;6,4\n1.016;1,7\n", {}, [988, 1016]),
        ("load;b\n988;6\n1.016;1\n", {"decimal": ","}, [988, 1016]),
        ("load,b\n1.250,6\n1.016,1\n", {}, [1.25, 1.016]),
        ("load\n1,5\n20,25\n", {}, [1.5, 20.25]),
        ("load;b\n1'234.5;1\n(7);5\n8-;1\n−2;9\n", {}, [1234.5, -7, -8, -2]),
        ('load,b\n"12,34,567",1\n5,7\n', {}, [1234567, 5]),
        ("load,b\n12.5 %,1\n5 %,7\n", {}, [12.5, 5]),
    ],
)
def test_numbers_are_read_by_their_columns_own_format(text, options, expected, series_of):
    assert series_of(text, **options).target.tolist() == expected


def test_words_for_missing_are_categories_in_a_column_of_text(series_of):
    series = series_of("load,holiday\n1,None\nNone,Easter\n7,NA\n4,\n")
    assert series.inputs["holiday"].tolist() == ["None", "Easter", "NA", ""]
    assert np.isnan(series.target).tolist() == [False, True, False, False]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (TEXT.replace("304.25", "broken"), "'load' holds numbers, but row 5 says 'broken'"),
        (CLEAN[:4].to_csv(index=False, date_format="%d/%m/%Y %H:%M"), "--date-order"),
        ("load;b\n1,234;1\n2,345;7\n", "--decimal"),
        ("load;b\n988;1\n2.345;7\n", "'2.345' in row 3.*--decimal"),
        (TEXT.replace("22:00", "21:00", 1), "21:00:00 in row 4 is repeated"),
        (TEXT.replace("2024-03-12 22:00:00", "noon"), "no readable time in row 4"),
        (TEXT.replace("2024-03-12 22", "1970-03-12 22"), "1970.* in row 4.*check the times"),
        (TEXT.replace("load", "power"), "no column 'load'.*'power'"),
        (TEXT.replace("day", "Load"), "More than one column is named 'Load'"),
        (TEXT.replace("fête", "fête,1", 1), "more values in row 3"),
        (TEXT.replace("fête", '"fête', 1), "quotation mark in row 3"),
        ("time,load\n2024-01-13,1,5\n2024-01-14,2,5\n", "more values in row 2"),
        ("time,load\n", "at least one row"),
        ("", "at least one row"),
        (b"\x89PNG\r\n\x1a\n" + bytes(range(256)), "no format that can be read.*Parquet"),
        (gzip.compress(TEXT.encode())[:-20], "cannot be read"),
        ('[{"load": 1}, {"load": 2}]', "is JSON"),
    ],
    ids=lambda value: str(value)[-12:],
)
def test_what_is_wrong_or_ambiguous_is_named(text, message, series_of):
    with pytest.raises(ValueError, match=message):
        series_of(text)


def test_missing_steps_and_markers_become_gaps(series_of):
    frame = CLEAN.drop(index=[3, 4]).replace({"load": {0.5: -200}})
    assert np.flatnonzero(np.isnan(series_of(frame, missing=[-200]).target)).tolist() == [0, 3, 4]


@pytest.mark.parametrize("marker", [-200, -99.9, 99999, -1e30, 65535])
def test_a_marker_is_never_taken_for_a_reading(marker, series_of):
    load = CLEAN["load"]
    with pytest.warns(UserWarning, match=r"in row 8,.*taken to mean 'missing'"):
        assert np.isnan(series_of(CLEAN.assign(load=load.mask(load.index == 7, marker))).target[7])
    often = CLEAN.assign(load=load.mask(load.index % 5 == 0, marker))
    with pytest.raises(
        ValueError, match=r"row 1 and 5 more.*--missing=(.*);.*--not-missing"
    ) as said:
        series_of(often)
    named = said.value.args[0].rpartition("=")[2][:-1]
    assert np.isnan(series_of(often, missing=named).target).sum() == 6
    assert series_of(often, not_missing=named).target[0] == marker


def test_a_peak_that_recurs_is_a_reading(series_of):
    assert (
        series_of(CLEAN.assign(load=CLEAN["load"].mask(CLEAN.index % 5 == 0, 7300))).target[0]
        == 7300
    )


def test_a_file_that_unpacks_past_the_limit_is_refused(series_of, monkeypatch):
    monkeypatch.setattr(limits, "MOST_BYTES", 10_000)
    with pytest.raises(ValueError, match="limit of 10,000 bytes"):
        series_of(gzip.compress(b"1,2\n" * 100_000))


def test_a_table_of_many_blocks_keeps_its_rows_and_their_numbers(series_of, monkeypatch):
    monkeypatch.setattr(delimited, "_BLOCK_BYTES", 256)
    monkeypatch.setattr(delimited, "_OWN_PAGES_BYTES", 1)
    assert_clean(series_of(TEXT.replace("1.5,fête\n", "1.5,fête,\n")))
    with pytest.raises(ValueError, match="row 31 says 'x'"):
        series_of(TEXT.replace("2936.75", "x"))


def test_text_never_becomes_a_spreadsheet_formula(tmp_path):
    csv_writer(pd.DataFrame({"=a": ["=1+1", "-2", "@x", "ok"], "b": -1.5}))(tmp_path / "a.csv")
    lines = (tmp_path / "a.csv").read_text().split()
    assert lines == ["'=a,b", "'=1+1,-1.5", "-2,-1.5", "'@x,-1.5", "ok,-1.5"]
