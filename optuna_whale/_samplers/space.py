"""Optuna's distributions as axes of the swarm's grid."""

from __future__ import annotations

import copy
import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from optuna.distributions import (
    BaseDistribution,
    CategoricalDistribution,
    FloatDistribution,
    IntDistribution,
)
from optuna.trial import FrozenTrial

from optuna_whale._model.grid import Axis, Grid, clipped

# A continuous value keeps this share of its range from each end, where a user's code often fails.
_MARGIN = 1e-6


def _choices(distribution: CategoricalDistribution) -> Sequence[Any]:
    choices = distribution.choices
    try:
        return choices if len(set(choices)) == len(choices) else list(dict.fromkeys(choices))
    except TypeError:
        # Optuna only warns of choices such as lists.
        return [choice for i, choice in enumerate(choices) if choices.index(choice) == i]


def axis_of(distribution: BaseDistribution) -> Axis:
    if isinstance(distribution, CategoricalDistribution):
        return Axis(0, len(_choices(distribution)) - 1, 1, categorical=True)
    assert isinstance(distribution, FloatDistribution | IntDistribution)
    return Axis(distribution.low, distribution.high, distribution.step or 0, distribution.log)


def _without_equals(distribution: BaseDistribution) -> BaseDistribution:
    """Optuna stores 1.0 or True as an earlier 1, so equal choices are one."""
    if isinstance(distribution, CategoricalDistribution):
        choices = _choices(distribution)
        if choices is not distribution.choices:
            distribution = copy.copy(distribution)
            distribution.choices = tuple(choices)
    return distribution


def _number(distribution: BaseDistribution, value: Any) -> float:
    try:
        return distribution.to_internal_repr(value)
    except (TypeError, ValueError):
        # A value from other days: a choice that is gone, or zero on what is now a log scale.
        return math.nan


def _value(distribution: BaseDistribution, number: float) -> Any:
    if not isinstance(distribution, IntDistribution):
        return distribution.to_external_repr(number)
    # Optuna stores a float, and above 2^53 the one nearest to a bound may lie beyond it.
    if not distribution.low <= int(number) <= distribution.high:
        number = math.nextafter(number, distribution.low if number > distribution.low else math.inf)
    value = min(max(int(number), distribution.low), distribution.high)
    return value - (value - distribution.low) % distribution.step


class Space:
    """Named parameters as coordinates, sorted by name so that the order of calls cannot matter."""

    def __init__(self, distributions: Mapping[str, BaseDistribution]) -> None:
        self.distributions = dict(sorted(distributions.items()))
        self.names = list(self.distributions)
        self._coded = {name: _without_equals(d) for name, d in self.distributions.items()}
        self.grid = Grid([axis_of(d) for d in self._coded.values()])
        self._margin = _MARGIN * ~self.grid.stepped

    def choices(self, name: str) -> Sequence[Any]:
        distribution = self._coded[name]
        assert isinstance(distribution, CategoricalDistribution)
        return distribution.choices

    def number(self, name: str, value: Any) -> float:
        """What the grid knows a value by, or NaN."""
        return _number(self._coded[name], value)

    def encode(self, params: Mapping[str, Any]) -> np.ndarray:
        """The position of `params`, with NaN for the names that it lacks."""
        numbers = [
            _number(distribution, params[name]) if name in params else math.nan
            for name, distribution in self._coded.items()
        ]
        return self.grid.encode(np.array(numbers, float))

    def decode(self, position: np.ndarray) -> dict[str, Any]:
        numbers = self.grid.decode(clipped(position, self._margin, 1 - self._margin)).tolist()
        pairs = zip(self._coded.items(), numbers, strict=True)
        return {name: _value(distribution, number) for (name, distribution), number in pairs}


def trial_position(trial: FrozenTrial) -> dict[str, float]:
    """Where a trial lies on [0, 1], by parameter. It works for any sampler's trials.

    A stepped or categorical value lies at the middle of its cell.
    """
    space = Space(trial.distributions)
    return dict(zip(space.names, space.encode(trial.params).tolist(), strict=True))
