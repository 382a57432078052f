"""A series's cycles: from its calendar if it has dates, and otherwise from its values."""

from __future__ import annotations

import numpy as np
import pandas as pd

from optuna_whale._data.columns.times import DAY
from optuna_whale._data.series import Series

WEEK, YEAR = 7 * DAY, 365.2425 * DAY
_LATEST_STEPS, _LONGEST_CYCLE = 10_000, 2100
# A cycle must explain this share of what is left once the level is taken out.
_LEAST_STRENGTH = 0.08
# A cycle stands for its multiples if it is nearly as strong. A day is far weaker than its week.
_NEARLY, _DAY_IN_WEEK = 0.85, 0.4


def _strength(values: np.ndarray, period: int) -> float:
    """How much of the movement about the level repeats, less what chance would give."""
    sums = np.append(0, values.cumsum())
    level = (sums[period:] - sums[:-period]) / period
    if not period % 2:
        level = (level[1:] + level[:-1]) / 2
    cycles = len(level) // period
    folded = (values[period // 2 :][: len(level)] - level)[: cycles * period].reshape(cycles, -1)
    if cycles < 2 or folded.std() <= 1e-9 * np.abs(values).max():
        return 0.0
    return float(1 - folded.var(axis=0, ddof=1).mean() / folded.var() - 1 / cycles)


def _values(series: Series) -> np.ndarray:
    values = pd.Series(series.target).interpolate(limit_area="inside").dropna().to_numpy()
    return values[-_LATEST_STEPS:] - values.mean()


def find_season(series: Series) -> int:
    """The steps in a cycle, or 1 if there is none."""
    if series.calendar.days_in_week < 7:
        return series.calendar.days_in_week
    if series.dated:
        periods = (period for period in (DAY, WEEK, YEAR) if series.step <= period / 2)
        return round(next(periods, series.step) / series.step)
    values = _values(series)
    lengths = range(2, min(len(values) // 3, _LONGEST_CYCLE) + 1)
    strengths = {period: _strength(values, period) for period in lengths}
    best = max(strengths, key=strengths.__getitem__, default=1)
    if strengths.get(best, 0) < _LEAST_STRENGTH:
        return 1
    best = next(p for p in lengths if not best % p and strengths[p] >= _NEARLY * strengths[best])
    weekly = not best % 7 and best >= 7 * 12
    return best // 7 if weekly and strengths[best // 7] >= _DAY_IN_WEEK * strengths[best] else best


def find_long_cycle(series: Series, season: int) -> int:
    """The steps in a week of days, or in a year of weeks; 0 if there are too few to learn it."""
    if season == 1:
        return 0
    if series.dated:
        span = season * series.step * 7 / series.calendar.days_in_week
        steps = season * {DAY: 7, WEEK: 52}.get(span, 0)
        return steps if len(series) >= 1.5 * steps else 0
    values = _values(series)
    if len(values) < 3 * 7 * season:
        return 0
    six, seven, eight = (np.abs(values[n:] - values[:-n]).mean() for n in season * np.arange(6, 9))
    return 7 * season if seven < 0.9 * min(six, eight) else 0


def weekday(times: np.ndarray) -> np.ndarray:
    """0 is Monday."""
    return ((times // DAY + 3) % 7).astype(int)


def find_days_off(series: Series) -> list[int]:
    """The one or two weekdays in a row whose hours differ most from the others'."""
    usual = [5, 6]
    frame = pd.DataFrame({"day": weekday(series.times), "clock": series.times % DAY // series.step})
    means = frame.assign(y=series.target).pivot_table("y", "day", "clock").dropna(axis=1)
    if len(means) < 7:
        return usual

    def spread(days: list[int]) -> float:
        off = means.index.isin(days)
        return sum(((part - part.mean()) ** 2).sum(axis=None) for part in (means[off], means[~off]))

    best = min(([(day + k) % 7 for k in range(n)] for n in (1, 2) for day in range(7)), key=spread)
    return best if spread(best) < 0.6 * spread(usual) else usual
