"""Forecasts of new rows. One that lacks what it rests on is left empty, and the reason is said."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from optuna_whale._data.series import Series
from optuna_whale._warnings import listed, warn
from optuna_whale.elman._layout import Layout, cycle_profile, lagged
from optuna_whale.elman._model import Forecaster

# Rows are taken to start where training's did, unless another phase fits clearly better.
_AS_GOOD = 0.98


def last_known(model: Forecaster, series: Series) -> int:
    """The last step with a target, once the real history is known to be long enough."""
    (known,) = (~np.isnan(series.target)).nonzero()
    layout = model.frontend.layout
    if not len(known):
        raise ValueError(f"The target {model.reading.target!r} is missing in every row.")
    if (span := known[-1] - known[0] + 1) < (needed := layout.reach - layout.horizon):
        raise ValueError(
            f"A forecast looks back {needed} steps, but the data has {span}; "
            "include the rows that came before."
        )
    return int(known[-1])


def require_recent_history(model: Forecaster, series: Series, last: int) -> None:
    layout = model.frontend.layout
    if (share := layout.known_share(series.target)[last]) < layout.least_known_share:
        raise ValueError(
            f"{model.reading.target!r} is missing in {1 - share:.0%} of the last {layout.recent} "
            "steps, on which a forecast rests. Fill the gap, or wait for more readings."
        )


def with_fitted_target(model: Forecaster, series: Series, fitted: Series) -> Series:
    """Rows that came without a target get the one that `fit` saw, if they can be placed."""
    layout, offset = model.frontend.layout, fitted.place_of(series)
    if not series.dated and len(series) == len(fitted):
        inputs = zip(*(layout.column_values(s).values() for s in (series, fitted)), strict=True)
        offset = 0 if all(np.array_equal(*pair) for pair in inputs) else None
    if offset is None or offset < 0 or offset + len(series) > len(fitted) + layout.horizon:
        raise ValueError(
            f"Each forecast needs {model.reading.target!r} up to {layout.horizon} steps before, "
            "and these rows lack it. Keep it as a column of X, or pass y too, as the model's own "
            "score does; in cross-validation, leave scoring unset. At horizon=0 it is not needed."
        )
    target = fitted.on_steps(offset, offset + len(series)).target
    return replace(series, target=target).after(fitted)


def _in_phase(layout: Layout, series: Series) -> Series:
    """Rows without any time are numbered so that their cycle is in phase with training's."""
    if not layout.profile or series.times[0] != 1:
        return series
    # Only the opening cycles are used, so that later targets change no earlier forecast.
    opening = series.target[: np.isfinite(series.target).argmax() + layout.reach]
    own = cycle_profile(opening, layout.season)
    fits = np.array([own @ np.roll(layout.profile, -shift) for shift in range(layout.season)])
    shift = fits.argmax() if fits[0] < _AS_GOOD * fits.max() else 0
    return replace(series, clock=replace(series.clock, values=series.times + shift))


def checked_forecast(model: Forecaster, series: Series) -> dict[str, np.ndarray]:
    layout = model.frontend.layout
    _check_inputs(layout, series)
    empty = _unfounded(layout, series, last_known(model, series)) if layout.horizon else False
    forecasts = model.forecast(_in_phase(layout, series))
    return {name: np.where(empty, np.nan, each) for name, each in forecasts.items()}


def _check_inputs(layout: Layout, series: Series) -> None:
    (known,) = (~np.isnan(series.target)).nonzero()
    end = known[-1] + 1 if layout.horizon and len(known) else len(series)
    for name in layout.columns:
        given = layout.column(series, name).notna().to_numpy()
        if not given.any():
            raise ValueError(f"Column {name!r} is an input, but is missing in every row.")
        if not layout.horizon and (gaps := (~given[series.rows]).sum()):
            warn(f"Column {name!r} is missing in {gaps:,} rows, which use the value before them.")
        elif not given[max(end - layout.recent, 0) : end].any():
            warn(f"Column {name!r} lacks the last {layout.recent} steps; an older value is used.")
        if unseen := layout.unseen(series, name):
            warn(
                f"Column {name!r} has values that training did not: {listed(map(repr, unseen))}. "
                "They count as none of the known ones."
            )


def _unfounded(layout: Layout, series: Series, last: int) -> np.ndarray:
    steps, known, horizon = np.arange(len(series)), ~np.isnan(series.target), layout.horizon
    beyond = steps > last + horizon
    if count := beyond[series.rows].sum():
        warn(
            f"{count:,} rows lie more than the model's horizon of {horizon} steps after the last "
            f"known target, and have no forecast. They need --horizon {series.rows.max() - last}."
        )
    empty = beyond | (steps < known.argmax() + layout.warm_up)
    thin = lagged(layout.known_share(series.target), horizon) < layout.least_known_share
    if count := (thin & ~empty).sum():
        warn(
            f"{count:,} steps follow a long gap in the target. Those with a target of their own "
            "show what the model made of the gap, and the others have no forecast."
        )
    empty |= thin & ~known
    for name in layout.known_ahead:
        given = layout.column(series, name).notna().to_numpy()
        lacking = ~given & (steps > min(last, np.flatnonzero(given)[-1]))
        if count := (lacking & ~beyond).sum():
            warn(
                f"{name!r} is not given for {count:,} coming steps, which have no forecast. "
                "To give it, add rows with an empty target."
            )
        empty |= lacking
    return empty
