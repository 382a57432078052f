"""What both samplers do in a study: read its trials, plan each new one, and hand out its values."""

from __future__ import annotations

import secrets
import threading
import zlib
from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
from optuna import Study
from optuna.distributions import BaseDistribution
from optuna.samplers import BaseSampler
from optuna.trial import FrozenTrial

from optuna_whale._checks import require_choice, require_int
from optuna_whale._model.candidates import CandidateFilter
from optuna_whale._samplers import storage
from optuna_whale._samplers.directions import signs
from optuna_whale._samplers.history import History
from optuna_whale._samplers.space import Space
from optuna_whale._swarm.guided import propose
from optuna_whale._swarm.moves import Move
from optuna_whale._swarm.schedules import open_ended_progress
from optuna_whale._swarm.settings import Strategy
from optuna_whale._swarm.starts import FirstDesign, start
from optuna_whale._swarm.unguided import next_position

# Plans are dropped when their trials end, unless another process ends them; this bounds the rest.
_MOST_PLANS = 1024
_CACHES = ("_lock", "_history", "_read_for", "_plans")

_TrialKey = tuple[str, int, Any]


@dataclass(frozen=True)
class _Plan:
    """Where a running trial is headed."""

    space: Space
    position: np.ndarray
    floating: set[str]


@lru_cache(maxsize=1024)
def _start_column(seed: int, name: str, generation: int, strategy: Strategy) -> list[float]:
    """One parameter's start for a whole pod. It needs no knowledge of the other parameters."""
    rng = np.random.default_rng([seed, generation, zlib.crc32(name.encode()), 1])
    return start(rng, 1, strategy)[:, 0].tolist()


class PodSampler(BaseSampler):
    def __init__(
        self, *, n_trials: int | None, seed: int | None, annotate: bool, **parts: Any
    ) -> None:
        self._strategy = Strategy(**parts)
        require_int("n_trials", n_trials, 1, optional=True)
        require_int("seed", seed, 0, optional=True)
        require_choice("annotate", annotate, (True, False))
        self._n_trials, self._seed, self._annotate = n_trials, seed, annotate
        self._entropy = secrets.randbits(64)
        self._forget()

    def _forget(self) -> None:
        self._lock = threading.RLock()
        self._history: History | None = None
        self._read_for: _TrialKey | None = None
        self._plans: dict[_TrialKey, _Plan] = {}

    def __getstate__(self) -> dict[str, Any]:
        return {k: v for k, v in vars(self).items() if k not in _CACHES}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._forget()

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
            history = self._history if self._read_for == _key(study, trial) else None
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
            plan, wanted = self._plans.get(_key(study, trial)), {param_name: param_distribution}
            if plan is None or (
                param_name in plan.space.distributions and _unforeseen(plan, wanted)
            ):
                plan = self._plan(study, trial, self._read(study, trial), wanted, {})
        if param_name in plan.space.distributions:
            coordinate = plan.position[plan.space.names.index(param_name)]
        else:
            coordinate = self._start(study, trial, param_name)
        return Space(wanted).decode(np.array([coordinate]))[param_name]

    def before_trial(self, study: Study, trial: FrozenTrial) -> None:
        # A fully enqueued trial is never sampled, so this is the only chance to label it.
        if storage.enqueued_params(trial):
            self._label(study, trial, "enqueued")

    def after_trial(self, study: Study, trial: FrozenTrial, state: Any, values: Any) -> None:
        with self._lock:
            self._plans.pop(_key(study, trial), None)

    def _read(self, study: Study, trial: FrozenTrial) -> History:
        trials = storage.all_trials(study)
        if self._history is None or not self._history.continues_into(trials):
            self._history = History(signs(study))
        self._history.update(trials)
        self._read_for = _key(study, trial)
        return self._history

    def _study_seed(self, study: Study) -> int:
        """Without a seed, two studies that share a sampler must still differ."""
        if self._seed is not None:
            return int(self._seed)
        return self._entropy + zlib.crc32(study.study_name.encode())

    def _start(self, study: Study, trial: FrozenTrial, name: str) -> float:
        generation, whale = divmod(trial.number, self._strategy.population_size)
        return _start_column(self._study_seed(study), name, generation, self._strategy)[whale]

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
        observations, numbers = history.finished()
        if strategy.mode == "classic" and (
            len(study.directions) > 1 or observations.constraints.size
        ):
            raise ValueError(
                "mode='classic' handles one objective without constraints; "
                "use mode='guided' or mode='swarm'."
            )
        rng = np.random.default_rng([self._study_seed(study), trial.number])
        progress = open_ended_progress(trial.number, self._n_trials)

        def starting() -> np.ndarray:
            return np.array([self._start(study, trial, name) for name in space.names])

        found = None
        if space.names and strategy.mode == "guided":
            pinned = space.encode(fixed | storage.enqueued_params(trial) | trial.params)
            candidates = CandidateFilter(
                space.grid, observations, history.running(trial.number), pinned
            )
            found = propose(
                rng, candidates, FirstDesign(strategy.population_size, starting), progress, strategy
            )
        elif space.names:
            found = next_position(
                rng, space.grid, observations, numbers, trial.number, progress, strategy
            )
        position, move = found or (starting(), Move.START)
        self._label(study, trial, move.name.lower())
        self._plans[_key(study, trial)] = plan = _Plan(space, position, history.floating)
        if len(self._plans) > _MOST_PLANS:
            del self._plans[next(iter(self._plans))]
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
        if name not in seen.floating and known.get(name) is not d and known.get(name) != d
    }


def _key(study: Study, trial: FrozenTrial) -> _TrialKey:
    return study.study_name, trial.number, trial.datetime_start
