"""Keeps a convergence figure up to date in optuna-dashboard."""

from __future__ import annotations

import math
import time
from collections.abc import Callable
from importlib.util import find_spec

from optuna import Study
from optuna.trial import FrozenTrial

from optuna_whale._checks import require_number
from optuna_whale._lazy import import_from_extra
from optuna_whale._samplers.directions import signs
from optuna_whale.visualization._study_figures import plot_convergence

# Redrawing may take at most this share of a study's time.
_TIME_SHARE = 0.02


class DashboardCallback:
    """Pass it to ``study.optimize(callbacks=[...])``, under any sampler.

    It redraws after each new best trial, and otherwise as often as costs the study little.
    ``update`` redraws at once, as after the last trial.

    Args:
        seconds: The least time between two redraws that show no new best.
    """

    def __init__(self, seconds: float = 2.0) -> None:
        require_number("seconds", seconds, 0)
        self._save = import_from_extra("optuna_dashboard", "dashboard").save_plotly_graph_object
        self._seconds, self._due, self._best = seconds, -math.inf, math.inf

    def __call__(self, study: Study, trial: FrozenTrial) -> None:
        sign = signs(study)[0]
        completed = trial.values is not None and trial.state.name == "COMPLETE"
        loss = sign * trial.values[0] if completed else math.inf
        if loss < self._best or time.time() >= self._due:
            self._best, began = min(loss, self._best), time.time()
            self.update(study)
            pause = (time.time() - began) / _TIME_SHARE if self._seconds else 0
            self._due = time.time() + max(self._seconds, min(pause, 60))

    def update(self, study: Study) -> None:
        self._save(study, plot_convergence(study), graph_object_id="convergence")


def with_convergence_figure(search: Callable[[list[DashboardCallback]], Study]) -> Study:
    """Runs `search` with its callbacks, which draw the figure if optuna-dashboard is installed."""
    if not find_spec("optuna_dashboard"):
        return search([])
    callback = DashboardCallback()
    callback.update(study := search([callback]))
    return study
