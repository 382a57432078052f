"""What finished evaluations say, and how they rank."""

from __future__ import annotations

from dataclasses import dataclass, fields
from enum import IntEnum
from functools import cached_property

import numpy as np

# Rounding may put a value at the end of its range this far outside [0, 1].
_EDGE = 1e-9
# The share of the plain sum in a Chebyshev scalarisation; it only breaks ties between weak optima.
_AUGMENTATION = 0.05


class State(IntEnum):
    COMPLETE = 0
    PRUNED = 1
    FAILED = 2


@dataclass(frozen=True)
class Observations:
    """One row per finished evaluation, oldest first.

    Attributes:
        positions: NaN where a parameter was not used; outside [0, 1] where its range has moved.
        state: A `State`. A pruned evaluation without a usable learning curve counts as failed.
        losses: The values, one column per objective and to be minimised; NaN unless complete.
        constraints: One column per constraint, met at or below 0; NaN where not reported.
        curves: A `LearningCurve`, or None.
        has_curve: Whether there is one.
        forecast: If a pruned row has been given one, its median final loss and the loss one
            deviation above that; else NaN.
        outside: Whether the position lies beyond today's ranges.
    """

    positions: np.ndarray
    state: np.ndarray
    losses: np.ndarray
    constraints: np.ndarray
    curves: np.ndarray
    has_curve: np.ndarray
    forecast: np.ndarray
    outside: np.ndarray

    @classmethod
    def blank(cls, rows: int, dimensions: int, objectives: int, constraints: int) -> Observations:
        """Room for rows that are written as evaluations finish."""
        return cls(
            positions=np.empty((rows, dimensions)),
            state=np.zeros(rows, np.int8),
            losses=np.empty((rows, objectives)),
            constraints=np.empty((rows, constraints)),
            curves=np.empty(rows, object),
            has_curve=np.zeros(rows, bool),
            forecast=np.full((rows, 2), np.nan),
            outside=np.zeros(rows, bool),
        )

    @classmethod
    def of_losses(cls, positions: np.ndarray, losses: np.ndarray) -> Observations:
        """Of one objective. A loss that is not finite is a failure."""
        rows, failed = cls.blank(len(losses), positions.shape[1], 1, 0), ~np.isfinite(losses)
        rows.positions[:], rows.losses[:, 0] = positions, np.where(failed, np.nan, losses)
        rows.state[failed] = State.FAILED
        return rows

    def __len__(self) -> int:
        return len(self.positions)

    def __getitem__(self, rows: np.ndarray | slice) -> Observations:
        return Observations(*(getattr(self, name)[rows] for name in _COLUMNS))

    @cached_property
    def complete(self) -> np.ndarray:
        return self.state == State.COMPLETE.value

    @cached_property
    def pruned(self) -> np.ndarray:
        return self.state == State.PRUNED.value

    @cached_property
    def failed(self) -> np.ndarray:
        return self.state == State.FAILED.value

    @cached_property
    def eligible(self) -> np.ndarray:
        """Who may lead: the rows that are complete, feasible and inside the ranges."""
        eligible = self.complete & ~self.outside
        return eligible & ~(self.constraints > 0).any(axis=1) if self.constraints.size else eligible

    def rank_scores(self, rng: np.random.Generator) -> np.ndarray:
        """A finite score per row, lower for better. `rng` weighs several objectives.

        Eligible rows come first, then infeasible, out-of-range, pruned and failed ones.
        """
        loss = self.scalarised(rng)
        if self.eligible.all():
            return loss
        violation = np.nansum(np.maximum(self.constraints, 0), axis=1)
        loss = np.where(self.pruned, self.forecast[:, 0], loss)
        order = np.lexsort((loss, violation, self.outside, self.state))
        ranks = np.empty(len(order))
        ranks[order] = np.arange(len(order))
        return ranks

    def scalarised(self, rng: np.random.Generator) -> np.ndarray:
        """One loss per row: several objectives are blended with random weights."""
        if self.losses.shape[1] == 1:
            return self.losses[:, 0]
        known = self.losses[self.eligible if self.eligible.any() else self.complete]
        if not len(known):
            return self.losses[:, 0]
        ideal = known.min(axis=0)
        # The trials that are best in one objective mark the far ends of the front.
        spread = known[known.argmin(axis=0)].max(axis=0) - ideal
        scaled = (self.losses - ideal) / np.where(spread > 0, spread, 1)
        weighted = scaled * rng.dirichlet(np.ones(len(ideal)))
        return weighted.max(axis=1) + _AUGMENTATION * scaled.mean(axis=1)


_COLUMNS = [field.name for field in fields(Observations)]


def lies_outside(positions: np.ndarray) -> np.ndarray:
    return (np.abs(positions - 0.5) > 0.5 + _EDGE).any(axis=-1)
