"""Earlier searches as hints. Their models' predictions become inputs of this search's model."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

from optuna_whale._model.extrapolation import CurveModel
from optuna_whale._model.features import Features
from optuna_whale._model.gaussian_process import GaussianProcess, TrainingSet, fit_kernel
from optuna_whale._model.grid import Grid, clipped
from optuna_whale._model.local_subset import thinned
from optuna_whale._model.observations import Observations
from optuna_whale._model.penalties import with_penalties_failed

# Each row of each source is paid for in every trial.
_MOST_ROWS, _MOST_SOURCES = 64, 5
#: With fewer rows, a search says nothing of where to look.
FEWEST_ROWS = 3
# So many of each source's best rows may be tried first.
_FAVOURITES = 3
# A place that a source never saw is taken to be this many deviations worse than its median row.
_UNSEEN = 1.0
# A source counts as used up when the first design has come this near its best, in deviations.
_LEAST_GAIN = 0.1
# The prior deviations of the trust in one source, and in the mean of all, over a main effect's.
_OWN_TRUST, _SHARED_TRUST = 0.7, 2.0


def _ranks(values: np.ndarray) -> np.ndarray:
    """Between 0 and 1, and equal for equal values."""
    ordered = np.sort(values)
    return (ordered.searchsorted(values) + ordered.searchsorted(values, "right")) / len(values) / 2


def _standing(rows: Observations, column: int) -> np.ndarray:
    """The ranks by one objective. Infeasible and failed rows come last."""
    losses = np.where(rows.pruned, rows.forecast[:, 0], rows.losses[:, column])
    return _ranks(np.where(np.isnan(losses) | (rows.constraints > 0).any(axis=1), np.inf, losses))


class Source:
    """A model of one objective of an earlier search. Only the order of its losses counts.

    Attributes:
        favourites: Its best positions, the very best first.
    """

    def __init__(self, observations: Observations, grid: Grid, column: int = 0) -> None:
        rows = with_penalties_failed(observations)
        if rows.pruned.any():
            rows = CurveModel(rows, grid).with_forecasts(rows)
        ranks = _standing(rows, column)
        count = min(len(rows), _MOST_ROWS)
        kept = thinned(ranks.argsort(kind="stable"), count)
        positions, scores = rows.positions[kept], ndtri(_ranks(ranks[kept])) - _UNSEEN
        self.grid, self._features = grid, Features(grid, positions)
        data = TrainingSet(*self._features(positions), scores, np.zeros(count))
        self._model = GaussianProcess(data, fit_kernel(data, self._features.owners))
        self.favourites = positions[self._model.denoised.argsort(kind="stable")[:_FAVOURITES]]

    def predict(self, positions: np.ndarray) -> np.ndarray:
        return self._model.mean(*self._features(positions))


@dataclass(frozen=True)
class Hint:
    """A source as another grid sees it. Its other parameters keep the values of its best row.

    Attributes:
        columns: The shared coordinates, on the other grid.
        own_columns: The same, on the source's.
        choices: For a shared coordinate with choices, by its place among the shared, the source's
            number for each choice, or NaN.
    """

    source: Source
    columns: list[int]
    own_columns: list[int]
    choices: dict[int, np.ndarray]

    def __call__(self, values: np.ndarray) -> np.ndarray:
        """The source's scores of decoded positions. It stays level beyond its own ranges."""
        grid, shared = self.source.grid, values[:, self.columns]
        for place, numbers in self.choices.items():
            chosen = shared[:, place]
            shared[:, place] = numbers[np.nan_to_num(chosen).astype(int)] + 0 * chosen
        own = np.full((len(values), len(grid)), np.nan)
        own[:, self.own_columns] = shared
        positions = self.source.favourites[[0] * len(values)]
        moved = grid.encode(clipped(own, grid.low, grid.high))
        positions[:, self.own_columns] = moved[:, self.own_columns]
        return self.source.predict(positions)


def portfolio(scores: np.ndarray, size: int) -> list[int]:
    """Of scores by (source, candidate), candidates among which each source finds a good one."""
    chosen: list[int] = []
    best = np.full((len(scores), 1), np.inf)
    while len(chosen) < size:
        totals = np.minimum(scores, best).mean(axis=0)
        if best.mean() - totals.min() < _LEAST_GAIN:
            break
        chosen.append(int(totals.argmin()))
        best = np.minimum(best, scores[:, chosen[-1:]])
    return chosen


class Hints:
    """All the sources, as one grid sees them, the most typical first.

    Attributes:
        favourites: Their best positions, with NaN for the parameters that they lack.
    """

    def __init__(self, grid: Grid, hints: Sequence[Hint], favourites: np.ndarray) -> None:
        self._grid, self._hints, self.favourites = grid, hints, favourites
        self._judged, self._kept = b"", list(hints[:_MOST_SOURCES])

    def _scores(self, hints: Sequence[Hint], positions: np.ndarray) -> np.ndarray:
        values = self._grid.decode(positions)
        return np.column_stack([hint(values) for hint in hints])

    def heed(self, observations: Observations) -> None:
        """Of many sources, use those that these rows bear out best."""
        if len(self._hints) <= _MOST_SOURCES:
            return
        ranks = [_standing(observations, j) - 0.5 for j in range(observations.losses.shape[1])]
        if (key := np.column_stack([observations.positions, *ranks]).tobytes()) != self._judged:
            scores = self._scores(self._hints, observations.positions)
            scores -= scores.mean(axis=0)
            agreement = (ranks @ scores).max(axis=0) / (np.linalg.norm(scores, axis=0) + 1e-9)
            # While the rows are few, a typical source is the safer choice.
            merit = agreement - np.linspace(0, 0.3, len(agreement))
            self._judged = key
            self._kept = [self._hints[i] for i in np.sort(merit.argsort()[-_MOST_SOURCES:])]

    def __call__(self, positions: np.ndarray) -> np.ndarray:
        """Main effects. Their weights are learned, so a source may count for nothing, or less."""
        scores = self._scores(self._kept, positions)
        own = _OWN_TRUST / np.sqrt(len(self._kept)) * scores
        return np.column_stack([own, _SHARED_TRUST * scores.mean(axis=1)])
