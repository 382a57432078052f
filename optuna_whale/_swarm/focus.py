"""Chooses the bounded part of a long history that the surrogate learns from.

Every choice is a function of the evidence alone, so a resumed search makes the same ones.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from optuna_whale._swarm.evidence import Evidence
from optuna_whale._swarm.grid import Grid

# A surrogate's cost grows with the cube of its rows.
_MOST_ROWS = 112
# Kernels are refitted when the history has grown by this share, or by this many rows.
_REFIT_GROWTH = 0.15
_REFIT_ROWS = 20
_NEIGHBOURHOOD = 300
# A hunt stalls after so many rows without a gain. More patience polishes; less finds more basins.
_PATIENCE, _PATIENCE_PER_DIMENSION = 30, 4
# To count, a gain must close this share of the gap to the record, and be this share of the value.
_CLOSING, _LEAST_GAIN = 0.2, 1e-6


@dataclass(frozen=True)
class Focus:
    """The rows to learn from; the kernel is fitted to the first `settled` of them."""

    evidence: Evidence
    settled: int
    centre: float | np.ndarray = 0.5
    zoom: float = 1.0


def _last_refit(rows: int) -> int:
    size = 1
    while (step := 1 + int(size * _REFIT_GROWTH)) < _REFIT_ROWS:
        if size + step > rows:
            return size
        size += step
    return rows - (rows - size) % _REFIT_ROWS


def current_hunt(evidence: Evidence) -> Evidence:
    """All the evidence, or only the rows of the fresh hunt that a stall has set off.

    A hunt ends when it stops gaining. Hunts take turns: one knows the whole history and works
    around the leader, and the next starts from nothing, to find another basin.
    """
    patience = _PATIENCE + _PATIENCE_PER_DIMENSION * evidence.positions.shape[1]
    if len(evidence) <= _MOST_ROWS or evidence.losses.shape[1] > 1:
        return evidence
    losses = np.where(evidence.eligible, evidence.losses[:, 0], np.inf)
    begin, fresh, record = 0, False, np.inf
    while True:
        length = _hunt_length(losses[begin:], patience, record, fresh)
        if length is None:
            return evidence[begin:] if fresh else evidence
        length = max(length, _MOST_ROWS - begin)
        record = min(record, losses[begin : begin + length].min())
        begin, fresh = begin + length, not fresh


def _hunt_length(losses: np.ndarray, patience: int, record: float, fresh: bool) -> int | None:
    """After how many of these rows the hunt has stalled, if it has."""
    window = 8 * patience
    while True:
        best = np.minimum.accumulate(losses[:window])
        if not fresh:
            best = np.minimum(best, record)
        with np.errstate(invalid="ignore"):
            gain = best[:-patience] - best[patience:]
            needed = np.maximum(_CLOSING * (best[patience:] - record), 0) + _LEAST_GAIN * np.abs(
                best[patience:]
            )
        (stalls,) = (gain <= needed).nonzero()
        if len(stalls):
            return int(stalls[0]) + patience + 1
        if window >= len(losses):
            return None
        window *= 4


def choose_focus(evidence: Evidence, grid: Grid) -> Focus:
    settled = _last_refit(len(evidence))
    if settled <= _MOST_ROWS - _REFIT_ROWS:
        return Focus(evidence, settled)
    past = evidence[:settled]
    standing = past.standing(np.random.default_rng(settled))
    centre = np.nan_to_num(past.positions[standing.argmin()], nan=0.5)
    offsets = past.positions - centre
    offsets[np.isnan(offsets)] = 0
    offsets[:, grid.categorical] = 0.5 * (offsets[:, grid.categorical] != 0)
    distances = np.einsum("ij,ij->i", offsets, offsets)
    kept = _MOST_ROWS - _REFIT_ROWS
    reach = min(_NEIGHBOURHOOD, settled)
    close = np.argpartition(distances, reach - 1)[:reach]
    close = close[np.lexsort((close, distances[close]))]
    # All of the very nearest rows and ever fewer of the rest, so that the view does not collapse.
    skipped = (np.linspace(0, 1, kept) ** 3 * (reach - kept)).astype(int)
    nearest = np.sort(close[np.arange(kept) + skipped])
    # Magnify the neighbourhood until it is as wide as uniform points in the whole space are.
    spread = np.sqrt(12 * distances[nearest].mean() / len(grid))
    rows = np.append(nearest, np.arange(settled, len(evidence)))
    return Focus(evidence[rows], kept, centre, 1 / np.clip(spread, 1e-9, 1))
