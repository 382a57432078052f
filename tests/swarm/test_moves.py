import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from optuna_whale._swarm.moves import Move, Pod, levy_steps, swim
from optuna_whale._swarm.schedules import convergence_factor, open_ended_progress
from optuna_whale._swarm.settings import make_strategy
from optuna_whale._swarm.starts import start, tent
from optuna_whale._swarm.unguided import for_few_trials


def test_classic_moves_are_the_published_equations():
    whales, a = np.random.default_rng(1).normal(size=(40, 3)), 1.7
    best, strategy = whales[0], make_strategy("woa", mode="classic", population_size=40)
    moved, moves = swim(np.random.default_rng(0), Pod(whales, best), np.arange(40), a, strategy)
    draws = np.random.default_rng(0).random((6, 40)).T
    for x, new, move, (r1, r2, r3, p, partner, _) in zip(whales, moved, moves, draws, strict=True):
        A, C, l = 2 * a * r1 - a, 2 * r2, 2 * r3 - 1
        if p < 0.5:
            expected = abs(best - x) * np.exp(l) * np.cos(2 * np.pi * l) + best, Move.SPIRAL
        elif abs(A) < 1:
            expected = best - A * abs(C * best - x), Move.ENCIRCLE
        else:
            other = whales[int(40 * partner)]
            expected = other - A * abs(C * other - x), Move.SEARCH
        assert (new, move) == (pytest.approx(expected[0], abs=1e-5), expected[1])
    assert set(moves) == {Move.SPIRAL, Move.ENCIRCLE, Move.SEARCH}


@given(st.integers(0, 1000), st.floats(-100, 100), st.floats(0, 2))
def test_swarm_moves_have_no_preferred_origin(seed, shift, a):
    whales = np.random.default_rng(seed).random((8, 4))
    strategy = make_strategy("gswoa", mode="swarm", population_size=8)

    def moved(pod):
        return swim(np.random.default_rng(seed), Pod(pod, pod[0]), np.arange(8), a, strategy)[0]

    assert moved(whales + shift) - shift == pytest.approx(moved(whales), abs=1e-6)


def test_only_the_worst_whales_take_levy_flights():
    whales, ranks = np.random.default_rng(0).random((8, 2)), np.arange(800) % 8
    strategy = make_strategy("gswoa", mode="swarm", population_size=8, perturbed_share=0.25)
    moves = swim(np.random.default_rng(0), Pod(whales, whales[0]), ranks, 1, strategy)[1]
    assert set(ranks[moves == Move.LEVY]) == {6, 7}


def test_levy_steps_have_a_power_law_tail():
    steps = np.abs(levy_steps(np.random.default_rng(0), (400_000,), 1.5))
    assert np.mean(steps > 5) / np.mean(steps > 20) == pytest.approx(4**1.5, rel=0.1)


def test_tent_chains_run_down_each_dimension_and_never_die():
    x = tent(np.random.default_rng(0), 500, 2, 0.7)
    mapped = np.where(x < 0.7, x / 0.7, (1 - x) / 0.3)
    assert x[1:] == pytest.approx(mapped[:-1], abs=1e-9)
    assert abs(np.corrcoef(x.T)[0, 1]) < 0.15
    assert tent(np.random.default_rng(0), 500, 1, 0.5)[100:].std() > 0.2


def test_the_guided_start_puts_one_whale_in_each_stratum():
    strategy = make_strategy("gswoa", mode="guided", population_size=8)
    strata = (start(np.random.default_rng(0), strategy.population_size, 5, strategy) * 8).astype(
        int
    )
    assert (np.sort(strata, axis=0) == np.arange(8)[:, None]).all()


@pytest.mark.parametrize(("schedule", "a"), [("linear", 1), ("early", 0.5), ("late", 1.5)])
def test_schedules_fall_from_two_to_zero(schedule, a):
    strategy = make_strategy("gswoa", mode="classic", population_size=8, schedule=schedule)
    assert [convergence_factor(t, strategy) for t in (0, 0.5, 1)] == [2, a, 0]


def test_progress_starts_over_past_the_budget():
    assert [open_ended_progress(t, 10) for t in (0, 5, 10, 15, 20, 30)] == [0, 0.5] * 3


def test_a_flight_from_the_leader_never_lands_on_it():
    strategy = for_few_trials(make_strategy("gswoa", mode="swarm", population_size=8))
    best = np.array([0.5, 0.25])
    moved = strategy.perturbation(np.random.default_rng(0), np.tile(best, (200, 1)), best)
    assert len(np.unique(np.vstack([moved, best]), axis=0)) == 201
