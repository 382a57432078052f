"""Levels at checkpoints, and the forecasts that are made from them."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from optuna_whale._model.curves import Checkpoints, LearningCurve, choose_checkpoints
from optuna_whale._model.extrapolation import CurveModel
from optuna_whale._model.grid import Axis, Grid
from optuna_whale._model.observations import Observations, State

LINE, COMPLETE = Grid([Axis(0, 1)]), 20


def forecasts(finals, table, reported):
    """The first rows are complete, and each later one has only its `reported` steps."""
    rows = Observations.of_losses(np.full((len(finals), 1), 0.5), finals)
    rows.state[COMPLETE:], rows.losses[COMPLETE:], rows.has_curve[:] = State.PRUNED, np.nan, True
    for i, steps in enumerate([np.arange(table.shape[1])] * COMPLETE + reported):
        rows.curves[i] = LearningCurve(steps.astype(float), table[i, steps])
    return CurveModel(rows, LINE).with_forecasts(rows).forecast[COMPLETE:].T


@given(st.lists(st.floats(-1e6, 1e6), min_size=1, max_size=40), st.integers(1, 40))
def test_a_level_is_the_same_however_much_more_is_reported(losses, kept):
    counts, losses = np.array([1, 2, 4, 9, 20]), np.array(losses)
    whole, start = (LearningCurve(np.arange(len(x)) + 1.0, x) for x in (losses, losses[:kept]))
    for summary in ("latest", "lowest", "mean"):
        checkpoints = Checkpoints(counts, counts, summary)
        known = checkpoints.reached(start) + 1
        assert np.array_equal(checkpoints.levels(start)[:known], checkpoints.levels(whole)[:known])


@pytest.mark.parametrize(
    ("summary", "final"), [("latest", lambda x: x[-1]), ("lowest", min), ("mean", np.mean)]
)
def test_the_way_in_which_a_curve_becomes_a_value_is_found(summary, final):
    table = np.random.default_rng(0).random((6, 12))
    curves = [LearningCurve(np.arange(12.0), row) for row in table]
    for scale in (1, 100):
        finals = scale * np.array([final(row) for row in table])
        assert choose_checkpoints(curves, finals, []).summary == summary


@settings(max_examples=25)
@given(st.integers(0, 1000))
def test_instances_in_any_order_and_unit_tell_the_final_loss(seed):
    rng = np.random.default_rng(seed)
    finals = np.append(np.linspace(0, 1, COMPLETE), rng.random(6))
    reported = [np.sort(rng.permutation(10)[: rng.integers(1, 9)]) for _ in range(6)]
    median, _ = forecasts(finals, 100 * finals[:, None] + rng.normal(0, 50, 10), reported)
    assert median == pytest.approx(finals[COMPLETE:], abs=0.01)


@pytest.mark.parametrize("slope", [1, -1])
def test_early_values_are_heeded_even_if_they_run_the_other_way(slope):
    finals = np.random.default_rng(0).random(COMPLETE + 10)
    table = np.column_stack([np.tile(slope * finals[:, None], 9), finals])
    median, _ = forecasts(finals, table, [np.arange(2)] * 10)
    assert np.corrcoef(median, finals[COMPLETE:])[0, 1] > 0.99


def test_a_forecast_is_as_uncertain_as_the_steps_are_uninformative():
    rng = np.random.default_rng(0)
    finals, steps = rng.random(COMPLETE + 40), [np.arange(3)] * 40
    told = forecasts(finals, np.tile(finals[:, None], 10), steps)
    median, upper = forecasts(finals, np.column_stack([rng.random((60, 9)), finals]), steps)
    assert np.mean(upper - median) > 3 * np.mean(told[1] - told[0])
    assert 0.7 < np.mean(finals[COMPLETE:] < upper) < 0.97
