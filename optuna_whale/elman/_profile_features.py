"""The default recipe's features: past cycles' profiles, and how the series departs from them now.

All of them are in units of the series's recent variability, so one model fits series of any size.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from optuna_whale.elman._features import Features, Rows, raised, side_by_side
from optuna_whale.elman._profiles import FADING, Profiles
from optuna_whale.elman._spec import HOLIDAYS, FeatureSpec
from optuna_whale.elman._timeline import Stack

# The least variability that errors are measured in, as a share of the series's usual one.
_LEAST_SCALE = 0.2
# The first guess at how much of the last cycle's departure from the profile will last.
_LASTING = 0.75
# Draws a slope towards zero where its input has hardly moved.
_SHRINKAGE = 0.02
# The linear path's weights halve over this many cycles of age, down to a floor.
_HALF_LIFE, _OLD_WEIGHT = 80, 0.25
# The weight of an origin whose profiles are still too short, or whose own reading is missing.
_THIN_WEIGHT = 0.1


def unit(target: np.ndarray, spec: FeatureSpec, power: float) -> float:
    """A series's usual variability: the size of its change over a cycle."""
    values = raised(target, power)
    sizes = (np.abs(values[spec.season :] - values[: -spec.season]), np.abs(np.diff(values)))
    for each in (*sizes, np.abs(values)):
        if np.nansum(each) > 0:
            return float(np.nanmean(each))
    return 1.0


def input_groups(spec: FeatureSpec, name: str) -> list[list[str]]:
    """The ways in which an input may be used. Each has to prove itself."""
    numbers = len(set(spec.quartiles.get(name, ()))) > 2
    return [[name, part] for part in ("changes", "level", "bends")[: 2 + numbers]]


class _Ahead(NamedTuple):
    """By the step that is forecast: what is known of it so many cycles ahead."""

    main: np.ndarray
    others: np.ndarray
    fine: np.ndarray
    day_off: np.ndarray
    columns: dict[tuple[str, bool], np.ndarray]


class ProfileFeatures(Features):
    standardised = False

    def __init__(
        self,
        spec: FeatureSpec,
        stack: Stack,
        power: float,
        units: Sequence[float],
        inputs: Sequence[Sequence[str]],
    ) -> None:
        super().__init__(spec, stack, power)
        self.inputs, self._unit = inputs, np.asarray(units)[stack.owner]
        self.timeline = line = stack.since_first_target
        self._profiles = Profiles(spec, stack)
        self._y = y = self._profiles.filled(self.target / self._unit)
        self._by_cycle: dict[int, _Ahead] = {}
        self._bases: dict[tuple[str, bool], np.ndarray] = {}
        now, cycle, cycles = self._ahead(1), spec.recent, self._profiles.cycles
        self._level, self._off = line.mean(y, cycle), y - now.main
        self._drift, self._main_level = line.mean(self._off, cycle), line.mean(now.main, cycle)
        self._early = line.mean(self._off, 3)
        noise = self._off if cycles > 7 and spec.season > 1 else y - line.lagged(y, spec.season)
        window = cycle * (14 if cycles > 7 else cycles) if spec.season > 1 else 10 * cycle
        self._window = window
        self._scale = np.sqrt(line.mean(noise**2, window).clip(0)) + _LEAST_SCALE
        self._origin = side_by_side(self._at_origin(now), len(y))
        self._origin /= self._scale[:, None]

    def _raised(self, values: np.ndarray) -> np.ndarray:
        return raised(values, self.power)

    def _at_origin(self, now: _Ahead) -> list[np.ndarray]:
        line, y, cycle, off = self.timeline, self._y, self.spec.recent, self._off
        cycles = self._profiles.cycles if self.spec.season > 1 else 10
        change, centre = y - line.lagged(y, 1), off * (self.spec.season == 1)
        parts = [y - self._level, off - centre, self._early - centre, self._drift - centre, change]
        windows = {2, 6, max(cycle // 2, 2), cycle * min(4, cycles // 4 + 1)}
        parts += [line.mean(off, window) - centre for window in sorted(windows)]
        parts += [line.mean(y, cycle * n) - self._level for n in sorted({min(7, cycles), cycles})]
        parts += [line.lagged(change, lag) for lag in (1, 2, 3)]
        bend = off - line.lagged(off, 1)
        parts += [line.lagged(bend, lag) for lag in range(4)]
        if (season := self.spec.season) > 1:
            parts += [
                line.lagged(off, season),
                *(line.lagged(bend, season + k) for k in (-1, 0, 1)),
            ]
        for other in now.others.T:
            parts += [other, line.mean(other, cycle), other - line.lagged(other, 1)]
        return parts

    def _ahead(self, first: int) -> _Ahead:
        """Leads come in order, so only the latest is kept beside that of the first cycle."""
        first = first if self.spec.season > 1 else 1
        if first not in self._by_cycle:
            profiles, y, line = self._profiles, self._y, self.timeline
            main = profiles.main(y, first)
            others = [other - main for other in profiles.others(y, first, main)]
            fine = []
            if others:
                off = y - (main if first == 1 else self._by_cycle[1].main)
                lag = first * self.spec.season
                bend, late = self._bend(y), line.lagged(self._bend(off), lag)
                fine = [profiles.main(bend, first), profiles.lately(bend, first, 4), late]
                fine += [line.lagged(bend, lag), line.lagged(off, lag)]
            found = _Ahead(
                main,
                side_by_side(others, len(y)),
                side_by_side(fine, len(y)),
                profiles.day_off(y, first, main) - main,
                {},
            )
            self._by_cycle = {k: v for k, v in self._by_cycle.items() if k == 1} | {first: found}
        return self._by_cycle[first]

    def _slope(self, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        """Of `y` on `x` over the recent cycles, drawn towards zero."""
        weighted, mean = x / self._scale**2, self.timeline.mean
        slope = mean(weighted * y, self._window) / (mean(weighted * x, self._window) + _SHRINKAGE)
        return slope.clip(-1, 1.5)

    @cached_property
    def _merits(self) -> np.ndarray:
        """How far each profile has lately been right where it differed from the main one."""
        others = self._ahead(1).others.T
        return side_by_side([self._slope(other, self._off) for other in others], len(self._y))

    def _adapted(self, steps: np.ndarray, origins: np.ndarray, lead: int) -> np.ndarray:
        """Features weighed by how they have lately served this series, which differs among many."""
        merits, first = self._merits[origins], self.spec.first_cycle(lead)
        parts = [merits * self._ahead(first).others[steps], merits * self._ahead(1).others[origins]]
        for departure in (self._off - self._drift, self._drift):
            lasted = self._slope(self.timeline.lagged(departure, lead), self._off)
            parts.append(lasted[origins] * departure[origins])
        return side_by_side(parts, len(steps))

    def _bend(self, values: np.ndarray) -> np.ndarray:
        """How far each step lies under its neighbours, which is known only a step later."""
        return (self.timeline.lagged(values, 1) + np.append(values[1:], values[-1])) / 2 - values

    def _fine(self, steps: np.ndarray, lead: int) -> np.ndarray:
        fine = self._ahead(self.spec.first_cycle(lead)).fine[steps]
        if not lead % self.spec.season:
            # The bend at the origin is not known yet.
            fine[:, :-1] = 0
        return fine

    def _shape(self, steps: np.ndarray, origins: np.ndarray, ahead: _Ahead) -> np.ndarray:
        return (ahead.main[steps] - self._main_level[origins]) / self._scale[origins]

    def of_target(self, steps: np.ndarray, lead: int) -> Rows:
        """The linear path's rows without any column."""
        origins, season = self.timeline.back(steps, lead), self.spec.season
        ahead, scale = self._ahead(self.spec.first_cycle(lead)), self._scale[origins]
        parts, base = [self._origin[origins]], self._y[origins]
        if season > 1:
            fading, main, drift = FADING**lead, ahead.main[steps], self._drift[origins]
            base = main + fading * self._off[origins] + (1 - fading) * drift * _LASTING
            others = ahead.others[steps] - fading * self._ahead(1).others[origins]
            fine = self._fine(steps, lead)
            # A series that runs above its profile may do so by a share, and not by an amount.
            size = np.abs(self._main_level[origins]) + 1e-9
            lately = np.maximum(np.abs(self._ahead(1).main[origins]), 0.3 * size)
            shares = [np.clip(drift / size, -1, 1), np.clip(self._early[origins] / lately, -1, 1)]
            shape = self._shape(steps, origins, ahead)
            parts += [others / scale[:, None], fine / scale[:, None], shape]
            parts += [shape * shares[0], shape * shares[1]]
            if self.spec.many:
                parts += [self._adapted(steps, origins, lead) / scale[:, None]]
            # How long a departure lasts depends on the time of day.
            off, hours = self._off[origins], self._hours[steps]
            departures = (off - drift, drift, off - self._off[self.timeline.back(origins, 1)])
            parts += [hours, *(hours * (each / scale)[:, None] for each in departures)]
        unit = self._unit[steps]
        return Rows(side_by_side(parts, len(steps)), base * unit, scale * unit)

    @cached_property
    def _hours(self) -> np.ndarray:
        # The profiles follow the week, and a year's course takes years to learn.
        periods = self.spec.periods[: self._profiles.weekly]
        return replace(self.spec, periods=periods).calendar(self.stack, harmonics=2)

    @cached_property
    def _calendar(self) -> np.ndarray:
        return self.spec.calendar(self.stack, harmonics=5)

    def _basis(self, name: str, bends: bool) -> np.ndarray:
        """A column about its middle, or how far it lies beyond its lower and upper quartiles."""
        if (name, bends) not in self._bases:
            values = self.spec.values(self.stack, name)
            if name in self.spec.quartiles:
                _, lower, middle, upper, _ = self.spec.quartiles[name]
                beyond = [lower - values, values - middle, values - upper]
                values = np.hstack(beyond).clip(0) if bends else values - middle
            elif name != HOLIDAYS and values.shape[1] > 1:
                values = values[:, 1:]
            self._bases[name, bends] = values.astype(np.float32)
        return self._bases[name, bends]

    def _departure(self, name: str, bends: bool, first: int) -> np.ndarray:
        """By (step, basis, span): from the column's own profile, now and over the last steps."""
        kept = self._ahead(first).columns
        if (name, bends) not in kept:
            line, cycle, found = self.timeline, self.spec.recent, []
            for values in self._basis(name, bends).T:
                off = values - self._profiles.main(values, first)
                if self.spec.season == 1:
                    off = values - line.lagged(line.mean(values, 4 * cycle), 1)
                found.append([off, line.mean(off, max(cycle // 6, 2)), line.mean(off, cycle)])
            kept[name, bends] = np.array(found, np.float32).transpose(2, 0, 1).copy()
        return kept[name, bends]

    def of_input(self, group: Sequence[str], steps: np.ndarray, lead: int) -> np.ndarray:
        (name, part), back, first = group, self.timeline.back, self.spec.first_cycle(lead)
        origins, ahead, known = (
            back(steps, lead),
            self._ahead(first),
            self.spec.is_known_ahead(name),
        )
        latest, basis = steps if known else origins, self._basis(name, part == "bends")
        if part == "level":
            parts = [basis[latest], np.ones(len(steps))]
        else:
            now = self._departure(name, part == "bends", 1)[origins]
            parts = [now.reshape(len(steps), -1), basis[latest] - basis[back(latest, 1)]]
            if known:
                then = self._departure(name, part == "bends", first)
                parts.append(then[steps].reshape(len(steps), -1))
                now = then[steps]
                parts.append(then[back(steps, first * self.spec.season), :, 0])
            elif part == "bends":
                parts.append(basis[latest])
            else:
                parts.append(basis[back(latest, 1)] - basis[back(latest, 2)])
            if self.spec.season > 1:
                # Rain or a holiday changes the busy hours most.
                shape = ahead.main[steps] - self._main_level[origins]
                shapes = [shape, ahead.day_off[steps]][: 1 + bool(known and self.spec.days_off)]
                parts += [now[..., 0] * each[:, None] for each in shapes]
        return side_by_side(parts, len(steps)) / self._scale[origins, None].astype(np.float32)

    @cached_property
    def column_features(self) -> int:
        lead = self.spec.leads[0]
        return sum(self.of_input(group, np.arange(1), lead).shape[1] for group in self.inputs)

    def linear(self, steps: np.ndarray, lead: int) -> Rows:
        rows = self.of_target(steps, lead)
        columns = [self.of_input(group, steps, lead) for group in self.inputs]
        return rows._replace(x=np.hstack([rows.x, *columns])) if columns else rows

    def circumstances(self, steps: np.ndarray, lead: int, forecast: np.ndarray) -> np.ndarray:
        """What may change how the other features act, beside a first `forecast`."""
        origins = self.timeline.back(steps, lead)
        parts = [np.log(self._scale[origins]), ~self.stack.known[origins], self._calendar[steps]]
        parts.append(self._merits[origins] if self.spec.many else forecast)
        if self.spec.days_off:
            parts += [self._profiles.off[steps], self._profiles.off[origins]]
        if len(self.spec.leads) > 1:
            parts += [np.full(len(steps), each) for each in (lead, np.log(lead))]
        return side_by_side(parts, len(steps))

    def shared(self, steps: np.ndarray, lead: int, rows: Rows, output: np.ndarray) -> np.ndarray:
        origins, first = self.timeline.back(steps, lead), self.spec.first_cycle(lead)
        ahead, scale = self._ahead(first), self._scale[origins]
        forecast = (rows.base + rows.scale * output) / self._unit[steps]
        parts = [output, (forecast - self._y[origins]) / scale, self._origin[origins, :5]]
        parts.append(self.circumstances(steps, lead, forecast * self._unit[steps]))
        if self.spec.season > 1:
            off = (forecast - ahead.main[steps]) / scale
            parts += [off, self._shape(steps, origins, ahead), ahead.others[steps] / scale[:, None]]
        if self.spec.season > 1 and len(self.spec.leads) == 1:
            # With one lead there are rows to spare for the finer features.
            now = self._ahead(1)
            moves = [
                ahead.main[steps] - now.main[origins],
                ahead.others[steps] - now.others[origins],
            ]
            parts.append(
                side_by_side([*moves, self._fine(steps, lead)], len(steps)) / scale[:, None]
            )
        for name in dict.fromkeys(name for name, _ in self.inputs):
            known = self.spec.is_known_ahead(name)
            parts.append(self._departure(name, False, 1)[origins, :, 0])
            if known:
                parts.append(self._departure(name, False, first)[steps].reshape(len(steps), -1))
            parts.append(self.level(name, steps, lead))
        return side_by_side(parts, len(steps))

    def level(self, name: str, steps: np.ndarray, lead: int) -> np.ndarray:
        """An input's latest known value, within its training range."""
        values = self._basis(name, False)[
            steps if self.spec.is_known_ahead(name) else self.timeline.back(steps, lead)
        ]
        if name not in self.spec.quartiles:
            return values
        low, _, middle, _, high = self.spec.quartiles[name]
        return values.clip(low - middle, high - middle)

    def recent(self, steps: np.ndarray, lead: int, lags: int) -> np.ndarray:
        origins = self.timeline.back(steps, lead)
        past = self._off[self.timeline.back(origins[:, None], np.arange(lags + 1))]
        return (-np.diff(past) / self._scale[origins, None]).astype(np.float32)

    @cached_property
    def _floors(self) -> np.ndarray:
        negative = self.timeline.mean(self.stack.target < 0, 28 * self.spec.recent) > 0
        return np.where(negative | self.spec.signed, -np.inf, 0)

    def floor(self, steps: np.ndarray, lead: int) -> np.ndarray:
        """A target that was not negative in training or lately is not forecast to be."""
        return self._floors[self.timeline.back(steps, lead)]

    def weights(self, steps: np.ndarray, lead: int) -> np.ndarray:
        origins, owners = self.timeline.back(steps, lead), self.stack.owner[steps]
        ends = np.zeros(len(self.stack.series), int)
        np.maximum.at(ends, owners, steps)
        recency = 0.5 ** ((ends[owners] - steps) / (_HALF_LIFE * self.spec.recent))
        short = self.timeline.age[origins] < self.spec.recent * (7 if self._profiles.weekly else 2)
        thin = short | ~self.stack.known[origins]
        return np.maximum(recency, _OLD_WEIGHT) * np.where(thin, _THIN_WEIGHT, 1)
