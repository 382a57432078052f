"""A study's completed trials as arrays, for figures and the diagnosis."""

from __future__ import annotations

import math
from collections.abc import Sequence
from itertools import compress
from typing import Any

import numpy as np
from optuna import Study
from optuna.trial import TrialState

from optuna_whale._model.observations import Observations
from optuna_whale._model.penalties import with_penalties_failed
from optuna_whale._samplers import storage
from optuna_whale._samplers.directions import signs
from optuna_whale._samplers.pod import PodSampler
from optuna_whale._samplers.space import Space
from optuna_whale._search.attributes import IDENTITY, METRIC
from optuna_whale._search.metrics import TRAINING_LOSS, metric_name

# Other samplers' trials are grouped into generations of this many.
_USUAL_POD = 8
# A penalty is at least this many times as far from the best value as any ordinary one.
_DWARFING = 10


def _penalties(losses: np.ndarray) -> np.ndarray:
    failed = with_penalties_failed(
        Observations.of_losses(np.zeros((len(losses), 1)), losses)
    ).failed
    if len(np.unique(losses[~failed])) < 2:
        return np.zeros(len(losses), bool)
    return failed & (losses - losses.min() > _DWARFING * np.ptp(losses[~failed]))


def _metric(study: Study, identity: dict[str, Any]) -> str:
    if named := storage.read_study_attr(study, METRIC) or next(
        iter(study.metric_names or ()), None
    ):
        return named
    if identity.get("search") == "weights":
        return TRAINING_LOSS
    # A study of format 1 does not say which metric its workflow chose.
    return str(identity.get("metric", "value")).replace("None", "score")


class CompletedTrials:
    """The completed, feasible trials with a finite value of the first objective, oldest first.

    Attributes:
        penalised: The trials that are left out for a value that dwarfs the others.
        metric: What the values are, where that is known.
        values: A workflow's squared errors are given as their roots, like its test score.
    """

    def __init__(self, study: Study) -> None:
        self.study, self.identity = study, study.user_attrs.get(IDENTITY, {})
        self.every_trial = study.get_trials(deepcopy=False)
        self.trials = [
            trial
            for trial in self.every_trial
            if trial.state == TrialState.COMPLETE
            and math.isfinite(trial.values[0])
            and all(value <= 0 for value in trial.constraints.values())
        ]
        self.sign = signs(study)[0]
        penalties = _penalties(self.sign * np.array([trial.values[0] for trial in self.trials]))
        self.penalised = list(compress(self.trials, penalties))
        self.trials = list(compress(self.trials, ~penalties))
        metric = _metric(study, self.identity)
        self._validated = "metric" in self.identity and metric != TRAINING_LOSS
        self._squared = self._validated and metric == "mse"
        self.metric = "rmse" if self._squared else metric
        self.numbers = np.array([trial.number for trial in self.trials], int)
        self.values = self.shown([trial.values[0] for trial in self.trials])
        self.losses = self.sign * self.values
        self.best = self.sign * np.minimum.accumulate(self.losses)
        self.improved = np.diff(self.sign * self.best, prepend=np.inf) < 0
        ranges = {name: d for trial in self.trials for name, d in trial.distributions.items()}
        self.space = Space({name: d for name, d in ranges.items() if not d.single()})
        whales = [trial.user_attrs.get("whale:index", -1) for trial in self.every_trial]
        self.pod_size = max(whales, default=-1) + 1 or _USUAL_POD
        self.generations, self.whales = np.divmod(self.numbers, self.pod_size)

    def shown(self, values: Sequence[float]) -> np.ndarray:
        return np.sqrt(values) if self._squared else np.array(values, float)

    @property
    def value_name(self) -> str:
        return f"validation {metric_name(self.metric)}" if self._validated else self.metric

    @property
    def by_whales(self) -> bool:
        return any("whale:move" in trial.user_attrs for trial in self.every_trial)

    @property
    def has_pod(self) -> bool:
        """Whether each trial is known to be the next move of one whale."""
        sampler = self.study.sampler
        mode = self.identity.get("mode", sampler.mode if isinstance(sampler, PodSampler) else None)
        return self.by_whales and mode in ("swarm", "classic")

    @property
    def positions(self) -> np.ndarray:
        rows = [self.space.encode(trial.params) for trial in self.trials]
        return np.reshape(rows, (len(rows), len(self.space.names)))

    def attribute(self, key: str, default: Any) -> np.ndarray:
        return np.array([trial.user_attrs.get(key, default) for trial in self.trials])
