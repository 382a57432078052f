"""Ranks, learned branches, the local subset and restarts."""

from dataclasses import replace

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from optuna_whale._model.branches import Branches
from optuna_whale._model.grid import Axis, Grid
from optuna_whale._model.local_subset import MOST_ROWS, choose_subset
from optuna_whale._model.observations import Observations, State
from optuna_whale._model.restarts import since_restart

SQUARE = Grid([Axis(0, 1)] * 2)


def test_rows_rank_by_what_they_achieved():
    rows = Observations.of_losses(np.zeros((8, 1)), np.array([5, 6, 2, 1, 0, *[np.nan] * 3]))
    rows = replace(rows, constraints=np.array([[0, -1, 3, 0, 0, 0, 0, 0.0]]).T)
    rows.outside[3:5], rows.state[5:7], rows.forecast[5:7, 0] = True, State.PRUNED, (2, 1)
    assert rows.eligible.nonzero()[0].tolist() == [0, 1]
    assert rows.rank_scores(np.random.default_rng(0)).argsort().tolist() == [0, 1, 2, 4, 3, 6, 5, 7]


@given(st.integers(0, 1000))
def test_nested_branches_are_learned_from_the_trials(seed):
    grid = Grid([Axis(0, 2, 1, categorical=True), Axis(1, 4, 1), Axis(0, 1), Axis(0, 1)])

    def used(positions):
        kind, depth = grid.decode(positions).T[:2]
        active = [kind >= 0, kind != 1, (kind != 1) & (depth > 2), kind >= 0]
        return np.where(np.transpose(active), positions, np.nan)

    seen, new = grid.snap(np.random.default_rng(seed).random((2, 120, 4)))
    branches = Branches(used(seen), grid.categorical, grid.levels)
    assert np.array_equal(branches.mask(new), used(new), equal_nan=True)
    assert not branches.imperfect


def test_a_parameter_that_the_objective_gained_or_lost_is_no_branch():
    positions = np.random.default_rng(0).random((40, 3))
    positions[:20, 1] = positions[25:, 2] = np.nan
    branches = Branches(positions, np.zeros(3, bool), np.full(3, np.inf))
    assert branches.gained == [1]
    assert np.isnan(branches.mask(np.zeros((1, 3)))).tolist() == [[False, False, True]]


@given(st.integers(1, 2000))
def test_the_local_subset_is_bounded_and_has_the_best_and_the_latest_rows(count):
    positions = np.random.default_rng(0).random((count, 2))
    rows = Observations.of_losses(positions, np.abs(positions - 0.8).sum(axis=1))
    subset = choose_subset(rows, SQUARE)
    kept = subset.observations
    assert subset.fitted_rows <= len(kept) <= MOST_ROWS
    assert kept.losses.min() == rows.losses.min()
    assert np.array_equal(
        kept.positions[subset.fitted_rows :], positions[count - len(kept) + subset.fitted_rows :]
    )
    assert count < 1000 or (
        subset.zoom > 1.5 and np.median(kept.losses) < np.median(rows.losses) / 2
    )


def test_only_a_stalled_search_restarts():
    positions, steps = np.random.default_rng(0).random((130, 2)), np.arange(130.0)
    assert len(since_restart(Observations.of_losses(positions, -steps))) == 130
    assert (
        len(since_restart(Observations.of_losses(positions, -steps.clip(0, 20)))) == 130 - MOST_ROWS
    )
