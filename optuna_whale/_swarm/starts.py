"""Where the first generation is placed, on [0, 1]."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from optuna_whale._model.grid import Grid
from optuna_whale._swarm.settings import Strategy

# The Tent map is computed on floats, where an orbit can land on the fixed point 0 and stay there
# (always, with the peak at 0.5). A nudge this small keeps it chaotic.
_NUDGE = 1e-12
# Neighbouring values of short chains rise and fall alike, which would correlate the dimensions.
_DESIGN_STRIDE = 6


@dataclass(frozen=True)
class FirstDesign:
    """The evaluations that come before there is anything to model.

    Attributes:
        draw: Gives the next start.
        centred: Whether the last is the centre: people centre their ranges on what should work.
    """

    size: int
    draw: Callable[[], np.ndarray]
    centred: bool = True

    def position(self, placed: int, grid: Grid) -> np.ndarray:
        """`placed` evaluations have come before."""
        at_centre = self.centred and placed == self.size - 1
        return np.where(grid.categorical, self.draw(), 0.5) if at_centre else self.draw()


def tent(
    rng: np.random.Generator, whales: int, dimensions: int, peak: float, stride: int = 1
) -> np.ndarray:
    """One chain of the Tent map per dimension, running down the whales `stride` steps at a time."""
    chains = rng.random((whales, dimensions))
    for i in range(1, whales):
        x = chains[i - 1]
        for _ in range(stride):
            x = (np.where(x < peak, x / peak, (1 - x) / (1 - peak)) + _NUDGE * chains[i]) % 1
        chains[i] = x
    return chains


def start(
    rng: np.random.Generator, whales: int, dimensions: int, strategy: Strategy, few: bool = False
) -> np.ndarray:
    """`few` says that the whole search will have few evaluations, as a study has."""
    if callable(strategy.start):
        return np.clip(strategy.start(rng, whales, dimensions), 0, 1)
    if strategy.start == "uniform":
        return rng.random((whales, dimensions))
    if strategy.mode == "classic" or (strategy.mode == "swarm" and not few):
        return tent(rng, whales, dimensions, strategy.tent_peak)
    # Few points tell most if evenly spread, so the chain orders a Latin hypercube. With one
    # offset per dimension, each of up to `whales` choices gets a trial.
    chains = tent(rng, whales, dimensions, strategy.tent_peak, _DESIGN_STRIDE)
    return (chains.argsort(axis=0).argsort(axis=0) + rng.random(dimensions)) / whales
