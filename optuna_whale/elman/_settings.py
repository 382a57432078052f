"""The Elman workflow's search space, options and recipes."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from optuna_whale._checks import require, require_number
from optuna_whale._data.settings import SeriesSettings
from optuna_whale._options import check_options, fill_unset, numbers, option
from optuna_whale._search.ranges import Range, overridden
from optuna_whale._search.settings import RECIPES, SearchSettings

MOST_WEIGHTS = 200_000
# In a weights study each weight is a parameter, and a row in the database for every trial.
MOST_SEARCHED_WEIGHTS = 2_000
USUAL_QUANTILES = (0.1, 0.5, 0.9)
# From this many training rows on, larger networks pay.
_MANY_ROWS = 3000

_SPACE = {
    "hidden": Range(3, 16, log=True, most=400),
    "lags": Range(1, 8, log=True, most=400),
    "bound": Range(0.1, 0.7, log=True, least=1e-6),
    "decay": Range(0.3, 30.0, log=True, least=0),
}
_TRAINING = {
    "default": {"context": "learned", "optimizer": "auto", "whales": 10, "generations": 10},
    "published": {"context": "fixed", "optimizer": "adam", "whales": 30, "generations": 200},
}
SEARCH = {
    ("default", "structure"): {"n_trials": 32, "population_size": 8, "sampler": "gswhale"},
    ("default", "weights"): {"n_trials": 200, "population_size": 8, "sampler": "gswhale"},
    ("published", "structure"): {"n_trials": 8, "population_size": 8, "sampler": "gswhale:classic"},
    ("published", "weights"): {
        "n_trials": 6000,
        "population_size": 30,
        "sampler": "gswhale:classic",
    },
}


@dataclass(frozen=True, kw_only=True)
class ElmanSettings:
    """What a trial's value depends on. A field left at None is chosen by the recipe."""

    recipe: str = option("default", "'published' is the method as published", choices=RECIPES)
    seed: int = option(0, "seeds the sampler and the training", least=0)
    space: Mapping[str, Any] | None = option(None, "fixes a parameter or changes its range")
    metric: str = option("mse", "what training minimises", choices=("mse", "mae", "mape"))
    validation_size: float = option(0.2, "the last share of non-test rows, which scores trials")
    context: str | None = option(
        None, "how the hidden state feeds back", choices=("learned", "fixed", "none")
    )
    optimizer: str | None = option(
        None, "auto is Levenberg-Marquardt for small problems", choices=("auto", "lm", "adam")
    )
    whales: int | None = option(None, "whales in the swarm inside each trial", least=2)
    generations: int | None = option(None, "generations of that swarm", least=1)
    active_share: float = option(1.0, "the share of that swarm evaluated in each generation")
    polish_rounds: int = option(0, "rounds of fine-tuning inside that swarm's fitness", least=0)
    outlier_limit: float = option(
        5.0, "clip inputs and training errors at this many training deviations"
    )

    def __post_init__(self) -> None:
        check_options(self)
        fill_unset(self, _TRAINING[self.recipe])
        overridden(_SPACE, self.space)
        require_number("validation_size", self.validation_size, 0, 1, ends=False)
        require_number("active_share", self.active_share, 0, 1)
        require_number("outlier_limit", self.outlier_limit, 1)
        squares = self.optimizer != "lm" or self.metric == "mse"
        require(squares, "optimizer", self.optimizer, "'auto' or 'adam' unless the metric is 'mse'")

    def search_space(self, inputs: int, rows: int, *, fixed: bool) -> dict[str, Range]:
        """`fixed` gives the one structure whose weights a weights study searches."""
        changes: dict[str, Any]
        if self.recipe == "published":
            hidden = round(1.6 * inputs) if fixed else (math.ceil(1.5 * inputs), 2 * inputs)
            changes = {"hidden": hidden, "lags": 1, "bound": 3, "decay": 0}
        elif fixed:
            changes = {"hidden": 3, "lags": 2, "bound": 0.3, "decay": 10}
        else:
            changes = {"hidden": (12, 48)} if rows >= _MANY_ROWS else {}
        space = overridden(_SPACE, changes | dict(self.space or {}))
        for name, r in space.items():
            require(not fixed or r.low == r.high, name, (r.low, r.high), "one value in this search")
        return space


@dataclass(frozen=True, kw_only=True)
class FinalSettings:
    """What happens around the search."""

    search: str = option("structure", "what a trial is", choices=("structure", "weights"))
    test_size: float = option(0.2, "the last share of rows, which is held out")
    ensemble: int | None = option(None, "average this many of the best trials' networks", least=1)
    quantiles: tuple[float, ...] | bool = option(
        (), "these quantiles, also for each row; alone it means 0.1,0.5,0.9", parse=numbers
    )
    baseline: bool = option(True, "score the simple baselines too")
    retrain_every: int | None = option(
        None, "also walk through the test rows, retraining every N steps", least=1
    )
    retrain_window: int | None = option(
        None, "steps to retrain on; as many as at first if unset", least=1
    )

    def __post_init__(self) -> None:
        check_options(self)
        require_number("test_size", self.test_size, 0, 0.9)
        levels = USUAL_QUANTILES if self.quantiles is True else self.quantiles or ()
        for level in levels:
            require_number("Each of quantiles", level, 0, 1, ends=False)
        object.__setattr__(self, "quantiles", tuple(sorted(set(levels))))

    @property
    def levels(self) -> tuple[float, ...]:
        assert isinstance(self.quantiles, tuple)
        return self.quantiles


ENSEMBLE = {"default": 10, "published": 1}
ALL_SETTINGS = (SearchSettings, SeriesSettings, ElmanSettings, FinalSettings)
