"""Guided mode: the pod searches the acquisition function, and its best position is proposed."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from optuna_whale._model.acquisition import Acquisition
from optuna_whale._model.candidates import CandidateFilter
from optuna_whale._model.extrapolation import CurveModel
from optuna_whale._model.local_subset import LocalSubset, choose_subset
from optuna_whale._model.observations import Observations
from optuna_whale._model.replicates import Replicates
from optuna_whale._model.restarts import since_restart
from optuna_whale._model.sources import Hints
from optuna_whale._model.threads import one_blas_thread
from optuna_whale._model.warps import LogWarp
from optuna_whale._swarm.moves import Move, Pod, bounce, inherit_choices, swim
from optuna_whale._swarm.schedules import convergence_factor
from optuna_whale._swarm.settings import Strategy
from optuna_whale._swarm.starts import FirstDesign
from optuna_whale._swarm.unguided import filled

# More rounds or moves find the surrogate's optimum more exactly, at a cost in time per trial.
_ROUNDS, _MOVES_PER_ROUND, _FIRST_UNIFORM = 4, 96, 32
# Each move's least step is drawn between these shares of the range, evenly on a log scale.
_FLOORS = 0.003, 0.3
# Only the latest running trials enter the surrogate, which bounds its size.
_MOST_PENDING = 48
_FEWEST_TO_MODEL = 4
# After so many rows, a configuration is repeated if the model takes this share for noise.
_PROBING_ROWS, _SUSPECTED_NOISE = (32, 64), 0.02
# A coordinate this near an edge is moved up to so much further in, if that is expected to cost less
# than so many deviations. More leaves fewer at the edges, and is slower to find an optimum there.
_EDGE, _INWARD_REACH, _HARMLESS = 0.08, 0.35, 0.25


def propose(
    rng: np.random.Generator,
    candidates: CandidateFilter,
    design: FirstDesign,
    progress: float,
    strategy: Strategy,
    hints: Hints | None = None,
) -> tuple[np.ndarray, Move]:
    """The next position to evaluate. It comes from `design` while too little is known."""
    observations = candidates.observations
    noisy = bool(candidates.repeats and _replicates(rng, candidates)[1].variance)
    if noisy and candidates.grid.size <= len(observations) - candidates.repeats:
        return _repeat(rng, candidates)
    if noisy and not candidates.continuous.any():
        candidates.allow_repeats()
    known = since_restart(observations)
    placed, enough = len(known) + len(candidates.pending), min(design.size, _FEWEST_TO_MODEL)
    if placed >= design.size and len(known) >= enough and not known.failed.all():
        with one_blas_thread():
            found = _maximise_acquisition(rng, candidates, known, progress, strategy, hints)
    else:
        position = candidates.snap(design.position(placed, candidates.grid)[None])
        found = (position[0], Move.START) if len(candidates.untried(position)[0]) else None
    if found is None and (untried := candidates.any_untried(rng)) is not None:
        return untried, Move.UNIFORM
    return found or _repeat(rng, candidates)


def _replicates(
    rng: np.random.Generator, candidates: CandidateFilter
) -> tuple[np.ndarray, Replicates]:
    """The positions that may lead and have the pinned values, and their losses by configuration."""
    observations = candidates.observations
    rows = observations[observations.eligible & candidates.fits(observations.positions)]
    return rows.positions, Replicates(rows.positions, LogWarp(rows.scalarised(rng)).targets)


def _repeat(rng: np.random.Generator, candidates: CandidateFilter) -> tuple[np.ndarray, Move]:
    """A contender, to be evaluated again."""
    (positions, replicates), filler = _replicates(rng, candidates), rng.random(len(candidates.grid))
    if not len(positions):
        return candidates.snap(filler[None])[0], Move.UNIFORM
    position = positions[replicates.contender(rng)]
    return np.where(np.isnan(position), filler, position), Move.REPEAT


def _maximise_acquisition(
    rng: np.random.Generator,
    candidates: CandidateFilter,
    known: Observations,
    progress: float,
    strategy: Strategy,
    hints: Hints | None,
) -> tuple[np.ndarray, Move] | None:
    """The most promising untried position that the pod visits, and the move that led there."""
    grid, subset = candidates.grid, choose_subset(known, candidates.grid)
    acquisition = _acquisition(rng, candidates, known, subset, hints)
    whole = np.count_nonzero(~candidates.observations.pruned)
    probes = sum(whole >= rows for rows in _PROBING_ROWS)
    if (
        candidates.repeats < probes
        # A space this small soon runs out, and is repeated then.
        and grid.size > _PROBING_ROWS[-1]
        and acquisition.noise > _SUSPECTED_NOISE
        and not _replicates(rng, candidates)[1].variance
    ):
        # Only a repeat can tell noise from a rough objective.
        return _repeat(rng, candidates)
    pod = _first_pod(rng, acquisition.observations, strategy.population_size)
    positions, moves, scores = np.empty((0, len(grid))), np.empty(0, int), np.empty(0)
    for iteration in range(_ROUNDS):
        moving = _MOVES_PER_ROUND if strategy.candidates == "moves" else 0
        uniform = _MOVES_PER_ROUND - moving + (_FIRST_UNIFORM if iteration == 0 else 0)
        # The schedule runs through the rounds, starts lower as a study goes on, and stays above 0.
        a = convergence_factor((progress + iteration) / (_ROUNDS + 2), strategy)
        moved, made = _moved(rng, pod, moving, a, candidates, subset.zoom, strategy)
        if uniform:
            moved = np.vstack([moved, rng.random((uniform, len(grid)))])
            made = np.append(made, np.full(uniform, Move.UNIFORM))
        if hints is not None and iteration == 0:
            # Where a source lacks a parameter, the leader's value is tried.
            hinted = np.where(np.isnan(hints.favourites), pod[0], hints.favourites)
            moved = np.vstack([moved, hinted])
            made = np.append(made, np.full(len(hinted), Move.SOURCE))
        moved = candidates.snap(moved)
        fresh, used = candidates.untried(moved)
        if len(fresh):
            positions = np.concatenate([positions, moved[fresh]])
            moves = np.concatenate([moves, made[fresh]])
            scores = np.concatenate([scores, acquisition(used)])
            best = np.unique(-scores, return_index=True)[1][: strategy.population_size]
            pod = positions[best]
    if not len(scores):
        return None
    return _off_the_edges(rng, pod[0], candidates, acquisition), Move(moves[best[0]])


def _acquisition(
    rng: np.random.Generator,
    candidates: CandidateFilter,
    known: Observations,
    subset: LocalSubset,
    hints: Hints | None,
) -> Acquisition:
    """With the forecasts of pruned and running evaluations."""
    pending, curves = candidates.pending[-_MOST_PENDING:], candidates.pending_curves
    rows, forecast = subset.observations, np.full((len(pending), 2), np.nan)
    running = {i: curve for i, curve in enumerate(curves[-_MOST_PENDING:]) if curve is not None}
    if rows.pruned.any() or (running and known.has_curve[known.complete].any()):
        model = CurveModel(known, candidates.grid, list(running.values()))
        subset = replace(subset, observations=model.with_forecasts(rows, candidates.pruner_learns))
        if running and model.fitted:
            forecast[list(running)] = model.forecast(running.values(), pending[list(running)])
    return Acquisition(rng, candidates.grid, subset, pending, forecast, hints)


def _off_the_edges(
    rng: np.random.Generator,
    position: np.ndarray,
    candidates: CandidateFilter,
    acquisition: Acquisition,
) -> np.ndarray:
    """A model knows least at the edges, which draws even a parameter that does not matter there.

    So a coordinate stays near an edge only if the model expects harm from moving it inwards.
    """
    near = np.abs(position - 0.5) > 0.5 - _EDGE
    (columns,) = (near & candidates.continuous & candidates.free).nonzero()
    if not len(columns):
        return position
    others = np.tile(position, (len(columns), 1))
    inwards = _EDGE + _INWARD_REACH * rng.random(len(columns))
    others[range(len(columns)), columns] = inwards = np.where(
        position[columns] < 0.5, inwards, 1 - inwards
    )
    harm = acquisition.expected_harm(candidates.used(position[None])[0], candidates.used(others))
    position = position.copy()
    position[columns] = np.where(harm < _HARMLESS, inwards, position[columns])
    return position


def _first_pod(rng: np.random.Generator, observations: Observations, size: int) -> np.ndarray:
    if observations.losses.shape[1] == 1:
        rows = np.argsort(observations.rank_scores(rng), kind="stable")[:size]
    else:
        rows = np.array([observations.rank_scores(rng).argmin() for _ in range(size)])
    pod = observations.positions[rows]
    if not np.isnan(pod).any():
        return pod
    order = observations.rank_scores(rng).argsort(kind="stable")
    return filled(rng, pod, observations.positions[order])


def _moved(
    rng: np.random.Generator,
    pod: np.ndarray,
    count: int,
    a: float,
    candidates: CandidateFilter,
    zoom: float,
    strategy: Strategy,
) -> tuple[np.ndarray, np.ndarray]:
    grid, ranks = candidates.grid, np.arange(count) % len(pod)
    size, share = rng.random((2, count, 1))
    low, high = _FLOORS
    floor = np.maximum(low * (high / low) ** size / zoom, 1 / grid.levels)
    moved, moves = swim(rng, Pod(pod, pod[0]), ranks, a, strategy, floor)
    own = pod[ranks]
    if candidates.continuous.any():
        moved = np.where(candidates.continuous, bounce(rng, moved, own), moved)
    if grid.categorical.any():
        choices = grid.categorical
        moved[:, choices] = inherit_choices(rng, own[:, choices], pod[:, choices], 0.5)
    # Changing only some coordinates keeps what is already right about a whale.
    lots = rng.random(moved.shape)
    changed = lots <= np.maximum(share, lots.min(axis=1, keepdims=True))
    return np.where(changed, moved, own), moves
