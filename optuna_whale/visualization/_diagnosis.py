"""Reads a study and says in plain words what holds it back."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from optuna import Study
from optuna.trial import TrialState
from scipy.stats import rankdata

from optuna_whale.visualization._completed import CompletedTrials

_FEWEST = 10
# Flat: nine trials in ten lie within this share of the best value.
_FLAT = 1e-3
# Improving: the last quarter of the trials made this share of all the gain.
_LATE_GAIN = 0.02
# Noisy: trials' ranks correlate less than this with their nearest neighbours' ranks.
_NEIGHBOURLY = 0.25
_FEWEST_FOR_NOISE, _MOST_FOR_NOISE = 20, 400
# At a bound: the best trials lie within this share of the range from it.
_EDGE = 0.04


@dataclass(frozen=True)
class Finding:
    """`kind` is "early", "failing", "penalties", "flat", "noisy", "improving", "bound" or
    "settled"."""

    kind: str
    message: str

    def __str__(self) -> str:
        return self.message


def diagnose(study: Study) -> list[Finding]:
    """What a study's trials suggest changing. With several objectives it reads the first.

    Args:
        study: Any study.
    """
    settled = "The search has settled: late trials gained little, and no range holds it back."
    return list(_findings(CompletedTrials(study))) or [Finding("settled", settled)]


def _findings(completed: CompletedTrials) -> Iterator[Finding]:
    count, total = len(completed.trials), len(completed.every_trial)
    failed = sum(trial.state == TrialState.FAIL for trial in completed.every_trial)
    if failed > max(total / 4, 2):
        yield Finding(
            "failing", f"{failed} of {total} trials failed. Narrow the ranges that they share."
        )
    if penalised := completed.penalised:
        yield Finding(
            "penalties",
            f"{len(penalised)} of {total} trials returned a penalty or diverged, with values "
            f"such as {penalised[0].values[0]:.4g}. The rest of this diagnosis leaves them out.",
        )
    if count < _FEWEST:
        yield Finding(
            "early", f"A diagnosis takes {_FEWEST} completed trials, and there are {count}."
        )
        return
    lowest = completed.losses.min()
    if np.quantile(completed.losses, 0.9) - lowest <= _FLAT * abs(lowest):
        yield Finding(
            "flat",
            "The study is flat: nearly every trial scores the same. Widen the ranges, or stop, as "
            "tuning gains nothing here.",
        )
        return
    positions = completed.positions
    if count >= _FEWEST_FOR_NOISE and _neighbourliness(positions, completed.losses) < _NEIGHBOURLY:
        yield Finding(
            "noisy",
            "The study is drowned in noise: similar parameters do not score alike, so the best "
            f"trial is partly luck. {_against_noise(completed)}",
        )
        return
    late = completed.numbers >= 0.75 * total
    gain = completed.losses[~late].min(initial=np.inf) - lowest
    if gain > _LATE_GAIN * (np.median(completed.losses[:_FEWEST]) - lowest):
        yield Finding(
            "improving",
            f"The study is still improving: its best came at trial "
            f"{completed.numbers[completed.losses.argmin()]} of {total}. "
            "Raise the number of trials.",
        )
    yield from _bounds(completed, positions)


def _against_noise(completed: CompletedTrials) -> str:
    """A workflow's study names the options that its workflow has."""
    options = [
        name for name in ("folds", "repeats", "validation_size") if name in completed.identity
    ]
    if not options:
        return "Keep the trial that recommend(study) names, or average several runs in each trial."
    flags = " or ".join("--" + name.replace("_", "-") for name in options)
    return f"A new run with a higher {flags} would score trials more steadily."


def _neighbourliness(positions: np.ndarray, losses: np.ndarray) -> float:
    x = np.nan_to_num(positions[:_MOST_FOR_NOISE], nan=0.5)
    ranks = rankdata(losses[:_MOST_FOR_NOISE])
    if not ranks.std():
        return 1.0
    squares = (x**2).sum(axis=1)
    distances = squares[:, None] + squares - 2 * x @ x.T + np.diag(np.full(len(x), np.inf))
    near = ranks[distances.argsort(axis=1)[:, :3]].mean(axis=1)
    return float(np.corrcoef(ranks, near)[0, 1]) if near.std() else 0.0


def _bounds(completed: CompletedTrials, positions: np.ndarray) -> Iterator[Finding]:
    grid = completed.space.grid
    top = positions[completed.losses.argsort()[: max(len(positions) // 10, 3)]]
    ends = {
        "lower": (grid.encode(grid.low), grid.low),
        "upper": (grid.encode(grid.high), grid.high),
    }
    pressed = [
        f"{completed.space.names[j]} at its {side} bound, {values[j]:g}"
        for side, (edge, values) in ends.items()
        for j in np.flatnonzero((np.abs(top - edge) < _EDGE).all(axis=0))
        if not grid.categorical[j] and grid.levels[j] > 3
    ]
    if pressed:
        yield Finding(
            "bound",
            f"The best trials are pressed against a bound: {'; '.join(pressed[:6])}. "
            "Extend the range there, if that makes sense.",
        )
