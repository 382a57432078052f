"""One worker's loop: recover interrupted trials, claim the next one, run it.

On one machine, file locks tell the truth at once. A worker holds a lock of its own for as long as
it lives, and signs its trials with that lock's name; claims are made under one shared lock. Other
machines' trials are left to Optuna's heartbeat.
"""

from __future__ import annotations

import copy
import getpass
import math
import socket
import tempfile
import time
import uuid
import warnings
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext, suppress
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any

import numpy as np
import optuna
import sqlalchemy
from filelock import FileLock, Timeout
from optuna.exceptions import ExperimentalWarning, UpdateFinishedTrialError
from optuna.storages import RetryHeartbeatStaleTrialCallback as Retry
from optuna.trial import FrozenTrial, TrialState

from optuna_whale._samplers import storage
from optuna_whale._search.database import (
    DATABASE_ERRORS,
    GRACE_SECONDS,
    StudyPlan,
    is_server,
    make_sampler,
)

Objective = Callable[[optuna.Trial], Any]
Callback = Callable[[optuna.Study], object]

DIVERGED = "whale:diverged"
REFINEMENT = "whale:refinement"
_OWNER = "whale:worker"
MOST_RETRIES = 3
_POLL_SECONDS = 0.2
# How long a database server may be away, as for a restart, before the search gives up.
_OUTAGE_SECONDS = 120


def counts(trial: FrozenTrial) -> bool:
    """Whether the trial ran to an end of its own, and so uses up the budget."""
    if trial.state == TrialState.FAIL:
        return DIVERGED in trial.user_attrs
    return trial.state.is_finished()


@contextmanager
def quiet_optuna() -> Iterator[None]:
    """A search reports its own progress and errors."""
    before = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", ExperimentalWarning)
            yield
    finally:
        optuna.logging.set_verbosity(before)


def _through_outages(url: str | None, action: Callable[[], Any]) -> Any:
    deadline = None
    while True:
        try:
            return action()
        except DATABASE_ERRORS as error:
            failure: BaseException = error
        except UnboundLocalError as error:
            # Optuna 5.1 trips over an unset variable when the database fails as a trial ends.
            if not isinstance(error.__context__, DATABASE_ERRORS):
                raise
            failure = error.__context__
        deadline = deadline or time.monotonic() + _OUTAGE_SECONDS
        if not is_server(url) or time.monotonic() > deadline:
            raise failure
        time.sleep(1)


def _lock_folder(url: str | None) -> Path | None:
    if url is None:
        return None
    if is_server(url):
        return Path(tempfile.gettempdir(), f"optuna-whale-{getpass.getuser()}")
    return Path(f"{sqlalchemy.make_url(url).database}.locks").resolve()


def _lock(folder: Path | None, name: str, timeout: float = -1) -> AbstractContextManager[Any]:
    if folder is None:
        return nullcontext()
    folder.mkdir(parents=True, exist_ok=True)
    return FileLock(folder / f"{name}.lock", timeout=timeout)


def open_study(plan: StudyPlan) -> optuna.Study:
    """One process at a time, since the first one creates the tables."""
    with _lock(_lock_folder(plan.url), "claim"):
        return plan.open()


class Worker:
    def __init__(self, plan: StudyPlan, study: optuna.Study, objective: Objective) -> None:
        self._plan, self._study, self._objective = plan, study, objective
        self._locks, self._token = _lock_folder(plan.url), uuid.uuid4().hex
        # Locks are visible only where their folder is; a SQLite file has one such place.
        self._place = f"{socket.gethostname()}:{self._locks}" if is_server(plan.url) else ""
        self._untold: tuple[int, Any] | None = None

    def run(self, total: int, after_trial: Callback) -> None:
        """Return once `total` trials count and none is running."""
        try:
            with _lock(self._locks, self._token):
                while not _through_outages(self._plan.url, lambda: self._step(total)):
                    _through_outages(self._plan.url, lambda: after_trial(self._study))
        finally:
            self._remove_lock(self._token)

    def _remove_lock(self, name: str) -> None:
        if self._locks is not None:
            (self._locks / f"{name}.lock").unlink(missing_ok=True)

    def _step(self, total: int) -> bool:
        if self._untold is not None:
            # The database was away when this trial ended.
            number, value = self._untold
            self._study.tell(number, value, skip_if_finished=True)
            self._untold = None
        with ExitStack() as claim:
            claim.enter_context(_lock(self._locks, "claim"))
            trials = self._recovered()
            done = sum(map(counts, trials))
            running = sum(trial.state == TrialState.RUNNING for trial in trials)
            if done + running < total:
                self._reseed(len(trials))
                with suppress(UpdateFinishedTrialError):
                    self._study.optimize(
                        lambda trial: self._trial(trial, claim.close),
                        1,
                        callbacks=self._plan.callbacks or None,
                    )
                self._untold = None
                return False
        if running:
            # `optimize` does this too, but it is not called while the total is taken up.
            optuna.storages.fail_stale_trials(self._study)
            time.sleep(_POLL_SECONDS)
        return not running

    def _reseed(self, number: int) -> None:
        """Optuna's samplers would replay their first draws after a restart, and in each worker."""
        if self._plan.sampler in ("tpe", "random"):
            place = list(self._place.encode())
            seed = np.random.SeedSequence([self._plan.seed, number, *place]).generate_state(1)[0]
            self._study.sampler = make_sampler(self._plan.sampler, int(seed))

    def _trial(self, trial: optuna.Trial, release_claim: Callable[[], None]) -> Any:
        if self._locks is not None:
            storage.write_system_attr(trial, _OWNER, [self._place, self._token])
        release_claim()
        value = self._objective(trial)
        if any(math.isnan(v) for v in np.atleast_1d(value)):
            trial.set_user_attr(DIVERGED, True)
        self._untold = trial.number, value
        return value

    def _is_abandoned(self, trial: FrozenTrial) -> bool:
        place, token = trial.system_attrs.get(_OWNER, (None, None))
        if place != self._place:
            # A trial can die before it is signed, or before its first heartbeat.
            if not is_server(self._plan.url):
                return True
            age = datetime.now() - (trial.datetime_start or datetime.now())
            return place is None and age > timedelta(seconds=GRACE_SECONDS)
        if token == self._token:
            return True
        try:
            with _lock(self._locks, uuid.UUID(token).hex, timeout=0):
                pass
        except Timeout:
            return False
        self._remove_lock(token)
        return True

    def _recovered(self) -> list[FrozenTrial]:
        """The study's trials, after each interrupted one has been closed and queued again."""
        study = self._study
        trials = study.get_trials(deepcopy=False)
        if dead := [t for t in trials if t.state == TrialState.RUNNING and self._is_abandoned(t)]:
            for trial in dead:
                with suppress(UpdateFinishedTrialError):
                    study.tell(trial.number, state=TrialState.FAIL, skip_if_finished=True)
            trials = study.get_trials(deepcopy=False)
        if interrupted := [t for t in trials if t.state == TrialState.FAIL and not counts(t)]:
            retried = {number for trial in trials for number in storage.retried_numbers(trial)}
            for trial in interrupted:
                if trial.number not in retried:
                    self._queue_again(copy.deepcopy(trial))
        return trials

    def _queue_again(self, trial: FrozenTrial) -> None:
        trial.system_attrs.pop(_OWNER, None)
        trial.user_attrs = {k: v for k, v in trial.user_attrs.items() if k == REFINEMENT}
        Retry(max_retry=MOST_RETRIES)(self._study, trial)
