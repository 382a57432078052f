import itertools

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from optuna_whale._data.sequences import Sequences
from optuna_whale._data.splits import Splitter, without_copies_of


def noise(count, seed=0):
    return np.random.default_rng(seed).normal(size=(count, 6, 1))


def rows(cases):
    return {
        row for s, n in zip(cases.starts, cases.lengths, strict=True) for row in range(s, s + n)
    }


def contents(cases):
    return {case.tobytes() for case in cases.padded(0)}


@given(window=st.integers(2, 20), stride=st.integers(1, 10), count=st.integers(2, 4))
def test_one_recording_is_split_by_time_with_a_gap(window, stride, count, recordings_of):
    frame = pd.DataFrame({"x": np.sin(np.arange(900)), "label": np.arange(900) // 25 % 2})
    splitter = Splitter(recordings_of(frame, window=window, stride=stride).cases, 0)
    train, held = splitter.hold_out(0.2)
    assert max(rows(train)) + window < min(rows(held))
    for train, held in splitter.folds(count):
        assert not rows(train) & rows(held)


@given(st.integers(0, 100), st.integers(4, 12))
def test_no_group_is_on_both_sides_and_folds_cover_every_case(seed, count):
    groups = np.random.default_rng(seed).permutation(np.arange(120) % count)
    splitter = Splitter(Sequences.of_cases(noise(120), np.arange(120) % 3, groups), seed)
    splits = splitter.folds(3)
    for train, held in [*splits, splitter.hold_out(0.2)]:
        assert not set(train.groups) & set(held.groups)
        assert len(train) + len(held) == 120
    assert sum(len(held) for _, held in splits) == 120


@given(
    st.lists(st.integers(2, 40), min_size=3, max_size=9), st.floats(0.05, 0.9), st.integers(0, 9)
)
def test_no_choice_of_whole_groups_is_nearer_the_share(sizes, share, seed):
    groups = np.repeat(np.arange(len(sizes)), sizes)
    cases = Sequences.of_cases(noise(len(groups)), np.arange(len(groups)) % 2, groups)
    choices = (c for n in range(1, len(sizes)) for c in itertools.combinations(sizes, n))
    nearest = min(abs(sum(choice) / sum(sizes) - share) for choice in choices)
    assert abs(len(Splitter(cases, seed).hold_out(share)[1]) / len(cases) - share) < nearest + 0.005


@pytest.mark.parametrize("share", [0.1, 0.4, 0.7])
def test_many_groups_give_each_class_its_share_and_each_seed_its_own(share):
    groups = np.repeat(np.arange(300), np.random.default_rng(0).integers(1, 9, 300))
    cases = Sequences.of_cases(noise(len(groups)), groups % 4, groups)
    first, second = (Splitter(cases, seed).hold_out(share)[1] for seed in (0, 1))
    assert len(first) / len(cases) == pytest.approx(share, abs=0.005)
    assert np.bincount(first.labels) / np.bincount(cases.labels) == pytest.approx(share, abs=0.1)
    assert set(first.groups) != set(second.groups)


@given(st.lists(st.integers(5, 60), min_size=2, max_size=5), st.integers(0, 100))
def test_a_plain_split_is_stratified(counts, seed):
    labels = np.repeat(np.arange(len(counts)), counts)
    held = Splitter(Sequences.of_cases(noise(len(labels)), labels), seed).hold_out(0.2)[1]
    assert np.bincount(held.labels) == pytest.approx(0.2 * np.array(counts), abs=0.5)


@pytest.mark.filterwarnings("ignore:.*exact copies")
@given(st.integers(0, 100), st.booleans())
def test_no_copy_is_on_both_sides(seed, grouped):
    drawn = np.random.default_rng(seed).integers(0, 60, 120)
    groups = np.arange(120) % 10 if grouped else None
    splitter = Splitter(Sequences.of_cases(noise(60)[drawn], drawn % 2, groups), seed)
    for train, held in [splitter.hold_out(0.2), *splitter.folds(3)]:
        assert not contents(train) & contents(held)
        assert grouped or len(train) + len(held) == 120


def test_cases_too_simple_to_be_copies_may_recur():
    switches = np.random.default_rng(0).integers(0, 2, (200, 4, 1))
    cases = Sequences.of_cases(switches, switches[:, 0, 0], np.arange(200) % 5)
    assert sum(map(len, Splitter(cases, 0).hold_out(0.2))) == 200


def test_the_users_test_cases_are_not_trained_on():
    train = Sequences.of_cases(noise(40), np.arange(40) % 2)
    test = Sequences.of_cases(np.vstack([noise(40)[:5], noise(9, 1)]))
    with pytest.warns(UserWarning, match="5 cases are exact copies"):
        assert contents(without_copies_of(test, train)) == contents(train[5:])
