"""From series to the networks' inputs, and from their outputs back to the target's units.

In the default recipe a linear path makes a first forecast, and the networks learn what it misses.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace

import numpy as np

from optuna_whale._data.scaling import Scaler
from optuna_whale._data.series import Series
from optuna_whale.elman._features import Features, LagFeatures, PublishedFeatures, raised
from optuna_whale.elman._linear import LinearPath
from optuna_whale.elman._profile_features import ProfileFeatures, unit
from optuna_whale.elman._spec import FeatureSpec
from optuna_whale.elman._timeline import Stack

# The linear path learns from at most this many (step, lead) pairs, but from so many for each lead.
_MOST_PAIRS, _FEWEST_STEPS, _MOST_STEPS = 600_000, 4000, 200_000


@dataclass(frozen=True)
class Choices:
    """What the training and validation rows have settled, and a refit keeps.

    Attributes:
        power: The target is modelled raised to this power.
        inputs: The ways of using each column that have proved themselves, as [column, way].
        lags: The most that any network sees.
        fallback: For each lead, the weights of the last value and of the last cycle's value.
        forest_share: How much of the forest's output is used, where the networks leave it room.
        huber: Whether the linear path counts large errors as less than their squares.
    """

    power: float
    inputs: list[list[str]]
    lags: int
    fallback: list[list[float]] | None = None
    forest_share: float = 0.0
    huber: bool = True


@dataclass(frozen=True)
class Design:
    """Rows as the networks see them. The forecast is `base + scale × output`, un-raised.

    `target` and the two `simple` forecasts are raised.
    """

    shared: np.ndarray
    recent: np.ndarray
    base: np.ndarray
    scale: np.ndarray
    floor: np.ndarray
    target: np.ndarray
    simple: np.ndarray
    power: float

    @classmethod
    def joined(cls, designs: Sequence[Design], order: np.ndarray | slice = slice(None)) -> Design:
        arrays = {
            spec.name: np.concatenate([getattr(each, spec.name) for each in designs])[order]
            for spec in fields(cls)[:-1]
        }
        return cls(**arrays, power=designs[0].power)

    def inputs(self, lags: int) -> np.ndarray:
        return np.concatenate([self.shared, self.recent[:, :lags]], axis=1)

    @property
    def wanted(self) -> np.ndarray:
        """The outputs that would forecast the target exactly."""
        return (self.target - self.base) / self.scale

    def forecast(self, outputs: np.ndarray) -> np.ndarray:
        """`outputs` has a column for each forecast of a row."""
        values = self.base[:, None] + self.scale[:, None] * outputs
        return raised(np.maximum(values, self.floor[:, None]), 1 / self.power)


def units_of(
    spec: FeatureSpec, series: Sequence[Series], ends: np.ndarray, power: float
) -> dict[str, float]:
    """From the steps of each series before its end in `ends`."""
    return {
        each.name: unit(each.target[:end], spec, power)
        for each, end in zip(series, ends, strict=True)
        if spec.kind == "profiles" and np.isfinite(each.target[:end]).sum() > spec.recent + 1
    }


def make_features(
    spec: FeatureSpec, stack: Stack, choices: Choices, units: dict[str, float]
) -> Features:
    """A series that `units` lacks gets its own from its first readings."""
    if spec.kind != "profiles":
        kind = LagFeatures if spec.kind == "lags" else PublishedFeatures
        return kind(spec, stack, choices.power)
    own = [
        units.get(series.name)
        or unit(series.target[np.isfinite(series.target)][: 3 * spec.recent], spec, choices.power)
        for series in stack.series
    ]
    return ProfileFeatures(spec, stack, choices.power, own, choices.inputs)


def sampled(features: Features, marked: np.ndarray, lead: int, most: int) -> np.ndarray:
    """Up to `most` of the marked steps that have a target and a forecast, in order."""
    (steps,) = (marked & features.stack.known & features.ready(lead)).nonzero()
    if len(steps) <= most:
        return steps
    return np.sort(np.random.default_rng(lead).choice(steps, most, replace=False))


def steps_per_lead(spec: FeatureSpec) -> int:
    return int(np.clip(_MOST_PAIRS // len(spec.leads), _FEWEST_STEPS, _MOST_STEPS))


@dataclass(frozen=True)
class FeaturePipeline:
    """Everything that is fitted before the networks are, from the training steps alone.

    Attributes:
        units: Each series's usual variability, by its name.
        shared, recent: The scalers of the networks' inputs, which are then clipped at `limit`.
    """

    spec: FeatureSpec
    choices: Choices
    limit: float
    units: dict[str, float]
    path: LinearPath
    shared: Scaler
    recent: Scaler

    @classmethod
    def fit(
        cls,
        features: Features,
        train: np.ndarray,
        choices: Choices,
        units: dict[str, float],
        limit: float,
    ) -> FeaturePipeline:
        """`train` marks the steps to learn from."""
        spec, empty = features.spec, Scaler([], [])
        steps = [sampled(features, train, lead, steps_per_lead(spec)) for lead in spec.leads]
        if not len(steps[-1]):
            raise ValueError("The target is missing in every step that could be trained on.")
        path = LinearPath.fit(features, steps, spec.leads, limit, choices.huber)
        pipeline = cls(spec, choices, limit, units, path, empty, empty)
        leads = spec.some_leads(6)
        most = _MOST_STEPS if len(leads) == 1 else _FEWEST_STEPS
        design = Design.joined(
            [pipeline._unscaled(features, sampled(features, train, k, most), k) for k in leads]
        )
        kind = "minmax" if spec.kind == "published" else "standard"
        return replace(
            pipeline, shared=Scaler.fit(design.shared, kind), recent=Scaler.fit(design.recent, kind)
        )

    def features(self, stack: Stack) -> Features:
        return make_features(self.spec, stack, self.choices, self.units)

    def _unscaled(self, features: Features, steps: np.ndarray, lead: int) -> Design:
        rows, place, power = features.linear(steps, lead), lead - self.spec.leads[0], features.power
        output = self.path.apply(rows.x, place)
        simple = raised(features.simple(steps, lead), power)
        if self.choices.fallback and any(weights := self.choices.fallback[place]):
            output += weights @ ((simple.T - rows.base) / rows.scale - output)
        return Design(
            features.shared(steps, lead, rows, output),
            features.recent(steps, lead, self.choices.lags),
            rows.base + rows.scale * (output + self.path.offset[place]),
            rows.scale * self.path.spread[place],
            features.floor(steps, lead),
            features.target[steps],
            simple,
            power,
        )

    def transform(self, features: Features, steps: np.ndarray, lead: int) -> Design:
        design = self._unscaled(features, steps, lead)
        shared, recent = self.shared.apply(design.shared), self.recent.apply(design.recent)
        for values in (shared, recent) if self.spec.kind != "published" else ():
            np.clip(values, -self.limit, self.limit, out=values)
        return replace(design, shared=shared, recent=recent)
