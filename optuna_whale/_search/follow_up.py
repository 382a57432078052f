"""Second looks at a study: its ranking, its good region and a grid around its best trial."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from optuna import Study
from optuna.trial import FrozenTrial, TrialState

from optuna_whale._checks import require_number
from optuna_whale._samplers.directions import signs
from optuna_whale._samplers.space import Space

# The refining grid's spacing, and a narrowed range's margin, as a share of a whole range.
_NEAR = 0.1


def ranked(study: Study, trials: Iterable[FrozenTrial] | None = None) -> list[FrozenTrial]:
    """Completed trials, best first: by the first objective, then the next, then the oldest."""
    factors = signs(study)
    trials = study.get_trials(deepcopy=False) if trials is None else trials
    done = [trial for trial in trials if trial.state == TrialState.COMPLETE]
    if not done:
        raise ValueError("No trial has completed: each one diverged or was pruned.")
    return sorted(done, key=lambda t: [s * v for s, v in zip(factors, t.values, strict=True)])


def best_distinct(trials: Sequence[FrozenTrial], count: int) -> list[FrozenTrial]:
    """Of trials that are ranked already."""
    firsts: dict[Any, FrozenTrial] = {}
    for trial in trials:
        firsts.setdefault(tuple(sorted(trial.params.items())), trial)
    return list(firsts.values())[:count]


def narrow_space(study: Study, top: float = 0.2) -> dict[str, tuple[Any, Any]]:
    """The ranges, with a margin, that hold the best `top` share of a workflow's trials.

    Pass the result as an estimator's ``space`` to search there again.
    """
    require_number("top", top, 0, 1)
    trials = ranked(study)
    good = trials[: max(math.ceil(top * len(trials)), 2)]
    space = Space({name: d for trial in good for name, d in trial.distributions.items()})
    positions = np.array([space.encode(trial.params) for trial in good])
    low = space.decode(np.nanmin(positions, axis=0) - _NEAR / 2)
    high = space.decode(np.nanmax(positions, axis=0) + _NEAR / 2)
    return {name: (low[name], high[name]) for name in space.names}


def local_grid(centre: FrozenTrial, names: Sequence[str]) -> list[dict[str, Any]]:
    """The configurations around `centre`, with each named parameter a step down, kept or up."""
    space = Space(centre.distributions)
    position, choices = space.encode(centre.params), []
    step = np.maximum(_NEAR, 1 / space.grid.levels)
    down, up = space.decode(position - step), space.decode(position + step)
    for name in names:
        choices.append(dict.fromkeys([down[name], centre.params[name], up[name]]))
    grid = [
        centre.params | dict(zip(names, row, strict=True)) for row in itertools.product(*choices)
    ]
    return [params for params in grid if params != centre.params]
