"""Every layout gives the cases that it holds, and no recording is mixed with another or lost."""

import unicodedata

import numpy as np
import pandas as pd
import pytest
import scipy.io
from hypothesis import assume, given
from hypothesis import strategies as st

from optuna_whale._data.sequences import window_starts

X = np.random.default_rng(0).normal(size=(12, 9, 2)).round(3)
Y = np.arange(12) % 3 + 1
LONG = pd.DataFrame(X.reshape(-1, 2), columns=["a", "b"]).assign(label=Y.repeat(9))


def assert_holds(read, cases=X, labels=Y):
    assert np.array_equal(read.cases.padded(np.nan), cases, equal_nan=True)
    assert labels is None or read.cases.labels.tolist() == list(labels)


@given(st.lists(st.integers(1, 30), min_size=1, max_size=6), st.integers(1, 12), st.integers(1, 8))
def test_windows_fill_each_recording_and_never_cross_one(lengths, window, stride):
    assume(max(lengths) >= window)
    firsts = np.cumsum([0, *lengths])
    expected = [
        f + i
        for f, n in zip(firsts, lengths, strict=False)
        for i in range(0, n - window + 1, stride)
    ]
    assert window_starts(np.array(lengths), window, stride).tolist() == expected


def test_a_tables_roles_are_never_inputs_and_windows_share_their_rows(motion, recordings_of):
    motion["time"] = pd.date_range("2024-01-01", periods=len(motion), freq="s")
    options = {"window": 10, "stride": 1, "sequence": "Recording", "group": "subject"}
    found = recordings_of(motion, **options)
    assert found.settings.features == ("ax", "ay")
    assert (len(found.cases), found.cases.values.shape) == (12 * 31, (480, 2))
    pieces = pd.concat([motion[20:], motion[:20]])
    for rows in (motion[::-1], motion.sample(frac=1, random_state=0), pieces):
        assert np.array_equal(recordings_of(rows, **options).cases.values, found.cases.values)


def test_arrays_read_alike_in_every_file_and_either_axis_order(tmp_path, recordings_of):
    turned = X.swapaxes(1, 2)
    np.savez(tmp_path / "a.npz", X=X, y=Y)
    np.savez(tmp_path / "b.npz", X_train=turned, y_train=Y)
    scipy.io.savemat(tmp_path / "a.mat", {"acc": X, "kind": Y[:, None].astype(float)})
    scipy.io.savemat(tmp_path / "last.mat", {"data": X.transpose(1, 2, 0), "labels": Y})
    cells = np.empty(12, object)
    cells[:] = list(turned)
    scipy.io.savemat(tmp_path / "cells.mat", {"XTrain": cells, "YTrain": Y})
    for name in ("a.npz", "a.mat", "last.mat"):
        assert_holds(trained := recordings_of(tmp_path / name))
    for source, y in ((tmp_path / "b.npz", None), (tmp_path / "cells.mat", None), (turned, Y)):
        assert_holds(recordings_of(source, y, axes="channel,time"))
        with pytest.raises(ValueError, match=r"2 by 9.*--axes"):
            recordings_of(source, y)
    np.save(tmp_path / "a.npy", X)
    assert_holds(recordings_of(tmp_path / "a.npy", like=trained), labels=None)
    with pytest.raises(ValueError, match="must hold X and y"):
        recordings_of(tmp_path / "a.npy")


def test_a_ts_file_is_honoured_or_refused(tmp_path, recordings_of):
    def read(header, data, **options):
        (tmp_path / "a.ts").write_text(f"#note\n@problemName p\n{header}\n@data\n{data}\n")
        return recordings_of(tmp_path / "a.ts", **options)

    expected = np.array([[[1, 4], [2, 5], [3, 6]], [[7, 9], [8, 10], [np.nan] * 2]])
    labelled, stamped = "@classLabel true Up down", "@timeStamps true\n@classLabel true Up"
    trained = read(labelled, "1,2,3:4,5,6:up\n7,8:9,10:down")
    assert_holds(trained, expected, ["Up", "down"])
    assert_holds(read("@classLabel false", "1,2,3:4,5,6\n7,8:9,10", like=trained), expected, None)
    assert_holds(read(stamped, "(2,3),(0,1),(1,2):(0,4),(1,5),(2,6):Up"), expected[:1], ["Up"])
    for header, data, message in [
        (stamped, "(0,1),(1,2),(2,2),(9,3):Up", "Line 6 .*not evenly spaced"),
        ("@targetLabel true", "1,2:0.5", "regression targets"),
        ("@classLabel false", "1,2", "no class labels"),
        (labelled, "1,2:3:Up", "differ in length"),
    ]:
        with pytest.raises(ValueError, match=message):
            read(header, data)


@pytest.mark.parametrize(("spelling", "between"), [("%g", "\t"), ("%g", ","), ("%16.7e", " ")])
def test_ucr_rows_have_their_label_first_or_none(spelling, between, tmp_path, recordings_of):
    np.savetxt(tmp_path / "a.txt", np.column_stack([Y, X[..., 0]]), spelling, between)
    np.savetxt(tmp_path / "new.txt", X[..., 0], spelling, between)
    assert_holds(trained := recordings_of(tmp_path / "a.txt"), X[..., :1])
    for like in (trained, recordings_of(X[..., :1], Y)):
        for name in ("a.txt", "new.txt"):
            assert_holds(recordings_of(tmp_path / name, like=like), X[..., :1], None)


@pytest.mark.parametrize("padding", ["", "\tNaN"])
def test_ucr_rows_may_differ_in_length(padding, tmp_path, recordings_of):
    lengths = np.arange(12) % 5 + 5
    lines = [
        "\t".join(map(str, [y, *x[:n, 0]])) + padding * (9 - n)
        for x, y, n in zip(X, Y, lengths, strict=True)
    ]
    (tmp_path / "a.tsv").write_text("\n".join(lines))
    expected = np.where(np.arange(9)[:, None] < lengths[:, None, None], X[..., :1], np.nan)
    assert_holds(recordings_of(tmp_path / "a.tsv"), expected)


def test_a_frame_may_hold_a_case_in_each_row(tmp_path, recordings_of):
    wide = pd.DataFrame({f"{c}_{t}": X[:, t, i] for i, c in enumerate("ab") for t in range(9)})
    wide.assign(id=range(100, 112), label=Y).to_csv(tmp_path / "a.csv")
    assert_holds(trained := recordings_of(tmp_path / "a.csv"))
    assert_holds(recordings_of(wide[wide.columns[::-1]], like=trained), labels=None)
    assert_holds(recordings_of(pd.DataFrame(X[..., 0]), Y), X[..., :1])
    assert_holds(recordings_of(pd.DataFrame([[pd.Series(c) for c in x.T] for x in X]), Y))
    walk = pd.DataFrame(np.random.default_rng(0).normal(size=(300, 8)).cumsum(0)).add_prefix("ch")
    with pytest.raises(ValueError, match="needs --window"):
        recordings_of(walk.assign(label=np.arange(300) // 100))


def test_a_folder_has_a_subfolder_per_class(tmp_path, recordings_of):
    for i in range(12):
        (tmp_path / f"c{Y[i]}").mkdir(exist_ok=True)
        rows = LONG[9 * i : 9 * i + 9][["b", "a"] if i == 5 else ["a", "b"]]
        rows.assign(time=range(9)).to_csv(tmp_path / f"c{Y[i]}/{i:02d}.csv", index=False)
    (tmp_path / "c1/.DS_Store").write_bytes(b"\0")
    trained, order = recordings_of(tmp_path), Y.argsort(kind="stable")
    assert_holds(trained, X[order], [f"c{y}" for y in Y[order]])
    assert trained.places["file"][:2].tolist() == ["c1/00.csv", "c1/03.csv"]
    assert len(recordings_of(tmp_path, window=5, stride=4).cases) == 24
    assert_holds(recordings_of(tmp_path / "c2", like=trained), X[1::3], None)
    assert_holds(recordings_of(tmp_path / "c1/00.csv", like=trained), X[:1], None)
    (tmp_path / "c2/04.csv").write_text("a,b,time\n1,2,0\n3,oops,1\n")
    with pytest.raises(ValueError, match=r"row 3 of c2/04\.csv says 'oops'"):
        recordings_of(tmp_path)


def test_names_stay_as_written(tmp_path, recordings_of):
    labels = np.array(["007", "1.10", "None", "é", unicodedata.normalize("NFD", "é"), "1.1"] * 2)
    frame = LONG.assign(take=np.repeat([f"1.{i}" for i in range(1, 13)], 9), label=labels.repeat(9))
    frame.to_csv(tmp_path / "a.csv", index=False)
    read = recordings_of(tmp_path / "a.csv", sequence="take")
    assert len(read.cases) == 12
    assert set(read.cases.labels) == {"007", "1.10", "None", "é", "1.1"}


@pytest.mark.parametrize(
    ("columns", "options", "said"),
    [
        ({"time": np.tile(np.arange(9) * 50, 12)}, {}, "clock starts again at row 10"),
        ({"time": np.tile(np.arange(9), 12), "take": 1}, {"sequence": "take"}, "starts again"),
        ({"time": np.arange(108) + 900 * (np.arange(108) // 9)}, {}, "pauses before row 10"),
        ({"take": np.arange(108) // 9 % 2}, {"sequence": "take"}, "name comes back"),
    ],
)
def test_no_window_joins_two_recordings(columns, options, said, recordings_of):
    with pytest.warns(UserWarning, match=said):
        cases = recordings_of(LONG.assign(**columns), window=9, stride=1, **options).cases
    assert sorted(cases.padded(0).tolist()) == sorted(X.tolist())


def test_a_short_recording_is_named_and_still_predicted(motion, recordings_of):
    trained = recordings_of(motion, window=20, sequence="recording", drop="subject")
    short = motion.drop(range(45, 80))
    with pytest.warns(UserWarning, match="left out: recording 1 from row 41"):
        recordings_of(short, window=20, sequence="recording")
    with pytest.warns(UserWarning, match=r"predicted whole.*recording 1 from"):
        read = recordings_of(short, like=trained)
    assert read.cases.lengths[read.places["recording"] == 1].tolist() == [5]


def test_new_rows_must_be_like_the_training_rows(motion, tmp_path, recordings_of):
    trained = recordings_of(motion.assign(time=np.arange(480) * 20), window=9, group="subject")
    with pytest.raises(ValueError, match="are 50 apart, but the training rows were 20 apart"):
        recordings_of(motion.assign(time=np.arange(480) * 50), like=trained)
    with pytest.warns(UserWarning, match="no column 'subject'"):
        recordings_of(motion.drop(columns="subject"), like=trained)
    LONG[["label", "a", "b"]].to_csv(tmp_path / "a.csv", header=False, index=False)
    LONG[["a", "b"]].to_csv(tmp_path / "new.csv", header=False, index=False)
    trained = recordings_of(tmp_path / "a.csv", label="1", window=9, stride=9)
    assert_holds(recordings_of(tmp_path / "new.csv", like=trained), labels=None)


@pytest.mark.parametrize(
    "column",
    [
        lambda f: f["label"] * 10,
        lambda f: f["label"] == 2,
        lambda f: f["label"] * 100 + f["take"],
        lambda f: f["take"] % 6 * 37 % 11,
    ],
    ids=["number", "indicator", "serial number", "subclass"],
)
def test_a_column_that_gives_the_label_away_is_left_out(column, recordings_of):
    frame = pd.concat([LONG, LONG.add([5, 5, 0])], ignore_index=True)
    frame = frame.assign(take=np.arange(216) // 9, code=column, weight=lambda f: f["take"] * 7 % 24)
    with pytest.warns(UserWarning, match="'code' gives the label away, and is left out"):
        assert recordings_of(frame, sequence="take").settings.features == ("a", "b", "weight")


def test_a_small_signal_on_a_large_offset_survives_scaling(recordings_of):
    for read in (
        recordings_of(X + 1e9, Y),
        recordings_of(LONG.add([1e9, 1e9, 0]), window=9, stride=9),
    ):
        scaled = read.cases.scaled(read.cases.scaler("standard")).padded(0)
        assert scaled.dtype == np.float32
        assert scaled == pytest.approx((X - X.mean((0, 1))) / X.std((0, 1)), abs=1e-5)


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        ({}, {"window": 41, "sequence": "recording"}, "longer than every recording.*40"),
        ({}, {}, "needs --window"),
        ({}, {"sequence": "subject"}, "label changes within a recording"),
        ({"ax": np.where(np.arange(480) == 6, np.nan, 1)}, {"window": 5}, "'ax' .*NaN.* row 7"),
        ({"ax": lambda f: f["ax"].mask(f.index == 6, -9999)}, {"window": 5}, "-9999 in row 7"),
        ({"time": np.arange(480) // 2, "label": [1, 2] * 240}, {"window": 5}, "interleaved"),
    ],
)
def test_a_bad_table_is_explained(motion, change, options, message, recordings_of):
    with pytest.raises(ValueError, match=message):
        recordings_of(motion.assign(**change), **options)
