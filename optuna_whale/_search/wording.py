"""Scores and verdicts in words, for the terminal and the report alike."""

from __future__ import annotations

import math
from collections.abc import Mapping

from optuna_whale._search.metrics import SHARES, metric_name, numbers
from optuna_whale._search.results import RunResult, Scores, baseline_name, judging_metric
from optuna_whale._search.uncertainty import LEVEL, wilson_interval

_IN_TARGET_UNITS = ("rmse", "mae")


def score_columns(rows: Mapping[str, Scores], target: str | None = None) -> dict[str, list[str]]:
    """A column for each metric, headed with its units."""
    columns = {}
    for metric in dict.fromkeys(metric for scores in rows.values() for metric in scores):
        units = f" ({target})" if target and metric in _IN_TARGET_UNITS else ""
        values = (scores.get(metric) for scores in rows.values())
        columns[metric_name(metric) + units] = numbers(values, metric)
    return columns


def verdict(result: RunResult) -> str:
    """What was predicted, how well, and whether that beats, ties or loses to the best baseline."""
    if not result.test:
        return f"{_task(result)} No data was held out, so it has no test score."
    metric, sure = judging_metric(result.validation, result.test), result.uncertainty
    metric = sure["metric"] if sure else metric
    sign, score = -1 if metric in SHARES else 1, result.test[metric]
    low, high = _interval(result, metric)
    by_score = min(result.baselines, key=lambda n: sign * result.baselines[n][metric], default=None)
    name = (sure and sure["baseline"]) or by_score
    theirs = result.baselines[name][metric] if name else None
    shown = numbers([score, low, high, theirs], metric)
    far = " at that lead" if result.by_lead and len(result.by_lead["leads"]) > 1 else ""
    text = f"{_task(result)} Its test {metric_name(metric)}{far} is {shown[0]}"
    if math.isfinite(low):
        text += f" ({LEVEL:.0%} interval {shown[1]} to {shown[2]})"
    if name is None or theirs is None:
        return f"{text}, and no baseline was scored."
    # A run of format 1 did not pair its errors with the baselines'.
    ends = [sign * (theirs - end) for end in ((low, high) if math.isfinite(low) else (score,))]
    advantage = (sure and sure["advantage"]) or ends
    outcome = "beats" if min(advantage) > 0 else "loses to" if max(advantage) < 0 else "ties with"
    text += f", which {outcome} the best baseline, {baseline_name(name)}, at {shown[3]}"
    return text + (
        ": the gap is within noise." if outcome == "ties with" and theirs != score else "."
    )


def _task(result: RunResult) -> str:
    source = f" from {result.data}" if result.data else ""
    if result.workflow == "lstm":
        count = (
            f"one of {len(result.confusion['labels'])} classes" if result.confusion else "a class"
        )
        what = f"{result.target}, {count}," if result.target else count
        return f"The model predicts {what}{source}.".replace(",.", ".")
    if not result.horizon:
        of = f" of {result.data}" if result.data else ""
        return f"The model predicts {result.target} from the other columns{of}."
    lead = result.horizon + (result.gap or 0)
    ahead = result.ahead or f"{lead} step{'s' * (lead > 1)}"
    series = f" of {len(result.by_series):,} series" if result.by_series else ""
    return f"The model forecasts {result.target}{series}{source}, {ahead} ahead."


def _interval(result: RunResult, metric: str) -> tuple[float, float]:
    low, high = result.uncertainty["interval"] if result.uncertainty else (math.nan, math.nan)
    if metric == "accuracy":
        least, most = wilson_interval(result.test[metric], result.split["test"])
        low, high = min(least, low), max(most, high)
    return max(low, 0), min(high, 1) if metric in SHARES else high


def search_summary(result: RunResult) -> str:
    sampler = ":".join(filter(None, [result.sampler, result.mode]))
    ((metric, score),) = result.validation.items()
    if metric == "mse":
        metric, score = "rmse", math.sqrt(score)
    return (
        f"Trial {result.best_trial} was chosen among {result.n_trials} by {sampler}, "
        f"with a validation {metric_name(metric)} of {numbers([score], metric)[0]}."
    )
