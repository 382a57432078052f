"""What a model's features are made of: its leads, cycles, columns and calendar."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from optuna_whale._data.cells import name_key
from optuna_whale._data.columns.times import DAY
from optuna_whale._data.holiday_dates import count_holidays
from optuna_whale._data.series import Series
from optuna_whale._data.settings import SeriesSettings
from optuna_whale.elman import _format_1
from optuna_whale.elman._seasons import WEEK, YEAR, find_days_off, find_long_cycle, find_season
from optuna_whale.elman._timeline import Stack

_MOST_CATEGORIES = 12
_CYCLES = 7
#: No column is named so, since names are stripped.
HOLIDAYS = " holidays"
# Empty cells are a category, as among the names of holidays, if they are this share of the rows.
_EMPTY_SHARE = 0.2
#: A forecast needs this share of the recent targets, unless training often had fewer.
LEAST_KNOWN_SHARE = 0.5


@dataclass(frozen=True, kw_only=True)
class FeatureSpec:
    """Chosen from training rows alone.

    Attributes:
        kind: "profiles" is the default recipe's. "lags" serves horizon 0 and studies of format 1.
            "published" is that recipe's.
        leads: The steps from an origin to those that are forecast, in order and without a gap.
        many: Whether one model serves many series.
        season: Steps in a cycle, or 1 if there is none.
        cycles: How many past cycles a forecast needs.
        long_cycle: Steps in a week of daily cycles or a year of weekly ones, or 0.
        days_off: The weekdays, from Monday at 0, that are like holidays.
        periods: The calendar's periods, in the units of the series's times.
        columns: Each input column's mean, to fill in before its first value, or its categories.
        quartiles: Of each column of numbers, from its lowest value to its highest.
        rare: The categories of each column that were seen, but are too rare for an indicator.
        signed: Whether the target was ever negative.
        least_known_share: Of the recent targets, below which a forecast is unfounded.
    """

    kind: str
    leads: list[int]
    many: bool
    season: int
    cycles: int
    long_cycle: int
    days_off: list[int]
    periods: list[float]
    columns: dict[str, Any]
    quartiles: dict[str, list[float]]
    rare: dict[str, list[str]]
    known_ahead: list[str]
    holidays: str | None
    target_mean: float
    signed: bool
    least_known_share: float

    @classmethod
    def choose(
        cls, train: Stack, reading: SeriesSettings, recipe: str, left_out: dict[str, str]
    ) -> FeatureSpec:
        """The columns that it cannot use are added to `left_out`, with the reason."""
        format_1, last = train.calendar.conventions.format_1, reading.last_lead
        kind = "lags" if format_1 or not last else "profiles"
        kind = "published" if recipe == "published" else kind
        longest = max(train.series, key=len)
        season = _season(longest, reading)
        columns, rare = _usable_columns(train, left_out)
        long_cycle = find_long_cycle(longest, season)
        weekly = longest.dated and long_cycle == 7 * season
        spec = cls(
            kind=kind,
            leads=list(range(reading.gap + 1, last + 1)) if kind == "profiles" else [last],
            many=reading.series is not None,
            season=season,
            cycles=min(_CYCLES, len(longest) // season - 1) if season > 1 else 0,
            long_cycle=long_cycle,
            days_off=find_days_off(longest) if weekly else [],
            periods=_periods(longest, season),
            columns=columns,
            quartiles={
                name: np.nanquantile(train.inputs[name], np.linspace(0, 1, 5)).tolist()
                for name in columns
                if name not in rare
            },
            rare=rare,
            known_ahead=[name for name in reading.known_ahead if name in columns],
            holidays=reading.holidays,
            target_mean=float(np.nanmean(train.target)),
            signed=bool(np.nanmin(train.target) < 0),
            least_known_share=0.0,
        )
        shares = spec.known_share(train)[train.known]
        return replace(
            spec, least_known_share=min(float(np.quantile(shares, 0.05)), LEAST_KNOWN_SHARE)
        )

    def keeping(self, names: list[str]) -> FeatureSpec:
        """Without the other columns."""
        return replace(
            self,
            columns={name: self.columns[name] for name in names},
            quartiles={name: self.quartiles[name] for name in names if name in self.quartiles},
            rare={name: self.rare[name] for name in names if name in self.rare},
            known_ahead=[name for name in self.known_ahead if name in names],
        )

    @property
    def last_lead(self) -> int:
        return self.leads[-1]

    def some_leads(self, most: int) -> list[int]:
        """Evenly spread from the first to the last."""
        places = np.linspace(0, len(self.leads) - 1, min(most, len(self.leads)))
        return [self.leads[round(place)] for place in places]

    @property
    def recent(self) -> int:
        """The steps of a cycle, or a dozen if there is none."""
        return self.season if self.season > 1 else 12

    def known_share(self, stack: Stack) -> np.ndarray:
        """At each step, the share of the recent steps that have a target."""
        return stack.timeline.mean(stack.known, self.recent)

    def first_cycle(self, lead: int) -> int:
        """The latest cycle whose value at the forecast's time of day is known."""
        return max(math.ceil(lead / self.season), 1)

    def warm_up(self, lead: int) -> int:
        """The first step that has its lags; earlier steps are neither trained on nor forecast."""
        if not lead:
            return 0
        if self.kind == "profiles":
            return lead + self.recent + 1
        return lead + 1 + max(self.recent, self.first_cycle(lead) * self.season)

    @property
    def needed_history(self) -> int:
        """The steps up to an origin without which a forecast is refused."""
        cycles = self.first_cycle(self.last_lead) + self.cycles - 1
        return max(self.warm_up(self.last_lead) - self.last_lead, cycles * self.season + 1)

    def column(self, inputs: pd.DataFrame, name: str) -> pd.Series:
        """An input with its gaps as NaN, and its categories spelled as in training."""
        column, kind = inputs[name], self.columns[name]
        if not isinstance(kind, list):
            return column
        known = [*kind, *self.rare.get(name, ())]
        column = column if "" in known else column.replace("", pd.NA)
        return column.where(column.isin(known), _respelled(column, known))

    def unseen(self, inputs: pd.DataFrame, name: str) -> list[str]:
        if not isinstance(kind := self.columns[name], list):
            return []
        return sorted(
            set(self.column(inputs, name).dropna().unique()) - {*kind, *self.rare.get(name, ())}
        )

    @property
    def input_names(self) -> list[str]:
        """The columns, and the holidays under a name that no column can have."""
        return [*self.columns, *[HOLIDAYS] * bool(self.holidays)]

    def is_known_ahead(self, name: str) -> bool:
        return name == HOLIDAYS or name in self.known_ahead

    def values(self, stack: Stack, name: str) -> np.ndarray:
        """An input as (step, 1) numbers or (step, category) indicators, with gaps filled."""
        if name == HOLIDAYS:
            return count_holidays(str(self.holidays), stack.times, stack.calendar.step)[:, None]
        column, kind = self.column(stack.inputs, name), self.columns[name]
        if not isinstance(kind, list):
            return stack.timeline.filled(column.to_numpy(float), kind)[:, None]
        codes = np.where(column.isna(), np.nan, pd.Index(kind).get_indexer(column.fillna("")))
        codes = stack.timeline.filled(codes, kind.index("") if "" in kind else -1)
        return (codes[:, None] == np.arange(len(kind))).astype(float)

    def calendar(self, stack: Stack, harmonics: int) -> np.ndarray:
        """Where each step lies in each period; `harmonics` is for the shortest."""
        times, dated = stack.times[:, None], stack.calendar.dated
        features = [times[:, :0]]
        for i, period in enumerate(self.periods):
            if dated and period == WEEK:
                features.append(times // DAY % 7 == np.arange(7))
            if not dated or period != WEEK or i > 0:
                count = min(harmonics, int(period / stack.calendar.step / 2)) if i == 0 else 1
                angle = 2 * np.pi * (times % period) / period * np.arange(1, count + 1)
                features += [np.cos(angle), np.sin(angle).round(12)]
        return np.concatenate(features, axis=1, dtype=np.float32)


def _season(series: Series, reading: SeriesSettings) -> int:
    if series.calendar.conventions.format_1:
        season = reading.season or (find_season if series.dated else _format_1.season)(series)
        return season if len(series) >= 3 * season + reading.last_lead else 1
    season = reading.season or find_season(series)
    if len(series) >= (needed := 3 * season + reading.last_lead) or season == 1:
        return season
    if reading.season:
        raise ValueError(
            f"A season of {season:,} steps needs {needed:,} steps to train on, which is three "
            f"cycles and the horizon, but there are {len(series):,}. Give more rows or a shorter "
            "--season."
        )
    return 1


def _periods(series: Series, season: int) -> list[float]:
    if not series.dated:
        # Rows that are merely numbered may start anywhere in the cycle.
        numbered = (series.times == np.arange(1, len(series) + 1)).all()
        phased = season > 1 and (series.calendar.conventions.format_1 or not numbered)
        return [season * series.step] * phased
    span = len(series) * series.step * 7 / series.calendar.days_in_week
    needed = {DAY: 2, WEEK: 2, YEAR: 1}
    return [p for p, n in needed.items() if series.step <= p / 2 and span >= n * p]


def _usable_columns(
    train: Stack, left_out: dict[str, str]
) -> tuple[dict[str, Any], dict[str, list[str]]]:
    columns: dict[str, Any] = {}
    rare, rows = {}, sum(len(series.rows) for series in train.series)
    for name, column in train.inputs.items():
        if not pd.api.types.is_float_dtype(column):
            if not train.calendar.conventions.format_1:
                column = _respelled(column, _by_frequency(column))
            if (column == "").sum() < _EMPTY_SHARE * rows:
                column = column.replace("", pd.NA)
        if column.count() < rows / 2 and column.tail(len(train) // 10).isna().all():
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
    return columns, rare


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
