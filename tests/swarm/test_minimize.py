import numpy as np
import pytest
from scipy.optimize import Bounds

from optuna_whale import minimize

BOX = [(-100, 100)] * 30


def sphere(x):
    return (x**2).sum(axis=-1)


@pytest.mark.parametrize("shift", [0, np.linspace(-70, 70, 30)], ids=["centred", "shifted"])
@pytest.mark.parametrize("seed", range(3))
def test_swarm_mode_solves_the_sphere_wherever_it_lies(shift, seed):
    result = minimize(lambda x: sphere(x - shift), BOX, max_iter=500, vectorized=True, seed=seed)
    assert result.fun < 1e-4


@pytest.mark.parametrize("algorithm", ["woa", "gswoa"])
def test_classic_mode_is_pulled_to_the_origin(algorithm):
    def best(shift):
        options = {"max_iter": 500, "vectorized": True, "seed": 0}
        return minimize(lambda x: sphere(x - shift), BOX, algorithm, "classic", **options).fun

    assert best(0) < 1e-30
    assert best(np.linspace(-70, 70, 30)) > 1


@pytest.mark.parametrize(
    "options",
    [
        {"mode": "classic"},
        {"mode": "classic", "coefficients": "vector"},
        {"mode": "swarm"},
        {"mode": "guided"},
    ],
)
def test_the_result_describes_the_run_whether_or_not_it_is_vectorised(options):
    seen = []

    def fun(x):
        seen.append(x)
        return sphere(x - 1)

    options |= {"bounds": Bounds([-3, 2, 5], [3, 4, 5]), "population_size": 6, "max_iter": 7}
    result = minimize(fun, seed=0, **options)
    assert result.nfev == len(seen) == 42
    assert (np.array(seen) >= [-3, 2, 5]).all()
    assert (np.array(seen) <= [3, 4, 5]).all()
    assert result.fun == sphere(result.x - 1)
    assert list(result.history) == list(np.minimum.accumulate(sphere(np.array(seen) - 1))[5::6])
    assert minimize(fun, seed=0, vectorized=True, **options).fun == result.fun


@pytest.mark.parametrize("mode", ["classic", "swarm", "guided"])
def test_nan_never_wins(mode):
    options = {"bounds": [(-1, 1)], "mode": mode, "population_size": 6, "max_iter": 5, "seed": 0}
    assert minimize(lambda x: x[0] if x[0] > 0 else np.nan, **options).x[0] > 0
    assert not minimize(lambda x: np.nan, **options).success


def test_part_of_the_pod_can_rest():
    assert minimize(sphere, BOX, max_iter=11, active_share=0.2).nfev == 30 + 10 * 6


def test_start_schedule_and_perturbation_can_be_replaced():
    progress = []
    result = minimize(
        sphere,
        [(0, 10)] * 2,
        max_iter=4,
        seed=0,
        start=lambda rng, whales, dimensions: np.full((whales, dimensions), 0.9),
        schedule=lambda t: progress.append(t) or 0,
        perturbation=lambda rng, whales, best: np.zeros_like(whales),
    )
    assert (result.history[0], result.fun, progress) == (162, 0, [0.25, 0.5, 0.75])


@pytest.mark.parametrize(
    ("options", "name"),
    [
        ({"bounds": [(1, 0)]}, "bounds"),
        ({"bounds": [(0, np.inf)]}, "bounds"),
        ({"bounds": []}, "bounds"),
        ({"algorithm": "pso"}, "algorithm"),
        ({"max_iter": 0}, "max_iter"),
        ({"vectorized": True}, "one number per whale"),
    ],
)
def test_bad_input_is_named(options, name):
    with pytest.raises(ValueError, match=name):
        minimize(np.sum, **{"bounds": [(0, 1)]} | options)
