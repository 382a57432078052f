"""A point forecast over runs of steps, and its guard against a break in the series."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from optuna_whale.elman._pipeline import Design
from optuna_whale.elman._timeline import Timeline

# A simple forecast takes over once the model's squared error has been so many times its own over
# a cycle, or over a quarter of one. Lower factors follow a break sooner, and misfire more often.
_WORSE_OVER_A_CYCLE, _WORSE_OVER_A_QUARTER = 4, 40
# A simple forecast can be exact by chance, as over a closed weekend. So errors under this share of
# the usual one show no break, and a forecast moves by at most so many of its recent errors.
_HARMLESS, _FARTHEST = 0.5, 3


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
        whole, quarter = (
            np.array([line.lagged(line.mean(each**2, window), self.lead) for each in misses])
            for window in (cycle, max(cycle // 4, 4))
        )
        # The last value is exact while a shop is shut, which says nothing of the morning.
        quarter[1:] = np.where(whole[1:] > whole[0], np.inf, quarter[1:])
        for squares, factor in ((whole, _WORSE_OVER_A_CYCLE), (quarter, _WORSE_OVER_A_QUARTER)):
            own, others = squares[0], squares[1:]
            excess = own - (_HARMLESS * design.scale) ** 2 - factor * others.min(axis=0)
            weight = excess.clip(0) / (own + 1e-300)
            weight *= line.age >= self.lead + cycle
            way = simple[line.steps, others.argmin(axis=0)] - outputs
            reach = _FARTHEST * np.sqrt(own.clip(0)) / design.scale
            outputs = outputs + weight * way.clip(-reach, reach)
        return self._replace(outputs=outputs)
