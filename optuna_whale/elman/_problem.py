"""The rows before the test rows, checked and split for a search."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from optuna_whale._data.calendar import step_name
from optuna_whale._data.read_series import as_table, read_series
from optuna_whale._data.series import Series
from optuna_whale._data.settings import SeriesSettings
from optuna_whale._data.table import Table
from optuna_whale._data.time_columns import Conventions
from optuna_whale._options import settings_from
from optuna_whale._warnings import warn
from optuna_whale.elman._layout import Layout
from optuna_whale.elman._scores import fitness
from optuna_whale.elman._settings import ElmanSettings
from optuna_whale.elman._training import Lesson

FEWEST_TAUGHT, _FEWEST_JUDGED = 30, 5
# Inputs reproduce the target if a linear fit leaves less than this share of its deviation.
_EXACT = 1e-6


def _step_at(series: Series, share: float) -> int:
    """The step before which `share` of the table's rows lie."""
    steps = np.append(np.sort(series.rows), len(series))
    return int(steps[round(share * len(series.rows))])


def _span(series: Series, table: Table) -> str:
    if "the time" not in table.left_out.values():
        return "No column tells the time, so the rows are taken in the file's order."
    first, last = series.stamps()[[0, -1]]
    step = step_name(series.step, series.dated)
    if (days := series.calendar.days_in_week) < 7:
        step += f", on {days} days of the week"
    gaps = len(series) - len(np.unique(series.rows))
    return f"Times run from {first} to {last} in steps of {step}; {gaps:,} steps have no row."


class Problem:
    """A table read for forecasting.

    Attributes:
        whole: Every step. Those from `test_start` on are test steps.
        known: The steps that a search and its final model may use.
        validation_start: The first step of `known` that trials are scored on.
    """

    def __init__(
        self,
        data: Any,
        y: Any,
        reading: SeriesSettings,
        settings: ElmanSettings,
        test_size: float,
        conventions: Conventions,
    ) -> None:
        table, reading = as_table(data, y, reading)
        self.settings, self.whole = settings, read_series(table, reading, conventions)
        ahead = tuple(map(table.find, reading.known_ahead))
        if taken := [name for name in ahead if name in table.left_out]:
            raise ValueError(
                f"{taken[0]!r} cannot be known ahead: it is {table.left_out[taken[0]]}."
            )
        self.test_start = _step_at(self.whole, 1 - test_size)
        # The first test forecast is made `horizon` steps early, and may know nothing after that.
        gap = max(reading.horizon - 1, 0) if test_size else 0
        self.known = self.whole.head(max(self.test_start - gap, 1))
        self.validation_start = _step_at(self.known, 1 - settings.validation_size)
        train = self.known.head(max(self.validation_start, 1))
        self._require_target(train, str(reading.target), 0)
        self.layout = Layout.choose(train, replace(reading, known_ahead=ahead), table.left_out)
        self._require_target(train, str(reading.target), self.layout.warm_up)
        if not self.layout.columns and not reading.horizon:
            raise ValueError(f"Horizon 0 needs another column as an input. {table.describe([])}")
        _require_no_copy(train, self.layout)
        for name in set(ahead) - set(self.layout.known_ahead):
            warn(f"{name!r} is known ahead, but is not used: it is {table.left_out[name]}.")
        columns = tuple(self.layout.columns)
        self.reading = replace(reading.settled(columns), known_ahead=tuple(self.layout.known_ahead))
        self.split = {
            "train": len(train.rows),
            "validation": len(self.known.rows) - len(train.rows),
            "test": int((self.whole.rows >= self.test_start).sum()),
        }
        parts = ", ".join(f"{count:,} {part}" for part, count in self.split.items())
        self.summary = (
            f"{table.describe(columns)} {_span(self.whole, table)} A cycle is {self.layout.season} "
            f"steps. Rows, split by time: {parts}."
        )

    @classmethod
    def of_options(cls, data: Any, y: Any, options: dict[str, Any], test_size: float) -> Problem:
        reading, settings = (
            settings_from(SeriesSettings, options),
            settings_from(ElmanSettings, options),
        )
        return cls(data, y, reading, settings, test_size, Conventions())

    def _require_target(self, train: Series, name: str, warm_up: int) -> None:
        taught = train.target[warm_up:]
        taught = taught[~np.isnan(taught)]
        if np.isnan(self.whole.target).all():
            raise ValueError(f"The target {name!r} is missing in every row.")
        judged = np.isfinite(self.known.target[self.validation_start :]).sum()
        untested = (
            self.test_start < len(self.whole)
            and np.isnan(self.whole.target[self.test_start :]).all()
        )
        if len(taught) < FEWEST_TAUGHT or judged < _FEWEST_JUDGED or untested:
            raise ValueError(
                f"Too few rows have a value of {name!r}: {len(taught)} to train on and {judged} to "
                f"validate on, where {FEWEST_TAUGHT} and {_FEWEST_JUDGED} are needed"
                f"{', and none to test on' * bool(untested)}."
            )
        if not np.ptp(taught):
            raise ValueError(
                f"The target {name!r} is constant ({taught[0]:g}) in the training rows."
            )

    def search_lesson(self, lags: int) -> Lesson:
        """Counts and loads often vary with their level, and then their root is easier."""
        span = (0, self.validation_start)
        plain = self.settings.recipe == "published" or np.nanmin(self.known.target) < 0
        lessons = (
            Lesson.of(self.known, self.layout, span, lags, power, self.settings)
            for power in ((1.0,) if plain else (1.0, 0.5))
        )

        def linear_error(lesson: Lesson) -> float:
            forecast = lesson.design.forecast(np.zeros(1))[lesson.first :, 0]
            return fitness(self.settings.metric, self.known.target[lesson.first :], forecast)

        return min(lessons, key=linear_error)


def _require_no_copy(train: Series, layout: Layout) -> None:
    usable = layout.usable(train)
    for name, values in usable.items():
        # A filled gap is no evidence either way.
        lag = layout.horizon * (name not in layout.known_ahead)
        values[layout.column(train, name).shift(lag).isna().to_numpy()] = np.nan
    full = {name: v for name, v in usable.items() if np.isnan(v).mean() < 0.05}
    for group in [*({name: v} for name, v in usable.items()), *[full] * bool(full)]:
        x, y = np.hstack(list(group.values())), train.target
        rows = np.flatnonzero(~np.isnan(x).any(axis=1) & ~np.isnan(y))[-20_000:]
        if len(rows) < 2 * x.shape[1] + 10 or not y[rows].std():
            continue
        x, y = x[rows] - x[rows].mean(axis=0), y[rows] - y[rows].mean()
        x /= np.where(x.any(axis=0), x.std(axis=0), 1) + 1e-300
        slopes = np.linalg.lstsq(x, y)[0]
        if (y - x @ slopes).std() < _EXACT * y.std():
            owners = np.repeat(list(group), [values.shape[1] for values in group.values()])
            names = ", ".join(dict.fromkeys(owners[np.abs(slopes) > 1e-4 * y.std()]))
            raise ValueError(
                f"The target can be computed exactly from {names}, so a forecast would only copy "
                "it. Leave them out with --drop."
            )
