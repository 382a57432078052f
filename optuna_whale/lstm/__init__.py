"""LSTM sequence classification, tuned by an Optuna study. Needs the `lstm` extra."""

from typing import TYPE_CHECKING

from optuna_whale._lazy import lazy_exports

__all__ = ["LSTMObjective", "WhaleLSTMClassifier", "narrow_space"]

if TYPE_CHECKING:
    from optuna_whale._search.follow_up import narrow_space
    from optuna_whale.lstm._estimator import WhaleLSTMClassifier
    from optuna_whale.lstm._objective import LSTMObjective
else:
    __getattr__ = lazy_exports(
        "optuna_whale",
        {
            "LSTMObjective": "lstm._objective",
            "WhaleLSTMClassifier": "lstm._estimator",
            "narrow_space": "_search.follow_up",
        },
        extra="lstm",
    )
