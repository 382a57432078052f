"""A series's cycles: from its calendar if it has dates, and otherwise from its values."""

from __future__ import annotations

import numpy as np
import pandas as pd
from scipy.ndimage import median_filter

from optuna_whale._data.columns.times import DAY
from optuna_whale._data.series import Series

WEEK, YEAR = 7 * DAY, 365.2425 * DAY
_LATEST_STEPS, _LONGEST_CYCLE = 10_000, 2100
# A cycle must stand this many deviations above what chance would give.
_LEAST_EVIDENCE = 6.0
# Or its peak in the spectrum must be this many times as high as what lies around it.
_LEAST_PEAK = 40.0


def _explained(values: np.ndarray, period: int) -> float:
    """The sum of squares of the mean cycle, in units of the noise's variance."""
    phases = np.arange(len(values)) % period
    between = (np.bincount(phases, values) ** 2 / np.bincount(phases)).sum()
    total = values @ values
    return float(between / (max(total - between, 1e-9 * total) / (len(values) - period) or 1))


def _evidence(values: np.ndarray, period: int, beyond: int = 1) -> float:
    """In deviations, that a cycle repeats, apart from what repeats after `beyond` steps."""
    phases = np.arange(len(values)) % beyond
    rest = values - (np.bincount(phases, values) / np.bincount(phases))[phases]
    if rest @ rest <= 1e-12 * (values @ values):
        return 0.0
    # Wilson and Hilferty's cube root makes a chi-squared statistic normal.
    freedom = period - beyond
    spread = 2 / (9 * freedom)
    return float((np.cbrt(_explained(rest, period) / freedom) - 1 + spread) / np.sqrt(spread))


def _values(series: Series) -> np.ndarray:
    values = pd.Series(series.target).interpolate(limit_area="inside").dropna().to_numpy()
    return values[-_LATEST_STEPS:] - values[-_LATEST_STEPS:].mean()


def find_season(series: Series) -> int:
    """The steps in a cycle, or 1 if there is none."""
    if series.calendar.days_in_week < 7:
        return series.calendar.days_in_week
    if series.dated:
        periods = (period for period in (DAY, WEEK, YEAR) if series.step <= period / 2)
        return round(next(periods, series.step) / series.step)
    values = _values(series)
    lengths = range(2, min(len(values) // 3, _LONGEST_CYCLE) + 1)
    if not lengths or not np.ptp(values):
        return 1
    # What each step carries over from the last would make a wandering level look like a cycle.
    news = values[1:] - values[:-1] * (values[1:] @ values[:-1]) / (values @ values)
    best = max(lengths, key=lambda period: _explained(news, period) - 3 * period)
    if _evidence(news, best) < _LEAST_EVIDENCE:
        return _wave(values, news, lengths)

    def stands_for(period: int) -> bool:
        """Whether the rest of the best cycle is chance, or a week of days or a year of weeks."""
        if _evidence(news, period) < _LEAST_EVIDENCE:
            return False
        days = (best == 7 * period and period >= 12) or (best, period) == (364, 7)
        return days or period == best or _evidence(news, best, period) < _LEAST_EVIDENCE

    found = next(period for period in lengths if not best % period and stands_for(period))
    # A morning and an evening peak look much alike, so less is asked of twice the cycle.
    double = 2 * found in lengths and _evidence(news, 2 * found, found) > _LEAST_EVIDENCE / 2
    return found * (1 + bool(double))


def _wave(values: np.ndarray, news: np.ndarray, lengths: range) -> int:
    """A long and smooth cycle is a single peak of the spectrum, which folding spreads too thin."""
    power = np.abs(np.fft.rfft(news, 4 * len(news))) ** 2
    around = median_filter(power, 81, mode="mirror") + 1e-300
    candidates = np.array(lengths)
    places = np.rint(4 * len(news) / candidates).astype(int)
    (peaks,) = (power[places] > _LEAST_PEAK * around[places]).nonzero()
    return max(candidates[peaks].tolist(), key=lambda p: _explained(values, p) - p, default=1)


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
        return sum(((part - part.mean()) ** 2).sum().sum() for part in (means[off], means[~off]))

    best = min(([(day + k) % 7 for k in range(n)] for n in (1, 2) for day in range(7)), key=spread)
    return best if spread(best) < 0.6 * spread(usual) else usual
