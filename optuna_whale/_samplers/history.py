"""A study's trials as arrays. Each finished trial is read once.

The arrays depend on the stored trials alone, not on when they were read: exact resume rests on it.
"""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from itertools import pairwise

import numpy as np
from optuna.distributions import BaseDistribution, FloatDistribution
from optuna.trial import FrozenTrial, TrialState

from optuna_whale._model.observations import LearningCurve, Observations, State, lies_outside
from optuna_whale._samplers import storage
from optuna_whale._samplers.space import Space, trial_position

# A range that lasts fewer trials than this, on average, is taken to depend on other parameters.
_SHORTEST_LASTING_RANGE = 10
# Values are capped here so that their differences and squares stay finite.
_LARGEST = 1e150
_UNIT = FloatDistribution(0, 1)


class History:
    """Row `i` of every array belongs to trial number `i`."""

    def __init__(self, signs: Sequence[int]) -> None:
        self._signs = signs
        self._trials: list[FrozenTrial] = []
        self._unfinished: list[int] = []
        self._last_finished: FrozenTrial | None = None
        self._ranges: dict[str, BaseDistribution] = {}
        self._varying: dict[str, dict[int, BaseDistribution]] = {}
        self._constraints: list[str] = []
        self._retried: set[int] = set()
        self.space = Space({})
        #: Parameters whose range follows other parameters; each trial's own range is their [0, 1].
        self.floating: set[str] = set()
        self._allocate(0)

    def _allocate(self, rows: int) -> None:
        sizes = len(self.space.names), len(self._signs), len(self._constraints)
        self._rows = Observations.blank(rows, *sizes)
        self._informative = np.zeros(rows, bool)

    def continues_into(self, trials: list[FrozenTrial]) -> bool:
        """Whether `trials` are the ones read so far, and perhaps more."""
        if not self._trials or len(trials) < len(self._trials):
            return False
        if (known := self._last_finished) is None:
            return trials[0] == self._trials[0]
        return trials[known.number] is known or trials[known.number] == known

    def update(self, trials: list[FrozenTrial]) -> None:
        new = range(len(self._trials), len(trials))
        changed = [*(i for i in self._unfinished if trials[i] is not self._trials[i]), *new]
        self._trials = trials
        self._unfinished = [
            i for i in (*self._unfinished, *new) if not trials[i].state.is_finished()
        ]
        constraints, news = set(self._constraints), False
        for i in changed:
            trial = trials[i]
            if trial.state.is_finished():
                self._last_finished = trial
                constraints.update(trial.constraints)
            self._retried.update(
                n
                for n in storage.retried_numbers(trial)
                if n < i and trials[n].state == TrialState.FAIL
            )
            news |= self._note_ranges(trial)
        layout = (self.space, self.floating, self._constraints)
        if news:
            self._choose_space()
        self._constraints = sorted(constraints)
        self._write(changed, layout != (self.space, self.floating, self._constraints))

    def adopt(self, distributions: Mapping[str, BaseDistribution]) -> None:
        """Use these ranges until a stored trial says otherwise."""
        self.space = Space({**self.space.distributions, **distributions})
        self._write([], True)

    def _note_ranges(self, trial: FrozenTrial) -> bool:
        """Record the trial's ranges; says whether they can change the space."""
        news = False
        for name, distribution in trial.distributions.items():
            if name in self._varying:
                self._varying[name][trial.number] = distribution
                news = True
            elif name not in self._ranges:
                self._ranges[name] = distribution
                news = True
            elif distribution != self._ranges[name]:
                self._varying[name] = {
                    t.number: t.distributions[name] for t in self._trials if name in t.distributions
                }
                news = True
        return news

    def _choose_space(self) -> None:
        latest, self.floating = dict(self._ranges), set()
        for name, by_trial in self._varying.items():
            ranges = [by_trial[number] for number in sorted(by_trial)]
            switches = [i for i, (a, b) in enumerate(pairwise(ranges), 1) if a != b]
            latest[name] = ranges[-1]
            if len(switches) > 1 and switches[-1] < _SHORTEST_LASTING_RANGE * len(switches):
                self.floating.add(name)
                latest[name] = _UNIT
        latest = {name: d for name, d in latest.items() if not d.single()}
        if latest != self.space.distributions:
            self.space = Space(latest)

    def _write(self, numbers: Sequence[int], everything: bool) -> None:
        if everything or len(self._trials) > len(self._rows):
            self._allocate(2 * len(self._trials) + 128)
            numbers = range(len(self._trials))
        for number in numbers:
            if self._trials[number].params:
                self._write_row(self._trials[number])

    def position(self, trial: FrozenTrial) -> np.ndarray:
        params = trial.params
        if self.floating:
            own = trial_position(trial)
            params = params | {name: own[name] for name in self.floating if name in own}
        return self.space.encode(params)

    def _write_row(self, trial: FrozenTrial) -> None:
        rows, i = self._rows, trial.number
        rows.positions[i] = position = self.position(trial)
        if not trial.state.is_finished():
            return
        self._informative[i] = True
        rows.outside[i] = lies_outside(position)
        rows.state[i], rows.losses[i] = self._outcome(trial)
        rows.curves[i] = self._curve(trial)
        if self._constraints:
            reported = trial.constraints
            values = [reported.get(name, math.nan) for name in self._constraints]
            rows.constraints[i] = np.clip(values, -_LARGEST, _LARGEST)

    def _outcome(self, trial: FrozenTrial) -> tuple[State, list[float] | float]:
        if trial.state == TrialState.COMPLETE:
            losses = [s * v for s, v in zip(self._signs, trial.values, strict=True)]
            if math.inf not in losses:
                return State.COMPLETE, [min(max(loss, -_LARGEST), _LARGEST) for loss in losses]
        last = trial.intermediate_values.get(trial.last_step, math.nan)  # type: ignore[arg-type]
        if trial.state == TrialState.PRUNED and not math.isnan(last):
            return State.PRUNED, math.nan
        return State.FAILED, math.nan

    def _curve(self, trial: FrozenTrial) -> LearningCurve | None:
        if not trial.intermediate_values:
            return None
        steps, values = np.array(sorted(trial.intermediate_values.items()), float).T
        return LearningCurve(steps, self._signs[0] * values)

    def finished(self) -> tuple[Observations, np.ndarray]:
        """The finished trials that have parameters, and their numbers."""
        if self._retried:
            # An interrupted trial that is run again says nothing of its position.
            self._informative[list(self._retried)] = False
        (numbers,) = self._informative.nonzero()
        unbroken = not len(numbers) or numbers[-1] == len(numbers) - 1
        return self._rows[slice(len(numbers)) if unbroken else numbers], numbers

    def running(self, besides: int) -> np.ndarray:
        numbers = [i for i in self._unfinished if i != besides and self._trials[i].params]
        return self._rows.positions[numbers]

    def latest_params(self) -> dict[str, object]:
        return next((t.params for t in reversed(self._trials) if t.params), {})
