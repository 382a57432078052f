"""A series of equal time steps, in which a lag of k rows is always k steps."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from optuna_whale._data.calendar import Calendar
from optuna_whale._data.columns.times import Times


@dataclass(frozen=True)
class Series:
    """One entry per time step. A step that the table lacks is NaN throughout.

    Attributes:
        inputs: Floats, or text in which "" is an empty cell.
        clock: Each step's local time.
        rows: The step of each row of the table, in the table's order.
        label: What the table calls it, if the table has several.
    """

    target: np.ndarray
    inputs: pd.DataFrame
    clock: Times
    calendar: Calendar
    rows: np.ndarray
    label: Any = None

    def __len__(self) -> int:
        return len(self.target)

    @property
    def name(self) -> str:
        return "" if self.label is None else str(self.label)

    @property
    def times(self) -> np.ndarray:
        """Seconds on the wall clock since 1970 if `dated`, or else plain numbers."""
        return self.clock.values

    @property
    def step(self) -> float:
        return self.calendar.step

    @property
    def dated(self) -> bool:
        return self.calendar.dated

    def head(self, steps: int) -> Series:
        return self.on_steps(0, steps)

    def on_steps(self, first: int, end: int) -> Series:
        """The steps from `first` to `end`, which may reach past either end of the series."""
        if (first, end) == (0, len(self)):
            return self
        steps = np.arange(first, end)
        own = np.clip(steps, 0, len(self) - 1)
        clock = self.clock[own]
        return replace(
            self,
            target=np.where(steps == own, self.target[own], np.nan),
            inputs=self.inputs.reindex(steps).reset_index(drop=True),
            clock=clock
            if (steps == own).all()
            else self.calendar.advanced(clock, steps - own, clock.offsets),
            rows=self.rows[(self.rows >= first) & (self.rows < end)] - first,
        )

    def place_of(self, other: Series) -> int | None:
        """The step at which another series starts, if the times of both tell it."""
        alike = (self.clock.offsets is None) == (other.clock.offsets is None)
        if not (self.dated and other.dated and alike):
            return None
        return int(self.calendar.steps_after(self.clock[:1], other.clock[:1])[0])

    def after(self, past: Series) -> Series:
        """With `past` in front, if this series starts inside it or right after it."""
        if not (offset := past.place_of(self)) or not 0 < offset <= len(past):
            return self
        before, offsets = past.clock[:offset], self.clock.offsets
        if before.offsets is not None and offsets is not None:
            offsets = np.append(before.offsets, offsets)
        return replace(
            self,
            target=np.append(past.target[:offset], self.target),
            inputs=pd.concat(
                [past.inputs[:offset][self.inputs.columns], self.inputs], ignore_index=True
            ),
            clock=replace(self.clock, values=np.append(before.values, self.times), offsets=offsets),
            rows=self.rows + offset,
        )

    def stamps(self) -> Any:
        """The times as a user would write them."""
        return self.calendar.stamps(self.clock, self.rows)
