"""Optuna's distributions as axes of the swarm's grid."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from optuna.distributions import (
    BaseDistribution,
    CategoricalDistribution,
    FloatDistribution,
    IntDistribution,
)
from optuna.trial import FrozenTrial

from optuna_whale._model.grid import Axis, Grid


def _axis(distribution: BaseDistribution) -> Axis:
    if isinstance(distribution, CategoricalDistribution):
        return Axis(0, len(distribution.choices) - 1, 1, categorical=True)
    assert isinstance(distribution, FloatDistribution | IntDistribution)
    return Axis(distribution.low, distribution.high, distribution.step or 0, distribution.log)


def _number(distribution: BaseDistribution, value: Any) -> float:
    try:
        return distribution.to_internal_repr(value)
    except ValueError:
        # A value from other days: a choice that is gone, or zero on what is now a log scale.
        return math.nan


class Space:
    """Named parameters as coordinates, sorted by name so that the order of calls cannot matter."""

    def __init__(self, distributions: Mapping[str, BaseDistribution]) -> None:
        self.distributions = dict(sorted(distributions.items()))
        self.names = list(self.distributions)
        self.grid = Grid([_axis(d) for d in self.distributions.values()])

    def encode(self, params: Mapping[str, Any]) -> np.ndarray:
        """The position of `params`, with NaN for the names that it lacks."""
        numbers = [
            _number(distribution, params[name]) if name in params else math.nan
            for name, distribution in self.distributions.items()
        ]
        return self.grid.encode(np.array(numbers, float))

    def decode(self, position: np.ndarray) -> dict[str, Any]:
        numbers = self.grid.decode(position).tolist()
        return {
            name: distribution.to_external_repr(number)
            for (name, distribution), number in zip(
                self.distributions.items(), numbers, strict=True
            )
        }


def trial_position(trial: FrozenTrial) -> dict[str, float]:
    """Where a trial lies on [0, 1], by parameter. It works for any sampler's trials.

    A stepped or categorical value lies at the middle of its cell.
    """
    space = Space(trial.distributions)
    return dict(zip(space.names, space.encode(trial.params).tolist(), strict=True))
