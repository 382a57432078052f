"""Guided mode: the pod searches the acquisition function, and its best position is proposed."""

from __future__ import annotations

import numpy as np

from optuna_whale._model.acquisition import Acquisition
from optuna_whale._model.candidates import CandidateFilter
from optuna_whale._model.grid import Grid
from optuna_whale._model.local_subset import choose_subset
from optuna_whale._model.observations import Observations
from optuna_whale._model.restarts import since_restart
from optuna_whale._model.threads import one_blas_thread
from optuna_whale._swarm.moves import Move, Pod, inherit_choices, swim
from optuna_whale._swarm.schedules import convergence_factor
from optuna_whale._swarm.settings import Strategy
from optuna_whale._swarm.starts import FirstDesign

# More rounds or moves find the surrogate's optimum more exactly, at a cost in time per trial.
_ROUNDS, _MOVES_PER_ROUND, _FIRST_UNIFORM = 4, 96, 32
# Each move's least step is drawn between these shares of the range, evenly on a log scale.
_FLOORS = 0.003, 0.3
# Only the latest running trials enter the surrogate, which bounds its size.
_MOST_PENDING = 48
_FEWEST_TO_MODEL = 4


def propose(
    rng: np.random.Generator,
    candidates: CandidateFilter,
    design: FirstDesign,
    progress: float,
    strategy: Strategy,
) -> tuple[np.ndarray, Move]:
    """The next position to evaluate. It comes from `design` while too little is known."""
    known = since_restart(candidates.observations)
    placed, enough = len(known) + len(candidates.pending), min(design.size, _FEWEST_TO_MODEL)
    if placed >= design.size and len(known) >= enough and not known.failed.all():
        with one_blas_thread():
            found = _maximise_acquisition(rng, candidates, known, progress, strategy)
    else:
        position = candidates.snap(design.position(placed, candidates.grid))
        found = (position, Move.START) if len(candidates.untried(position[None])[0]) else None
    return found or (candidates.any_untried(rng), Move.UNIFORM)


def _maximise_acquisition(
    rng: np.random.Generator,
    candidates: CandidateFilter,
    known: Observations,
    progress: float,
    strategy: Strategy,
) -> tuple[np.ndarray, Move] | None:
    """The most promising untried position that the pod visits, and the move that led there."""
    grid, subset = candidates.grid, choose_subset(known, candidates.grid)
    acquisition = Acquisition(rng, grid, subset, candidates.pending[-_MOST_PENDING:])
    pod = _first_pod(rng, subset.observations, strategy.population_size)
    positions, moves, scores = np.empty((0, len(grid))), np.empty(0, int), np.empty(0)
    for iteration in range(_ROUNDS):
        moving = _MOVES_PER_ROUND if strategy.candidates == "moves" else 0
        uniform = _MOVES_PER_ROUND - moving + (_FIRST_UNIFORM if iteration == 0 else 0)
        # The schedule runs through the rounds, starts lower as a study goes on, and stays above 0.
        a = convergence_factor((progress + iteration) / (_ROUNDS + 2), strategy)
        moved, made = _moved(rng, pod, moving, a, grid, subset.zoom, strategy)
        if uniform:
            moved = np.vstack([moved, rng.random((uniform, len(grid)))])
            made = np.append(made, np.full(uniform, Move.UNIFORM))
        moved = candidates.snap(moved)
        fresh, used = candidates.untried(moved)
        if len(fresh):
            positions = np.concatenate([positions, moved[fresh]])
            moves = np.concatenate([moves, made[fresh]])
            scores = np.concatenate([scores, acquisition(used)])
            best = np.unique(-scores, return_index=True)[1][: strategy.population_size]
            pod = positions[best]
    return (pod[0], Move(moves[best[0]])) if len(scores) else None


def _first_pod(rng: np.random.Generator, observations: Observations, size: int) -> np.ndarray:
    if observations.losses.shape[1] == 1:
        rows = np.argsort(observations.rank_scores(rng), kind="stable")[:size]
    else:
        rows = np.array([observations.rank_scores(rng).argmin() for _ in range(size)])
    pod = observations.positions[rows]
    return np.where(np.isnan(pod), rng.random(pod.shape), pod)


def _moved(
    rng: np.random.Generator,
    pod: np.ndarray,
    count: int,
    a: float,
    grid: Grid,
    zoom: float,
    strategy: Strategy,
) -> tuple[np.ndarray, np.ndarray]:
    ranks = np.arange(count) % len(pod)
    size, share = rng.random((2, count, 1))
    low, high = _FLOORS
    floor = np.maximum(low * (high / low) ** size / zoom, 1 / grid.levels)
    moved, moves = swim(rng, Pod(pod, pod[0]), ranks, a, strategy, floor)
    own = pod[ranks]
    if grid.categorical.any():
        choices = grid.categorical
        moved[:, choices] = inherit_choices(rng, own[:, choices], pod[:, choices], 0.5)
    # Changing only some coordinates keeps what is already right about a whale.
    lots = rng.random(moved.shape)
    changed = lots <= np.maximum(share, lots.min(axis=1, keepdims=True))
    return np.where(changed, moved, own), moves
