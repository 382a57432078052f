"""How sure a test score is, and its lead over the best baseline, by a jackknife over blocks."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import TypedDict

import numpy as np
from scipy.special import ndtri, stdtrit

LEVEL = 0.95
# Independent cases are dealt into many blocks. Neighbours in time err alike, so those get few.
_BLOCKS, _BLOCKS_IN_TIME = 200, 12
# With fewer groups than this, their spread is unknown, and stretches of the rows serve instead.
_FEWEST_GROUPS = 5


class Uncertainty(TypedDict):
    """Intervals at `LEVEL`, as [low, high].

    Attributes:
        baseline: The one with the best test score, if any was scored.
        advantage: By how much the model is better than that baseline, in the metric's units.
    """

    metric: str
    interval: list[float]
    baseline: str | None
    advantage: list[float] | None


def blocks(count: int, *, in_time: bool, groups: np.ndarray | None = None) -> np.ndarray:
    """Each test row's block, from 0. `in_time` says that neighbouring rows are not independent."""
    if (
        groups is not None
        and len((found := np.unique(groups, return_inverse=True))[0]) >= _FEWEST_GROUPS
    ):
        return found[1] % _BLOCKS
    if in_time or groups is not None:
        return np.arange(count) * min(_BLOCKS_IN_TIME, count) // count
    return np.arange(count) % _BLOCKS


def uncertainty(
    metric: str,
    sign: int,
    score: Callable[[np.ndarray], float],
    own: np.ndarray,
    baselines: Mapping[str, np.ndarray],
) -> Uncertainty | None:
    """None with fewer than two blocks.

    Args:
        sign: 1 where a lower score is better, and -1 where a higher one is.
        score: Of statistics that have been summed over blocks.
        own: The model's statistics that add up, such as a confusion matrix, one for each block.
        baselines: The same for each baseline, on the same blocks.
    """
    if len(own) < 2:
        return None

    def left_out(statistics: np.ndarray) -> np.ndarray:
        """The score on all blocks, and then without each one."""
        total = statistics.sum(axis=0)
        return np.array([score(total), *(score(total - block) for block in statistics)])

    ours = left_out(own)
    found = Uncertainty(metric=metric, interval=_interval(ours), baseline=None, advantage=None)
    if baselines:
        name = min(baselines, key=lambda name: sign * score(baselines[name].sum(axis=0)))
        found["baseline"] = name
        found["advantage"] = _interval(sign * (left_out(baselines[name]) - ours))
    return found


def _interval(scores: np.ndarray) -> list[float]:
    count = len(scores) - 1
    reach = stdtrit(count - 1, (1 + LEVEL) / 2) * np.sqrt((count - 1) * scores[1:].var())
    return [float(scores[0] - reach), float(scores[0] + reach)]


def wilson_interval(share: float, count: int) -> tuple[float, float]:
    """Of a share of independent cases. Unlike a jackknife's, it has a width at 0 and at 1."""
    z = ndtri((1 + LEVEL) / 2)
    middle = (share * count + z**2 / 2) / (count + z**2)
    reach = z * np.sqrt(count * share * (1 - share) + z**2 / 4) / (count + z**2)
    return middle - reach, middle + reach
