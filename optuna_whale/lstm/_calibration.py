"""Turns the networks' vote and the kernel path's scores into calibrated probabilities."""

from __future__ import annotations

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax, softmax

# An even blend counts for as much as this much evidence against it, in summed log loss.
_EVEN_PRIOR = 20.0
_SHARES = np.linspace(0, 1, 21)


@dataclass(frozen=True)
class Blend:
    """The factors of the networks' mean log-probabilities and of the kernel path's scores."""

    networks: float = 1.0
    kernel_path: float = 0.0

    floor: ClassVar[float] = 1e-30

    def probabilities(self, vote: np.ndarray, scores: np.ndarray | float) -> np.ndarray:
        logits = self.networks * np.log(np.maximum(vote, self.floor)) + self.kernel_path * scores
        return softmax(logits, axis=1)

    @classmethod
    def fit(cls, truth: np.ndarray, vote: np.ndarray, scores: np.ndarray | None) -> Blend:
        """To predictions for cases that neither was trained on."""
        logits = np.log(np.maximum(vote, cls.floor))
        if scores is None:
            return cls(_sharpness(truth, logits))
        a, b = _sharpness(truth, logits), _sharpness(truth, scores)

        def blend(share: float) -> tuple[float, Blend]:
            mixed = (1 - share) * a * logits + share * b * scores
            factor = _sharpness(truth, mixed)
            cost = _losses(truth, factor * mixed).sum() + _EVEN_PRIOR * (2 * share - 1) ** 2
            return cost, cls(factor * (1 - share) * a, factor * share * b)

        return min(map(blend, _SHARES.tolist()), key=lambda each: each[0])[1]


def calibrated_losses(truth: np.ndarray, logits: np.ndarray) -> np.ndarray:
    """Each case's log loss, at the temperature that suits these logits best."""
    return _losses(truth, _sharpness(truth, logits) * logits)


def _losses(truth: np.ndarray, logits: np.ndarray) -> np.ndarray:
    """As in Platt's method, one error is allowed for, so that a perfect score is no certainty."""
    log_p, doubt = log_softmax(logits, axis=1), 1 / (len(truth) + 2)
    own = log_p[np.arange(len(truth)), truth]
    others = (log_p.sum(axis=1) - own) / (log_p.shape[1] - 1)
    return -((1 - doubt) * own + doubt * others)


def _sharpness(truth: np.ndarray, logits: np.ndarray) -> float:
    """The inverse of the best temperature."""
    found = minimize_scalar(
        lambda power: _losses(truth, np.exp(power) * logits.astype(float)).mean(),
        bounds=(-3, 5),
        options={"xatol": 1e-2},
    )
    return float(np.exp(found.x))
