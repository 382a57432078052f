"""Many series laid end to end, so that one array operation serves them all."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np
import pandas as pd

from optuna_whale._data.series import Series

_BATCH_STEPS = 50_000


@dataclass(frozen=True)
class Timeline:
    """Looks back, but never past `first`, which holds for each step the start of its series."""

    first: np.ndarray

    @cached_property
    def steps(self) -> np.ndarray:
        return np.arange(len(self.first))

    @cached_property
    def age(self) -> np.ndarray:
        return self.steps - self.first

    def back(self, steps: np.ndarray, lag: int | np.ndarray) -> np.ndarray:
        return np.maximum(steps - lag, self.first[steps])

    def lagged(self, values: np.ndarray, lag: int | np.ndarray) -> np.ndarray:
        return values[np.maximum(self.steps - lag, self.first)]

    def mean(self, values: np.ndarray, window: int) -> np.ndarray:
        """Over each step and those just before it."""
        sums, start = np.append(0, values.cumsum(dtype=float)), self.back(self.steps, window - 1)
        return (sums[1:] - sums[start]) / (self.steps - start + 1)

    def latest(self, marked: np.ndarray) -> np.ndarray:
        """The last marked step up to each step, or else the start."""
        return np.maximum.accumulate(np.where(marked, self.steps, self.first))

    def filled(self, values: np.ndarray, opening: float) -> np.ndarray:
        """Each gap takes the last value before it, or `opening` if there is none."""
        return np.nan_to_num(values[self.latest(~np.isnan(values))], nan=opening)


class Stack:
    """Series end to end. `owner` holds the number of each step's series."""

    def __init__(self, series: Sequence[Series]) -> None:
        self.series, lengths = series, [len(each) for each in series]
        self.starts = np.cumsum([0, *lengths[:-1]])
        self.owner = np.repeat(np.arange(len(series)), lengths)
        self.timeline = Timeline(self.starts[self.owner])
        self.target = np.concatenate([each.target for each in series])
        self.times = np.concatenate([each.times for each in series])
        self.known = ~np.isnan(self.target)
        self.calendar = series[0].calendar

    def __len__(self) -> int:
        return len(self.target)

    @cached_property
    def inputs(self) -> pd.DataFrame:
        return pd.concat([each.inputs for each in self.series], ignore_index=True)

    @cached_property
    def since_first_target(self) -> Timeline:
        """Each series starts at its first target, and a step before that has no past."""
        line = self.timeline
        first = np.minimum.reduceat(np.where(self.known, line.steps, len(self)), self.starts)
        return Timeline(np.minimum(first[self.owner], line.steps))

    def from_step(self, own: Sequence[float] | np.ndarray) -> np.ndarray:
        """Marks the steps of each series from its own given one on."""
        return self.timeline.age >= np.asarray(own)[self.owner]

    def split(self, values: np.ndarray) -> list[np.ndarray]:
        return np.split(values, self.starts[1:])

    def runs(self, marked: np.ndarray, context: int) -> np.ndarray:
        """The marked steps, and up to `context` steps of the same series before each."""
        steps = self.timeline.steps
        coming = np.minimum.accumulate(np.where(marked, steps, len(self))[::-1])[::-1]
        near = (coming - steps <= context) & (np.append(self.owner, -1)[coming] == self.owner)
        return steps[near]


def batches(series: Sequence[Series]) -> Iterator[tuple[slice, Stack]]:
    """Some of the series at a time, which bounds the memory that their features take."""
    numbers = np.cumsum([0, *map(len, series[:-1])]) // _BATCH_STEPS
    firsts = np.unique(numbers, return_index=True)[1].tolist()
    for first, end in pairwise([*firsts, len(series)]):
        yield slice(first, end), Stack(series[first:end])
