"""A study's trials as arrays. Each finished trial is read once.

The arrays depend on the stored trials alone, not on when they were read: exact resume rests on it.
"""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence

import numpy as np
from optuna.distributions import BaseDistribution
from optuna.trial import FrozenTrial, TrialState

from optuna_whale._model.candidates import DependentGrid
from optuna_whale._model.curves import LearningCurve
from optuna_whale._model.observations import Observations, State, lies_outside
from optuna_whale._samplers import storage
from optuna_whale._samplers.ranges import Ranges
from optuna_whale._samplers.space import Space, trial_position

# Values are capped here so that their sums and differences stay finite.
_LARGEST = 1e305


class History:
    """Row `i` of every array belongs to the study's `i`th trial, whatever its number."""

    def __init__(self, signs: Sequence[int]) -> None:
        self.signs = signs
        self._trials: list[FrozenTrial] = []
        self._unfinished: list[int] = []
        self._last_finished: int | None = None
        self._ranges = Ranges()
        self._constraints: list[str] = []
        self._retried: set[int] = set()
        #: How many intermediate values the finished trials have.
        self.reports = 0
        self.space = self._ranges.space
        self._allocate(0)

    @property
    def floating(self) -> set[str]:
        return self._ranges.floating

    def _allocate(self, rows: int) -> None:
        sizes = len(self.space.names), len(self.signs), len(self._constraints)
        self._rows = Observations.blank(rows, *sizes)
        self._informative = np.zeros(rows, bool)

    def continues_into(self, trials: list[FrozenTrial], current: FrozenTrial) -> bool:
        """Whether `trials` are the ones read so far, and perhaps more."""
        # Once rows have been deleted, a new trial can take the place of an old one of its number.
        recent = [*(self._trials[i] for i in self._unfinished), *trials[len(self._trials) :]]
        if not any(storage.is_same_trial(trial, current) for trial in recent):
            return False
        if not self._trials or len(trials) < len(self._trials):
            return False
        last = len(self._trials) - 1
        known = self._last_finished or 0
        same = trials[known] is self._trials[known] or trials[known] == self._trials[known]
        return same and storage.is_same_trial(trials[last], self._trials[last])

    def update(self, trials: list[FrozenTrial]) -> None:
        new = range(len(self._trials), len(trials))
        changed = [*(i for i in self._unfinished if trials[i] is not self._trials[i]), *new]
        self._trials = trials
        self._unfinished = [
            i for i in (*self._unfinished, *new) if not trials[i].state.is_finished()
        ]
        constraints = set(self._constraints)
        for i in changed:
            trial = trials[i]
            if trial.state.is_finished():
                self._last_finished = i
                self.reports += len(trial.intermediate_values)
                constraints.update(trial.constraints)
            if numbers := storage.retried_numbers(trial):
                failed = (j for j in range(i) if trials[j].state == TrialState.FAIL)
                self._retried.update(j for j in failed if trials[j].number in numbers)
        layout = (self.space, self.floating, self._constraints)
        self._ranges.update(trials, changed)
        self.space, self._constraints = self._ranges.space, sorted(constraints)
        self._write(changed, layout != (self.space, self.floating, self._constraints))

    def adopt(self, distributions: Mapping[str, BaseDistribution]) -> None:
        """Use these ranges until a stored trial says otherwise."""
        self.space = Space({**self.space.distributions, **distributions})
        self._write([], True)

    def _write(self, places: Sequence[int], everything: bool) -> None:
        if everything or len(self._trials) > len(self._rows):
            self._allocate(2 * len(self._trials) + 128)
            places = range(len(self._trials))
        for place in places:
            self._write_row(place, self._trials[place])

    def position(self, trial: FrozenTrial, params: Mapping[str, object]) -> np.ndarray:
        if self.floating:
            own = trial_position(trial)
            params = {k: v for k, v in params.items() if k not in self.floating} | {
                name: own[name] for name in self.floating if name in own
            }
        return self.space.encode(params)

    def _write_row(self, i: int, trial: FrozenTrial) -> None:
        rows = self._rows
        rows.positions[i] = position = self.position(trial, trial.params)
        if not trial.state.is_finished() or not trial.params:
            return
        self._informative[i] = True
        rows.outside[i] = lies_outside(position)
        rows.state[i], rows.losses[i] = self._outcome(trial)
        rows.curves[i] = self.curve(trial)
        rows.has_curve[i] = rows.curves[i] is not None
        if self._constraints:
            reported = trial.constraints
            values = [reported.get(name, math.nan) for name in self._constraints]
            rows.constraints[i] = np.clip(values, -_LARGEST, _LARGEST)

    def _outcome(self, trial: FrozenTrial) -> tuple[State, list[float] | float]:
        if trial.state == TrialState.COMPLETE:
            losses = [s * v for s, v in zip(self.signs, trial.values, strict=True)]
            if math.inf not in losses:
                return State.COMPLETE, [min(max(loss, -_LARGEST), _LARGEST) for loss in losses]
        last = trial.intermediate_values.get(trial.last_step, math.nan)  # type: ignore[arg-type]
        if trial.state == TrialState.PRUNED and math.isfinite(last):
            return State.PRUNED, math.nan
        return State.FAILED, math.nan

    def curve(self, trial: FrozenTrial) -> LearningCurve | None:
        """None unless the trial has reported a finite value."""
        if not (reports := trial.intermediate_values.copy()):
            return None
        steps, values = (np.fromiter(each, float) for each in (reports, reports.values()))
        order = steps.argsort()
        curve = LearningCurve(steps[order], self.signs[0] * values[order])
        return curve if len(curve.steps) else None

    def finished(self) -> tuple[Observations, np.ndarray]:
        """The finished trials that have parameters, and their places."""
        if self._retried:
            # An interrupted trial that is run again says nothing of its position.
            self._informative[list(self._retried)] = False
        (places,) = self._informative.nonzero()
        unbroken = not len(places) or places[-1] == len(places) - 1
        return self._rows[slice(len(places)) if unbroken else places], places

    def running(self, besides: FrozenTrial) -> tuple[np.ndarray, list[LearningCurve | None]]:
        """Where the other running trials are or are headed, and their curves so far."""
        rows, curves = [], []
        for i in self._unfinished:
            trial, position = self._trials[i], self._rows.positions[i]
            if plan := storage.read_plan(trial):
                planned = [plan.get(name, math.nan) for name in self.space.names]
                position = np.where(np.isnan(position), planned, position)
            if (plan or trial.params) and not storage.is_same_trial(trial, besides):
                rows.append(position)
                curves.append(self.curve(trial))
        return np.reshape(rows, (len(rows), len(self.space.names))), curves

    def dependent_grids(self) -> list[DependentGrid]:
        return self._ranges.dependent_grids(self._trials, self._rows.positions)

    def enqueued_before(self, trial: FrozenTrial) -> int:
        return sum(
            t.number < trial.number and bool(storage.enqueued_params(t)) for t in self._trials
        )

    def latest_params(self) -> dict[str, object]:
        return next((t.params for t in reversed(self._trials) if t.params), {})
