"""What an unfinished evaluation would score, from its learning curve and its parameters.

Each checkpoint has a Gaussian process, from a curve's level and slope there, and its position, to
its final loss. They are fitted from the last checkpoint to the first, so that a curve which was
pruned late teaches the earlier checkpoints too, through its own forecast.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np

from optuna_whale._model.curves import Checkpoints, LearningCurve, choose_checkpoints
from optuna_whale._model.features import Features
from optuna_whale._model.gaussian_process import GaussianProcess, Kernel, TrainingSet
from optuna_whale._model.grid import Grid, clipped
from optuna_whale._model.improvement import log_expected_improvement
from optuna_whale._model.local_subset import last_refit
from optuna_whale._model.observations import Observations, State

# The rows that are learned from. The models' cost grows with the cube of their sum.
_LATEST_COMPLETE, _BEST_COMPLETE, _LATEST_PRUNED = 28, 8, 36
# Inverse length scales of the level, the slope and a whole position, and the deviations of their
# linear effects and of a constant. Scores changed little between half and twice each of these.
_SCALES, _EFFECT = (0.7, 0.5, 0.7), 0.3
# The noise, as a share of the signal, is the likelier of these.
_NOISES = 0.02, 0.5
# Until the curves say otherwise, this share of a curve's gain on the others is expected to go on.
_MOMENTUM = 0.3
# The prior on a checkpoint's errors is worth this many rows. More keeps the first few cautious.
_PRIOR_ROWS = 5
# Where a forecast stands in for a final loss, this share of its variance is noise, and it counts as
# this share of a row towards the size of the errors.
_IMPUTED = 0.3
_FARTHEST = 8.0
# An evaluation is stopped if it is expected to improve on the leader by less than this, per full
# training left and over the full trainings spent: a new one is worth about that. The unit is the
# usual complete row's gap to the best. Higher wins sooner, and lower wins later.
_BOLDNESS = 0.3
# A model of so few rows has heavier tails than a normal distribution.
_STD_INFLATION = 1.2
# Each evaluation that is stopped in a row makes the next stop this much harder, so that a model
# which is wrong about every curve is soon corrected.
_STREAK = 0.3
# Nothing is stopped unless late levels have this correlation with the final losses.
_LEAST_CORRELATION = 0.8
# Under a pruner that does not learn, a pruned row is taken to be behind this share of the complete
# ones, and so many deviations behind the best.
_BEHIND, _DEVIATIONS_BEHIND = 0.2, 2.0
# Positions are magnified until the usual complete one is a unit from the best, up to this much.
_MOST_ZOOM = 10

_levels = lru_cache(maxsize=1024)(Checkpoints.levels)
_reached = lru_cache(maxsize=1024)(Checkpoints.reached)


@dataclass(frozen=True)
class _Scale:
    """Linear among the better losses and logarithmic beyond, so that no unit or outlier matters."""

    lowest: float
    unit: float

    @classmethod
    def of(cls, losses: np.ndarray) -> _Scale:
        excess = np.sort(losses) - losses.min()
        return cls(losses.min(), excess[len(excess) // 2] or excess[-1] or 1.0)

    def scores(self, losses: np.ndarray) -> np.ndarray:
        bound = 1e3 * float(self.unit)
        return np.arcsinh(clipped(losses - self.lowest, -bound, bound) / self.unit)

    def losses(self, scores: np.ndarray) -> np.ndarray:
        return self.lowest + self.unit * np.sinh(clipped(scores, -_FARTHEST, _FARTHEST))


class _Stage:
    """The model of one checkpoint. `levels` has two columns: two checkpoints earlier, and here."""

    def __init__(
        self,
        levels: np.ndarray,
        features: np.ndarray,
        scores: np.ndarray,
        variance: np.ndarray,
        unseen: float,
    ) -> None:
        exact = levels[variance == 0]
        self._scale, self._unseen = _Scale.of(exact[:, 1]), unseen
        self._usual_gain = self._scale.lowest - exact[:, 0].min()
        # Whether the complete curves' levels here go with their final losses, either way round.
        a, b = (x - x.mean() for x in (self._scale.scores(exact[:, 1]), scores[variance == 0]))
        self.informative = abs(a @ b) > _LEAST_CORRELATION * np.sqrt((a @ a) * (b @ b))
        inputs, effects, prior = self._inputs(levels, features)
        data = TrainingSet(inputs, effects, scores - prior, _IMPUTED * variance / unseen)
        scales = np.sqrt(5) * np.repeat(_SCALES, [1, 1, features.shape[1]])
        rows, fits = len(exact) + _IMPUTED * (len(scores) - len(exact)) + _PRIOR_ROWS, []
        for noise in _NOISES:
            # The signal's size is integrated out, under an inverse gamma prior.
            model = GaussianProcess(data, Kernel(scales, 1.0, _EFFECT**2, noise))
            size = (_PRIOR_ROWS * unseen + model.squared_error) / rows
            fits.append((model.log_determinant + rows * np.log(size), size, model))
        _, self._size, self._model = min(fits, key=lambda fit: fit[0])

    def _inputs(self, levels: np.ndarray, features: np.ndarray) -> tuple[np.ndarray, ...]:
        before, now = levels.T
        inputs = np.empty((len(now), features.shape[1] + 2))
        inputs[:, 0] = level = self._scale.scores(now)
        inputs[:, 1] = slope = self._scale.scores(2 * now - before - self._usual_gain) - level
        inputs[:, 2:] = features
        effects = np.concatenate([inputs, np.ones((len(now), 1))], axis=1)
        effects[:, 0] -= 1
        return inputs, effects, level + _MOMENTUM * self._unseen * slope

    def predict(self, levels: np.ndarray, features: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        inputs, effects, prior = self._inputs(levels, features)
        mean, deviation = self._model.predict(inputs, effects)
        return prior + mean, np.sqrt(self._size * (deviation**2 + self._model.kernel.noise))


def _pair(stage: int) -> list[int]:
    return [max(stage - 2, 0), stage]


@lru_cache(maxsize=8)
def _fit(raw: bytes, rows: int, checkpoints: Checkpoints) -> tuple[_Scale, list[_Stage]]:
    """Remembered under the data's own bytes, so remembering can change no answer."""
    table, counts = np.frombuffer(raw).reshape(rows, -1), checkpoints.counts
    (finals, reached), levels = table.T[:2], table[:, 2 : 2 + len(counts)]
    features, complete = table[:, 2 + len(counts) :], ~np.isnan(finals)
    scale = _Scale.of(finals[complete])
    scores, variance, stages = scale.scores(finals), np.zeros(rows), []
    # The share of a curve that is yet to be seen, on a log scale of its reports.
    unseen = 1 - np.log(counts) / np.log(counts[-1] + 1)
    # Two complete curves give each checkpoint its scale, even if they have gaps.
    longest = np.sort(reached[complete])[-2]
    last_taught = np.where(complete, np.where(reached >= longest, np.inf, reached), reached - 1)
    for stage in reversed(range(len(counts))):
        own, known = levels[:, _pair(stage)], last_taught >= stage
        model = _Stage(own[known], features[known], scores[known], variance[known], unseen[stage])
        if (pruned := ~complete & (reached == stage)).any():
            scores[pruned], deviation = model.predict(own[pruned], features[pruned])
            variance[pruned] = deviation**2
        stages.append(model)
    return scale, stages[::-1]


class CurveModel:
    """Of one objective. `running` holds curves that will be asked about, and teach nothing.

    Attributes:
        fitted: Whether two complete curves with different final losses were there to learn from.
    """

    def __init__(
        self, observations: Observations, grid: Grid, running: Sequence[LearningCurve] = ()
    ) -> None:
        self._finals = observations.losses[observations.complete, 0]
        self._leader = observations.losses[observations.eligible, 0].min(initial=np.inf)
        self._observations = rows = observations[observations.has_curve]
        complete, pruned = _rows_to_learn_from(rows)
        finals = clipped(rows.losses[complete, 0], -1e150, 1e150)
        self.checkpoints = choose_checkpoints(
            list(rows.curves[complete]), finals, [*rows.curves[pruned], *running]
        )
        self.fitted = len(finals) > 1 and bool(np.ptp(finals))
        if self.fitted:
            kept = np.append(complete, pruned)
            self._encoder, self._zoom = Features(grid, rows.positions[kept]), 1.0
            places, least = self._features(rows.positions[complete]), 2 / np.sqrt(len(grid))
            gaps = np.sort(np.linalg.norm(places - places[finals.argmin()], axis=1))
            self._zoom = 1 / np.clip(gaps[len(gaps) // 2], 1 / (_MOST_ZOOM * least), 1 / least)
            levels, reached = self._table(rows.curves[kept])
            finals = np.append(finals, np.full(len(pruned), np.nan))
            table = np.column_stack([finals, reached, levels, self._features(rows.positions[kept])])
            self._scale, self._stages = _fit(table.tobytes(), len(table), self.checkpoints)

    def _table(self, curves: Collection[LearningCurve]) -> tuple[np.ndarray, np.ndarray]:
        levels = np.array([_levels(self.checkpoints, curve) for curve in curves])
        return levels, np.array([_reached(self.checkpoints, curve) for curve in curves])

    def _features(self, positions: np.ndarray) -> np.ndarray:
        return self._zoom * self._encoder(positions)[0]

    def forecast(self, curves: Collection[LearningCurve], positions: np.ndarray) -> np.ndarray:
        """Each curve's median final loss, and the loss one deviation above that."""
        (levels, reached), found = self._table(curves), np.empty((len(curves), 2))
        if not self.fitted:
            return self._ranked(levels, reached)
        features = self._features(positions)
        for stage in set(reached.tolist()):
            rows = reached == stage
            mean, deviation = self._stages[stage].predict(
                levels[rows][:, _pair(stage)], features[rows]
            )
            found[rows, 0], found[rows, 1] = mean, mean + deviation
        return self._scale.losses(found)

    def with_forecasts(self, rows: Observations, pruner_learns: bool = True) -> Observations:
        """Of their pruned rows. None is expected to lead, since none could be kept."""
        forecast, pruned = rows.forecast.copy(), rows.pruned
        if not pruned.any():
            return rows
        if len(self._finals) and not self._observations.complete.any():
            # Only the trials that were about to be pruned have reported anything.
            return replace(rows, state=np.where(pruned, State.FAILED.value, rows.state))
        median, upper = self.forecast(rows.curves[pruned], rows.positions[pruned]).T
        deviation = upper - median
        if len(finals := self._finals):
            best = finals.min()
            median = np.maximum(median, best if pruner_learns else np.quantile(finals, _BEHIND))
            if not pruner_learns:
                # It may be a slow starter, but its neighbours would be stopped in their turn.
                deviation = np.minimum(deviation, (median - best) / _DEVIATIONS_BEHIND)
        forecast[pruned] = np.column_stack([median, median + deviation])
        return replace(rows, forecast=forecast)

    def _ranked(self, levels: np.ndarray, reached: np.ndarray) -> np.ndarray:
        """Without final losses to learn from, curves can only be put in order."""
        rows, scores = self._observations, np.zeros(len(levels))
        others, their_last = self._table(rows.curves[-_LATEST_PRUNED:])
        for stage in set(reached.tolist()):
            own = levels[reached == stage, stage]
            peers = np.append(others[their_last >= stage, stage], own)
            scores[reached == stage] = (peers[:, None] <= own).mean(axis=0)
        finals = self._finals if len(self._finals) else np.zeros(1)
        return finals.max() + (np.ptp(finals) or abs(finals[0]) or 1) * np.column_stack(
            [scores, scores + 0.1]
        )

    def is_hopeless(self, curve: LearningCurve, position: np.ndarray, spent: float) -> bool:
        """Whether a new evaluation is a better use of this one's remaining steps.

        `spent` is the search's cost so far, in reports.
        """
        rows, stage = self._observations, self.checkpoints.reached(curve)
        counts = self.checkpoints.counts
        if not self.fitted or self._leader == np.inf or stage == len(counts) - 1:
            return False
        if not self._stages[-2].informative:
            return False
        model, levels = self._stages[stage], self.checkpoints.levels(curve)[None, _pair(stage)]
        mean, deviation = model.predict(levels, self._features(position[None]))
        leader = float(self._scale.scores(np.array(self._leader)))
        gain = np.exp(log_expected_improvement(mean, _STD_INFLATION * deviation, leader)[0])
        streak = len(rows) - 1 - rows.complete.nonzero()[0][-1]
        left = (counts[-1] - counts[stage]) / spent
        return bool(gain < _BOLDNESS * left / (1 + _STREAK * streak))


def _rows_to_learn_from(rows: Observations) -> tuple[np.ndarray, np.ndarray]:
    """The complete ones and the pruned ones. A pruned row waits for the next refit."""
    (complete,), (pruned,) = rows.complete.nonzero(), rows.pruned.nonzero()
    if len(complete) > _LATEST_COMPLETE:
        best = complete[rows.losses[complete, 0].argsort(kind="stable")[:_BEST_COMPLETE]]
        complete = np.union1d(best, complete[-_LATEST_COMPLETE:])
    if len(complete):
        pruned = pruned[pruned < max(last_refit(len(rows)), complete[-1])]
    return complete, pruned[-_LATEST_PRUNED:]
