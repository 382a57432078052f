"""A study's completed trials as arrays, for figures and the diagnosis."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from optuna import Study
from optuna.trial import TrialState

from optuna_whale._samplers.directions import signs
from optuna_whale._samplers.space import Space

# Other samplers' trials are grouped into generations of this many.
_USUAL_POD = 8


class CompletedTrials:
    """The completed, feasible trials with a finite value of the first objective, oldest first."""

    def __init__(self, study: Study) -> None:
        self.every_trial = study.get_trials(deepcopy=False)
        self.trials = [
            trial
            for trial in self.every_trial
            if trial.state == TrialState.COMPLETE
            and math.isfinite(trial.values[0])
            and all(value <= 0 for value in trial.constraints.values())
        ]
        self.sign = signs(study)[0]
        self.numbers = np.array([trial.number for trial in self.trials], int)
        self.values = np.array([trial.values[0] for trial in self.trials], float)
        self.losses = self.sign * self.values
        self.best = self.sign * np.minimum.accumulate(self.losses)
        ranges = {name: d for trial in self.trials for name, d in trial.distributions.items()}
        self.space = Space({name: d for name, d in ranges.items() if not d.single()})
        whales = [trial.user_attrs.get("whale:index", -1) for trial in self.every_trial]
        self.pod_size = max(whales, default=-1) + 1 or _USUAL_POD
        self.generations, self.whales = np.divmod(self.numbers, self.pod_size)

    @property
    def positions(self) -> np.ndarray:
        rows = [self.space.encode(trial.params) for trial in self.trials]
        return np.reshape(rows, (len(rows), len(self.space.names)))

    def attribute(self, key: str, default: Any) -> np.ndarray:
        return np.array([trial.user_attrs.get(key, default) for trial in self.trials])
