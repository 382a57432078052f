import numpy as np
import pytest
from scipy import signal, stats

from optuna_whale._search.uncertainty import blocks, uncertainty, wilson_interval


def judged(own, other, block):
    def sums(errors):
        return np.column_stack([np.bincount(block, errors**2), np.bincount(block)])

    return uncertainty("rmse", 1, lambda s: np.sqrt(s[0] / s[1]), sums(own), {"other": sums(other)})


@pytest.mark.parametrize("memory", [0, 0.9])
def test_intervals_hold_the_truth_as_often_as_they_say_even_if_errors_persist(memory):
    rng, held, tied = np.random.default_rng(0), [], []
    block = blocks(1200, in_time=True)
    for _ in range(300):
        errors = signal.lfilter([np.sqrt(1 - memory**2)], [1, -memory], rng.normal(size=(2, 1200)))
        found = judged(*errors, block)
        held.append(found["interval"][0] < 1 < found["interval"][1])
        tied.append(found["advantage"][0] < 0 < found["advantage"][1])
    assert 0.9 < np.mean(held) < 0.99
    assert 0.9 < np.mean(tied) < 0.99


def test_a_small_lead_on_the_same_rows_is_seen():
    errors = np.random.default_rng(0).normal(size=300)
    assert judged(errors, 1.01 * errors, blocks(300, in_time=False))["advantage"][0] > 0


def test_a_block_never_cuts_a_group_if_there_are_enough():
    groups = np.tile(list("abcdef"), 10)
    assert len(set(zip(groups, blocks(60, in_time=True, groups=groups), strict=True))) == 6
    assert len(set(blocks(60, in_time=False, groups=groups == "a"))) == 12


@pytest.mark.parametrize("hits", [0, 17, 40])
def test_a_share_has_wilsons_interval(hits):
    expected = stats.binomtest(hits, 40).proportion_ci(method="wilson")
    assert wilson_interval(hits / 40, 40) == pytest.approx(tuple(expected))
