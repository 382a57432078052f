"""Models and studies of format 1, which forecast one lead from the target's lags."""

from __future__ import annotations

from dataclasses import asdict
from typing import Any

import numpy as np

from optuna_whale._data.calendar import Calendar
from optuna_whale._data.series import Series
from optuna_whale._data.time_columns import FORMAT_1


def season(series: Series) -> int:
    """The cycle of rows without dates, as a study of format 1 has recorded it."""
    changes = np.nan_to_num(np.diff(series.target[-20_000:]))
    power = np.abs(np.fft.rfft(changes - changes.mean(), 2 * len(changes))) ** 2
    likeness = np.fft.irfft(power)[: len(changes) // 4]
    (dips,) = (likeness < 0).nonzero()
    if not len(dips) or likeness[dips[0] :].max() < 0.25 * likeness[0]:
        return 1
    return int(dips[0] + likeness[dips[0] :].argmax())


def migrate(stored: dict[str, Any], arrays: dict[str, np.ndarray]) -> None:
    """Turns what model.json and model.npz hold into the present format, in place.

    Format 1 turned any zone into UTC, counted every day of the week, forgot rare categories, and
    did not record how its networks were trained.
    """
    dated, old = stored["trained_until"] is not None, stored.pop("frontend")
    stored["calendar"] = asdict(Calendar(stored["step"], dated, zone="UTC", conventions=FORMAT_1))
    layout, scalers, published = old["layout"], old["scalers"], not old["coefficients"]
    stored["pipeline"] = {
        "spec": {
            "kind": "published" if published else "lags",
            "leads": [layout.pop("horizon")],
            "many": False,
            "long_cycle": 0,
            "days_off": [],
            "quartiles": {},
            "rare": {},
            "holidays": None,
            "signed": True,
            "least_known_share": 0.5,
            **layout,
        },
        "choices": {"power": old["power"], "inputs": [], "lags": old["lags"], "fallback": None},
        "limit": old["limit"],
        "units": {},
        "shared": scalers["shared"],
        "recent": scalers["recent"],
    }
    wide = scalers.get("wide", {"offset": [], "scale": []})
    centre, spread = np.array([wide["offset"]]), np.array([wide["scale"]])
    intercept, *slopes = old["coefficients"] or [0.0]
    weights = np.array(slopes) / spread
    path = {
        "low": centre - old["limit"] * spread,
        "high": centre + old["limit"] * spread,
        "weights": weights,
        "intercept": intercept - (centre * weights).sum(axis=1),
        "offset": np.array(scalers["output"]["offset"]),
        "spread": np.array(scalers["output"]["scale"]),
    }
    arrays |= {f"path_{name}": values for name, values in path.items()}
    stored["settings"], stored["quantiles_asked"] = None, stored["intervals"] is not None
    for member in stored["members"]:
        member["tuned"] = None
