"""The map between parameter values and positions on [0, 1]."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Axis:
    """A range of numbers; `step` is 0 if it is continuous. Categories are the numbers 0, 1, ..."""

    low: float
    high: float
    step: float = 0.0
    log: bool = False
    categorical: bool = False


def clipped(x: np.ndarray, low: np.ndarray | float, high: np.ndarray | float) -> np.ndarray:
    """`np.clip`, at a third of its overhead."""
    return np.minimum(np.maximum(x, low), high)


class Grid:
    """Each value of a stepped axis owns an equal cell (equal in ratio, on a log scale)."""

    def __init__(self, axes: Sequence[Axis]) -> None:
        self.axes = tuple(axes)
        self.low = np.array([axis.low for axis in axes], float)
        self.high = np.array([axis.high for axis in axes], float)
        self.step = np.array([axis.step for axis in axes], float)
        self.stepped = self.step > 0
        self.categorical = np.array([axis.categorical for axis in axes], bool)
        self._log = np.flatnonzero([axis.log for axis in axes])
        self._stride = np.where(self.stepped, self.step, 1)
        self._origin = self._scaled(self.low - self.step / 2)
        self._span = self._scaled(self.high + self.step / 2) - self._origin
        self._span[self._span == 0] = 1
        self._any_stepped = bool(self.stepped.any())
        self.levels = np.where(
            self.stepped, np.rint((self.high - self.low) / self._stride) + 1, np.inf
        )
        self.size = math.prod(self.levels.tolist())

    def __len__(self) -> int:
        return len(self.axes)

    def _scaled(self, values: np.ndarray) -> np.ndarray:
        if len(self._log):
            values = values.copy()
            values[..., self._log] = np.log(values[..., self._log])
        return values

    def encode(self, values: np.ndarray) -> np.ndarray:
        return (self._scaled(values) - self._origin) / self._span

    def decode(self, positions: np.ndarray) -> np.ndarray:
        values = self._origin + clipped(positions, 0, 1) * self._span
        if len(self._log):
            values[..., self._log] = np.exp(values[..., self._log])
        if self._any_stepped:
            on_grid = self.low + np.rint((values - self.low) / self._stride) * self.step
            values = np.where(self.stepped, on_grid, values)
        return clipped(values, self.low, self.high)

    def snap(self, positions: np.ndarray) -> np.ndarray:
        """The nearest positions that stand for real values."""
        if self._any_stepped:
            return self.encode(self.decode(positions))
        return clipped(positions, 0, 1)

    def every_position(self) -> np.ndarray:
        """All `size` positions of a grid without continuous axes."""
        indices = np.indices(self.levels.astype(int).tolist()).reshape(len(self), -1).T
        return self.encode(self.low + indices * self.step)
