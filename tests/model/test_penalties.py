import numpy as np
import pytest

from optuna_whale._model.observations import Observations
from optuna_whale._model.penalties import with_penalties_failed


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
