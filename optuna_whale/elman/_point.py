"""A point forecast over runs of steps, and its guard against a break in the series."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from optuna_whale.elman._pipeline import Design
from optuna_whale.elman._timeline import Timeline

# A simple forecast takes over once the model's squared error has been so many times its own over
# a cycle, or over a quarter of one. Lower factors follow a break sooner, and misfire more often.
_WORSE_OVER_A_CYCLE, _WORSE_OVER_A_QUARTER = 4, 40


class PointForecast(NamedTuple):
    """Runs of steps at one lead, with the networks' mean output. `fresh` marks their starts."""

    lead: int
    steps: np.ndarray
    fresh: np.ndarray
    design: Design
    outputs: np.ndarray

    @property
    def errors(self) -> np.ndarray:
        return self.design.wanted - self.outputs

    @property
    def timeline(self) -> Timeline:
        return Timeline(np.maximum.accumulate(self.fresh * np.arange(len(self.fresh))))

    def guarded(self, cycle: int) -> PointForecast:
        """Leans on a simple forecast wherever that has lately done far better, as after a break."""
        design, line, outputs = self.design, self.timeline, self.outputs
        simple = (design.simple - design.base[:, None]) / design.scale[:, None]
        misses = np.nan_to_num(design.wanted - np.vstack([outputs, simple.T])) * design.scale
        spans = (cycle, _WORSE_OVER_A_CYCLE), (max(cycle // 4, 4), _WORSE_OVER_A_QUARTER)
        for window, factor in spans:
            own, *others = (line.lagged(line.mean(m**2, window), self.lead) for m in misses)
            weight = (1 - factor * np.min(others, axis=0) / (own + 1e-300)).clip(0, 1)
            weight *= (own > 0) & (line.age >= self.lead + window)
            outputs = outputs + weight * (simple[line.steps, np.argmin(others, axis=0)] - outputs)
        return self._replace(outputs=outputs)
