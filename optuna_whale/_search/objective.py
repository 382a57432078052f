"""What the runner needs to know of a workflow."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Protocol, runtime_checkable

from optuna import Trial
from optuna.pruners import BasePruner
from optuna.trial import FrozenTrial

from optuna_whale._search.ranges import Range

Objective = Callable[[Trial], Any]


class TrialSettings(Protocol):
    @property
    def recipe(self) -> str: ...

    @property
    def seed(self) -> int: ...


@runtime_checkable
class WorkflowObjective(Protocol):
    """An Optuna objective that also says how its study is to be set up."""

    @property
    def settings(self) -> TrialSettings: ...

    @property
    def space(self) -> Mapping[str, Range]: ...

    @property
    def directions(self) -> Sequence[str]: ...

    @property
    def metric_name(self) -> str: ...

    @property
    def pruner(self) -> BasePruner: ...

    @property
    def identity(self) -> Mapping[str, Any]:
        """What the trials' values depend on. A study is resumed only if it is the same."""

    def __call__(self, trial: Trial) -> Any: ...

    def can_refit(self, trial: FrozenTrial) -> bool:
        """Whether this objective ran the trial. A user may have added others to the study."""


def require_directions(trial: Trial, objective: WorkflowObjective) -> None:
    """A study of the other direction would search for the worst model."""
    # A FixedTrial has no study.
    study = getattr(trial, "study", None)
    given = objective.directions if study is None else [d.name.lower() for d in study.directions]
    if list(given) != list(objective.directions):
        raise ValueError(
            f"{type(objective).__name__} needs a study with directions={list(objective.directions)}"
            f", got {given}."
        )
