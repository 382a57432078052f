"""Forecasts of new rows. One that lacks what it rests on is left empty, and the reason is said."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import compress

import numpy as np
import pandas as pd

from optuna_whale._data.series import Series
from optuna_whale._warnings import listed, warn
from optuna_whale.elman._model import Forecaster
from optuna_whale.elman._spec import FeatureSpec
from optuna_whale.elman._timeline import Stack, batches


def labelled(stack: Stack, marked: np.ndarray, columns: Mapping[str, np.ndarray]) -> pd.DataFrame:
    """The marked steps' series, if there are many, and times, before their `columns`."""
    parts = zip(stack.series, stack.split(marked), strict=True)
    first, *rest = (pd.Index(series.stamps()[own]) for series, own in parts)
    table = pd.DataFrame({"time": first.append(rest), **columns})
    if stack.series[0].label is not None:
        table.insert(0, "series", pd.Index([s.label for s in stack.series])[stack.owner[marked]])
    return table


def with_coming_steps(spec: FeatureSpec, series: Series) -> Series:
    (known,) = (~np.isnan(series.target)).nonzero()
    return series.on_steps(0, max(known.max(initial=-1) + 1 + spec.last_lead, len(series)))


def with_fitted_target(model: Forecaster, series: Series, fitted: Series | None) -> Series:
    """Rows that came without a target get the one that `fit` saw, if they can be placed."""
    spec, offset = model.spec, fitted.place_of(series) if fitted else None
    if fitted and not series.dated and len(series) == len(fitted):
        pairs = ([spec.values(Stack([s]), name) for s in (series, fitted)] for name in spec.columns)
        offset = 0 if all(np.array_equal(a, b) for a, b in pairs) else None
    if (
        not fitted
        or offset is None
        or not 0 <= offset <= len(fitted) + spec.last_lead - len(series)
    ):
        raise ValueError(
            f"Each forecast needs {model.reading.target!r} up to {spec.last_lead} steps before, "
            "and these rows lack it. Keep it as a column of X, or pass y too, as the model's own "
            "score does; in cross-validation, leave scoring unset. At horizon=0 it is not needed."
        )
    series = series.on_steps(min(len(fitted) - offset, 0), len(series))
    offset = min(offset, len(fitted))
    return replace(series, target=fitted.on_steps(offset, offset + len(series)).target).after(
        fitted
    )


class Prediction:
    """Of stacked series.

    Attributes:
        ahead: How many steps each one lies past the last known target of its series.
        leads: The shortest that reaches each step from there; up to there, the model's last.
    """

    def __init__(self, model: Forecaster, series: Sequence[Series]) -> None:
        self._model, self._spec, self.stack = model, model.spec, Stack(series)
        stack, spec = self.stack, model.spec
        self._ends = np.append(stack.starts[1:], len(stack)) - 1
        self._last = stack.timeline.latest(stack.known)[self._ends]
        self.ahead = stack.timeline.steps - self._last[stack.owner]
        self.leads = np.where(self.ahead > 0, self.ahead, spec.last_lead).clip(
            spec.leads[0], spec.last_lead
        )
        self.given = np.zeros(len(stack), bool)
        self.given[self.rows] = True

    @property
    def rows(self) -> np.ndarray:
        """The step of each row of the table, series by series."""
        stack = self.stack
        return np.concatenate(
            [s.rows + at for s, at in zip(stack.series, stack.starts, strict=True)]
        )

    def columns(
        self, marked: np.ndarray, *, quantiles: bool, coming: bool
    ) -> dict[str, np.ndarray]:
        """A value for every step, NaN unless marked. `coming` asks for a sound last origin."""
        model, stack, names = self._model, self.stack, self._model.column_names(quantiles)
        empty = self._unfounded(marked, coming) if self._spec.last_lead else np.zeros_like(marked)
        self._check_inputs()
        values = np.full((len(stack), len(names)), np.nan)
        for places, batch in batches(stack.series):
            own = slice(stack.starts[places.start], stack.starts[places.start] + len(batch))
            features, wanted = model.pipeline.features(batch), (marked & ~empty)[own]
            until = -np.inf if model.trained_until is None else model.trained_until
            new = batch.times > until if quantiles else None
            for lead in np.unique(self.leads[own][wanted]).tolist():
                steps = wanted & (self.leads[own] == lead)
                values[own][steps] = model.forecast(features, steps, lead, new)
        return dict(zip(names, values.T, strict=True))

    def _named(self, marked: np.ndarray) -> str:
        """Which series a remark is about, if there are many."""
        names = [series.name for series in compress(self.stack.series, marked)]
        return f" in series {listed(names)}" if any(names) else ""

    def _refused(self, marked: np.ndarray, fault: str, advice: str) -> np.ndarray:
        """One series's fault does not stop the forecasts of the others."""
        if marked.all():
            raise ValueError(f"{fault}{self._named(marked)}{advice}")
        if marked.any():
            warn(f"{fault}{self._named(marked)}{advice} Those series have no forecast.")
        return marked[self.stack.owner]

    def _without_history(self, coming: bool) -> np.ndarray:
        spec, stack, name = self._spec, self.stack, self._model.reading.target
        blank = ~stack.known[self._last]
        empty = self._refused(blank, f"The target {name!r} is missing in every row", ".")
        spans = stack.since_first_target.age[self._last] + 1
        # Among many series the model has learned from young ones too.
        needed = (
            spec.warm_up(spec.last_lead) - spec.last_lead + 1 if spec.many else spec.needed_history
        )
        short = (spans < needed) & ~blank
        empty |= self._refused(
            short,
            f"A forecast looks back {needed} steps, but the data has {spans[short].max(initial=0)}",
            "; include the rows that came before.",
        )
        shares = spec.known_share(stack)[self._last]
        thin = (shares < spec.least_known_share) & ~blank & coming
        return empty | self._refused(
            thin,
            f"{name!r} is missing in {1 - shares[thin].max(initial=0):.0%} of the last "
            f"{spec.recent} steps",
            ", on which a forecast rests. Fill the gap, or wait for more readings.",
        )

    def _unfounded(self, marked: np.ndarray, coming: bool) -> np.ndarray:
        spec, stack, line = self._spec, self.stack, self.stack.timeline
        empty, beyond = self._without_history(coming), self.ahead > spec.last_lead
        if count := (late := beyond & self.given & marked & ~empty).sum():
            needed = self.ahead[late].max() - self._model.reading.gap
            warn(
                f"{count:,} rows lie more than the model's horizon of {spec.last_lead} steps after "
                f"the last known target, and have no forecast. They need --horizon {needed}."
            )
        warm_ups = np.array([spec.warm_up(lead) for lead in spec.leads])[self.leads - spec.leads[0]]
        empty |= beyond | (stack.since_first_target.age < warm_ups) | ~marked
        thin = line.lagged(spec.known_share(stack), self.leads) < spec.least_known_share
        if count := (thin & ~empty).sum():
            warn(
                f"{count:,} steps follow a long gap in the target. Those with a target of their "
                "own show what the model made of the gap, and the others have no forecast."
            )
        empty |= thin & ~stack.known
        lacking = np.zeros_like(empty)
        for name in spec.known_ahead:
            given = spec.column(stack.inputs, name).notna().to_numpy()
            ended = line.steps > line.latest(given)[self._ends][stack.owner]
            own = ~given & ((self.ahead > 0) | ended) & ~empty
            if own.any():
                warn(
                    f"{name!r} is not given for {own.sum():,} coming steps, which have no "
                    "forecast. To give it, add rows with an empty target."
                )
            lacking |= own
        return empty | lacking

    def _check_inputs(self) -> None:
        spec, stack = self._spec, self.stack
        ends = self._last if spec.last_lead else self._ends
        for name in spec.columns:
            given = spec.column(stack.inputs, name).notna().to_numpy()
            if not given.any():
                raise ValueError(f"Column {name!r} is an input, but is missing in every row.")
            if not spec.last_lead and (gaps := (~given[self.rows]).sum()):
                warn(
                    f"Column {name!r} is missing in {gaps:,} rows, which use the value before them."
                )
            elif (stale := stack.timeline.mean(given, spec.recent)[ends] == 0).any():
                warn(
                    f"Column {name!r} lacks the last {spec.recent} steps{self._named(stale)}; "
                    "an older value is used."
                )
            if unseen := spec.unseen(stack.inputs, name):
                warn(
                    f"Column {name!r} has values that training did not: "
                    f"{listed(map(repr, unseen))}. They count as none of the known ones."
                )
