"""Brings a study to its total of trials, in this process or in several."""

from __future__ import annotations

import tempfile
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

import joblib
import optuna
from optuna.trial import TrialState
from tqdm import tqdm

from optuna_whale._samplers import storage
from optuna_whale._search.database import (
    DATABASE_ERRORS,
    StudyPlan,
    explained,
    fold_log_in,
    sqlite_url,
)
from optuna_whale._search.follow_up import local_grid, ranked
from optuna_whale._search.pool import run_workers
from optuna_whale._search.worker import (
    REFINEMENT,
    Objective,
    Worker,
    counts,
    open_study,
    quiet_optuna,
)


def _work(plan: StudyPlan, objective: Objective, total: int) -> None:
    with quiet_optuna(), explained(plan.url):
        Worker(plan, open_study(plan), objective).run(total, lambda study: None)


def run_search(
    plan: StudyPlan,
    objective: Objective,
    total: int,
    *,
    workers: int = 1,
    gpus: int = 0,
    refine: Sequence[str] = (),
    verbose: bool = False,
) -> optuna.Study:
    """Open or create the study, and run what is missing of `total` trials and of the grid."""
    workers = joblib.cpu_count() if workers == -1 else workers
    if plan.url is None and workers > 1:
        # Workers need a database to share; the caller asked for a study in memory.
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
            on_disk = replace(plan, url=sqlite_url(Path(folder)))
            shared = run_search(
                on_disk,
                objective,
                total,
                workers=workers,
                gpus=gpus,
                refine=refine,
                verbose=verbose,
            )
            with quiet_optuna():
                study = plan.open()
            study.add_trials(shared.trials)
            for key, value in shared.user_attrs.items():
                study.set_user_attr(key, value)
        return study

    with quiet_optuna(), explained(plan.url):
        study = open_study(plan)
        _fill(plan, study, objective, total, workers, gpus, verbose)
        if refine:
            _fill(plan, study, objective, _queue_grid(study, refine), workers, gpus, verbose)
        fold_log_in(plan.url)
    return study


def _queue_grid(study: optuna.Study, names: Sequence[str]) -> int:
    """Returns the total of trials, with the grid's."""
    searched = [trial for trial in study.trials if REFINEMENT not in trial.user_attrs]
    for params in local_grid(ranked(study, searched)[0], names):
        study.enqueue_trial(params, {REFINEMENT: True}, skip_if_exists=True)
    queued = [t for t in study.trials if REFINEMENT in t.user_attrs]
    return sum(map(counts, searched)) + sum(not storage.retried_numbers(t) for t in queued)


def _fill(
    plan: StudyPlan,
    study: optuna.Study,
    objective: Objective,
    total: int,
    workers: int,
    gpus: int,
    verbose: bool,
) -> None:
    done = sum(map(counts, study.get_trials(deepcopy=False)))
    with tqdm(total=max(total, done), initial=done, unit="trial", disable=not verbose) as bar:

        def show(_: object = None) -> int:
            nonlocal done
            with suppress(*DATABASE_ERRORS):
                trials = study.get_trials(deepcopy=False)
                done = sum(map(counts, trials))
                if verbose and any(trial.state == TrialState.COMPLETE for trial in trials):
                    bar.set_postfix(best=f"{ranked(study, trials)[0].values[0]:.4g}", refresh=False)
            bar.update(done - bar.n)
            return done

        if workers > 1 and done < total:
            run_workers(partial(_work, plan, objective, total), workers, gpus, show)
        # After the workers this finds nothing to run, unless the last of them died mid-trial.
        worker = Worker(plan, study, objective)
        worker.run(total, show if verbose else lambda study: None)
