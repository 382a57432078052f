"""From a series to a network's inputs, and from its outputs back to the target's units.

In the default recipe a linear path makes a first forecast, and the network learns what it misses.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from optuna_whale._data.scaling import Scaler
from optuna_whale._data.series import Series
from optuna_whale.elman._layout import Layout, at, lagged
from optuna_whale.elman._linear import apply_linear, fit_linear


def _raised(values: np.ndarray, power: float) -> np.ndarray:
    return values if power == 1 else np.maximum(values, 0) ** power


def _stacked(parts: list[np.ndarray], steps: int, dtype: type = float) -> np.ndarray:
    return np.concatenate([part.reshape(steps, -1) for part in parts], axis=1, dtype=dtype)


def _summaries(*groups: list[np.ndarray]) -> list[np.ndarray]:
    """Of each quantity over past cycles: the latest, the earliest, the mean and the median."""
    return [
        part
        for group in filter(None, groups)
        for part in (group[0], group[-1], np.mean(group, axis=0), np.median(group, axis=0))
    ]


@dataclass(frozen=True)
class Design:
    """A series as the network sees it. The forecast is `base + scale × output`, un-raised."""

    shared: np.ndarray
    recent: np.ndarray
    base: np.ndarray
    scale: float
    power: float

    def inputs(self, lags: int) -> np.ndarray:
        return np.hstack([self.shared, self.recent[:, :lags]])

    def wanted(self, target: np.ndarray) -> np.ndarray:
        """The outputs that would forecast `target` exactly."""
        return (_raised(target, self.power) - self.base) / self.scale

    def forecast(self, outputs: np.ndarray, steps: slice = slice(None)) -> np.ndarray:
        return _raised(self.base[steps, None] + self.scale * outputs, 1 / self.power)


class _Parts:
    """The raw inputs of one series."""

    def __init__(self, layout: Layout, series: Series, power: float) -> None:
        self._layout, self._series, h = layout, series, layout.horizon
        self.y = y = _raised(layout.history(series.target), power)
        self.last = lagged(y, h) if h else np.zeros(len(y))
        self.columns = list(layout.usable(series).values())
        before = layout.usable(series, earlier=1).values()
        self.trends = [now - then for now, then in zip(self.columns, before, strict=True)]
        self.memory = [self.last, lagged(np.isnan(series.target), h)] if h else []
        self.changes = np.diff(y, prepend=y[0])
        echoes = layout.echoes(len(y)) if h else []
        # How the target moved over the same stretch of each past cycle, and how far it is off now.
        self.moves = [at(y, t) - at(y, t - h) for t in echoes]
        self.offsets = [self.last - at(y, t - h) for t in echoes]
        self.bends = [at(self.changes, t - h) for t in echoes]
        self.nexts = [at(self.changes, np.minimum(t + 1, np.arange(len(y)) - h)) for t in echoes]

    def recent(self, lags: int, levels: bool) -> list[np.ndarray]:
        h = self._layout.horizon
        return [lagged(self.y if levels else self.changes, h + k) for k in range(lags if h else 0)]

    def wide(self) -> np.ndarray:
        layout, h = self._layout, self._layout.horizon
        pairs = zip(layout.lags, layout.lags[1:] if h else [], strict=False)
        steps = [
            (lagged(self.y, h + a) - lagged(self.y, h + b)).astype(np.float32) for a, b in pairs
        ]
        calendar = layout.calendar(self._series, harmonics=12)
        seasonal = _summaries(self.moves, self.offsets, self.bends, self.nexts)
        parts = [*self.memory, *seasonal, *steps, *self.columns, *self.trends, *calendar]
        return _stacked(parts, len(self.y), np.float32)

    def narrow(self, linear: np.ndarray) -> np.ndarray:
        calendar = self._layout.calendar(self._series, harmonics=5)
        seasonal = _summaries(self.moves, self.offsets)
        parts = [linear, *self.memory, *seasonal, *self.columns, *self.trends, *calendar]
        return _stacked(parts, len(self.y))


@dataclass(frozen=True)
class Frontend:
    """Everything fitted before the network is, from the training steps alone.

    Attributes:
        power: The target is modelled raised to this power.
        scalers: Of the linear path's inputs, the network's inputs, its lags, and its output.
        coefficients: Of the linear path, after its intercept; empty in the published recipe.
    """

    layout: Layout
    lags: int
    power: float
    limit: float
    scalers: dict[str, Scaler]
    coefficients: list[float]

    @classmethod
    def fit(
        cls,
        layout: Layout,
        series: Series,
        taught: np.ndarray,
        *,
        lags: int,
        power: float,
        limit: float,
        published: bool,
    ) -> tuple[Frontend, Design]:
        """`taught` marks the steps to learn from."""
        frontend = cls(layout, lags, power, limit, {}, [] if published else [0.0])
        return frontend, frontend._design(series, taught)

    def design(self, series: Series) -> Design:
        return self._design(series, None)

    def _design(self, series: Series, taught: np.ndarray | None) -> Design:
        """With `taught`, each scaler and the linear path are fitted on the way."""
        published = not self.coefficients

        def scaled(name: str, values: np.ndarray) -> np.ndarray:
            if taught is not None:
                kind = "minmax" if published else "standard"
                self.scalers[name] = Scaler.fit(values[taught], kind)
            values = self.scalers[name].apply(values)
            return values if published else np.clip(values, -self.limit, self.limit, out=values)

        parts, steps = _Parts(self.layout, series, self.power), len(series)
        target, base = _raised(series.target, self.power), np.zeros(steps)
        if published:
            shared = _stacked([np.empty((steps, 0)), *parts.columns], steps)
        else:
            wide = scaled("wide", parts.wide())
            if taught is not None:
                change = (target - parts.last)[taught]
                reach = self.limit * change.std()
                change = change.clip(change.mean() - reach, change.mean() + reach)
                slopes, left_out = fit_linear(wide[taught], change - change.mean())
                self.coefficients[:] = [float(change.mean()), *slopes.tolist()]
            linear = self.coefficients[0] + apply_linear(wide, np.array(self.coefficients[1:]))
            if taught is not None:
                linear[taught] = self.coefficients[0] + left_out
            del wide
            base, shared = parts.last + linear, parts.narrow(linear)
        recent = _stacked([np.empty((steps, 0)), *parts.recent(self.lags, published)], steps)
        scaled("output", (target - base)[:, None])
        (offset,), (scale,) = self.scalers["output"].offset, self.scalers["output"].scale
        return Design(
            scaled("shared", shared), scaled("recent", recent), base + offset, scale, self.power
        )
