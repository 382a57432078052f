"""Elman forecasting, tuned by an Optuna study. Needs the `elman` extra."""

from typing import TYPE_CHECKING

from optuna_whale._lazy import lazy_exports

__all__ = [
    "ElmanObjective",
    "ElmanWeightsObjective",
    "WhaleElmanRegressor",
    "compare_published",
    "narrow_space",
]

if TYPE_CHECKING:
    from optuna_whale._search.follow_up import narrow_space
    from optuna_whale.elman._estimator import WhaleElmanRegressor
    from optuna_whale.elman._objectives import ElmanObjective, ElmanWeightsObjective
    from optuna_whale.elman._published import compare_published
else:
    __getattr__ = lazy_exports(
        "optuna_whale",
        {
            "ElmanObjective": "elman._objectives",
            "ElmanWeightsObjective": "elman._objectives",
            "WhaleElmanRegressor": "elman._estimator",
            "compare_published": "elman._published",
            "narrow_space": "_search.follow_up",
        },
        extra="elman",
    )
