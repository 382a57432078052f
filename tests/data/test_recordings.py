import numpy as np
import pandas as pd
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from optuna_whale._data.recordings import read_recordings
from optuna_whale._data.sequences import Sequences, window_starts
from optuna_whale._data.settings import RecordingSettings
from optuna_whale._data.splits import folds, hold_out


def read(source, **options):
    return read_recordings(source, RecordingSettings(**options), labelled=True)


def rows(cases):
    return {
        row for s, n in zip(cases.starts, cases.lengths, strict=True) for row in range(s, s + n)
    }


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


@given(st.integers(2, 20), st.integers(1, 10), st.integers(2, 4))
def test_one_recording_is_split_by_time_with_a_gap(window, stride, count):
    frame = pd.DataFrame({"x": np.sin(np.arange(900)), "label": np.arange(900) // 25 % 2})
    cases = read(frame, window=window, stride=stride).cases
    train, held = hold_out(cases, 0.2, 0)
    assert max(rows(train)) + window < min(rows(held))
    for train, held in folds(cases, count, 0):
        assert not rows(train) & rows(held)


@given(st.integers(0, 100), st.integers(4, 12))
def test_no_group_is_on_both_sides_and_folds_cover_every_case(seed, count):
    groups = np.random.default_rng(seed).permutation(np.arange(120) % count)
    cases = Sequences.of_cases(np.zeros((120, 3, 1)), np.arange(120) % 3, groups)
    splits = folds(cases, 3, seed)
    for train, held in [*splits, hold_out(cases, 0.2, seed)]:
        assert not set(train.groups) & set(held.groups)
        assert len(train) + len(held) == 120
    assert sum(len(held) for _, held in splits) == 120


@given(st.lists(st.integers(5, 60), min_size=2, max_size=5), st.integers(0, 100))
def test_a_plain_split_is_stratified(counts, seed):
    labels = np.repeat(np.arange(len(counts)), counts)
    held = hold_out(Sequences.of_cases(np.zeros((len(labels), 2, 1)), labels), 0.2, seed)[1]
    assert np.bincount(held.labels) == pytest.approx(0.2 * np.array(counts), abs=0.5)


def test_a_tables_roles_are_never_inputs_and_windows_share_their_rows(motion):
    motion["time"] = pd.date_range("2024-01-01", periods=len(motion), freq="s")
    options = {"window": 10, "stride": 1, "sequence": "Recording", "group": "subject"}
    found = read(motion, **options)
    assert found.settings.features == ("ax", "ay")
    assert (len(found.cases), found.cases.values.shape) == (12 * 31, (480, 2))
    assert np.array_equal(read(motion[::-1], **options).cases.values, found.cases.values)


def test_an_npz_reads_alike_in_either_axis_order(tmp_path):
    X, y = np.random.default_rng(0).random((6, 9, 2), np.float32), np.arange(6) % 2
    np.savez(tmp_path / "a.npz", X=X, y=y)
    np.savez(tmp_path / "b.npz", X_train=X.swapaxes(1, 2), y_train=y)
    assert np.array_equal(read(tmp_path / "a.npz").cases.padded(0), X)
    assert np.array_equal(read(tmp_path / "b.npz", axes="channel,time").cases.padded(0), X)
    with pytest.raises(ValueError, match="--axes"):
        read(tmp_path / "b.npz")


def test_a_ts_file_keeps_its_lengths_and_its_labels_spelling(tmp_path):
    header = (
        "@problemName p\n@timeStamps false\n@univariate false\n@classLabel true Up down\n@data\n"
    )
    (tmp_path / "a.ts").write_text(header + "1,2,3:4,5,6:Up\n7,8:9,10:down\n")
    cases = read(tmp_path / "a.ts").cases
    assert (cases.labels.tolist(), cases.lengths.tolist()) == (["Up", "down"], [3, 2])
    assert cases.values[-1].tolist() == [8, 10]


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        ({}, {"window": 41, "sequence": "recording"}, "longer than every recording.*40"),
        ({}, {}, "needs --window"),
        ({}, {"sequence": "subject"}, "label changes within a recording"),
        ({"ax": np.where(np.arange(480) == 6, np.nan, 1)}, {"window": 5}, "'ax' .*NaN.* row 7"),
    ],
)
def test_a_bad_table_is_explained(motion, change, options, message):
    with pytest.raises(ValueError, match=message):
        read(motion.assign(**change), **options)
