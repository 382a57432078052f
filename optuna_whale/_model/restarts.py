"""Restarts of a long search that has stalled. They follow from the observations alone."""

from __future__ import annotations

import numpy as np

from optuna_whale._model.local_subset import MOST_ROWS
from optuna_whale._model.observations import Observations

# A phase stalls after so many rows without a gain. More patience polishes; less finds more basins.
_PATIENCE, _PATIENCE_PER_DIMENSION = 30, 4
# To count, a gain must close this share of the gap to the record, and be this share of the value.
_CLOSING, _LEAST_GAIN = 0.2, 1e-6


def since_restart(observations: Observations) -> Observations:
    """All the observations, or only those since a stall made the search start afresh.

    A phase ends when it stops gaining. Phases take turns: one knows the whole history and works
    around the best row, and the next is a restart from nothing, to find another basin.
    """
    patience = _PATIENCE + _PATIENCE_PER_DIMENSION * observations.positions.shape[1]
    if len(observations) <= MOST_ROWS or observations.losses.shape[1] > 1:
        return observations
    if observations.pruned.any():
        # A pruner would stop every trial of a fresh start, for being behind the leader.
        return observations
    losses = np.where(observations.eligible, observations.losses[:, 0], np.inf)
    begin, fresh, record = 0, False, np.inf
    while True:
        length = _phase_length(losses[begin:], patience, record, fresh)
        if length is None:
            return observations[begin:] if fresh else observations
        length = max(length, MOST_ROWS - begin)
        record = min(record, losses[begin : begin + length].min())
        begin, fresh = begin + length, not fresh


def _phase_length(losses: np.ndarray, patience: int, record: float, fresh: bool) -> int | None:
    """After how many of these rows the phase has stalled, if it has."""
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
