"""The pruner."""

from __future__ import annotations

import math
from dataclasses import dataclass
from itertools import takewhile

from optuna import Study
from optuna.pruners import BasePruner
from optuna.trial import FrozenTrial

from optuna_whale._model.curves import LearningCurve
from optuna_whale._model.extrapolation import CurveModel
from optuna_whale._model.penalties import with_penalties_failed
from optuna_whale._model.threads import one_blas_thread
from optuna_whale._samplers.history import History
from optuna_whale._samplers.reader import StudyReader, TrialKey, remember, trial_key

# While there is nothing to judge by, the study is read again when the reports grow by this factor.
_REREADING = 1.4


@dataclass(frozen=True)
class _Verdict:
    """It stands until the trial comes to this step or to this number of reports."""

    stop: bool
    step: float
    reports: float


class WhalePruner(StudyReader, BasePruner):
    """Stops a trial when it is unlikely to beat the best one so far.

    It predicts a trial's final value from its intermediate values and its parameters, by what the
    study's earlier trials went on to do. So it needs no warm-up, rungs or number of steps, and it
    holds back where early values have misled. The first two trials always finish. It works with any
    sampler, and a decision depends only on the stored trials, so a study resumes exactly.

    Example:
        >>> import optuna
        >>> from optuna_whale import GSWhaleSampler, WhalePruner
        >>> def objective(trial):
        ...     floor = (trial.suggest_float("x", -10, 10) - 2) ** 2
        ...     for epoch in range(1, 31):
        ...         trial.report(loss := floor + 10 / epoch, epoch)
        ...         if trial.should_prune():
        ...             raise optuna.TrialPruned
        ...     return loss
        >>> study = optuna.create_study(sampler=GSWhaleSampler(seed=0), pruner=WhalePruner())
        >>> study.optimize(objective, n_trials=30)
        >>> round(study.best_params["x"])
        2
    """

    def __init__(self) -> None:
        self._forget()

    def _forget(self) -> None:
        super()._forget()
        self._verdicts: dict[TrialKey, _Verdict] = {}
        self._model: CurveModel | None = None
        self._modelled: object = None

    def prune(self, study: Study, trial: FrozenTrial) -> bool:
        """Whether to stop `trial` now. Optuna calls this from ``trial.should_prune()``."""
        reports = trial.intermediate_values
        if not reports:
            return False
        step, key = next(reversed(reports)), trial_key(study, trial)
        with self._lock:
            if not math.isfinite(reports[step]):
                return _has_diverged(self._read(study, trial), trial)
            verdict = self._verdicts.get(key)
            if verdict is None or step >= verdict.step or len(reports) >= verdict.reports:
                verdict = self._judge(self._read(study, trial), trial)
                remember(self._verdicts, key, verdict)
            return verdict.stop

    def _judge(self, history: History, trial: FrozenTrial) -> _Verdict:
        curve = history.curve(trial)
        assert curve is not None
        count = len(curve.reported)
        with one_blas_thread():
            model = self._model_of(history, curve)
            if model is None:
                return _Verdict(False, math.inf, _REREADING * count)
            stop = model.is_hopeless(curve, history.position(trial, trial.params), history.reports)
        checkpoints = model.checkpoints
        following = [*checkpoints.steps, math.inf][checkpoints.reached(curve) + 1]
        if checkpoints.instances is not None:
            return _Verdict(stop, math.inf, following)
        return _Verdict(stop, following, math.inf if model.fitted else _REREADING * count)

    def _model_of(self, history: History, curve: LearningCurve) -> CurveModel | None:
        """It is kept until another trial finishes."""
        rows, grid = history.finished()[0], history.space.grid
        key = history, history.space, len(rows), history.reports
        if key != self._modelled:
            rows, self._modelled = with_penalties_failed(rows), key
            enough = len(grid) and (rows.complete & rows.has_curve).sum() > 1
            self._model = CurveModel(rows, grid) if enough else None
        if self._model is None or self._model.checkpoints.suits(curve):
            return self._model
        return CurveModel(with_penalties_failed(rows), grid, [curve])


def _has_diverged(history: History, trial: FrozenTrial) -> bool:
    """Whether its values have been NaN or infinite for longer than any completed trial's were."""
    observations = history.finished()[0]
    curves = observations.curves[observations.complete & observations.has_curve]
    latest = reversed(trial.intermediate_values.values())
    lapse = sum(1 for _ in takewhile(lambda value: not math.isfinite(value), latest))
    return len(curves) > 0 and lapse > 1 + max(curve.longest_lapse for curve in curves)
