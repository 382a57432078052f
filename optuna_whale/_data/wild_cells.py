"""Single readings that no process made, such as a slipped decimal point or a meter's dropout."""

from __future__ import annotations

import numpy as np

_FEWEST_READINGS = 30
# A wild cell jumps this many times as far as the largest ordinary change.
_JUMP = 4.0


def wild_cells(values: np.ndarray) -> np.ndarray:
    """The steps whose reading leaps away from both of its neighbours, as no other does.

    Spikes that recur are the series's nature, and so more than a few are all kept.
    """
    (steps,) = (~np.isnan(values)).nonzero()
    if len(steps) < _FEWEST_READINGS:
        return steps[:0]
    readings, most = values[steps], 2 + len(steps) // 1000
    changes = np.diff(readings)
    sizes = np.sort(np.abs(changes))
    ordinary, usual = sizes[-2 * most - 3], sizes[int(0.9 * len(sizes)) - 2]
    if not usual:
        return steps[:0]
    # Where large changes far exceed usual ones, as in rainfall, the largest do so all the more.
    limit = _JUMP * ordinary * max(1, ordinary / usual / 2)
    into, back = np.append(-changes[0], changes), np.append(-changes, changes[-1])
    wild = (into * back > 0) & (np.minimum(np.abs(into), np.abs(back)) > limit)
    # Nothing shows whether a leap at either end lasts, so it must also be far out of range.
    rest = readings[1:-1][~wild[1:-1]]
    wild[[0, -1]] &= np.abs(readings[[0, -1]] - (rest.max() + rest.min()) / 2) > 1.5 * np.ptp(rest)
    return steps[wild] if wild.sum() <= most else steps[:0]
