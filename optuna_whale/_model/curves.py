"""Learning curves of any spacing and length, reduced to their levels at shared checkpoints."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np

# Each checkpoint has this many times the reports of the one before. Less stops trials sooner, and
# costs more models.
_GROWTH, _MOST_CHECKPOINTS = 1.4, 14
# Instances are judged against their losses in so many of the first complete curves.
_REFERENCE_CURVES = 8
_LARGEST = 1e150
#: The ways in which an objective turns its curve into its value.
_SUMMARIES = ("latest", "lowest", "mean")


class LearningCurve:
    """The intermediate losses of one evaluation, by rising step.

    Attributes:
        reported: Every step.
        steps: Those whose loss is finite, which `losses` holds.
    """

    def __init__(self, steps: np.ndarray, losses: np.ndarray) -> None:
        self._finite = np.isfinite(losses)
        self.reported, self.steps = steps, steps[self._finite]
        self.losses = np.minimum(np.maximum(losses[self._finite], -_LARGEST), _LARGEST)

    @cached_property
    def summaries(self) -> tuple[float, float, float]:
        return self.losses[-1], self.losses.min(), self.losses.mean()

    @cached_property
    def layout(self) -> bytes:
        return self.reported.tobytes()

    @cached_property
    def longest_lapse(self) -> int:
        """The most reports in a row that were not finite."""
        return int(np.diff(np.flatnonzero(np.r_[True, self._finite, True])).max()) - 1


@dataclass(frozen=True, eq=False)
class Checkpoints:
    """Where curves are compared.

    Attributes:
        counts: How many reports a whole curve has at each checkpoint.
        steps: The checkpoints' steps. For instances they are the counts.
        summary: What an objective returns of its curve, one of `_SUMMARIES`.
        instances: If steps are instances that come in any order, each one's usual loss.
        layout: The steps that every complete curve has, if they share them.
    """

    counts: np.ndarray
    steps: np.ndarray
    summary: str
    instances: LearningCurve | None = None
    layout: bytes | None = None

    def suits(self, curve: LearningCurve) -> bool:
        """A curve that skips some of the shared steps shows them to be instances."""
        return self.layout is None or self.layout.startswith(curve.layout)

    def reached(self, curve: LearningCurve) -> int:
        """The last checkpoint that a curve has come to, or else the first."""
        progress = curve.steps[-1] if self.instances is None else len(curve.steps)
        return max(int(self.steps.searchsorted(progress, "right")) - 1, 0)

    def levels(self, curve: LearningCurve) -> np.ndarray:
        """What the objective would return at each checkpoint. A short curve keeps its last."""
        losses = curve.losses
        if self.instances is None:
            ends = np.maximum(curve.steps.searchsorted(self.steps, "right"), 1)
        else:
            losses = losses - np.interp(curve.steps, self.instances.steps, self.instances.losses)
            ends = np.minimum(self.counts, len(losses))
        if self.summary == "lowest":
            return np.minimum.accumulate(losses)[ends - 1]
        if self.summary == "mean":
            return losses.cumsum()[ends - 1] / ends
        # The reports since the checkpoint before are averaged, since each may be noisy.
        begins = np.minimum(np.concatenate([[0], ends[:-1]]), ends - 1)
        edges = np.column_stack([begins, ends]).ravel()
        return np.add.reduceat(np.append(losses, 0), edges)[::2] / (ends - begins)


def choose_checkpoints(
    complete: Sequence[LearningCurve], finals: np.ndarray, partial: Sequence[LearningCurve]
) -> Checkpoints:
    """From the curves that were completed, with their final losses, and those that were not."""
    # Two curves must reach each checkpoint, or it has no scale.
    model = sorted(complete or partial, key=lambda curve: curve.steps[-1])[-2:][0]
    alike = {curve.layout for curve in complete} == {model.layout}
    found = _checkpoints(model.layout, alike, _summary(complete, finals), ())
    if all(map(found.suits, partial)):
        return found
    return _checkpoints(model.layout, alike, "mean", tuple(complete[:_REFERENCE_CURVES]))


def _summary(curves: Sequence[LearningCurve], finals: np.ndarray) -> str:
    """The one that follows the final losses best, which may have other units than the reports."""
    if len(curves) < 2:
        return _SUMMARIES[0]
    table = np.column_stack([[curve.summaries for curve in curves], finals])
    ranks = table.argsort(axis=0, kind="stable").argsort(axis=0)
    disorder, gaps = (np.abs(each[:, :-1] - each[:, -1:]).max(axis=0) for each in (ranks, table))
    return _SUMMARIES[np.lexsort([gaps, disorder])[0]]


@lru_cache(maxsize=16)
def _checkpoints(
    layout: bytes, alike: bool, summary: str, references: tuple[LearningCurve, ...]
) -> Checkpoints:
    steps = np.frombuffer(layout)
    stages = min(int(np.log(len(steps)) / np.log(_GROWTH)) + 2, _MOST_CHECKPOINTS)
    counts = np.unique(np.geomspace(1, len(steps), stages).round().astype(int))
    if not references:
        return Checkpoints(counts, steps[counts - 1], summary, layout=layout if alike else None)
    table = np.array([np.interp(steps, curve.steps, curve.losses) for curve in references])
    # The median of each curve is taken out, so that only the instances' own differences are left.
    usual = np.median(table - np.median(table, axis=1, keepdims=True), axis=0)
    return Checkpoints(counts, counts, summary, LearningCurve(steps, usual))
