"""Tells a penalty or a diverged loss from a real one, so that its size cannot matter."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from optuna_whale._model.observations import Observations, State

# A jump is a loss that is so many times further above the best than the loss before it. Beyond a
# small jump there may be only a few rows, or nearly equal ones; beyond a large one, most.
_SMALL_JUMP, _FEW, _NEARLY_EQUAL = 30.0, 0.25, 0.01
_LARGE_JUMP, _MOST = 1e3, 0.67


def _lowest_penalty(losses: np.ndarray) -> float:
    levels, counts = np.unique(losses, return_counts=True)
    if len(levels) < 2:
        return np.inf
    # Several rows that share the worst loss are what an objective returns for invalid settings.
    lowest = levels[-1] if counts[-1] > 1 else np.inf
    excess, beyond = levels - levels[0], counts[::-1].cumsum()[::-1][2:] / len(losses)
    below, above = excess[1:-1], excess[2:]
    alike = excess[-1] - above < _NEARLY_EQUAL * above
    jumps = (above / _SMALL_JUMP > below) & ((beyond <= _FEW) | alike)
    jumps |= (above / _LARGE_JUMP > below) & (beyond <= _MOST)
    return levels[2 + jumps.argmax()] if jumps.any() else lowest


def with_penalties_failed(observations: Observations) -> Observations:
    """Rows with a penalty in every objective count as failed."""
    losses = observations.losses
    limits = [_lowest_penalty(column) for column in losses[observations.complete].T]
    if np.inf in limits or not (penalised := np.all(losses >= limits, axis=1)).any():
        return observations
    return replace(
        observations,
        state=np.where(penalised, State.FAILED.value, observations.state),
        losses=np.where(np.reshape(penalised, (-1, 1)), np.nan, losses),
    )
