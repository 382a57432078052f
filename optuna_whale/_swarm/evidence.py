"""What finished evaluations say, and how they rank."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

# Rounding may put a value at the end of its range this far outside [0, 1].
_EDGE = 1e-9
# The share of the plain sum in a Chebyshev blend; it only breaks ties between weak optima.
_AUGMENTATION = 0.05


@dataclass(frozen=True)
class Evidence:
    """One row per finished evaluation, oldest first.

    Attributes:
        positions: NaN where a parameter was not used; outside [0, 1] where its range has moved.
        losses: One column per objective, to be minimised; NaN without a final value.
        constraints: One column per constraint, met at or below 0; NaN where not reported.
        setbacks: NaN with a final value. Otherwise it orders the evaluations that were stopped
            early, most promising first, and is infinite for those that failed.
        outside: Whether the position lies beyond today's ranges.
    """

    positions: np.ndarray
    losses: np.ndarray
    constraints: np.ndarray
    setbacks: np.ndarray
    outside: np.ndarray

    @classmethod
    def of_losses(cls, positions: np.ndarray, losses: np.ndarray) -> Evidence:
        failed = ~np.isfinite(losses)
        return cls(
            positions,
            np.where(failed, np.nan, losses)[:, None],
            np.empty((len(losses), 0)),
            np.where(failed, np.inf, np.nan),
            np.zeros(len(losses), bool),
        )

    def __len__(self) -> int:
        return len(self.positions)

    def __getitem__(self, rows: np.ndarray | slice) -> Evidence:
        return Evidence(
            self.positions[rows],
            self.losses[rows],
            self.constraints[rows],
            self.setbacks[rows],
            self.outside[rows],
        )

    @cached_property
    def complete(self) -> np.ndarray:
        return np.isnan(self.setbacks)

    @cached_property
    def eligible(self) -> np.ndarray:
        """Who may lead: complete, feasible and inside the ranges."""
        eligible = self.complete & ~self.outside
        return eligible & ~(self.constraints > 0).any(axis=1) if self.constraints.size else eligible

    def standing(self, rng: np.random.Generator) -> np.ndarray:
        """A finite score per row, lower for better. `rng` weighs several objectives.

        Eligible rows come first, then infeasible, out-of-range, stopped and failed ones.
        """
        loss = self.losses[:, 0] if self.losses.shape[1] == 1 else self._blend(rng)
        if self.eligible.all():
            return loss
        violation = np.nansum(np.maximum(self.constraints, 0), axis=1)
        setbacks = np.where(self.complete, -np.inf, self.setbacks)
        order = np.lexsort((loss, violation, self.outside, setbacks))
        ranks = np.empty(len(order))
        ranks[order] = np.arange(len(order))
        return ranks

    def _blend(self, rng: np.random.Generator) -> np.ndarray:
        known = self.losses[self.eligible if self.eligible.any() else self.complete]
        if not len(known):
            return self.losses[:, 0]
        ideal = known.min(axis=0)
        # The trials that are best in one objective mark the far ends of the front.
        spread = known[known.argmin(axis=0)].max(axis=0) - ideal
        scaled = (self.losses - ideal) / np.where(spread > 0, spread, 1)
        weighted = scaled * rng.dirichlet(np.ones(len(ideal)))
        return weighted.max(axis=1) + _AUGMENTATION * scaled.mean(axis=1)


def lies_outside(positions: np.ndarray) -> np.ndarray:
    return (np.abs(positions - 0.5) > 0.5 + _EDGE).any(axis=-1)
