"""What the samplers and the pruner share: a study's history, kept safely between calls."""

from __future__ import annotations

import os
import threading
from typing import Any, TypeVar
from weakref import WeakSet

from optuna import Study
from optuna.trial import FrozenTrial

from optuna_whale._samplers import storage
from optuna_whale._samplers.directions import signs
from optuna_whale._samplers.history import History

T = TypeVar("T")
TrialKey = tuple[str, int, Any]
# What is kept for a running trial cannot always be dropped when it ends; this bounds the rest.
_MOST_RUNNING = 1024
_READERS: WeakSet[StudyReader] = WeakSet()


def trial_key(study: Study, trial: FrozenTrial) -> TrialKey:
    return study.study_name, trial.number, trial.datetime_start


def remember(by_trial: dict[TrialKey, T], key: TrialKey, value: T) -> None:
    by_trial[key] = value
    if len(by_trial) > _MOST_RUNNING:
        del by_trial[next(iter(by_trial))]


def _forget_after_fork() -> None:
    """A thread that was reading is not copied, and would never release its lock."""
    for reader in list(_READERS):
        reader._forget()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_after_fork)


class StudyReader:
    """Whatever `_forget` sets is a cache, and stays out of pickles."""

    def _forget(self) -> None:
        self._lock = threading.RLock()
        self._history: History | None = None
        self._read_for: TrialKey | None = None
        _READERS.add(self)

    def __getstate__(self) -> dict[str, Any]:
        blank = object.__new__(type(self))
        blank._forget()
        return {name: value for name, value in vars(self).items() if name not in vars(blank)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._forget()

    def _read(self, study: Study, trial: FrozenTrial) -> History:
        trials = storage.all_trials(study)
        known = self._history
        if known is None or known.signs != signs(study) or not known.continues_into(trials, trial):
            self._history = History(signs(study))
        assert self._history is not None
        self._history.update(trials)
        self._read_for = trial_key(study, trial)
        return self._history
