"""Says when the test cases are unlike the training cases."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from optuna_whale._data.sequences import Sequences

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
