"""The swarm without a study, for cheap functions."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from scipy.optimize import Bounds, OptimizeResult

from optuna_whale._checks import require, require_int, require_number
from optuna_whale._model.candidates import CandidateFilter
from optuna_whale._model.grid import Axis, Grid
from optuna_whale._model.observations import Observations
from optuna_whale._swarm.guided import propose
from optuna_whale._swarm.moves import Pod
from optuna_whale._swarm.settings import Strategy, make_strategy
from optuna_whale._swarm.starts import FirstDesign, start
from optuna_whale._swarm.unguided import advance


class _Function:
    """Evaluates rows of positions, and remembers the best one."""

    def __init__(self, fun: Callable[[np.ndarray], Any], vectorized: bool, dimensions: int) -> None:
        self._fun, self._vectorized = fun, vectorized
        self.best, self.lowest, self.calls = np.full(dimensions, np.nan), np.inf, 0

    def __call__(self, positions: np.ndarray) -> np.ndarray:
        given = positions.copy()
        returned = self._fun(given) if self._vectorized else [self._fun(x) for x in given]
        # NaN becomes infinity, so that it loses every comparison.
        losses = np.fmin(np.asarray(returned, float).ravel(), np.inf)
        if len(losses) != len(given):
            raise ValueError(
                f"fun must return one number per whale, got {len(losses)} for {len(given)} whales."
            )
        i = losses.argmin()
        if losses[i] < self.lowest or not self.calls:
            self.best, self.lowest = positions[i].copy(), float(losses[i])
        self.calls += len(losses)
        return losses


def minimize(
    fun: Callable[[np.ndarray], Any],
    bounds: Sequence[tuple[float, float]] | np.ndarray | Bounds,
    algorithm: str = "gswoa",
    mode: str = "swarm",
    population_size: int = 30,
    max_iter: int = 200,
    vectorized: bool = False,
    seed: int | None = None,
    *,
    active_share: float = 1.0,
    **options: Any,
) -> OptimizeResult:
    """Minimise a function inside a box.

    Example:
        >>> from optuna_whale import minimize
        >>> result = minimize(lambda x: ((x - 1) ** 2).sum(), [(-5, 5)] * 3, seed=0)
        >>> result.x.round(2).tolist()
        [1.0, 1.0, 1.0]

    Args:
        fun: Takes a position and returns a number. NaN counts as the worst value.
        bounds: A finite ``(low, high)`` pair per dimension, or SciPy's ``Bounds``.
        algorithm: ``"gswoa"`` or ``"woa"``.
        mode: ``"swarm"``, ``"classic"`` (the published equations) or ``"guided"``, which
            evaluates one position at a time and spends milliseconds on choosing each.
        population_size: The number of whales.
        max_iter: The number of generations, counting the first.
        vectorized: Whether ``fun`` takes an array of shape (whales, dimensions).
        seed: Makes the run repeatable.
        active_share: The share of the pod that moves in each generation, in turns.
        **options: The constants and parts listed in ``docs/algorithms.md``.

    Returns:
        SciPy's ``OptimizeResult``. ``history`` holds the best value after each generation.
    """
    strategy = make_strategy(algorithm, mode=mode, population_size=population_size, **options)
    require_int("max_iter", max_iter, 1)
    require_int("seed", seed, 0, optional=True)
    require_number("active_share", active_share, 0, 1)
    box = np.column_stack([bounds.lb, bounds.ub]) if isinstance(bounds, Bounds) else bounds
    box = np.asarray(box, float)
    valid = box.ndim == 2 and box.shape[1] == 2 and box.size > 0 and np.isfinite(box).all()
    require(valid and (box[:, 0] <= box[:, 1]).all(), "bounds", bounds, "finite (low, high) pairs")

    grid = Grid([Axis(low, high) for low, high in box])
    function = _Function(fun, vectorized, len(box))
    active = max(round(active_share * population_size), 1)
    run = _guided_generations if mode == "guided" else _generations
    generations = run(np.random.default_rng(seed), function, grid, max_iter, active, strategy)
    history = np.array([function.lowest for _ in generations])
    found = function.lowest < np.inf
    return OptimizeResult(
        x=function.best,
        fun=function.lowest,
        nit=max_iter,
        nfev=function.calls,
        history=history,
        success=found,
        status=int(not found),
        message="Ran every generation." if found else "fun never returned a finite value.",
    )


def _generations(
    rng: np.random.Generator,
    function: _Function,
    grid: Grid,
    generations: int,
    active: int,
    strategy: Strategy,
) -> Iterator[None]:
    size, classic = strategy.population_size, strategy.mode == "classic"
    # The vector variant updates the leader after each whale.
    together = 1 if classic and strategy.coefficients == "vector" else active
    bounds, whales = (grid.low, grid.high), np.arange(size)
    positions = grid.decode(start(rng, size, len(grid), strategy))
    losses = function(positions)
    yield
    for generation in range(1, generations):
        progress = generation / generations
        turn = whales if active == size else (generation * active + whales[:active]) % size
        for first in range(0, active, together):
            movers = turn[first : first + together]
            order = losses.argsort()
            pod = Pod(positions[order], function.best)
            moved = advance(rng, pod, order.argsort()[movers], progress, strategy, bounds)[0]
            new = function(moved)
            if not classic:
                better = new <= losses[movers]
                movers, moved, new = movers[better], moved[better], new[better]
            positions[movers], losses[movers] = moved, new
        yield


def _guided_generations(
    rng: np.random.Generator,
    function: _Function,
    grid: Grid,
    generations: int,
    active: int,
    strategy: Strategy,
) -> Iterator[None]:
    size, free = strategy.population_size, np.full(len(grid), np.nan)
    total = size + (generations - 1) * active
    positions, losses = np.empty((total, len(grid))), np.empty(total)
    for n in range(total):
        if n % size == 0:
            starts = start(rng, size, len(grid), strategy)
        candidates = CandidateFilter(
            grid, Observations.of_losses(positions[:n], losses[:n]), positions[:0], free
        )
        design = FirstDesign(size, starts[n % size].copy)
        positions[n] = propose(rng, candidates, design, n / total, strategy)[0]
        losses[n] = function(grid.decode(positions[n : n + 1]))[0]
        if n + 1 >= size and (n + 1 - size) % active == 0:
            yield
