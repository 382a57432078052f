"""Forecasts of many leads and of many series, beside Chronos, AutoETS and the baselines."""

from __future__ import annotations

import time
import warnings
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import optuna
import pandas as pd
from scipy.stats import gmean

from benchmarks import forecast_peers, pages, real_series
from benchmarks.real_series import LEADS, SOURCES
from optuna_whale.elman import WhaleElmanRegressor
from optuna_whale.elman._model import Forecaster
from optuna_whale.elman._timeline import Stack

METERS, METERS_ALONE, MONTHLY_ALONE = 1000, 12, 8
# Whole series are measured up to this length, which keeps the benchmark to a few minutes.
LONGEST = 18_000


def timed(data: pd.DataFrame, **options) -> tuple[WhaleElmanRegressor, float]:
    start = time.process_time()
    return WhaleElmanRegressor(target="y", **options).fit(data), time.process_time() - start


def parts(model: Forecaster) -> dict[str, Forecaster]:
    """The model, and the same without its networks, its forest or both."""
    idle = [
        replace(member, vector=0 * member.vector, tuned=replace(member.tuned, share=0))
        for member in model.members
    ]
    return {
        "linear path": replace(model, members=idle, forest=None),
        "with the networks": replace(model, forest=None),
        "with the forest": replace(model, members=idle),
        "with both": model,
    }


def errors(fitted: WhaleElmanRegressor, frame: pd.DataFrame) -> dict[str, list[float]]:
    """Each part's mean squared error by lead, from the origins that the peers forecast from."""
    stack, origins = Stack(list(fitted.history_.values())), real_series.origins(len(frame))
    features, found = fitted.model_.pipeline.features(stack), {}
    for name, model in parts(fitted.model_).items():
        forecasts = [
            model.forecast(features, np.isin(stack.timeline.steps, origins + lead), lead, None)
            for lead in range(1, LEADS + 1)
        ]
        found[name] = squared_errors(np.hstack(forecasts), frame).tolist()
    return found


def squared_errors(forecasts: np.ndarray, frame: pd.DataFrame) -> np.ndarray:
    return np.nanmean((forecasts - real_series.truth(frame)) ** 2, axis=0)


def ratio(ours: list[float], theirs: list[float]) -> float:
    return float(np.sqrt(np.mean(ours) / np.mean(theirs)))


def with_means(rows: dict[str, dict]) -> list[dict]:
    """Ratios get their geometric means, over all series and over those held out."""
    table = pd.DataFrame.from_dict(rows, orient="index")
    ratios = table.select_dtypes(float)
    held = [SOURCES[name].held_out for name in rows]
    means = {"mean of the held out": ratios[held].apply(gmean), "**mean**": ratios.apply(gmean)}
    rows = {name + " †" * SOURCES[name].held_out: row for name, row in rows.items()} | means
    return [
        {"Series": name} | {k: f"{v:.2f}" if isinstance(v, float) else v for k, v in row.items()}
        for name, row in rows.items()
    ]


class Bench:
    def __init__(self, data_dir: Path, cache: Path, peer_cache: Path) -> None:
        self.data_dir, self.cache, self.peer_cache = data_dir, cache, peer_cache

    def run(self, name: str, rows: int | None, weather: bool = False, **options) -> dict:
        def measure() -> dict:
            frame, source = real_series.table(name, self.data_dir, rows, weather), SOURCES[name]
            known = {"known_ahead": source.weather, "holidays": source.country} if weather else {}
            model, seconds = timed(frame, horizon=LEADS, **known, **options)
            return model.result_ | {"seconds": seconds, "errors": errors(model, frame)}

        changes = "".join(f"-{key}={value}" for key, value in options.items())
        return pages.cached(self.cache / f"{name}-{rows}-{weather}{changes}.json", measure)

    def peer(self, model: str, name: str, rows: int | None, weather: bool = False) -> np.ndarray:
        found = forecast_peers.chronos(model, name, self.data_dir, rows, weather, self.peer_cache)
        return squared_errors(found[..., 1], real_series.table(name, self.data_dir, rows))

    def _row(self, name: str, rows: int | None, weather: bool) -> dict:
        run = self.run(name, rows, weather)
        ours, by_lead, path = run["errors"]["with both"], run["by_lead"], run["all_leads"]
        simple = {key: scores["rmse"] for key, scores in path["baselines"].items()}
        first = min(by_lead["baselines"][key]["rmse"][0] for key in ("ridge", "boosting"))
        row = {"Chronos-2": ratio(ours, self.peer("chronos-2", name, rows, weather))}
        if weather:
            row["Ours, target alone"] = ratio(ours, self.run(name, rows)["errors"]["with both"])
        else:
            row["Bolt"] = ratio(ours, self.peer("chronos-bolt-small", name, rows))
        covered = by_lead["test"]["coverage"]
        return row | {
            "Best baseline": path["test"]["rmse"] / min(simple.values()),
            "The same, lead 1": by_lead["test"]["rmse"][0] / first,
            "80% covers": f"{100 * min(covered):.0f}–{max(covered):.0%}",
            "Seconds": f"{run['seconds']:.0f}",
        }

    def _names(self, rows: int | None, weather: bool) -> list[str]:
        return [
            name
            for name, source in SOURCES.items()
            if (source.weather or not weather)
            and len(real_series.table(name, self.data_dir, rows)) <= LONGEST
        ]

    def _table(self, label: str, rows: int | None, weather: bool) -> None:
        names = self._names(rows, weather)
        pages.publish(label, with_means({name: self._row(name, rows, weather) for name in names}))

    def short(self) -> None:
        self._table("forecast-short", 3000, False)
        self._table("forecast-short-weather", 3000, True)

    def whole(self) -> None:
        self._table("forecast-whole", None, False)

    def parts(self) -> None:
        lines = []
        for label, rows, weather in (
            ("3,000 rows", 3000, False),
            ("whole", None, False),
            ("3,000 rows, weather", 3000, True),
        ):
            names = self._names(rows, weather)
            runs = [
                (
                    self.run(name, rows, weather)["errors"],
                    self.peer("chronos-2", name, rows, weather),
                )
                for name in names
            ]
            lines.append(
                {"Series": label}
                | {
                    part: f"{gmean([ratio(ours[part], theirs) for ours, theirs in runs]):.3f}"
                    for part in runs[0][0]
                }
            )
        pages.publish("forecast-parts", lines)

    def search(self) -> None:
        """What the swarm inside a trial, the pruner and the search itself add."""
        lines = []
        for label, options in {
            "the default": {},
            "no swarm: the better of two random starts": {"whales": 2, "generations": 1},
            "no pruner": {"pruner": "none"},
            "one trial": {"n_trials": 1},
        }.items():
            runs = {
                name: self.run(name, 3000, baseline=False, **options) for name in list(SOURCES)[::3]
            }
            ratios = [
                ratio(run["errors"]["with both"], self.peer("chronos-2", name, 3000))
                for name, run in runs.items()
            ]
            seconds = np.mean([run["seconds"] for run in runs.values()])
            lines.append(
                {"Run": label, "Chronos-2": f"{gmean(ratios):.3f}", "Seconds": f"{seconds:.1f}"}
            )
        pages.publish("forecast-search", lines)

    def meters(self) -> None:
        data = real_series.meters(METERS)

        def together() -> dict:
            model, seconds = timed(data, series="meter", horizon=LEADS)
            found = {"fit": seconds, "tested": int(model.test_forecast_["series"].eq(0).sum())}
            for step in ("refit", "forecast"):
                start = time.process_time()
                getattr(model, step)(data)
                found[step] = time.process_time() - start
            return model.result_ | found

        def alone(meter: int) -> dict:
            own = data[data["meter"] == meter].drop(columns="meter")
            model, seconds = timed(own, horizon=LEADS, test_size=run["tested"] / len(own))
            return {"rmse": model.result_["all_leads"]["test"]["rmse"], "seconds": seconds}

        run = pages.cached(self.cache / "meters.json", together)
        # The last meters, since the first ones served to design the model.
        meters = range(METERS - METERS_ALONE, METERS)
        each = [pages.cached(self.cache / f"meter-{i}.json", partial(alone, i)) for i in meters]
        ratios = [
            run["by_series"][str(i)]["all_leads"]["rmse"] / own["rmse"]
            for i, own in zip(meters, each, strict=True)
        ]
        apart = METERS * np.mean([own["seconds"] for own in each])
        row = {
            "RMSE over that of a run per series": f"{gmean(ratios):.2f} "
            f"({min(ratios):.2f} to {max(ratios):.2f})",
            "One run": f"{run['fit']:.0f} s",
            "A run per series": f"{apart:,.0f} s",
            "`refit`": f"{run['refit']:.0f} s",
            "`forecast`": f"{run['forecast']:.0f} s",
        }
        pages.publish("forecast-meters", [row])

    def monthly(self) -> None:
        lines = []
        for name in ("M3", "Tourism"):
            series = real_series.monthly(name)
            horizon, ets = len(series[0][1]), forecast_peers.auto_ets(name, self.peer_cache)

            def forecast(places: list[int], series=series, horizon=horizon) -> list:
                data = real_series.monthly_table([series[i][0] for i in places])
                many = {"series": "id"} if len(places) > 1 else {"drop": "id"}
                model = timed(data, horizon=horizon, test_size=0, **many)[0].refit(data)
                return model.forecast(data)["forecast"].to_numpy().reshape(-1, horizon).tolist()

            long = [i for i, (past, _) in enumerate(series) if len(past) > 100]
            every, some = list(range(len(series))), long[1 :: len(long) // MONTHLY_ALONE]
            together = pages.cached(self.cache / f"{name}.json", partial(forecast, every))
            alone = [
                pages.cached(self.cache / f"{name}-{i}.json", partial(forecast, [i]))[0]
                for i in some
            ]
            for how, places, ours in (("one run", every, together), ("a run each", some, alone)):
                found = {
                    "Ours": ours,
                    "AutoETS": [ets[i] for i in places],
                    "seasonal": [np.resize(series[i][0][-12:], horizon) for i in places],
                }
                own = [series[i] for i in places]
                scores = {key: f"{mase(own, each):.3f}" for key, each in found.items()}
                lines.append({"Series": f"{name}, {len(places):,} series, {how}"} | scores)
        pages.publish("forecast-monthly", lines)


def mase(series: list, forecasts: list) -> float:
    errors = [
        np.abs(future - forecast).mean() / np.abs(past[12:] - past[:-12]).mean()
        for (past, future), forecast in zip(series, forecasts, strict=True)
    ]
    return float(np.mean(errors))


if __name__ == "__main__":
    given = pages.arguments(__doc__, ["short", "meters", "whole", "parts", "monthly", "search"])
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    warnings.simplefilter("ignore")
    for part in given.only:
        getattr(Bench(given.data_dir, given.cache / "forecasting", given.peer_cache), part)()
