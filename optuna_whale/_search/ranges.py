"""A workflow's search space, and the user's changes to it."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from numbers import Real
from typing import TYPE_CHECKING, Any

from optuna_whale._checks import require, require_choice

if TYPE_CHECKING:
    from optuna.trial import BaseTrial


@dataclass(frozen=True)
class Range:
    """Integer if `low` is. Overrides must stay from `least` to `most`."""

    low: float
    high: float
    log: bool = False
    least: float = 1
    most: float = math.inf

    def suggest(self, trial: BaseTrial, name: str) -> Any:
        if isinstance(self.low, int):
            return trial.suggest_int(name, self.low, int(self.high), log=self.log)
        return trial.suggest_float(name, self.low, self.high, log=self.log and self.low > 0)


def overridden(space: Mapping[str, Range], changes: Mapping[str, Any] | None) -> dict[str, Range]:
    """`changes` gives a parameter a fixed value or a (low, high) pair."""
    result = dict(space)
    for name, change in (changes or {}).items():
        require_choice("A name in space", name, space)
        old = space[name]
        kind = type(old.low)
        ends = tuple(change) if isinstance(change, tuple | list) else (change, change)
        valid = len(ends) == 2 and all(
            isinstance(end, Real) and math.isfinite(end) and kind(end) == end for end in ends
        )
        require(
            valid and old.least <= ends[0] <= ends[1] <= old.most,
            name,
            change,
            f"{'an integer' if kind is int else 'a number'}, or a low and a high one, "
            f"in [{old.least:g}, {old.most:g}]",
        )
        result[name] = replace(old, low=kind(ends[0]), high=kind(ends[1]))
    return result
