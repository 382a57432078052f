"""Says what a user might not expect of a result."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from optuna.trial import FrozenTrial

from optuna_whale._data.sequences import Sequences
from optuna_whale._search.metrics import numbers

# A channel has drifted if its test mean is this many training deviations from its training mean.
_DRIFT = 2.0


def drift_remarks(known: Sequences, test: Sequences, names: Sequence[str] | None) -> list[str]:
    gaps = np.abs(known.scaler("standard").apply(np.array(test.scaler("standard").offset)))
    named = names if names and len(names) == len(gaps) else range(len(gaps))
    return [
        f"Channel {named[i]} has drifted: its test mean is {gaps[i]:.1f} training "
        "deviations from its training mean, so what the model learned from it may not hold."
        for i in np.argsort(-gaps)[:3]
        if gaps[i] > _DRIFT
    ]


def choice_remarks(
    chosen: FrozenTrial, trials: Sequence[FrozenTrial], first: Mapping[str, Any] | None, metric: str
) -> list[str]:
    top = max(trials, key=lambda trial: trial.values[0])
    if chosen.params != first or top.user_attrs["score"] <= chosen.user_attrs["score"]:
        return []
    (score,) = numbers([top.user_attrs["score"]], metric)
    return [
        f"Trial {top.number} scored {score} in validation, but with so few cases that may be "
        "luck, so the first trial is kept."
    ]
