"""The trial to keep."""

from __future__ import annotations

import copy
from collections.abc import Sequence

from optuna import Study
from optuna.trial import FrozenTrial

from optuna_whale._checks import require
from optuna_whale._model.recommendation import best_row
from optuna_whale._samplers.directions import signs
from optuna_whale._samplers.history import History


def recommend(study: Study) -> FrozenTrial:
    """The completed trial that is most likely the best, noise allowed for.

    Under noise ``study.best_trial`` is the luckiest draw. This fits a Gaussian process to the
    trials, of any sampler, and returns the feasible one that it believes best. It is ``best_trial``
    if repeated configurations scored alike or, without any, if the model finds no noise.

    Example:
        >>> import optuna
        >>> from optuna_whale import GSWhaleSampler, recommend
        >>> study = optuna.create_study(sampler=GSWhaleSampler(seed=0))
        >>> study.optimize(lambda trial: trial.suggest_float("x", -10, 10) ** 2, n_trials=20)
        >>> recommend(study) == study.best_trial
        True

    Args:
        study: A study with one objective.

    Raises:
        ValueError: If it has several objectives, or no completed and feasible trial.
    """
    require(len(study.directions) == 1, "study", study.study_name, "one with a single objective")
    found = despite_noise(study, study.get_trials(deepcopy=False))
    return study.best_trial if found is None else copy.deepcopy(found)


def despite_noise(study: Study, trials: Sequence[FrozenTrial]) -> FrozenTrial | None:
    """The best of these trials, or None if their values can be taken at their word."""
    history = History(signs(study))
    history.update(list(trials))
    observations, places = history.finished()
    row = best_row(observations, history.space.grid)
    return None if row is None else trials[places[row]]
