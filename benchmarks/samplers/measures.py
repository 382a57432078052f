"""How samplers are scored against a reference."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np
from optuna._hypervolume import compute_hypervolume

from optuna_whale._search.comparison import trials_to_match

# A problem's lowest losses so far by (seed, trial): the sampler's, then the reference's.
Pair = tuple[np.ndarray, np.ndarray]
_RESAMPLES = 200


def win_rate(pairs: Sequence[Pair], trials: int | None = None) -> float:
    """The chance that a run ends below a reference run, ties half, averaged over problems."""
    last = -1 if trials is None else trials - 1
    rates = [
        np.mean((a[:, last, None] < b[:, last]) + 0.5 * (a[:, last, None] == b[:, last]))
        for a, b in pairs
    ]
    return float(np.mean(rates))


def match(pairs: Sequence[Pair]) -> float:
    return float(np.median([trials_to_match(a, b) for a, b in pairs]))


def shown(value: float) -> str:
    return f"{value:.2f}"


def counted(trials: float) -> str:
    return "never" if trials == np.inf else f"{trials:.0f}"


def with_interval(measure: Callable[[Sequence[Pair]], float], pairs: Sequence[Pair]) -> str:
    """The measure, and its 90% interval when each side's seeds are resampled."""
    rng = np.random.default_rng(0)
    again = [
        measure(
            [
                tuple(side[rng.integers(len(side), size=len(side))] for side in pair)
                for pair in pairs
            ]
        )
        for _ in range(_RESAMPLES)
    ]
    low, high = np.quantile(again, [0.05, 0.95], method="nearest")
    text = counted if measure is match else shown
    return "never" if low == np.inf else f"{text(measure(pairs))} ({text(low)}–{text(high)})"


def hypervolumes(values: np.ndarray, uniform: np.ndarray) -> np.ndarray:
    """Of each seed's trials. The reference point is random search's upper quartile."""
    uniform = uniform.reshape(-1, uniform.shape[-1])
    low, reference = uniform.min(axis=0), np.quantile(uniform, 0.75, axis=0)
    inside = [run[(run < 1).all(axis=1)] for run in (values - low) / (reference - low)]
    return np.array([compute_hypervolume(r, np.ones(len(low))) if len(r) else 0 for r in inside])
