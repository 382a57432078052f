"""The features of a (series, step, lead), which hold only what is known at the origin."""

from __future__ import annotations

from abc import ABC, abstractmethod
from functools import cached_property
from typing import ClassVar, NamedTuple

import numpy as np

from optuna_whale.elman._spec import FeatureSpec
from optuna_whale.elman._timeline import Stack

# Over a longer cycle than this, the recent lags are all used, and evenly spaced ones beyond them.
_MOST_LAGS = 168


def raised(values: np.ndarray, power: float) -> np.ndarray:
    return values if power == 1 else np.sign(values) * np.abs(values) ** power


def side_by_side(parts: list[np.ndarray], rows: int) -> np.ndarray:
    return np.concatenate(
        [np.empty((rows, 0)), *(p[:, None] if p.ndim == 1 else p for p in parts)],
        1,
        dtype=np.float32,
    )


class Rows(NamedTuple):
    """The linear path turns `x` into an output, and the forecast is `base + scale × output`."""

    x: np.ndarray
    base: np.ndarray
    scale: np.ndarray


class Features(ABC):
    """Of stacked series, whose `target` is raised to a power. `steps` are the ones forecast."""

    #: Whether the linear path centres and clips its inputs, and has an intercept.
    standardised: ClassVar[bool] = True

    def __init__(self, spec: FeatureSpec, stack: Stack, power: float) -> None:
        self.spec, self.stack, self.power = spec, stack, power
        self.target, self.timeline = self._raised(stack.target), stack.timeline

    def _raised(self, values: np.ndarray) -> np.ndarray:
        return values if self.power == 1 else np.maximum(values, 0) ** self.power

    @cached_property
    def history(self) -> np.ndarray:
        """The target in its own units, with each gap filled by the last value before it."""
        return self.stack.timeline.filled(self.stack.target, self.spec.target_mean)

    def ready(self, lead: int) -> np.ndarray:
        """Marks the steps that have enough before them for a forecast."""
        return self.timeline.age >= self.spec.warm_up(lead)

    def runs(self, marked: np.ndarray, lead: int, context: int) -> tuple[np.ndarray, np.ndarray]:
        """The steps that a network runs through to the marked ones, and which start afresh."""
        steps = self.stack.runs(marked, context)
        if self.spec.kind == "profiles":
            # Before that, a profile has no past to go by, and holds the target itself.
            steps = steps[self.ready(lead)[steps]]
        return steps, (np.diff(steps, prepend=-2) > 1) | (self.stack.timeline.age[steps] == 0)

    def simple(self, steps: np.ndarray, lead: int) -> np.ndarray:
        """Two columns in the target's own units: the last value, and that of the last cycle."""
        lags = max(lead, 1), self.spec.first_cycle(lead) * self.spec.season
        return np.column_stack([self.history[self.stack.timeline.back(steps, k)] for k in lags])

    def floor(self, steps: np.ndarray, lead: int) -> np.ndarray:
        """The lowest that a forecast may be."""
        return np.full(len(steps), -np.inf if self.power == 1 else 0)

    def weights(self, steps: np.ndarray, lead: int) -> np.ndarray:
        """How much the linear path learns from each step."""
        return np.ones(len(steps))

    @property
    def column_features(self) -> int:
        """How many of the linear path's last inputs are kept near their training range."""
        return 0

    @abstractmethod
    def linear(self, steps: np.ndarray, lead: int) -> Rows: ...

    @abstractmethod
    def shared(self, steps: np.ndarray, lead: int, rows: Rows, output: np.ndarray) -> np.ndarray:
        """What every network sees, given the linear path's `output`."""

    @abstractmethod
    def recent(self, steps: np.ndarray, lead: int, lags: int) -> np.ndarray:
        """The latest steps, of which each network sees its own number."""


class PublishedFeatures(Features):
    """The target's last values and the columns, as they are."""

    def __init__(self, spec: FeatureSpec, stack: Stack, power: float) -> None:
        super().__init__(spec, stack, power)
        self._y = self._raised(self.history)
        self._values = {name: spec.values(stack, name) for name in spec.input_names}

    def _columns(self, steps: np.ndarray, lead: int, earlier: int = 0) -> list[np.ndarray]:
        return [
            values[self.timeline.back(steps, earlier + lead * (not self.spec.is_known_ahead(name)))]
            for name, values in self._values.items()
        ]

    def _lags(self, values: np.ndarray, steps: np.ndarray, lead: int, lags: int) -> np.ndarray:
        parts = [values[self.timeline.back(steps, lead + k)] for k in range(lags if lead else 0)]
        return np.column_stack([np.empty((len(steps), 0)), *parts])

    def linear(self, steps: np.ndarray, lead: int) -> Rows:
        return Rows(side_by_side([], len(steps)), np.zeros(len(steps)), np.ones(len(steps)))

    def shared(self, steps: np.ndarray, lead: int, rows: Rows, output: np.ndarray) -> np.ndarray:
        return np.column_stack([np.empty((len(steps), 0)), *self._columns(steps, lead)])

    def recent(self, steps: np.ndarray, lead: int, lags: int) -> np.ndarray:
        return self._lags(self._y, steps, lead, lags)


class LagFeatures(PublishedFeatures):
    """The columns, their changes and the calendar; and above horizon 0 the target's lags."""

    def __init__(self, spec: FeatureSpec, stack: Stack, power: float) -> None:
        super().__init__(spec, stack, power)
        self._changes = self._y - self.timeline.lagged(self._y, 1)
        self._calendars = [spec.calendar(stack, harmonics) for harmonics in (12, 5)]

    def _with_trends(self, steps: np.ndarray, lead: int) -> list[np.ndarray]:
        now, before = self._columns(steps, lead), self._columns(steps, lead, earlier=1)
        return [*now, *(a - b for a, b in zip(now, before, strict=True))]

    def _past(self, steps: np.ndarray, lead: int, groups: int) -> list[np.ndarray]:
        """The last value, and summaries of the same stretch in past cycles."""
        if not lead:
            return []
        spec, y, back = self.spec, self._y, self.timeline.back
        origins, first = back(steps, lead), spec.first_cycle(lead)
        parts = [y[origins], ~self.stack.known[origins]]
        if not spec.cycles:
            return parts
        available = np.maximum((self.timeline.age[steps] - lead - 1) // spec.season, first)
        cycles = np.minimum(np.arange(first, first + spec.cycles)[:, None], available)
        then, before = back(steps, spec.season * cycles), back(steps, spec.season * cycles + lead)
        following = back(steps, np.maximum(spec.season * cycles - 1, lead))
        moves = [y[then] - y[before], y[origins] - y[before]]
        for group in [*moves, self._changes[before], self._changes[following]][:groups]:
            parts += [group[0], group[-1], group.mean(axis=0), np.median(group, axis=0)]
        return parts

    def linear(self, steps: np.ndarray, lead: int) -> Rows:
        span, half = self.spec.recent, _MOST_LAGS // 2
        spaced = [*range(half), *np.linspace(half, span, half).astype(int)]
        lags = (range(span + 2) if span <= _MOST_LAGS else spaced) if lead else [0]
        past = np.column_stack([self._y[self.timeline.back(steps, lead + k)] for k in lags])
        parts = [*self._past(steps, lead, 4), -np.diff(past), *self._with_trends(steps, lead)]
        x = side_by_side([*parts, self._calendars[0][steps]], len(steps))
        return Rows(x, past[:, 0] * bool(lead), np.ones(len(steps)))

    def shared(self, steps: np.ndarray, lead: int, rows: Rows, output: np.ndarray) -> np.ndarray:
        parts = [output, *self._past(steps, lead, 2), *self._with_trends(steps, lead)]
        return np.column_stack([*parts, self._calendars[1][steps]])

    def recent(self, steps: np.ndarray, lead: int, lags: int) -> np.ndarray:
        return self._lags(self._changes, steps, lead, lags)
