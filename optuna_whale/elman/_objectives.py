"""The objectives of the two Elman studies."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
import optuna
from optuna.trial import FrozenTrial
from threadpoolctl import threadpool_limits

from optuna_whale._options import checking_keywords
from optuna_whale._samplers.pruner import WhalePruner
from optuna_whale._search.identity import describe
from optuna_whale._search.objective import require_directions
from optuna_whale.elman._network import Network
from optuna_whale.elman._problem import Problem
from optuna_whale.elman._settings import MOST_SEARCHED_WEIGHTS, MOST_WEIGHTS
from optuna_whale.elman._timeline import Stack
from optuna_whale.elman._training import Training, Tuned

_ROUNDS_PER_REPORT = 3


class _Objective:
    directions = ("minimize",)
    _search: ClassVar[str]
    _most_weights: ClassVar[int]

    @checking_keywords()
    def __init__(
        self,
        data: Any,
        y: Any = None,
        *,
        features: str | Sequence[str] | None = None,
        drop: str | Sequence[str] = (),
        time: str | Sequence[str] | None = None,
        date_order: str | None = None,
        timezone: str | None = None,
        sheet: str | None = None,
        decimal: str | None = None,
        encoding: str | None = None,
        missing: str | Sequence[str | float] = (),
        not_missing: str | Sequence[str | float] = (),
        target: str | None = None,
        horizon: int = 1,
        gap: int = 0,
        series: str | None = None,
        known_ahead: str | Sequence[str] = (),
        season: int | None = None,
        holidays: str | None = None,
        recipe: str = "default",
        seed: int = 0,
        space: Mapping[str, Any] | None = None,
        metric: str = "mse",
        validation_size: float = 0.2,
        context: str | None = None,
        optimizer: str | None = None,
        whales: int | None = None,
        generations: int | None = None,
        active_share: float = 1.0,
        polish_rounds: int = 0,
        outlier_limit: float = 5.0,
    ) -> None:
        if not isinstance(data, Problem):
            data = Problem.of_options(data, y, locals(), test_size=0)
        self.settings, spec, reading = data.settings, data.spec, data.reading
        width = sum(len(kind) if isinstance(kind, list) else 1 for kind in spec.columns.values())
        width += bool(reading.horizon) + bool(reading.holidays)
        self.space = self.settings.search_space(
            width, data.split["train"], fixed=self._search == "weights"
        )
        self.data = data.training_set(int(self.space["lags"].high))
        design = self.data.train.design
        inputs = design.shared.shape[1] + design.recent.shape[1]
        size = Network(inputs, int(self.space["hidden"].high), str(self.settings.context)).size
        if size > self._most_weights:
            raise ValueError(
                f"The largest network has {size:,} weights, above this search's limit of "
                f"{self._most_weights:,}. Use fewer columns, lags or hidden units."
            )
        known = Stack(data.known)
        arrays = [known.target, known.times, *(spec.values(known, name) for name in spec.columns)]
        given = {name: getattr(reading, name) for name in ("gap", "series", "holidays")}
        self.identity = describe(self.settings, self.space, *arrays) | {
            "search": self._search,
            "target": str(reading.target).casefold(),
            "horizon": reading.horizon,
            "season": spec.season,
            "inputs": list(spec.columns),
            "known_ahead": spec.known_ahead,
            **{name: str(value).casefold() for name, value in given.items() if value},
        }

    @property
    def pruner(self) -> optuna.pruners.BasePruner:
        # Where the networks are the whole model, as in the published recipe, every trial ends.
        return optuna.pruners.NopPruner() if self.data.rival is None else WhalePruner()


class ElmanObjective(_Objective):
    """A trial is a structure: hidden size, lags, weight bound and decay.

    Inside it a swarm picks the first weights and gradients tune them. The value, to be minimised,
    is the error over all leads on the validation rows, in the target's units.

    Args:
        data: A DataFrame, an array, a file's path or ``"demo:load"``. All of it is used for
            training and validation, so keep test rows out of it.
        y: The target, if it is not a column of ``data``.
        features: Use only these input columns.
        drop: Leave these columns out.
        time: The time column, or several, such as ``("date", "hour")``.
        date_order: What comes first in dates such as 01/02/2024: ``"dmy"``, ``"mdy"`` or ``"ymd"``.
        timezone: The local time zone, such as Europe/Paris.
        sheet: A workbook's sheet, by name or number.
        decimal: The decimal mark of numbers: ``"."`` or ``","``.
        encoding: The text encoding, if it is misread.
        missing: Further values that mean "missing", such as ``"-200"``.
        not_missing: Real readings that look like such values.
        target: The column to forecast.
        horizon: Forecast each of this many steps; 0 fits the target from the same row's columns.
        gap: Skip this many steps before the first one that is forecast.
        series: The column that tells a long table's series apart.
        known_ahead: Columns, such as holidays, that are known for the forecast step.
        season: Steps in a cycle; a day if the times are finer.
        holidays: Add the public holidays of a country or region, such as ``"DE"`` or ``"AU-VIC"``.
        recipe: ``"default"``, or ``"published"`` for the method as published.
        seed: Seeds the sampler and the training.
        space: Fixes a parameter, or gives it a ``(low, high)`` range.
        metric: What training minimises: ``"mse"``, ``"mae"`` or ``"mape"``.
        validation_size: The last share of non-test rows, which scores trials.
        context: How the hidden state feeds back: ``"learned"``, ``"fixed"`` or ``"none"``.
        optimizer: ``"lm"``, ``"adam"``, or ``"auto"``, which is Levenberg-Marquardt for small
            problems.
        whales: Whales in the swarm inside each trial.
        generations: Generations of that swarm.
        active_share: The share of that swarm evaluated in each generation.
        polish_rounds: Rounds of fine-tuning inside that swarm's fitness.
        outlier_limit: Clip inputs and training errors at this many training deviations.
    """

    _search, _most_weights = "structure", MOST_WEIGHTS

    @property
    def metric_name(self) -> str:
        """What a trial's value is."""
        return self.settings.metric

    def __call__(self, trial: optuna.Trial) -> float:
        require_directions(trial, self)
        structure = {name: r.suggest(trial, name) for name, r in self.space.items()}

        def report(rounds: int, best: float) -> None:
            # Each report is a write to the database, and a round takes only milliseconds.
            if not rounds % _ROUNDS_PER_REPORT:
                trial.report(best, rounds)
                if trial.should_prune():
                    raise optuna.TrialPruned

        with threadpool_limits(1):
            training = Training(self.data, structure, self._seed(trial.number))
            _, curve, tuned = training.validated(training.swarm().x, report)
        for name in ("rounds", "optimizer", "share"):
            trial.set_user_attr(name, getattr(tuned, name))
        return curve[-1]

    def validation_score(self, trial: FrozenTrial) -> float:
        return trial.values[0]

    def can_refit(self, trial: FrozenTrial) -> bool:
        return "rounds" in trial.user_attrs

    def _seed(self, number: int) -> int:
        return int(np.random.SeedSequence([self.settings.seed, number]).generate_state(1)[0])

    def tuned(self, trial: FrozenTrial) -> Tuned:
        found = trial.user_attrs
        # A trial of format 1 used all of its network's output.
        seed, share = self._seed(trial.number), found.get("share", 1.0)
        return Tuned(trial.params, seed, found["optimizer"], found["rounds"], share)


class ElmanWeightsObjective(_Objective):
    """A trial is one whale: its parameters are the weights, and its value is their training loss.

    ``space`` fixes the structure.

    Args:
        data: A DataFrame, an array, a file's path or ``"demo:load"``, without the test rows.
        y: The target, if it is not a column of ``data``.
        features: Use only these input columns.
        drop: Leave these columns out.
        time: The time column, or several, such as ``("date", "hour")``.
        date_order: What comes first in dates such as 01/02/2024: ``"dmy"``, ``"mdy"`` or ``"ymd"``.
        timezone: The local time zone, such as Europe/Paris.
        sheet: A workbook's sheet, by name or number.
        decimal: The decimal mark of numbers: ``"."`` or ``","``.
        encoding: The text encoding, if it is misread.
        missing: Further values that mean "missing", such as ``"-200"``.
        not_missing: Real readings that look like such values.
        target: The column to forecast.
        horizon: Forecast each of this many steps; 0 fits the target from the same row's columns.
        gap: Skip this many steps before the first one that is forecast.
        series: The column that tells a long table's series apart.
        known_ahead: Columns, such as holidays, that are known for the forecast step.
        season: Steps in a cycle; a day if the times are finer.
        holidays: Add the public holidays of a country or region, such as ``"DE"`` or ``"AU-VIC"``.
        recipe: ``"default"``, or ``"published"`` for the method as published.
        seed: Seeds the sampler and the training.
        space: Fixes a parameter, or gives it a ``(low, high)`` range.
        metric: What training minimises: ``"mse"``, ``"mae"`` or ``"mape"``.
        validation_size: The last share of non-test rows, which scores trials.
        context: How the hidden state feeds back: ``"learned"``, ``"fixed"`` or ``"none"``.
        optimizer: ``"lm"``, ``"adam"``, or ``"auto"``, which is Levenberg-Marquardt for small
            problems.
        whales: Whales in the swarm inside each trial.
        generations: Generations of that swarm.
        active_share: The share of that swarm evaluated in each generation.
        polish_rounds: Rounds of fine-tuning inside that swarm's fitness.
        outlier_limit: Clip inputs and training errors at this many training deviations.
    """

    _search, _most_weights = "weights", MOST_SEARCHED_WEIGHTS

    @property
    def metric_name(self) -> str:
        """What a trial's value is."""
        return "training loss"

    @property
    def _structure(self) -> dict[str, float]:
        return {name: r.low for name, r in self.space.items()}

    @cached_property
    def _training(self) -> Training:
        return Training(self.data, self._structure, self.settings.seed)

    @cached_property
    def _names(self) -> list[str]:
        return [f"w{i:04d}" for i in range(self._training.network.size)]

    def __call__(self, trial: optuna.Trial) -> float:
        require_directions(trial, self)
        bound, task = self._structure["bound"], self._training.task
        vector = np.array([trial.suggest_float(name, -bound, bound) for name in self._names])
        return float(task.losses(self._training.network.forward(vector, task.x))[0])

    def can_refit(self, trial: FrozenTrial) -> bool:
        return self._names[-1] in trial.params

    def _validated(self, trial: FrozenTrial) -> tuple[float, Tuned]:
        start = [trial.params[name] for name in self._names]
        _, curve, tuned = self._training.validated(np.array(start))
        return curve[-1], replace(tuned, start=start)

    def validation_score(self, trial: FrozenTrial) -> float:
        return self._validated(trial)[0]

    def tuned(self, trial: FrozenTrial) -> Tuned:
        """The trial's weights, to be tuned for as long as validation advises."""
        return self._validated(trial)[1]
