"""Guided mode: the pod rehearses its moves on a surrogate, and the best position is proposed."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache

import numpy as np
from threadpoolctl import ThreadpoolController

from optuna_whale._swarm.acquisition import Acquisition
from optuna_whale._swarm.evidence import Evidence
from optuna_whale._swarm.focus import choose_focus, current_hunt
from optuna_whale._swarm.grid import Grid
from optuna_whale._swarm.moves import Move, Pod, inherit_choices, swim
from optuna_whale._swarm.schedules import convergence_factor
from optuna_whale._swarm.settings import Strategy
from optuna_whale._swarm.waters import Waters

# More laps or moves find the surrogate's optimum more exactly, at a cost in time per trial.
_LAPS, _MOVES_PER_LAP, _FIRST_UNIFORM = 4, 96, 32
# Each move's least step is drawn between these shares of the range, evenly on a log scale.
_FLOORS = 0.003, 0.3
# Only the latest running trials enter the surrogate, which bounds its size.
_MOST_PENDING = 48
_FEWEST_TO_MODEL = 4
_BLAS_LOCK = threading.Lock()


@cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


@contextmanager
def _one_blas_thread() -> Iterator[None]:
    """Threads slow matrices this small, and their number would change the rounding."""
    with _BLAS_LOCK, _blas().limit(limits=1):
        yield


def propose(
    rng: np.random.Generator,
    waters: Waters,
    start: Callable[[], np.ndarray],
    progress: float,
    strategy: Strategy,
) -> tuple[np.ndarray, Move]:
    """The next position to evaluate; `start` gives the one to use while too little is known."""
    hunt, size = current_hunt(waters.evidence), strategy.population_size
    placed, informative = len(hunt) + len(waters.pending), np.sum(hunt.setbacks != np.inf)
    if placed >= size and informative and len(hunt) >= min(size, _FEWEST_TO_MODEL):
        with _one_blas_thread():
            found = _rehearse(rng, waters, hunt, progress, strategy)
    else:
        position = start()
        if placed == size - 1:
            # People centre their ranges on what they expect to work.
            position = np.where(waters.grid.categorical, position, 0.5)
        position = waters.settle(position)
        found = (position, Move.START) if len(waters.untried(position[None])[0]) else None
    return found or (waters.any_untried(rng), Move.UNIFORM)


def _rehearse(
    rng: np.random.Generator, waters: Waters, hunt: Evidence, progress: float, strategy: Strategy
) -> tuple[np.ndarray, Move] | None:
    """The most promising untried position that the pod visits, and the move that led there."""
    grid, focus = waters.grid, choose_focus(hunt, waters.grid)
    promise = Acquisition(rng, grid, focus, waters.pending[-_MOST_PENDING:])
    pod = _first_pod(rng, focus.evidence, strategy.population_size)
    positions, moves, scores = np.empty((0, len(grid))), np.empty(0, int), np.empty(0)
    for lap in range(_LAPS):
        moving = _MOVES_PER_LAP if strategy.candidates == "moves" else 0
        uniform = _MOVES_PER_LAP - moving + (_FIRST_UNIFORM if lap == 0 else 0)
        # The schedule runs through the laps, starts lower as the study goes on, and stays above 0.
        a = convergence_factor((progress + lap) / (_LAPS + 2), strategy)
        moved, made = _candidates(rng, pod, moving, a, grid, focus.zoom, strategy)
        if uniform:
            moved = np.vstack([moved, rng.random((uniform, len(grid)))])
            made = np.append(made, np.full(uniform, Move.UNIFORM))
        moved = waters.settle(moved)
        fresh, used = waters.untried(moved)
        if len(fresh):
            positions = np.concatenate([positions, moved[fresh]])
            moves = np.concatenate([moves, made[fresh]])
            scores = np.concatenate([scores, promise(used)])
            best = np.unique(-scores, return_index=True)[1][: strategy.population_size]
            pod = positions[best]
    return (pod[0], Move(moves[best[0]])) if len(scores) else None


def _first_pod(rng: np.random.Generator, evidence: Evidence, size: int) -> np.ndarray:
    if evidence.losses.shape[1] == 1:
        rows = np.argsort(evidence.standing(rng), kind="stable")[:size]
    else:
        rows = np.array([evidence.standing(rng).argmin() for _ in range(size)])
    pod = evidence.positions[rows]
    return np.where(np.isnan(pod), rng.random(pod.shape), pod)


def _candidates(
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
