"""The series of one table: many if a column tells them apart, and otherwise one."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from optuna_whale._data.calendar import Calendar
from optuna_whale._data.series import Series


@dataclass(frozen=True)
class Panel:
    """Series in the order of their labels.

    Attributes:
        series: They share a calendar and their columns, but not their starts or lengths.
        rows: For each series, the rows of the table that are its own.
        offsets: The step at which each series starts, on a clock that they share.
    """

    series: Sequence[Series]
    rows: Sequence[np.ndarray]
    offsets: np.ndarray

    @property
    def calendar(self) -> Calendar:
        return self.series[0].calendar

    @property
    def labels(self) -> list[Any]:
        return [series.label for series in self.series]

    def in_table_order(self, values: np.ndarray) -> np.ndarray:
        """From a value for each row, series by series."""
        result = np.empty(sum(map(len, self.rows)))
        result[np.concatenate(self.rows)] = values
        return result

    @cached_property
    def _steps(self) -> np.ndarray:
        """Of all rows, on the shared clock and in order."""
        pairs = zip(self.series, self.offsets, strict=True)
        return np.sort(np.concatenate([series.rows + offset for series, offset in pairs]))

    def rows_before(self, step: int) -> int:
        return int(self._steps.searchsorted(step))

    def step_after(self, share: float, end: int | None = None) -> int:
        """The shared step before which lie `share` of the rows, or of the rows before `end`."""
        end = int(self._steps[-1]) + 1 if end is None else end
        count = self.rows_before(end)
        return int(self._steps[place]) if (place := round(share * count)) < count else end

    def own_steps(self, step: int) -> np.ndarray:
        """How many steps of each series come before a shared step."""
        return np.clip(step - self.offsets, 0, [len(series) for series in self.series])

    def between(self, first: int, end: int) -> list[Series]:
        """What the series have from one shared step to another. Some may have nothing."""
        spans = zip(self.series, self.own_steps(first), self.own_steps(end), strict=True)
        return [series.on_steps(a, b) for series, a, b in spans if a < b]
