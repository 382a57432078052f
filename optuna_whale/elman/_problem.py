"""A table read for forecasting, checked and split by time."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from optuna_whale._data.calendar import step_name
from optuna_whale._data.panel import Panel
from optuna_whale._data.read_series import as_table, read_panel
from optuna_whale._data.settings import SeriesSettings
from optuna_whale._data.table import Table
from optuna_whale._data.time_columns import Conventions
from optuna_whale._options import settings_from
from optuna_whale._warnings import warn
from optuna_whale.elman._choices import likeliest_columns
from optuna_whale.elman._model import Forecaster
from optuna_whale.elman._settings import ElmanSettings
from optuna_whale.elman._spec import FeatureSpec
from optuna_whale.elman._timeline import Stack, batches
from optuna_whale.elman._training_set import Sample, TrainingSet

FEWEST_TAUGHT, _FEWEST_JUDGED = 30, 5
# Inputs reproduce the target if a linear fit leaves less than this share of its deviation.
_EXACT = 1e-6


def _span(panel: Panel, table: Table) -> str:
    count = f"There are {len(panel.series):,} series. " * (panel.labels != [None])
    if "the time" not in table.left_out.values():
        return f"{count}No column tells the time, so the rows are taken in the file's order."
    first = min(panel.series, key=lambda series: series.times[0]).stamps()[0]
    last = max(panel.series, key=lambda series: series.times[-1]).stamps()[-1]
    step = step_name(panel.calendar.step, panel.calendar.dated)
    if (days := panel.calendar.days_in_week) < 7:
        step += f", on {days} days of the week"
    gaps = sum(len(series) - len(np.unique(series.rows)) for series in panel.series)
    return (
        f"{count}Times run from {first} to {last} in steps of {step}; {gaps:,} steps have no row."
    )


class Problem:
    """All series are split at the same times, so that none tells of another's future.

    Attributes:
        test_start: The first test step, on the clock that the series share.
        known_end: Before this step lie those that a search and its final model may use.
        known: The series up to there.
        train_ends: For each of those, the first step that trials are scored on.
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
        self.settings, self.panel = settings, read_panel(table, reading, conventions)
        panel, name = self.panel, str(reading.target)
        ahead = tuple(map(table.find, reading.known_ahead))
        if taken := [name for name in ahead if name in table.left_out]:
            raise ValueError(
                f"{taken[0]!r} cannot be known ahead: it is {table.left_out[taken[0]]}."
            )
        if reading.holidays and not panel.calendar.dated:
            raise ValueError("--holidays needs dates, but no column holds them.")
        self.test_start = panel.step_after(1 - test_size)
        # The first test forecast is made some steps early, and may know nothing after that.
        early = max(reading.last_lead - 1, 0) if test_size else 0
        self.known_end = max(self.test_start - early, 1)
        train_end = max(panel.step_after(1 - settings.validation_size, self.known_end), 1)
        self.known = panel.between(0, self.known_end)
        self.train_ends = panel.own_steps(train_end)[panel.own_steps(self.known_end) > 0]
        train = Stack(panel.between(0, train_end))
        self._require_target(name, 0)
        reading = replace(reading, known_ahead=ahead)
        self.spec = spec = FeatureSpec.choose(train, reading, settings.recipe, table.left_out)
        if spec.kind != "published" and not conventions.format_1:
            self.spec = spec.keeping(likeliest_columns(spec, train))
            for column in spec.columns.keys() - self.spec.columns.keys():
                table.left_out[column] = "among the least promising of very many"
        self._require_target(name, spec.warm_up(spec.last_lead))
        if not spec.input_names and not reading.horizon:
            raise ValueError(f"Horizon 0 needs another column as an input. {table.describe([])}")
        _require_no_copy(train, self.spec)
        for column in set(ahead) - set(self.spec.known_ahead):
            warn(f"{column!r} is known ahead, but is not used: it is {table.left_out[column]}.")
        columns = tuple(self.spec.columns)
        self.reading = replace(reading.settled(columns), known_ahead=tuple(self.spec.known_ahead))
        rows = [panel.rows_before(step) for step in (train_end, self.known_end, self.test_start)]
        self.split = {
            "train": rows[0],
            "validation": rows[1] - rows[0],
            "test": sum(map(len, panel.rows)) - rows[2],
        }
        parts = ", ".join(f"{count:,} {part}" for part, count in self.split.items())
        self.summary = (
            f"{table.describe(columns)} {_span(panel, table)} A cycle is {spec.season} "
            f"steps. Rows, split by time: {parts}."
        )

    @classmethod
    def of_options(cls, data: Any, y: Any, options: dict[str, Any], test_size: float) -> Problem:
        reading, settings = (
            settings_from(SeriesSettings, options),
            settings_from(ElmanSettings, options),
        )
        return cls(data, y, reading, settings, test_size, Conventions())

    def _require_target(self, name: str, warm_up: int) -> None:
        whole = Stack(self.panel.series)
        if not whole.known.any():
            raise ValueError(f"The target {name!r} is missing in every row.")
        usable = whole.known & (whole.since_first_target.age >= warm_up)
        tested = whole.from_step(self.panel.own_steps(self.test_start))
        known = Stack(self.known)
        ready = known.known & (known.since_first_target.age >= warm_up)
        held = known.from_step(self.train_ends)
        taught, judged = known.target[ready & ~held], (ready & held).sum()
        untested = tested.any() and not usable[tested].any()
        if len(taught) < FEWEST_TAUGHT or judged < _FEWEST_JUDGED or untested:
            raise ValueError(
                f"Too few rows have a value of {name!r}: {len(taught)} to train on and {judged} to "
                f"validate on, where {FEWEST_TAUGHT} and {_FEWEST_JUDGED} are needed"
                f"{', and none to test on' * bool(untested)}."
                f"{f' The first {warm_up:,} steps serve only as history.' * bool(warm_up)}"
                " Give more rows, or a smaller --horizon or --test-size."
            )
        if not np.ptp(taught):
            raise ValueError(
                f"The target {name!r} is constant ({taught[0]:g}) in the training rows."
            )

    def training_set(self, lags: int) -> TrainingSet:
        with threadpool_limits(1):
            sample = Sample.of(self.spec, self.known, self.train_ends, self.settings)
            data = TrainingSet.of(sample, lags, self.settings)
            return data.with_rival() if self.spec.kind == "profiles" else data

    def test_batches(self) -> Iterator[tuple[slice, Stack, np.ndarray]]:
        """Some of the series at a time: their places, their stack and its test steps."""
        starts = self.panel.own_steps(self.test_start)
        for places, stack in batches(self.panel.series):
            yield places, stack, stack.from_step(starts[places])

    def scored(self, stack: Stack) -> np.ndarray:
        """Marks the steps with a target that every model can forecast at every lead."""
        return stack.known & (
            stack.since_first_target.age >= self.spec.warm_up(self.spec.last_lead)
        )


def require_trainable(model: Forecaster, stack: Stack) -> None:
    """The rows of a refit."""
    spec, name = model.spec, model.reading.target
    warm_up = spec.warm_up(spec.last_lead)
    taught = stack.target[stack.known & (stack.since_first_target.age >= warm_up)]
    if len(taught) < FEWEST_TAUGHT:
        raise ValueError(
            f"Too few rows have a value of {name!r}: {len(taught)} after the first {warm_up:,} "
            f"steps, where {FEWEST_TAUGHT} are needed. A refit starts afresh, so give it all rows."
        )
    if not np.ptp(taught):
        raise ValueError(f"The target {name!r} is constant ({taught[0]:g}).")
    for column in spec.columns:
        if spec.column(stack.inputs, column).isna().all():
            raise ValueError(f"Column {column!r} is an input, but is missing in every row.")
    _require_no_copy(stack, spec)


def _require_no_copy(train: Stack, spec: FeatureSpec) -> None:
    for lead in spec.some_leads(2):
        usable, steps = {}, np.flatnonzero(train.known)[-20_000:]
        for name in spec.columns:
            lag = lead * (not spec.is_known_ahead(name))
            latest = train.timeline.back(steps, lag)
            # A filled gap is no evidence either way.
            given = spec.column(train.inputs, name).notna().to_numpy()[latest]
            given &= train.timeline.age[steps] >= lag
            usable[name] = np.where(given[:, None], spec.values(train, name)[latest], np.nan)
        full = {name: v for name, v in usable.items() if np.isnan(v).mean() < 0.05}
        for group in [*({name: v} for name, v in usable.items()), *[full] * bool(full)]:
            _require_inexact(group, train.target[steps])


def _require_inexact(group: dict[str, np.ndarray], y: np.ndarray) -> None:
    x = np.hstack(list(group.values()))
    rows = np.flatnonzero(~np.isnan(x).any(axis=1))
    if len(rows) < 2 * x.shape[1] + 10 or not y[rows].std():
        return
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
