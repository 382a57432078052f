"""Every use of Optuna's private interface. Its own samplers reach the storage the same way."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from optuna import Study, Trial
from optuna.samplers._base import _process_constraints_after_trial
from optuna.trial import FrozenTrial, TrialState

_PLAN = "whale:plan"


def all_trials(study: Study) -> list[FrozenTrial]:
    """Every trial by number, even under HyperbandPruner, whose `get_trials` shows one bracket."""
    return study._storage.get_all_trials(study._study_id, deepcopy=False)


def write_user_attrs(study: Study, trial: FrozenTrial, attrs: dict[str, Any]) -> None:
    for key, value in attrs.items():
        study._storage.set_trial_user_attr(trial._trial_id, key, value)


def is_same_trial(a: FrozenTrial, b: FrozenTrial) -> bool:
    """Numbers repeat once rows have been deleted."""
    return a._trial_id == b._trial_id


def write_plan(study: Study, trial: FrozenTrial, position: dict[str, float]) -> None:
    study._storage.set_trial_system_attr(trial._trial_id, _PLAN, [trial.number, position])


def read_plan(trial: FrozenTrial) -> dict[str, float]:
    """A retry inherits the attribute, but not the plan."""
    number, position = trial.system_attrs.get(_PLAN, (None, {}))
    return position if number == trial.number else {}


def write_constraints(
    study: Study, trial: FrozenTrial, state: TrialState, function: Callable[..., Sequence[float]]
) -> None:
    _process_constraints_after_trial(function, study, trial, state)


def enqueued_params(trial: FrozenTrial) -> dict[str, Any]:
    return trial.system_attrs.get("fixed_params", {})


def write_system_attr(trial: Trial, key: str, value: Any) -> None:
    trial.storage.set_trial_system_attr(trial._trial_id, key, value)


def retried_numbers(trial: FrozenTrial) -> list[int]:
    """The interrupted trials that this one runs again."""
    return trial.system_attrs.get("retry_history", [])


def database_engine(study: Study) -> Any:
    """The SQLAlchemy engine of a study in a database, or else None."""
    return getattr(getattr(study._storage, "_backend", None), "engine", None)


def was_stopped(study: Study) -> bool:
    """Whether `study.stop()` was called in the latest `optimize`, which resets the flag."""
    return study._stop_flag


def read_study_attr(study: Study, key: str) -> Any:
    return study._storage.get_study_system_attrs(study._study_id).get(key)


def write_study_attr(study: Study, key: str, value: Any) -> None:
    study._storage.set_study_system_attr(study._study_id, key, value)
