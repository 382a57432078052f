"""Which inputs a forecast has, and their values. They hold only what is known by then."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from optuna_whale._data.cells import name_key
from optuna_whale._data.columns.times import DAY
from optuna_whale._data.series import Series
from optuna_whale._data.settings import SeriesSettings

_MOST_CATEGORIES = 12
# A cycle longer than this gets every recent lag, and evenly spaced ones over the rest.
_MOST_LAGS = 168
_CYCLES = 7
# Empty cells are a category, as among the names of holidays, if they are this share of the rows.
_EMPTY_SHARE = 0.2
#: A forecast needs this share of the recent targets, unless training often had fewer.
LEAST_KNOWN_SHARE = 0.5


@dataclass(frozen=True)
class Layout:
    """Chosen from training rows alone.

    Attributes:
        season: Steps in a cycle, or 1 if there is none.
        cycles: How many past cycles are looked at.
        periods: The calendar's periods, in the units of the series's times.
        columns: Each input column's mean, to fill in before its first value, or its categories.
        rare: The categories of each column that were seen, but are too rare for an indicator.
        least_known_share: Of the recent targets, below which a forecast is unfounded.
        profile: If the rows were merely numbered, the target's mean change at each step of a cycle.
    """

    horizon: int
    season: int
    cycles: int
    periods: list[float]
    columns: dict[str, Any]
    known_ahead: list[str]
    target_mean: float
    rare: dict[str, list[str]]
    least_known_share: float
    profile: list[float]

    @classmethod
    def choose(cls, train: Series, settings: SeriesSettings, left_out: dict[str, str]) -> Layout:
        """The columns that it cannot use are added to `left_out`, with the reason."""
        columns: dict[str, Any] = {}
        rare = {}
        for name, column in train.inputs.items():
            if not pd.api.types.is_float_dtype(column):
                if not train.calendar.conventions.format_1:
                    column = _respelled(column, _by_frequency(column))
                if (column == "").sum() < _EMPTY_SHARE * len(train.rows):
                    column = column.replace("", pd.NA)
            if column.count() < len(train.rows) / 2 and column.tail(len(train) // 10).isna().all():
                left_out[name] = "mostly missing"
            elif column.nunique() < 2:
                left_out[name] = "constant in the training rows"
            elif pd.api.types.is_float_dtype(column):
                columns[name] = float(column.mean())
            elif column.nunique() > column.count() / 4:
                left_out[name] = "text that rarely repeats"
            else:
                names = _by_frequency(column)
                columns[name], rare[name] = names[:_MOST_CATEGORIES], names[_MOST_CATEGORIES:]
        season = settings.season or _season(train)
        if len(train) < 3 * season + settings.horizon:
            season = 1
        span = len(train) * train.step * 7 / train.calendar.days_in_week
        periods = [season * train.step] if season > 1 and not train.dated else []
        if train.dated:
            needed = {DAY: 2, 7 * DAY: 2, 365.2425 * DAY: 1}
            periods = [p for p, n in needed.items() if train.step <= p / 2 and span >= n * p]
        cycles = min(_CYCLES, len(train) // season - 1) if season > 1 else 0
        known = [name for name in settings.known_ahead if name in columns]
        mean = float(np.nanmean(train.target))
        numbered = not train.dated and (train.times == np.arange(1, len(train) + 1)).all()
        phased = numbered and season > 1 and settings.horizon > 0
        profile = cycle_profile(train.target, season).tolist() if phased else []
        layout = cls(
            settings.horizon, season, cycles, periods, columns, known, mean, rare, 0.0, profile
        )
        shares = layout.known_share(train.target)[~np.isnan(train.target)]
        return replace(
            layout, least_known_share=min(float(np.quantile(shares, 0.05)), LEAST_KNOWN_SHARE)
        )

    @property
    def recent(self) -> int:
        """The steps of a cycle, or a dozen if there is none."""
        return self.season if self.season > 1 else 12

    def known_share(self, target: np.ndarray) -> np.ndarray:
        """At each step, the share of the recent steps that have a target."""
        return pd.Series(~np.isnan(target)).rolling(self.recent, min_periods=1).mean().to_numpy()

    @property
    def lags(self) -> list[int]:
        """Steps before the last known value, over a full cycle."""
        span = self.recent
        spaced = np.linspace(_MOST_LAGS // 2, span, _MOST_LAGS // 2).astype(int)
        return list(range(span + 2)) if span <= _MOST_LAGS else [*range(_MOST_LAGS // 2), *spaced]

    @property
    def first_cycle(self) -> int:
        """The latest cycle whose value at the forecast's time of day is known."""
        return max(math.ceil(self.horizon / self.season), 1)

    @property
    def warm_up(self) -> int:
        """The first step that has its lags; earlier steps are neither trained on nor forecast."""
        if not self.horizon:
            return 0
        return self.horizon + max(self.lags[-1], self.first_cycle * self.season + 1)

    @property
    def reach(self) -> int:
        """The furthest that any input looks back."""
        cycles = self.first_cycle + self.cycles - 1
        return max(self.warm_up, cycles * self.season + self.horizon + 1) if self.horizon else 0

    def history(self, target: np.ndarray) -> np.ndarray:
        """The target with each gap filled by the last value before it."""
        return pd.Series(target).ffill().fillna(self.target_mean).to_numpy()

    def echoes(self, steps: int) -> list[np.ndarray]:
        """For each past cycle, the step at the same point of it. Early steps reuse later ones."""
        t = np.arange(steps)
        available = np.maximum((t - self.horizon - 1) // self.season, self.first_cycle)
        cycles = range(self.first_cycle, self.first_cycle + self.cycles)
        return [t - self.season * np.minimum(cycle, available) for cycle in cycles]

    def column(self, series: Series, name: str) -> pd.Series:
        """An input with its gaps as NaN, and its categories spelled as in training."""
        column, kind = series.inputs[name], self.columns[name]
        if not isinstance(kind, list):
            return column
        known = [*kind, *self.rare.get(name, ())]
        column = column if "" in known else column.replace("", pd.NA)
        return column.where(column.isin(known), _respelled(column, known))

    def unseen(self, series: Series, name: str) -> list[str]:
        if not isinstance(kind := self.columns[name], list):
            return []
        return sorted(
            set(self.column(series, name).dropna().unique()) - {*kind, *self.rare.get(name, ())}
        )

    def column_values(self, series: Series) -> dict[str, np.ndarray]:
        """Each column as (step, 1) numbers or (step, category) indicators, with gaps filled."""
        values = {}
        for name, kind in self.columns.items():
            column = self.column(series, name).ffill()
            if isinstance(kind, list):
                values[name] = column.fillna("").to_numpy(object)[:, None] == np.array(kind, object)
            else:
                values[name] = column.fillna(kind).to_numpy()[:, None]
        return {name: array.astype(float) for name, array in values.items()}

    def usable(self, series: Series, earlier: int = 0) -> dict[str, np.ndarray]:
        """Each column's latest value that a step may use, or the one `earlier` steps before."""
        return {
            name: lagged(values, earlier + self.horizon * (name not in self.known_ahead))
            for name, values in self.column_values(series).items()
        }

    def calendar(self, series: Series, harmonics: int) -> list[np.ndarray]:
        """Where the forecast step lies in each period; `harmonics` is for the shortest."""
        features = []
        for i, period in enumerate(self.periods):
            if series.dated and period == 7 * DAY:
                features.append((series.times[:, None] // DAY % 7 == np.arange(7)).astype(float))
            if not series.dated or period != 7 * DAY or i > 0:
                count = min(harmonics, int(period / series.step / 2)) if i == 0 else 1
                angle = (
                    2 * np.pi * (series.times[:, None] % period) / period * np.arange(1, count + 1)
                )
                features += [np.cos(angle), np.sin(angle).round(12)]
        return features


def _by_frequency(column: pd.Series) -> list[str]:
    return (
        column.value_counts()
        .sort_index()
        .sort_values(ascending=False, kind="stable")
        .index.tolist()
    )


def _respelled(column: pd.Series, spellings: list[str]) -> pd.Series:
    """Letter case and spacing do not make another category. The earliest spelling is used."""
    usual = {name_key(text): text for text in reversed(spellings)}
    changes = {text: usual.get(name_key(text), text) for text in column.dropna().unique()}
    return (
        column.map(changes).astype("string") if any(k != v for k, v in changes.items()) else column
    )


def cycle_profile(target: np.ndarray, season: int) -> np.ndarray:
    changes = pd.Series(target).diff()
    means = changes.groupby(np.arange(len(target)) % season).mean().reindex(range(season))
    return (means - means.mean()).fillna(0).to_numpy()


def at(values: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """Steps before the start get the first value. They occur only during warm-up."""
    return values.take(steps, axis=0, mode="clip")


def lagged(values: np.ndarray, lag: int) -> np.ndarray:
    return at(values, np.arange(len(values)) - lag)


def _season(train: Series) -> int:
    if train.calendar.days_in_week < 7:
        return train.calendar.days_in_week
    if train.dated:
        for period in (DAY, 7 * DAY, 365.2425 * DAY):
            if train.step <= period / 2:
                return round(period / train.step)
        return 1
    # Without dates, the cycle is the first strong peak of the changes' autocorrelation.
    changes = np.nan_to_num(np.diff(train.target[-20_000:]))
    power = np.abs(np.fft.rfft(changes - changes.mean(), 2 * len(changes))) ** 2
    likeness = np.fft.irfft(power)[: len(changes) // 4]
    (dips,) = (likeness < 0).nonzero()
    if not len(dips) or likeness[dips[0] :].max() < 0.25 * likeness[0]:
        return 1
    return int(dips[0] + likeness[dips[0] :].argmax())
