"""Several samplers on equal budgets over repeated seeds, as ordinary studies in one database."""

from __future__ import annotations

import math
import os
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

import optuna

from optuna_whale._checks import require, require_choice, require_int
from optuna_whale._search.comparison import Comparison
from optuna_whale._search.folder import RunFolder
from optuna_whale._search.identity import OBJECTIVE_CODE, code_fingerprint
from optuna_whale._search.objective import Objective, WorkflowObjective
from optuna_whale._search.plan import StudyPlan, make_pruner
from optuna_whale._search.pool import open_pool
from optuna_whale._search.runner import run_search
from optuna_whale._search.settings import CompareSettings, SearchSettings
from optuna_whale._search.urls import database_errors, sqlite_url
from optuna_whale.visualization._dashboard import with_convergence_figure


def compare(
    objective: Objective,
    *,
    n_trials: int = 100,
    samplers: Sequence[str] = CompareSettings.samplers,
    pruners: Sequence[str] = (),
    repeats: int = CompareSettings.repeats,
    direction: str | None = None,
    pruner: optuna.pruners.BasePruner | None = None,
    test: Callable[[optuna.Study], float] | None = None,
    out: str | os.PathLike[str] | None = None,
    storage: str | None = None,
    n_jobs: int = 1,
) -> Comparison:
    """Run each sampler on an objective with the seeds 0 to ``repeats - 1``.

    Example:
        >>> from optuna_whale import compare
        >>> def objective(trial):
        ...     return sum(trial.suggest_float(name, -3, 9) ** 2 for name in "xy")
        >>> result = compare(objective, n_trials=30, samplers=["gswhale", "random"])
        >>> result.table["validation"].idxmin()
        'gswhale'

    Args:
        objective: Any Optuna objective with one value.
        n_trials: Each study's budget.
        samplers: Names such as ``"gswhale"``, ``"whale:classic"``, ``"tpe"`` and ``"random"``.
        pruners: Names among ``"whale"``, ``"median"``, ``"hyperband"`` and ``"none"``. Each sampler
            then runs with each.
        repeats: How many seeds each sampler runs with.
        direction: ``"minimize"`` unless given here or by one of our objectives.
        pruner: Every study's pruner; none unless given here or by one of our objectives.
        test: Scores a finished study on held-out data, in the objective's direction.
        out: A folder for ``study.db``. With it or with ``storage``, the same call resumes.
        storage: A database URL.
        n_jobs: Processes that run each study's trials.
    """
    settings = CompareSettings(samplers=samplers, pruners=pruners, repeats=repeats)
    require(pruner is None or not pruners, "pruner", pruner, "None if pruners are compared")
    require_int("n_trials", n_trials, 1)
    SearchSettings(n_jobs=n_jobs)
    directions: Sequence[str] = [direction or "minimize"]
    if isinstance(objective, WorkflowObjective):
        directions, identity = objective.directions, objective.identity
        require(len(directions) == 1, "objective", objective, "a function with one value")
        require_choice("direction", direction, (None, *directions))
        pruner = pruner or objective.pruner
    else:
        identity = {
            "objective": getattr(objective, "__qualname__", type(objective).__qualname__),
            OBJECTIVE_CODE: code_fingerprint(objective),
            "direction": directions[0],
        }
    if out is not None:
        RunFolder(out).claim({"kind": "comparison", "workflow": None})
        storage = storage or sqlite_url(Path(out))
    pruner = pruner or optuna.pruners.NopPruner()

    def run(contender: str, seed: int) -> tuple[optuna.Study, int, float]:
        name, hint = f"{contender}-{seed}", {"n_trials": n_trials}
        sampler, _, own = contender.partition("+")
        plan = StudyPlan(
            storage,
            name,
            directions,
            identity,
            sampler,
            seed,
            hint,
            make_pruner(own) if own else pruner,
        )

        def search(callbacks: Sequence[Callable[..., object]]) -> optuna.Study:
            return run_search(
                replace(plan, callbacks=callbacks), objective, n_trials, workers=n_jobs
            )

        study = with_convergence_figure(search) if storage else search(())
        return study, n_trials, math.nan if test is None else test(study)

    with database_errors(storage), open_pool(n_jobs):
        return Comparison.of(settings, run, {})
