"""The forecasters that the Elman workflow is measured against."""

from __future__ import annotations

from functools import cache
from pathlib import Path

import holidays
import numpy as np
import pandas as pd

from benchmarks import pages, real_series
from benchmarks.real_series import LEADS, SOURCES

CONTEXT = 1024


@cache
def _pipeline(model: str):
    from chronos import BaseChronosPipeline

    return BaseChronosPipeline.from_pretrained(f"amazon/{model}")


def _quantiles(model: str, frame: pd.DataFrame, country: str | None) -> list:
    import torch

    known = frame.drop(columns=["time", "y"]).ffill().bfill()
    if country:
        code, _, region = country.partition("-")
        days = holidays.country_holidays(code, subdiv=region or None)
        known["holiday"] = [float(day in days) for day in frame["time"]]
    inputs = []
    for origin in real_series.origins(len(frame)):
        past, coming = (
            slice(origin + 1 - CONTEXT, origin + 1),
            slice(origin + 1, origin + 1 + LEADS),
        )
        target = torch.tensor(frame["y"].to_numpy(np.float32)[past])
        covariates = {
            f"{part}_covariates": {name: known[name].to_numpy(np.float32)[rows] for name in known}
            for part, rows in (("past", past), ("future", coming))
        }
        inputs.append({"target": target, **covariates} if known.shape[1] else target)
    return [
        each.reshape(LEADS, 3).tolist()
        for first in range(0, len(inputs), 16)
        for each in _pipeline(model).predict_quantiles(
            inputs[first : first + 16], prediction_length=LEADS, quantile_levels=[0.1, 0.5, 0.9]
        )[0]
    ]


def chronos(
    model: str, name: str, data_dir: Path, rows: int | None, weather: bool, cache: Path
) -> np.ndarray:
    """The 10, 50 and 90% quantiles, by (origin, lead, level)."""

    def measure() -> list:
        frame = real_series.table(name, data_dir, rows, weather)
        return _quantiles(model, frame, SOURCES[name].country if weather else None)

    return np.array(pages.cached(cache / f"{model}-{name}-{rows}-{weather}.json", measure))


def auto_ets(competition: str, cache: Path) -> list[list[float]]:
    def measure() -> list[list[float]]:
        from statsforecast.models import AutoETS

        return [
            AutoETS(season_length=12).forecast(past, len(future))["mean"].tolist()
            for past, future in real_series.monthly(competition)
        ]

    return pages.cached(cache / f"ets-{competition}.json", measure)
