"""A trained forecaster, and its files: arrays and JSON."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from optuna_whale._data.calendar import Calendar
from optuna_whale._data.scaling import Scaler
from optuna_whale._data.series import Series
from optuna_whale._data.settings import SeriesSettings
from optuna_whale._data.time_columns import FORMAT_1
from optuna_whale._search.files import Writer, model_writers, read_model
from optuna_whale.elman._frontend import Design, Frontend
from optuna_whale.elman._intervals import Intervals
from optuna_whale.elman._layout import LEAST_KNOWN_SHARE, Layout
from optuna_whale.elman._network import Network

_FILE = "model.npz"


class Member(NamedTuple):
    network: Network
    lags: int
    vector: np.ndarray


def mean_output(members: Sequence[Member], design: Design) -> np.ndarray:
    return np.mean([m.network.forward(m.vector, design.inputs(m.lags))[:, 0] for m in members], 0)


@dataclass(frozen=True)
class Forecaster:
    """`trained_until` is the last date that it learned from."""

    frontend: Frontend
    members: Sequence[Member]
    intervals: Intervals | None
    reading: SeriesSettings
    calendar: Calendar
    trained_until: float | None

    def forecast(self, series: Series, first_new: int | None = None) -> dict[str, np.ndarray]:
        """The forecast for each step, and its quantiles; NaN where too little comes before."""
        layout, design = self.frontend.layout, self.frontend.design(series)
        point = mean_output(self.members, design)
        names, outputs = ["forecast"], point[:, None]
        if self.intervals is not None:
            if first_new is None:
                first_new = int((series.times <= (self.trained_until or -np.inf)).sum())
            first_new = max(first_new, layout.warm_up)
            bands = self.intervals.outputs(design, series.target, point, layout.horizon, first_new)
            names += [quantile_name(level) for level in self.intervals.levels]
            outputs = np.hstack([outputs, bands])
        values = design.forecast(outputs)
        values[: layout.warm_up] = np.nan
        return dict(zip(names, values.T, strict=True))

    def writers(self) -> dict[str, Writer]:
        arrays: dict[str, Any] = {f"member_{i}": m.vector for i, m in enumerate(self.members)}
        intervals = None if self.intervals is None else asdict(self.intervals)
        if intervals:
            arrays["intervals"] = intervals.pop("vector")
        description = {
            "workflow": "elman",
            "reading": asdict(self.reading),
            "calendar": asdict(self.calendar),
            "trained_until": self.trained_until,
            "members": [{"network": asdict(m.network), "lags": m.lags} for m in self.members],
            "intervals": intervals,
            "frontend": asdict(self.frontend),
        }
        return model_writers(_FILE, lambda path: np.savez(path, **arrays), description)

    @classmethod
    def load(cls, folder: Path) -> Forecaster:
        stored = read_model(folder, "elman", _FILE)
        if stored["format_version"] == 1:
            _migrate_format_1(stored)
        with np.load(folder / _FILE, allow_pickle=False) as archive:
            arrays = dict(archive)
        frontend, intervals = stored["frontend"], stored["intervals"]
        frontend["layout"] = Layout(**frontend["layout"])
        frontend["scalers"] = {name: Scaler(**s) for name, s in frontend["scalers"].items()}
        members = [
            Member(Network(**m["network"]), m["lags"], arrays[f"member_{i}"])
            for i, m in enumerate(stored["members"])
        ]
        if intervals:
            network = Network(**intervals.pop("network"))
            intervals = Intervals(**intervals, network=network, vector=arrays["intervals"])
        reading = SeriesSettings(**stored["reading"])
        return cls(
            Frontend(**frontend),
            members,
            intervals,
            reading,
            Calendar.from_json(stored["calendar"]),
            stored["trained_until"],
        )


def _migrate_format_1(stored: dict[str, Any]) -> None:
    """It turned any zone into UTC, counted every day of the week, and forgot rare categories."""
    dated = stored["trained_until"] is not None
    stored["calendar"] = asdict(Calendar(stored["step"], dated, zone="UTC", conventions=FORMAT_1))
    stored["frontend"]["layout"] |= {
        "rare": {},
        "least_known_share": LEAST_KNOWN_SHARE,
        "profile": [],
    }


def quantile_name(level: float) -> str:
    return f"q{100 * level:g}"
