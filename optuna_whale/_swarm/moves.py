"""The whales' moves (Mirjalili and Lewis 2016, section 2.2), for every mode.

`x` holds the moving whales, one per row. `A`, `C` and `l` are the paper's coefficients.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from enum import IntEnum
from functools import cache

import numpy as np

from optuna_whale._swarm.settings import Strategy

# Higher ends a move nearer the bound that it would have crossed.
_BOUNCE_POWER = 2.0


class Move(IntEnum):
    ENCIRCLE = 0
    SEARCH = 1
    SPIRAL = 2
    LEVY = 3
    START = 4
    UNIFORM = 5
    REPEAT = 6
    SOURCE = 7


@dataclass(frozen=True)
class Pod:
    """The whales' positions, best first, and the best position so far."""

    positions: np.ndarray
    best: np.ndarray


def encircle(target: np.ndarray, distance: np.ndarray, A: np.ndarray) -> np.ndarray:
    """Equation 2.2 around the leader, and 2.8 (the search) around a random whale."""
    return target - A * distance


def spiral(leader: np.ndarray, distance: np.ndarray, l: np.ndarray, b: float) -> np.ndarray:
    """Equation 2.5. Single precision is ample for a random factor, and several times faster."""
    l = l.astype(np.float32)
    return distance * (np.exp(b * l) * np.cos(2 * np.pi * l)) + leader


def levy_steps(rng: np.random.Generator, shape: tuple[int, ...], beta: float) -> np.ndarray:
    """Heavy-tailed steps by Mantegna's method."""
    sigma = (
        math.gamma(1 + beta)
        * math.sin(math.pi * beta / 2)
        / (math.gamma((1 + beta) / 2) * beta * 2 ** ((beta - 1) / 2))
    ) ** (1 / beta)
    u, v = rng.standard_normal((2, *shape))
    return sigma * u / np.abs(v) ** (1 / beta)


@cache
def _leader_weights(whales: int) -> np.ndarray:
    """Weights of the better half of the pod, falling with the logarithm of the rank."""
    half = max(whales // 2, 1)
    weights = np.log((half + 0.5) / np.arange(1, half + 1))
    return weights / weights.sum()


def swim(
    rng: np.random.Generator,
    pod: Pod,
    ranks: np.ndarray,
    a: float,
    strategy: Strategy,
    floor: float | np.ndarray = 0.0,
) -> tuple[np.ndarray, np.ndarray]:
    """Move the whales at `ranks` once; returns their new positions, unclipped, and their moves.

    Outside classic mode `floor` is added to every distance, so that a tight pod still moves.
    """
    classic = strategy.mode == "classic"
    x, size = pod.positions[ranks], len(pod.positions)
    width = 1 if classic and strategy.coefficients == "scalar" else x.shape[1]
    A, C, l = 2 * rng.random((3, len(x), width))
    A, l = a * (A - 1), l - 1
    p, partner, chance = rng.random((3, len(x)))

    spirals = p < strategy.spiral_probability
    reach = np.linalg.norm(A, axis=1) if classic else np.abs(A[:, 0])
    searches = (reach >= 1) & ~spirals
    leader = pod.best
    if strategy.rank_weight and not classic:
        weights = _leader_weights(size)
        leader = weights @ pod.positions[: len(weights)]
    target = np.where(searches[:, None], pod.positions[(partner * size).astype(int)], leader)

    gap = np.abs(target - x)
    distance = np.abs(C * target - x) if classic else C * gap + floor
    if strategy.rank_weight and classic:
        # The weights rise to 1 as `a` falls, or the pod could never settle away from the origin.
        w = 1 - (1 - strategy.lowest_weight) * a / strategy.a_max * ranks / max(size - 1, 1)
        target = np.where(searches, 1, w)[:, None] * target
    moved = np.where(
        spirals[:, None],
        spiral(target, gap + floor, l, strategy.spiral_shape),
        encircle(target, distance, A),
    )
    moves = Move.SPIRAL.value * spirals + searches

    if strategy.perturbation is not None:
        laggards = ranks >= size * (1 - strategy.perturbed_share)
        (rows,) = (laggards & (chance < strategy.perturbation_probability)).nonzero()
        if len(rows):
            moved[rows] = _perturb(rng, x[rows], pod.best, strategy)
            moves[rows] = Move.LEVY.value
    return moved, moves


def _perturb(
    rng: np.random.Generator, x: np.ndarray, best: np.ndarray, strategy: Strategy
) -> np.ndarray:
    if callable(strategy.perturbation):
        return strategy.perturbation(rng, x, best)
    return x + levy_flight(rng, best - x, strategy)


def levy_flight(rng: np.random.Generator, gap: np.ndarray, strategy: Strategy) -> np.ndarray:
    return strategy.levy_scale * levy_steps(rng, gap.shape, strategy.levy_beta) * gap


def bounce(rng: np.random.Generator, moved: np.ndarray, x: np.ndarray) -> np.ndarray:
    """A move past 0 or 1 ends between the whale and that bound, where none then pile up."""
    bound = np.minimum(np.maximum(moved, 0), 1)
    inside = np.minimum(np.maximum(x, 0), 1)
    return np.where(
        bound == moved, moved, bound + (inside - bound) * rng.random(moved.shape) ** _BOUNCE_POWER
    )


def inherit_choices(
    rng: np.random.Generator, own: np.ndarray, pod: np.ndarray, redraw: float
) -> np.ndarray:
    """New categorical coordinates: kept, copied from a good whale or redrawn, never blended."""
    fate, donor, fresh = rng.random((3, *own.shape))
    # Squaring favours the front of the pod.
    copied = pod[(donor**2 * len(pod)).astype(int), np.arange(own.shape[1])]
    return np.where(fate < redraw, fresh, np.where(fate < 0.5, own, copied))
