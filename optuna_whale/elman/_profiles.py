"""Profiles: what a series did at the same point of past cycles, averaged in several ways."""

from __future__ import annotations

import numpy as np

from optuna_whale.elman._seasons import weekday
from optuna_whale.elman._spec import HOLIDAYS, FeatureSpec
from optuna_whale.elman._timeline import Stack

# A filled gap counts this much beside a reading, so it matters only where there is nothing else.
_GAP_WEIGHT = 0.01
_LONG_CYCLES = 4
# How fast a departure from the profile fades over a gap, or over the leads, per step.
FADING = 0.9


class Profiles:
    """Each uses the cycles from `first` on, so that it is known that many cycles ahead."""

    def __init__(self, spec: FeatureSpec, stack: Stack) -> None:
        self._spec, self._line, self._season = spec, stack.since_first_target, spec.season
        self._known, self._trust = stack.known, np.where(stack.known, 1, _GAP_WEIGHT)
        self.weekly = spec.long_cycle == 7 * spec.season
        # Without dates or a week, a forecast rests on no more cycles than it asks for.
        self.cycles = 28 if stack.calendar.dated or self.weekly else max(spec.cycles - 1, 1)
        self.holiday = np.zeros(len(stack), bool)
        if spec.holidays and spec.days_off:
            self.holiday = spec.values(stack, HOLIDAYS)[:, 0] > 0
        self.off = np.isin(weekday(stack.times), spec.days_off) | self.holiday

    def _average(
        self,
        values: np.ndarray,
        period: int,
        cycles: range,
        decay: float,
        otherwise: np.ndarray | float,
        kinds: tuple[np.ndarray, np.ndarray] | None = None,
    ) -> np.ndarray:
        """With `kinds`, only over the past steps whose second is the present step's first."""
        total, mass, weight = np.zeros(len(values)), np.zeros(len(values)), np.ones(len(values))
        for lag in period * np.array(cycles):
            if lag >= len(values):
                break
            counts = self._line.age[lag:] >= lag
            if kinds is not None:
                counts &= kinds[0][lag:] == kinds[1][:-lag]
            share = weight[lag:] * self._trust[:-lag] * counts
            total[lag:] += share * values[:-lag]
            mass[lag:] += share
            weight[lag:] *= np.where(counts, decay, 1)
        return np.where(mass > 0, total / (mass + 1e-300), otherwise)

    def _median(self, values: np.ndarray, period: int, cycles: range) -> np.ndarray:
        """Early steps go round the cycles that they have."""
        had = np.maximum(self._line.age // period - cycles[0] + 1, 1)
        lags = (period * (cycles[0] + k % had) for k in range(len(cycles)))
        ordered = np.sort(np.column_stack([self._line.lagged(values, lag) for lag in lags]))
        return (ordered[:, len(cycles) // 2] + ordered[:, (len(cycles) - 1) // 2]) / 2

    def _recent(self, first: int, most: int = 28) -> range:
        return range(first, first + min(self.cycles, most))

    def _long(self, first: int, count: int = _LONG_CYCLES) -> range:
        start = -(-first * self._season // self._spec.long_cycle)
        return range(start, start + count)

    def _alike(self, values: np.ndarray, first: int, decay: float, plain: np.ndarray) -> np.ndarray:
        """Working days from working days, and days off from days off."""
        if not self._spec.days_off:
            return plain
        kinds = self.off, self.off
        return self._average(values, self._season, self._recent(first), decay, plain, kinds)

    def _of_weeks(self, values: np.ndarray, weeks: range, alike: np.ndarray) -> np.ndarray:
        """A holiday is neither forecast from its weekday, nor used to forecast that."""
        kinds = np.zeros_like(self.holiday), self.holiday
        found = self._average(values, self._spec.long_cycle, weeks, 0.85, alike, kinds)
        return np.where(self.holiday, alike, found)

    def main(self, values: np.ndarray, first: int) -> np.ndarray:
        """The profile that serves most series best, of the target or of a column."""
        if self._season == 1:
            return np.zeros(len(values))
        plain = self._average(values, self._season, self._recent(first), 0.9, values)
        if not self.weekly:
            return plain
        alike = self._alike(values, first, 0.9, plain)
        return (alike + self._of_weeks(values, self._long(first), alike)) / 2

    def lately(self, values: np.ndarray, first: int, count: int) -> np.ndarray:
        return self._average(values, self._season, self._recent(first, count), 1, values)

    def others(self, y: np.ndarray, first: int, main: np.ndarray) -> list[np.ndarray]:
        season, long_cycle = self._season, self._spec.long_cycle
        if season == 1:
            return []
        found = [
            self._average(y, season, self._recent(first, count), decay, y)
            for count, decay in ((1, 1), (10, 0.6), (7, 1), (28, 0.95))
        ]
        median = self._median(y, season, self._recent(first, 7))
        found.append(np.where(self._line.age >= first * season, median, y))
        if not long_cycle:
            return found
        weeks = self._long(first)
        if not self.weekly:
            # One day of a past year says little, so its week is used too.
            around = self._line.mean(y, season)
            ahead = min(season // 2, weeks[0] * long_cycle - first * season)
            smooth = np.append(around[ahead:], around[:ahead])
            return found + [self._average(v, long_cycle, weeks, 0.8, main) for v in (y, smooth)]
        alike = self._alike(y, first, 0.5, found[2])
        usable = (self._line.age >= weeks[0] * long_cycle) & ~self.holiday
        return [
            *found,
            alike,
            self._of_weeks(y, self._long(first, 1), alike),
            self._of_weeks(y, weeks, alike),
            np.where(usable, self._median(y, long_cycle, weeks), alike),
        ]

    def day_off(self, y: np.ndarray, first: int, main: np.ndarray) -> np.ndarray:
        """The profile that each step would have on a day off."""
        if not self._spec.days_off:
            return main
        kinds = np.ones_like(self.off), self.off
        return self._average(y, self._season, self._recent(first), 0.8, main, kinds)

    def filled(self, target: np.ndarray) -> np.ndarray:
        """A gap takes the usual profile, plus what is left of the last departure from it."""
        latest = self._line.latest(self._known)
        y = np.nan_to_num(target[latest])
        if self._season == 1 or self._known.all():
            return y
        usual = self.lately(y, 1, 7)
        bridged = usual + (y - usual[latest]) * FADING ** (self._line.steps - latest)
        return np.where(self._known, y, bridged)
