"""One worker's loop: recover interrupted trials, claim the next one, run it.

Only trials that a worker has signed are recovered or waited for; any others are the user's own.
File locks tell which of this machine's workers are dead, and Optuna's heartbeat tells of the rest.
"""

from __future__ import annotations

import copy
import math
import time
import uuid
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from datetime import timedelta
from typing import Any

import numpy as np
import optuna
from optuna.exceptions import ExperimentalWarning, UpdateFinishedTrialError
from optuna.storages import RetryHeartbeatStaleTrialCallback as Retry
from optuna.trial import FrozenTrial, TrialState

from optuna_whale._samplers import storage
from optuna_whale._search.database import through_outages
from optuna_whale._search.locks import Locks
from optuna_whale._search.objective import Objective
from optuna_whale._search.plan import StudyPlan, make_sampler

Callback = Callable[[optuna.Study], object]

DIVERGED = "whale:diverged"
REFINEMENT = "whale:refinement"
_OWNER = "whale:worker"
_STOPPED = "whale:stopped"
MOST_RETRIES = 3
_POLL_SECONDS = 0.2
# A trial is created within this long of its claim, even when the database is locked for a while.
_CLAIM_TIME = timedelta(seconds=35)


def uses_budget(trial: FrozenTrial) -> bool:
    """Whether the trial ran to an end of its own."""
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


def open_study(plan: StudyPlan) -> optuna.Study:
    """One process at a time, since the first one creates the tables."""
    with Locks(plan.url, plan.name).claim():
        study = plan.open()
        if plan.first_trial is not None and not study.get_trials(deepcopy=False):
            study.enqueue_trial(dict(plan.first_trial))
        return study


class Worker:
    """Workers with the same `team` stop together when one of them is told to `study.stop()`."""

    def __init__(
        self, plan: StudyPlan, study: optuna.Study, objective: Objective, team: str | None = None
    ) -> None:
        self._plan, self._study, self._objective, self._team = plan, study, objective, team
        self._locks, self._token = Locks(plan.url, plan.name), uuid.uuid4().hex
        self._untold: tuple[int, Any] | None = None
        self.stopped = False

    def run(self, total: int, after_trial: Callback) -> None:
        """Return once `total` trials use the budget and none is running, or when stopped."""
        with self._locks.alive(self._token):
            while not through_outages(self._plan.url, lambda: self._step(total)):
                through_outages(self._plan.url, lambda: after_trial(self._study))

    def _step(self, total: int) -> bool:
        if self._untold is not None:
            # The database was away when this trial ended.
            number, value = self._untold
            self._study.tell(number, value, skip_if_finished=True)
            self._untold = None
        with ExitStack() as claim:
            claim.enter_context(self._locks.claim())
            trials = self._recovered()
            if self._heeds_stop():
                return True
            done = sum(map(uses_budget, trials))
            running = sum(t.state == TrialState.RUNNING and _is_signed(t) for t in trials)
            if done + running < total:
                self._reseed(len(trials))
                self._locks.note_unsigned()
                self._run_trial(claim.close)
                return False
        if running:
            # `optimize` does this too, but it is not called while the total is taken up.
            optuna.storages.fail_stale_trials(self._study)
            time.sleep(_POLL_SECONDS)
        return not running

    def _heeds_stop(self) -> bool:
        if self._team is not None and self.stopped:
            storage.write_study_attr(self._study, _STOPPED, self._team)
        elif self._team is not None:
            self.stopped = storage.read_study_attr(self._study, _STOPPED) == self._team
        return self.stopped

    def _reseed(self, number: int) -> None:
        """Optuna's samplers would replay their first draws after a restart, and in each worker."""
        if self._plan.sampler in ("tpe", "random"):
            place = list(self._locks.place.encode())
            seed = np.random.SeedSequence([self._plan.seed, number, *place]).generate_state(1)[0]
            self._study.sampler = make_sampler(self._plan.sampler, int(seed))

    def _run_trial(self, release_claim: Callable[[], None]) -> None:
        def signed_objective(trial: optuna.Trial) -> Any:
            storage.write_system_attr(trial, _OWNER, [self._locks.place, self._token])
            self._locks.clear_unsigned()
            release_claim()
            value = self._objective(trial)
            if any(math.isnan(v) for v in np.atleast_1d(value)):
                trial.set_user_attr(DIVERGED, True)
            self._untold = trial.number, value
            return value

        try:
            self._study.optimize(signed_objective, 1, callbacks=self._plan.callbacks or None)
        except UpdateFinishedTrialError:
            pass
        except (ValueError, AssertionError) as error:
            # Another worker has given this trial up. Optuna says so, and may then trip over that.
            if "Cannot tell a FAIL trial" not in f"{error} {error.__context__}":
                raise
        finally:
            self.stopped |= storage.was_stopped(self._study)
        self._untold = None

    def _is_dead(self, trial: FrozenTrial) -> bool:
        token = trial.system_attrs[_OWNER][1]
        return token == self._token or self._locks.is_dead(token)

    def _never_signed(self, running: list[FrozenTrial]) -> list[FrozenTrial]:
        """The trial, if any, that a worker created just before it died."""
        if (since := self._locks.unsigned_since()) is None:
            return []
        return [
            trial
            for trial in running
            if not _is_signed(trial)
            and (not trial.params or storage.retried_numbers(trial))
            and since <= (trial.datetime_start or since) <= since + _CLAIM_TIME
        ][:1]

    def _recovered(self) -> list[FrozenTrial]:
        """The study's trials, after each interrupted one has been closed and queued again."""
        study = self._study
        trials = study.get_trials(deepcopy=False)
        running = [trial for trial in trials if trial.state == TrialState.RUNNING]
        dead = [trial for trial in running if _is_signed(trial) and self._is_dead(trial)]
        if dead := dead + self._never_signed(running):
            for trial in dead:
                with suppress(UpdateFinishedTrialError):
                    study.tell(trial.number, state=TrialState.FAIL, skip_if_finished=True)
            trials = study.get_trials(deepcopy=False)
        self._locks.clear_unsigned()
        if interrupted := list(filter(_was_interrupted, trials)):
            retried = {number for trial in trials for number in storage.retried_numbers(trial)}
            for trial in interrupted:
                if trial.number not in retried:
                    self._queue_again(copy.deepcopy(trial))
        return trials

    def _queue_again(self, trial: FrozenTrial) -> None:
        trial.system_attrs.pop(_OWNER, None)
        trial.user_attrs = {k: v for k, v in trial.user_attrs.items() if k == REFINEMENT}
        Retry(max_retry=MOST_RETRIES)(self._study, trial)


def _is_signed(trial: FrozenTrial) -> bool:
    return _OWNER in trial.system_attrs


def _was_interrupted(trial: FrozenTrial) -> bool:
    """A trial that we queued is ours even if it was cut off before it was signed."""
    if trial.state != TrialState.FAIL or uses_budget(trial):
        return False
    return bool(
        _is_signed(trial) or storage.retried_numbers(trial) or REFINEMENT in trial.user_attrs
    )
