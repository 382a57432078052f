"""Learns when each conditional parameter is used, from the trials that used it or did not."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class _Gate:
    """Open where the `parent` coordinate is among `choices`, or else from `low` to `high`."""

    parent: int
    low: float
    high: float
    choices: np.ndarray | None

    def is_open(self, positions: np.ndarray) -> np.ndarray:
        x = positions[:, self.parent]
        if self.choices is not None:
            return (x[:, None] == self.choices).any(axis=1)
        return (x >= self.low) & (x <= self.high)


class Branches:
    """Each group of conditional coordinates is used where all of its gates are open.

    Args:
        positions: Completed trials, oldest first, with NaN for unused parameters.
        categorical: Which coordinates have no order.
        levels: How many values each coordinate has.
    """

    def __init__(self, positions: np.ndarray, categorical: np.ndarray, levels: np.ndarray) -> None:
        self._rules: list[tuple[list[int], list[_Gate]]] = []
        self._retired: list[int] = []
        #: Coordinates that the objective gained in mid-study.
        self.gained: list[int] = []
        #: Whether some trial skipped a parameter although its gates were open.
        self.imperfect = False
        used = ~np.isnan(positions)
        if used.all():
            return
        groups: dict[bytes, list[int]] = {}
        # A parent is used more often than its children, so this order settles it first.
        for column in np.argsort(-used.sum(axis=0), kind="stable"):
            if not used[:, column].all():
                groups.setdefault(used[:, column].tobytes(), []).append(column)
        for columns in groups.values():
            self._learn(positions, columns, used[:, columns[0]], categorical, levels)

    def _learn(
        self,
        positions: np.ndarray,
        columns: list[int],
        used: np.ndarray,
        categorical: np.ndarray,
        levels: np.ndarray,
    ) -> None:
        if not used.any():
            return
        on, off = positions[used], positions[~used]
        low, high = on.min(axis=0), on.max(axis=0)
        parents = [j for j in np.flatnonzero(~np.isnan(low)).tolist() if j not in columns]
        # Chance can make any parameter look like a gate; the coarsest one is the likeliest.
        parents.sort(key=lambda j: (not categorical[j], levels[j]))
        gates = [
            _Gate(j, low[j], high[j], np.unique(on[:, j]))
            if categorical[j]
            else _Gate(j, *_widened(low[j], high[j], off[:, j]), None)
            for j in parents
        ]
        shut = np.array([~gate.is_open(off) for gate in gates]).reshape(len(gates), len(off))
        switches = np.count_nonzero(np.diff(used))
        if switches == 1 and not shut.all(axis=1).any():
            # The objective itself changed: it gained these parameters, or lost them.
            (self.gained if used[-1] else self._retired).extend(columns)
            return
        chosen = []
        while shut.any():
            best = int(shut.sum(axis=1).argmax())
            chosen.append(gates[best])
            shut = shut[:, ~shut[best]]
        self._rules.append((columns, chosen))
        self.imperfect |= shut.shape[1] > 0

    def mask(self, positions: np.ndarray) -> np.ndarray:
        """`positions` with NaN for the parameters that their trials are not expected to use."""
        if not self._rules and not self._retired:
            return positions
        positions = positions.copy()
        positions[:, self._retired] = np.nan
        for columns, gates in self._rules:
            for gate in gates:
                positions[np.flatnonzero(~gate.is_open(positions))[:, None], columns] = np.nan
        return positions


def _widened(low: float, high: float, off: np.ndarray) -> tuple[float, float]:
    """The interval, grown halfway to the nearest value seen with the gate shut."""
    below = off[off < low].max(initial=-np.inf)
    above = off[off > high].min(initial=np.inf)
    return (low + below) / 2, (high + above) / 2
