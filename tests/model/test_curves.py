import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from optuna_whale._model.curves import predicted_losses
from optuna_whale._model.observations import LearningCurve, Observations, State
from optuna_whale._model.penalties import with_penalties_failed


def observed(finals, table, reported):
    """The first eight rows are complete, and each later one has only its `reported` steps."""
    rows = Observations.of_losses(np.zeros((len(finals), 1)), finals)
    rows.state[8:], rows.losses[8:] = State.PRUNED, np.nan
    for i, steps in enumerate([np.arange(table.shape[1])] * 8 + reported):
        rows.curves[i] = LearningCurve(steps.astype(float), table[i, steps])
    return rows


@given(st.integers(0, 1000))
def test_instances_in_any_order_and_unit_tell_the_final_loss(seed):
    rng = np.random.default_rng(seed)
    finals, hardness = rng.random(14), rng.normal(0, 50, 10)
    reported = [np.sort(rng.permutation(10)[: rng.integers(1, 9)]) for _ in range(6)]
    rows = observed(finals, 100 * finals[:, None] + hardness, reported)
    assert predicted_losses(rows) == pytest.approx(finals[8:])


def test_steps_that_foretell_nothing_are_not_heeded():
    rng = np.random.default_rng(0)
    finals = rng.random(14)
    table = np.column_stack([rng.random((14, 5)), finals + 1])
    assert predicted_losses(observed(finals, table, [np.arange(6)] * 6)) == pytest.approx(
        finals[8:], abs=0.01
    )


@pytest.mark.parametrize(
    ("losses", "penalised"),
    [
        ([1, 2, 3, 4, 9], 0),
        ([1e-9, 1e-8, 1e-6, 1e-4, 1e-3, 0.01, 0.1, 1, 9], 0),
        ([1, 2, 3, 5, 5], 2),
        ([1, 2, 3, 4, 1e4], 1),
        ([1, 2, *(1e9 + np.arange(9))], 9),
        ([1, 2, 3, 1e5, 1e12, 1e30], 3),
    ],
)
def test_penalties_are_told_from_a_wide_spread(losses, penalised):
    rows = with_penalties_failed(
        Observations.of_losses(np.zeros((len(losses), 1)), np.array(losses, float))
    )
    assert rows.failed.tolist() == [False] * (len(losses) - penalised) + [True] * penalised
