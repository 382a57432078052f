"""Brings a study to its total of trials, in this process or in several."""

from __future__ import annotations

import tempfile
import uuid
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

import optuna
from optuna.trial import TrialState
from tqdm import tqdm

from optuna_whale._samplers import storage
from optuna_whale._search.database import disconnect, end_log
from optuna_whale._search.follow_up import local_grid, ranked
from optuna_whale._search.objective import Objective
from optuna_whale._search.plan import StudyPlan
from optuna_whale._search.pool import Pool, open_pool
from optuna_whale._search.urls import DATABASE_ERRORS, database_errors, sqlite_url
from optuna_whale._search.worker import (
    REFINEMENT,
    Worker,
    open_study,
    quiet_optuna,
    uses_budget,
)
from optuna_whale._warnings import warn


def _work(plan: StudyPlan, objective: Objective, total: int, team: str) -> None:
    with quiet_optuna(), database_errors(plan.url):
        study = plan.open()
        Worker(plan, study, objective, team).run(total, lambda study: None)
        disconnect(study)


def run_search(
    plan: StudyPlan,
    objective: Objective,
    total: int,
    *,
    workers: int = 1,
    refine: Sequence[str] = (),
    verbose: bool = False,
    opened: Callable[[], object] = lambda: None,
) -> optuna.Study:
    """Open or create the study, and run what is missing of `total` trials and of the grid.

    `opened` is called once the study is known to be the right one, before any trial.
    """
    with quiet_optuna(), open_pool(workers) as pool, ExitStack() as stack:
        shared = plan
        if plan.url is None and pool.workers > 1:
            # Workers need a database to share; the caller asked for a study in memory.
            folder = stack.enter_context(tempfile.TemporaryDirectory(ignore_cleanup_errors=True))
            shared = replace(plan, url=sqlite_url(Path(folder)))
        with database_errors(shared.url):
            study = open_study(shared)
            opened()
            stopped = _fill(shared, study, objective, total, pool, verbose)
            if refine and not stopped:
                _fill(shared, study, objective, _queue_grid(study, refine), pool, verbose)
            end_log(study)
        return study if shared is plan else copy_into(study, plan.open())


def copy_into(study: optuna.Study, into: optuna.Study) -> optuna.Study:
    into.add_trials(study.trials)
    for key, value in study.user_attrs.items():
        into.set_user_attr(key, value)
    return into


def _queue_grid(study: optuna.Study, names: Sequence[str]) -> int:
    """Returns the total of trials, with the grid's."""
    searched = [trial for trial in study.trials if REFINEMENT not in trial.user_attrs]
    best = ranked(study, searched)[0]
    if lacking := [name for name in names if name not in best.params]:
        warn(f"The best trial has no {' or '.join(lacking)}, so the grid leaves that out.")
    for params in local_grid(best, [name for name in names if name not in lacking]):
        study.enqueue_trial(params, {REFINEMENT: True}, skip_if_exists=True)
    queued = [t for t in study.trials if REFINEMENT in t.user_attrs]
    return sum(map(uses_budget, searched)) + sum(not storage.retried_numbers(t) for t in queued)


def _fill(
    plan: StudyPlan,
    study: optuna.Study,
    objective: Objective,
    total: int,
    pool: Pool,
    verbose: bool,
) -> bool:
    """Says whether the study was stopped before its total."""
    done = sum(map(uses_budget, study.get_trials(deepcopy=False)))
    with tqdm(total=max(total, done), initial=done, unit="trial", disable=not verbose) as bar:

        def show(_: object = None) -> int:
            nonlocal done
            with suppress(*DATABASE_ERRORS):
                trials = study.get_trials(deepcopy=False)
                done = sum(map(uses_budget, trials))
                if verbose and any(trial.state == TrialState.COMPLETE for trial in trials):
                    bar.set_postfix(best=f"{ranked(study, trials)[0].values[0]:.4g}", refresh=False)
            bar.update(done - bar.n)
            return done

        team = None
        if pool.workers > 1 and done < total:
            team = uuid.uuid4().hex
            pool.run([partial(_work, plan, objective, total, team)] * pool.workers, show)
        # After the workers this finds nothing to run, unless the last of them died mid-trial.
        worker = Worker(plan, study, objective, team)
        worker.run(total, show if verbose else lambda study: None)
    return worker.stopped
