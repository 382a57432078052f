"""The four-model comparison from the GSWOA-Elman literature, on any table."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from optuna_whale._checks import require_int
from optuna_whale._data.settings import SeriesSettings
from optuna_whale._options import require_known
from optuna_whale.elman._objectives import ElmanObjective
from optuna_whale.elman._problem import Problem
from optuna_whale.elman._scores import scores
from optuna_whale.elman._settings import ElmanSettings, FinalSettings
from optuna_whale.elman._timeline import Stack
from optuna_whale.elman._training import Training
from optuna_whale.elman._tuning import MOST_ROUNDS

# Each model's context, and the swarm that picks its first weights.
_MODELS = {
    "feed-forward": ("none", None),
    "Elman": (None, None),
    "WOA-Elman": (None, "woa"),
    "GSWOA-Elman": (None, "gswoa"),
}
_SMALL_START = 0.1


@dataclass(frozen=True)
class PublishedComparison:
    """The outcome of `compare_published`.

    Attributes:
        runs: One row per model and seed, with its test scores.
        swarm_curves: For the swarm models, the best training loss by (seed, generation).
        tuning_curves: For each model, the best validation error by (seed, round of fine-tuning).
    """

    runs: pd.DataFrame
    swarm_curves: dict[str, np.ndarray]
    tuning_curves: dict[str, np.ndarray]

    @property
    def table(self) -> pd.DataFrame:
        """Each score's mean and deviation over the seeds."""
        return self.runs.drop(columns="seed").groupby("model", sort=False).agg(["mean", "std"])


def compare_published(
    data: Any,
    y: Any = None,
    *,
    repeats: int = 10,
    test_size: float = FinalSettings.test_size,
    **options: Any,
) -> PublishedComparison:
    """Train a feed-forward network, a plain Elman network, WOA-Elman and GSWOA-Elman.

    All four get the published recipe's inputs, hidden size and fine-tuning, and are scored on the
    last ``test_size`` of the rows. ``scaled_rmse`` is the RMSE over the training target's range.

    Args:
        data: A DataFrame, an array, a file's path or ``"demo:load"``.
        y: The target, if it is not a column of ``data``.
        repeats: How many seeds each model is trained with.
        **options: As for `ElmanObjective`.
    """
    require_int("repeats", repeats, 1)
    require_known(options, SeriesSettings, ElmanSettings)
    problem = Problem.of_options(data, y, options | {"recipe": "published"}, test_size)
    structure = {name: r.low for name, r in ElmanObjective(problem).space.items()}
    data, stack = problem.training_set(int(structure["lags"])), Stack(problem.panel.series)
    features, fresh = data.pipeline.features(stack), stack.timeline.age == 0
    design = data.pipeline.transform(features, stack.timeline.steps, problem.spec.last_lead)
    test = stack.from_step(problem.panel.own_steps(problem.test_start))
    runs, swarm_curves, tuning_curves = [], {}, {}  # type: ignore[var-annotated]
    for name, (context, algorithm) in _MODELS.items():
        settings = replace(data.settings, context=context or data.settings.context)
        for seed in range(settings.seed, settings.seed + repeats):
            training = Training(replace(data, settings=settings), structure, seed)
            size = training.network.size
            start = np.random.default_rng(seed).uniform(-_SMALL_START, _SMALL_START, size)
            with threadpool_limits(1):
                if algorithm:
                    found = training.swarm(algorithm)
                    start = found.x
                    swarm_curves.setdefault(name, []).append(found.history)
                vector, curve, _ = training.validated(start)
            lowest = np.minimum.accumulate(curve)
            tuning_curves.setdefault(name, []).append(
                np.pad(lowest, (0, MOST_ROUNDS + 1 - len(curve)), "edge")
            )
            outputs = training.network.forward(vector, design.inputs(int(structure["lags"])), fresh)
            scored = scores(stack.target[test], design.forecast(outputs)[test, 0])
            scaled = scored["rmse"] / design.scale[0]
            runs.append({"model": name, "seed": seed, "scaled_rmse": scaled, **scored})
    curves = [{k: np.array(rows) for k, rows in c.items()} for c in (swarm_curves, tuning_curves)]
    return PublishedComparison(pd.DataFrame(runs).astype({"mape": float, "r2": float}), *curves)
