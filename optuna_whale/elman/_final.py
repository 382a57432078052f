"""After the search: the final model, its test scores and the walk through the test steps."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from optuna_whale._search.metrics import numbers
from optuna_whale._search.pool import Pool
from optuna_whale._search.results import Coverage, LeadScores, TestResult, baseline_name
from optuna_whale._search.uncertainty import Uncertainty, blocks, uncertainty
from optuna_whale._warnings import listed
from optuna_whale.elman._baselines import score_baselines
from optuna_whale.elman._model import Blueprint, Forecaster
from optuna_whale.elman._pipeline import Choices
from optuna_whale.elman._prediction import labelled
from optuna_whale.elman._problem import Problem
from optuna_whale.elman._scores import NEAR_ZERO, Tally, percentage_weights, scores
from optuna_whale.elman._settings import USUAL_QUANTILES, FinalSettings

# The baselines are about a third of a long run. Among more workers than this, one would still be
# at them when the search ends, so they are fitted afterwards, on all the cores.
_MOST_WORKERS_BESIDE = 3


def defer_baselines(
    problem: Problem, choices: Choices, settings: FinalSettings, pool: Pool
) -> Callable[[], dict[str, Tally]]:
    """Called before the search. After the refit, what it returns gives the baselines' errors."""
    if not (settings.baseline and problem.split["test"]):
        return dict
    task = partial(score_baselines, problem, choices, settings.levels or USUAL_QUANTILES)
    return pool.defer(task) if pool.workers <= _MOST_WORKERS_BESIDE else task


def _over_all_leads(own: Tally, simple: dict[str, Tally], leads: list[int]) -> str:
    others = {name: tally.over_all_leads()["rmse"] for name, tally in simple.items()}
    best = min(others, key=others.__getitem__, default="")
    ours, theirs = numbers([own.over_all_leads()["rmse"], others.get(best)], "rmse")
    beside = f", and the best baseline's ({baseline_name(best)}) is {theirs}" if others else ""
    return f"Over leads {leads[0]} to {leads[-1]} the test RMSE is {ours}{beside}."


def _uncertainty(own: Tally, simple: dict[str, Tally], times: np.ndarray) -> Uncertainty | None:
    """`times` are those of the scored rows."""
    series = own.rows[:, 0]
    # Few series are judged by stretches of time, as one is.
    order = times.argsort(kind="stable")
    block = blocks(len(order), in_time=True, groups=series[order])

    def statistics(tally: Tally) -> np.ndarray:
        truth, forecast = tally.rows[order].T[1:3]
        return np.column_stack([np.bincount(block, (forecast - truth) ** 2), np.bincount(block)])

    others = {name: statistics(tally) for name, tally in simple.items()}
    return uncertainty("rmse", 1, lambda sums: np.sqrt(sums[0] / sums[1]), statistics(own), others)


def _coverage_remark(covered: Coverage, by_lead: list[float]) -> str:
    levels = covered["levels"]
    if len(levels) == 1:
        return f"{covered['share_below'][0]:.1%} of test rows lie below the {levels[0]:g} quantile."
    spread = f", and {min(by_lead):.0%} to {max(by_lead):.0%} by lead" * (len(by_lead) > 1)
    claimed = levels[-1] - levels[0]
    return f"The {claimed:.0%} interval covers {covered['coverage']:.1%} of test rows{spread}."


def model_remarks(model: Forecaster) -> list[str]:
    """What did not prove itself."""
    spec, choices, remarks = model.spec, model.pipeline.choices, []
    proven = {name for name, _ in choices.inputs}
    if spec.kind == "profiles" and (idle := [name for name in spec.columns if name not in proven]):
        remarks.append(
            f"These columns did not help out of sample, and are not used: {listed(idle)}."
        )
    weights = np.mean(choices.fallback or [[0, 0]], axis=0)
    if weights.sum() > 0.25:
        remarks.append(
            "Simple forecasts did better on the validation rows, so the linear path gives "
            f"{weights[0]:.0%} of its weight to the last value and {weights[1]:.0%} to the "
            "last cycle."
        )
    return remarks


class Final:
    def __init__(
        self, problem: Problem, blueprint: Blueprint, settings: FinalSettings, pool: Pool
    ) -> None:
        self._problem, self._blueprint = problem, blueprint
        self._settings, self._pool = settings, pool
        self.model = blueprint.train(problem.known, pool.run)

    def _forecast(self) -> tuple[Tally, pd.DataFrame]:
        """The errors at every lead, and the test steps' forecasts at the last."""
        problem, model, panel = self._problem, self.model, self._problem.panel
        tally, tables = Tally(model.spec.leads, len(panel.series)), []
        ends = panel.own_steps(problem.known_end)
        for places, stack, tested in problem.test_batches():
            features, new = model.pipeline.features(stack), stack.from_step(ends[places])
            scored = problem.scored(stack)[tested]
            series, truth = places.start + stack.owner[tested][scored], stack.target[tested][scored]
            for lead in model.spec.leads:
                values = model.forecast(features, tested, lead, new)
                tally.add(lead, series, truth, values[scored])
            shown = dict(zip(model.column_names(model.quantiles_asked), values.T, strict=False))
            tables.append(labelled(stack, tested, {"actual": stack.target[tested], **shown}))
        return tally, pd.concat(tables, ignore_index=True)

    def test(self, simple: dict[str, Tally]) -> tuple[TestResult, pd.DataFrame]:
        """The scores, and the test steps' forecasts. `simple` holds the baselines' errors."""
        own, table = self._forecast()
        parts = [
            (s.times[t], self._problem.scored(s)[t]) for _, s, t in self._problem.test_batches()
        ]
        times, scored = map(np.concatenate, zip(*parts, strict=True))

        def of_all(read: Callable[[Tally], dict[str, Any]]) -> dict[str, Any]:
            return {"test": read(own), "baselines": {name: read(t) for name, t in simple.items()}}

        result = TestResult(**of_all(Tally.at_last_lead))
        if self._problem.reading.horizon:
            by_lead = of_all(Tally.by_lead)
            leads = LeadScores(
                leads=self.model.spec.leads, test=by_lead["test"], baselines=by_lead["baselines"]
            )
            result = replace(result, by_lead=leads, all_leads=of_all(Tally.over_all_leads))
        remarks = []
        if len(self.model.spec.leads) > 1:
            remarks.append(_over_all_leads(own, simple, self.model.spec.leads))
        result = replace(result, uncertainty=_uncertainty(own, simple, times[scored]))
        if simple:
            best = min(simple, key=lambda name: result.baselines[name]["rmse"])
            table["baseline"] = np.nan
            table.loc[scored, "baseline"] = simple[best].rows[:, 2]
        if self._problem.reading.series:
            result = replace(result, by_series=self._by_series(own, simple))
            if untested := [name for name, found in (result.by_series or {}).items() if not found]:
                remarks.append(f"These series have no test rows to score: {listed(untested)}.")
        truth, bands = own.rows[:, 1], own.rows[:, 3:]
        if skipped := len(truth) - np.count_nonzero(percentage_weights(truth)):
            remarks.append(
                f"MAPE leaves out {skipped:,} test rows under {NEAR_ZERO:.0%} of the mean size."
            )
        if levels := list(self._settings.levels):
            below, inside = (truth[:, None] <= bands).mean(axis=0), own.by_lead()["coverage"]
            covered = Coverage(levels=levels, share_below=below.tolist(), coverage=inside[-1])
            result = replace(result, intervals=covered)
            remarks.append(_coverage_remark(covered, inside))
        if self._settings.retrain_every:
            table["walk_forward"] = walk = self._walk(self._settings.retrain_every)
            walked = scores(np.where(np.isnan(walk), np.nan, table["actual"]), walk)
            result = replace(result, walk_forward=walked)
            (shown,) = numbers([walked["rmse"]], "rmse")
            remarks.append(f"With retraining, the walk-forward RMSE is {shown}.")
        return replace(result, remarks=remarks), table

    def _by_series(self, own: Tally, simple: dict[str, Tally]) -> dict[str, Any]:
        last = own.each_series_at_last_lead()
        return {
            series.name: {
                "test": last[i],
                "all_leads": own.over_all_leads(i),
                "baselines": {name: tally.over_all_leads(i) for name, tally in simple.items()},
            }
            if i in last
            else None
            for i, series in enumerate(self._problem.panel.series)
        }

    def _walk(self, every: int) -> np.ndarray:
        """Each block is forecast by a model trained on the window before its first origin."""
        problem, panel, lead = self._problem, self._problem.panel, self.model.spec.last_lead
        early = problem.test_start - problem.known_end
        window = (self._settings.retrain_window or problem.known_end) + self.model.spec.warm_up(
            lead
        )
        batches = [(*batch, np.full(len(batch[1]), np.nan)) for batch in problem.test_batches()]
        for first in range(problem.test_start, panel.step_after(1), every):
            known = panel.between(first - early - window, first - early)
            model = self._blueprint.train(known, self._pool.run)
            for places, stack, _, values in batches:
                starts, ends = (panel.own_steps(step)[places] for step in (first, first + every))
                block = stack.from_step(starts) & ~stack.from_step(ends)
                values[block] = model.forecast(model.pipeline.features(stack), block, lead, None)[
                    :, 0
                ]
        return np.concatenate([values[tested] for _, _, tested, values in batches])
