"""Classic and swarm modes, one whale at a time, so that no worker waits for a generation."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from optuna_whale._model.grid import Grid, clipped
from optuna_whale._model.observations import Observations
from optuna_whale._swarm.moves import Move, Pod, bounce, inherit_choices, levy_flight, swim
from optuna_whale._swarm.schedules import convergence_factor
from optuna_whale._swarm.settings import Strategy

# The least step in swarm mode, as a share of the range: its size at the start, from where it falls
# with the square of `a`, and what a study adds to it, since a trial so near another is wasted.
_FIRST_FLOOR, _LEAST_FLOOR = 0.1, 0.01
# Without it, flights would draw the pod onto the leader and then repeat its trial.
_LEAST_GAP = 1e-6
_DRAWS_AMONG_FAILURES = 6
_REMEMBERED = 500


def _flight_from_leader(
    strategy: Strategy, rng: np.random.Generator, x: np.ndarray, best: np.ndarray
) -> np.ndarray:
    gap = np.where(np.abs(best - x) < _LEAST_GAP, _LEAST_GAP, best - x)
    return best + levy_flight(rng, gap, strategy)


def for_few_trials(strategy: Strategy) -> Strategy:
    """A study in swarm mode cannot afford short flights from the worst whales' own places."""
    if strategy.mode != "swarm" or strategy.perturbation != "levy":
        return strategy
    return replace(strategy, perturbation=partial(_flight_from_leader, strategy))


def advance(
    rng: np.random.Generator,
    pod: Pod,
    ranks: np.ndarray,
    progress: float,
    strategy: Strategy,
    bounds: tuple[Any, Any] = (0, 1),
    least_step: Any = 0.0,
    bouncing: np.ndarray | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """One step of the whales at `ranks`, for a study and for `minimize` alike.

    In swarm mode each distance has a floor, which shrinks with `a` to `least_step`. Moves are
    clipped at the bounds, except in the `bouncing` coordinates.
    """
    (low, high), a = bounds, convergence_factor(progress, strategy)
    floor = _FIRST_FLOOR * (a / strategy.a_max) ** 2 * (high - low) + least_step
    moved, moves = swim(rng, pod, ranks, a, strategy, 0.0 if strategy.mode == "classic" else floor)
    if bouncing is not None:
        moved = np.where(bouncing, bounce(rng, moved, pod.positions[ranks]), moved)
    return clipped(moved, low, high), moves


def next_position(
    rng: np.random.Generator,
    grid: Grid,
    observations: Observations,
    steps: np.ndarray,
    step: int,
    progress: float,
    strategy: Strategy,
) -> tuple[np.ndarray, Move] | None:
    """Move the whale whose turn `step` is, or return None while there is no pod to move in.

    `steps` says at which step each row of `observations` was evaluated.
    """
    size, classic = strategy.population_size, strategy.mode == "classic"
    if classic and strategy.coefficients == "scalar":
        # The leader changes only between generations.
        known = int(steps.searchsorted(step - step % size))
        observations, steps = observations[:known], steps[:known]
    if step < size or not observations.complete.any():
        return None
    scores = observations.rank_scores(rng)

    # A table of generations by whales finds each whale's row: its latest, or else its best.
    generations = int(steps[-1]) // size + 1
    merit, row = np.full(generations * size, np.inf), np.zeros(generations * size, int)
    merit[steps] = np.where(observations.complete, -steps if classic else scores, np.inf)
    row[steps] = np.arange(len(steps))
    slots = merit.reshape(generations, size).argmin(axis=0) * size + np.arange(size)
    # A whale that has never completed a trial joins the leader.
    best = scores.argmin()
    rows = np.where(merit[slots] < np.inf, row[slots], best)
    order = scores[rows].argsort(kind="stable")
    positions = observations.positions[np.append(rows[order], best)]
    if np.isnan(positions).any():
        positions = filled(rng, positions, observations.positions[scores.argsort(kind="stable")])

    (rank,) = (order == step % size).nonzero()
    pod = Pod(positions[:-1], positions[-1])
    failed = observations.failed
    ranks = rank.repeat(_DRAWS_AMONG_FAILURES) if failed.any() else rank
    moved, moves = advance(
        rng,
        pod,
        ranks,
        progress,
        strategy,
        least_step=_LEAST_FLOOR + 0.5 / grid.levels,
        bouncing=None if classic else ~grid.stepped,
    )
    if not classic and grid.categorical.any():
        choices = pod.positions[:, grid.categorical]
        redraw = min(1 / len(grid), 0.25)
        moved[:, grid.categorical] = inherit_choices(rng, choices[ranks], choices, redraw)
    chosen = 0
    if len(ranks) > 1:
        # Take the first draw whose nearest trial did not fail.
        gaps = np.nansum((moved[:, None] - observations.positions[-_REMEMBERED:]) ** 2, axis=2)
        chosen = int(failed[-_REMEMBERED:][gaps.argmin(axis=1)].argmin())
    return moved[chosen], Move(moves[chosen])


def filled(rng: np.random.Generator, positions: np.ndarray, ranked: np.ndarray) -> np.ndarray:
    """Unused parameters get the value of the best trial that used them, or of a close rival."""
    users = (~np.isnan(ranked)).cumsum(axis=0)
    for row in positions:
        # The first whale's choice is the best user half the time, the second a quarter, and so on.
        wanted = np.minimum(rng.geometric(0.5), users[-1])
        donors = ranked[(users >= wanted).argmax(axis=0), np.arange(ranked.shape[1])]
        np.copyto(row, donors, where=np.isnan(row))
    return np.where(np.isnan(positions), rng.random(positions.shape), positions)
