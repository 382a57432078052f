from collections import Counter

import numpy as np
import optuna
import pytest
from hypothesis import given
from hypothesis import strategies as st
from optuna.distributions import CategoricalDistribution, FloatDistribution, IntDistribution

from optuna_whale import trial_position
from optuna_whale._samplers.space import Space

lows, counts = st.integers(-1000, 1000), st.integers(1, 200)
linear_grids = st.one_of(
    st.builds(lambda a, n, s: IntDistribution(a, a + n * s, step=s), lows, counts, counts),
    st.builds(lambda a, n: FloatDistribution(a / 10, (a + n) / 10, step=0.1), lows, counts),
    st.builds(lambda n: CategoricalDistribution(["none", *map(str, range(n))]), counts),
)
distributions = st.one_of(
    linear_grids,
    st.builds(lambda a, n: FloatDistribution(a / 7, a / 7 + n), lows, counts),
    st.builds(lambda a, n: FloatDistribution(10.0**-a, n * 1.1, log=True), counts, counts),
    st.builds(lambda a, n: IntDistribution(a, a + n, log=True), counts, counts),
    st.just(IntDistribution(0, 2**63 - 1)),
)


@given(distributions, st.floats(0, 1))
def test_any_position_decodes_to_a_value_that_optuna_accepts(distribution, coordinate):
    space = Space({"x": distribution})
    params = space.decode(np.array([coordinate]))
    assert distribution._contains(distribution.to_internal_repr(params["x"]))
    assert type(params["x"]) in (int, float, str)
    again = space.decode(space.encode(params))["x"]
    assert again == params["x"] or again == pytest.approx(params["x"], rel=1e-9, abs=1e-12)


@given(linear_grids)
def test_each_grid_value_owns_an_equal_share(distribution):
    space = Space({"x": distribution})
    levels = int(space.grid.levels[0])
    coordinates = (np.arange(3 * levels) + 0.5) / (3 * levels)
    shares = Counter(space.decode(np.array([u]))["x"] for u in coordinates)
    assert list(shares.values()) == [3] * levels


def test_a_position_can_be_read_back_from_any_trial():
    trial = optuna.create_trial(
        params={"rate": 0.01, "kind": "b", "n": 1},
        distributions={
            "rate": FloatDistribution(1e-3, 1e-1, log=True),
            "kind": CategoricalDistribution(["a", "b"]),
            "n": IntDistribution(1, 5),
        },
        value=0,
    )
    assert trial_position(trial) == pytest.approx({"rate": 0.5, "kind": 0.75, "n": 0.1})
