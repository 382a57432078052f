"""What both samplers do in a study: read its trials, plan each new one, and hand out its values."""

from __future__ import annotations

import math
import secrets
import zlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
from optuna import Study
from optuna.distributions import BaseDistribution
from optuna.samplers import BaseSampler
from optuna.trial import FrozenTrial

from optuna_whale._checks import require, require_choice, require_int
from optuna_whale._model.candidates import CandidateFilter
from optuna_whale._samplers import storage
from optuna_whale._samplers.history import History
from optuna_whale._samplers.pruner import WhalePruner
from optuna_whale._samplers.ranges import differs
from optuna_whale._samplers.reader import StudyReader, TrialKey, remember, trial_key
from optuna_whale._samplers.sources import SourceStudies
from optuna_whale._samplers.space import Space
from optuna_whale._swarm.guided import propose
from optuna_whale._swarm.moves import Move
from optuna_whale._swarm.schedules import open_ended_progress
from optuna_whale._swarm.settings import Strategy
from optuna_whale._swarm.starts import FirstDesign, start
from optuna_whale._swarm.unguided import for_few_trials, next_position

# With source studies a shorter first design is enough.
_HINTED_STARTUP = 4
# Arguments of TPESampler for things that these samplers always do, or never need.
_ALWAYS_SO = ("multivariate", "group", "constant_liar", "warn_independent_sampling")


@dataclass(frozen=True)
class _Plan:
    """Where a running trial is headed."""

    space: Space
    position: np.ndarray
    floating: set[str]
    #: A source study's settings, if this trial is to try them.
    hinted: dict[str, Any]


@lru_cache(maxsize=1024)
def _start_column(seed: int, name: str, batch: int, size: int, strategy: Strategy) -> list[float]:
    """One parameter's start for `size` trials. It needs no knowledge of the other parameters."""
    rng = np.random.default_rng([seed, batch, zlib.crc32(name.encode()), 1])
    return start(rng, size, 1, strategy, few=True)[:, 0].tolist()


class PodSampler(StudyReader, BaseSampler):
    def __init__(
        self,
        *,
        n_trials: int | None,
        n_startup_trials: int | None,
        seed: int | None,
        annotate: bool,
        constraints_func: Callable[[FrozenTrial], Sequence[float]] | None,
        source_studies: Sequence[Study] | None,
        **parts: Any,
    ) -> None:
        for name in _ALWAYS_SO:
            require_choice(name, parts.pop(name), (True, False, None))
        if parts["schedule"] is None:
            # Without a model, a pod that settles early has wasted most of a study.
            parts["schedule"] = "late" if parts["mode"] == "swarm" else "early"
        self._strategy = for_few_trials(Strategy(**parts))
        require_int("n_trials", n_trials, 1, optional=True)
        require_int("n_startup_trials", n_startup_trials, 0, optional=True)
        require_int("seed", seed, 0, optional=True)
        require_choice("annotate", annotate, (True, False))
        usable = constraints_func is None or callable(constraints_func)
        require(usable, "constraints_func", constraints_func, "a function of a trial")
        self._n_trials, self._seed, self._annotate = n_trials, seed, annotate
        self._constraints_func = constraints_func
        self._sources = SourceStudies(() if source_studies is None else source_studies)
        size = self._strategy.population_size
        if self._sources and self._strategy.mode == "guided":
            size = min(size, _HINTED_STARTUP)
        self._startup = size if n_startup_trials is None else n_startup_trials
        self._entropy = secrets.randbits(64)
        self._forget()

    @property
    def mode(self) -> str:
        """As it was given."""
        return self._strategy.mode

    def reseed_rng(self) -> None:
        """With a seed there is nothing to do: each trial's draws follow from its number."""
        self._entropy = secrets.randbits(64)

    def _forget(self) -> None:
        super()._forget()
        self._plans: dict[TrialKey, _Plan] = {}

    def infer_relative_search_space(
        self, study: Study, trial: FrozenTrial
    ) -> dict[str, BaseDistribution]:
        with self._lock:
            history = self._read(study, trial)
            return {
                name: distribution
                for name, distribution in history.space.distributions.items()
                if name not in history.floating
            }

    def sample_relative(
        self, study: Study, trial: FrozenTrial, search_space: dict[str, BaseDistribution]
    ) -> dict[str, Any]:
        with self._lock:
            # Optuna has just inferred the search space, and reading a database twice is slow.
            history = self._history if self._read_for == trial_key(study, trial) else None
            history = history or self._read(study, trial)
            # PartialFixedSampler shows what it fixes only by leaving it out of the search space.
            withheld = history.space.distributions.keys() - search_space.keys() - history.floating
            fixed = (
                {k: v for k, v in history.latest_params().items() if k in withheld}
                if withheld
                else {}
            )
            plan = self._plan(study, trial, history, search_space, fixed)
        params = plan.space.decode(plan.position)
        return {name: params[name] for name in search_space}

    def sample_independent(
        self,
        study: Study,
        trial: FrozenTrial,
        param_name: str,
        param_distribution: BaseDistribution,
    ) -> Any:
        with self._lock:
            plan, wanted = (
                self._plans.get(trial_key(study, trial)),
                {param_name: param_distribution},
            )
            if plan is None or (
                param_name in plan.space.distributions and _unforeseen(plan, wanted)
            ):
                plan = self._plan(study, trial, self._read(study, trial), wanted, {})
        own = Space(wanted)
        if param_name in plan.space.distributions:
            coordinate = plan.position[plan.space.names.index(param_name)]
        elif math.isnan(coordinate := own.encode(plan.hinted)[0]):
            coordinate = self._start(study, trial, param_name)
        return own.decode(np.array([coordinate]))[param_name]

    def before_trial(self, study: Study, trial: FrozenTrial) -> None:
        # A fully enqueued trial is never sampled, so this is the only chance to label it.
        if storage.enqueued_params(trial):
            self._label(study, trial, "enqueued")

    def after_trial(self, study: Study, trial: FrozenTrial, state: Any, values: Any) -> None:
        with self._lock:
            self._plans.pop(trial_key(study, trial), None)
        if self._constraints_func is not None:
            storage.write_constraints(study, trial, state, self._constraints_func)

    def _study_seed(self, study: Study) -> int:
        """Without a seed, two studies that share a sampler must still differ."""
        if self._seed is not None:
            return int(self._seed)
        return self._entropy + zlib.crc32(study.study_name.encode())

    def _start(self, study: Study, trial: FrozenTrial, name: str) -> float:
        size = self._startup if self._startup > 1 else self._strategy.population_size
        batch, row = divmod(trial.number, size)
        return _start_column(self._study_seed(study), name, batch, size, self._strategy)[row]

    def _hinted(self, history: History, trial: FrozenTrial) -> dict[str, Any]:
        """The first trials that the user has not enqueued try the sources' best settings."""
        params = self._sources.first_params
        if not params or trial.number >= self._startup:
            return {}
        turn = trial.number - history.enqueued_before(trial)
        return params[turn] if 0 <= turn < len(params) else {}

    def _plan(
        self,
        study: Study,
        trial: FrozenTrial,
        history: History,
        ranges: Mapping[str, BaseDistribution],
        fixed: dict[str, Any],
    ) -> _Plan:
        if news := _unforeseen(history, ranges):
            # Ranges that no stored trial has yet must not leak into the next trial's history.
            history.adopt(news)
            self._history = None
        space, strategy = history.space, self._strategy
        observations, places = history.finished()
        if strategy.mode == "classic" and (
            len(study.directions) > 1 or observations.constraints.size
        ):
            raise ValueError(
                "mode='classic' handles one objective without constraints; "
                "use mode='guided' or mode='swarm'."
            )
        rng = np.random.default_rng([self._study_seed(study), trial.number])
        progress = open_ended_progress(trial.number, self._n_trials)

        hinted = self._hinted(history, trial)

        def starting() -> np.ndarray:
            drawn = [self._start(study, trial, name) for name in space.names]
            known = space.encode({k: v for k, v in hinted.items() if k not in history.floating})
            return np.where(np.isnan(known), drawn, np.clip(known, 0, 1))

        found = None
        if space.names and strategy.mode == "guided":
            pinned = history.position(trial, fixed | storage.enqueued_params(trial) | trial.params)
            pending, curves = history.running(trial)
            candidates = CandidateFilter(
                space.grid,
                observations,
                pending,
                pinned,
                history.dependent_grids(),
                curves,
                isinstance(study.pruner, WhalePruner),
            )
            found = propose(
                rng,
                candidates,
                FirstDesign(self._startup, starting, centred=not hinted),
                progress,
                strategy,
                self._sources.hints(space, history.floating),
            )
        elif space.names and trial.number >= self._startup:
            found = next_position(
                rng, space.grid, observations, places, trial.number, progress, strategy
            )
        position, move = found or (starting(), Move.START)
        if hinted and move == Move.START:
            move = Move.SOURCE
        if strategy.mode == "guided" and len(space.names) > 1:
            # A trial may ask for one value and then load its data. Others must know the rest.
            storage.write_plan(study, trial, dict(zip(space.names, position.tolist(), strict=True)))
        self._label(study, trial, move.name.lower())
        plan = _Plan(space, position, history.floating, hinted)
        remember(self._plans, trial_key(study, trial), plan)
        return plan

    def _label(self, study: Study, trial: FrozenTrial, move: str) -> None:
        if self._annotate:
            generation, whale = divmod(trial.number, int(self._strategy.population_size))
            attrs = {"whale:generation": generation, "whale:index": whale, "whale:move": move}
            storage.write_user_attrs(study, trial, attrs)


def _unforeseen(
    seen: History | _Plan, ranges: Mapping[str, BaseDistribution]
) -> dict[str, BaseDistribution]:
    known = seen.space.distributions
    return {
        name: d
        for name, d in ranges.items()
        if name not in seen.floating and (name not in known or differs(known[name], d))
    }
