"""What both workflows' estimators share: their arguments, their study and their result."""

from __future__ import annotations

import inspect
import sys
from collections.abc import Callable, Mapping
from dataclasses import fields, replace
from pathlib import Path
from typing import Any, ClassVar, TypeVar

import optuna
from sklearn.base import BaseEstimator

from optuna_whale._checks import require_choice
from optuna_whale._data.settings import PER_FILE
from optuna_whale._options import fill_unset, settings_from
from optuna_whale._search.database import StudyPlan, sqlite_url
from optuna_whale._search.folder import Writer, json_writer, replace_files
from optuna_whale._search.follow_up import ranked
from optuna_whale._search.runner import run_search
from optuna_whale._search.settings import WHALE_SAMPLERS, SearchSettings
from optuna_whale._search.worker import counts

T = TypeVar("T")


class WorkflowEstimator(BaseEstimator):
    """A subclass gets one keyword argument for each field of its `_settings` classes."""

    _workflow: ClassVar[str]
    _settings: ClassVar[tuple[Any, ...]]

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        if "_settings" not in vars(cls):
            return
        keyword = inspect.Parameter.KEYWORD_ONLY
        signature = inspect.Signature(
            [inspect.Parameter("self", inspect.Parameter.POSITIONAL_OR_KEYWORD)]
            + [
                inspect.Parameter(spec.name, keyword, default=spec.default, annotation=spec.type)
                for kind in cls._settings
                for spec in fields(kind)
            ]
        )

        def store(self: WorkflowEstimator, **given: Any) -> None:
            bound = signature.bind(self, **given)
            bound.apply_defaults()
            self.__dict__.update(bound.kwargs)

        store.__signature__ = signature  # type: ignore[attr-defined]
        cls.__init__ = store  # type: ignore[method-assign, assignment]

    def _options(self, kind: type[T]) -> T:
        return settings_from(kind, self.get_params(deep=False))

    def _say(self, text: str) -> None:
        if self.get_params(deep=False)["verbose"]:
            print(text, file=sys.stderr)

    def _reading(self, stored: T) -> T:
        """How the training data was read, except where new data is said to differ."""
        given = self.get_params(deep=False)
        changes = {name: given[name] for name in PER_FILE if given.get(name) not in (None, ())}
        return replace(stored, **changes)  # type: ignore[type-var]

    def _search(
        self,
        objective: Any,
        recipe: Mapping[str, Any],
        *,
        pruner: optuna.pruners.BasePruner | None = None,
        **whale_options: Any,
    ) -> None:
        """Run the study. `recipe` holds the defaults of `SearchSettings`."""
        search = self._options(SearchSettings)
        fill_unset(search, recipe)
        assert search.sampler
        assert search.n_trials
        for name in search.refine:
            require_choice("A name in refine", name, objective.space)
        url = search.storage
        if search.out is not None:
            # Learn now, not after the search, that the folder cannot be written.
            replace_files(Path(search.out), {})
            url = url or sqlite_url(Path(search.out))
        kind, _, mode = search.sampler.partition(":")
        whale = kind in WHALE_SAMPLERS
        sampler = {"sampler": kind, "mode": (mode or "guided") if whale else None}
        plan = StudyPlan(
            url=url,
            name=search.study_name or self._workflow,
            directions=objective.directions,
            identity=objective.identity | sampler,
            sampler=search.sampler,
            seed=objective.settings.seed,
            whale_options={
                "population_size": search.population_size,
                "n_trials": search.n_trials,
                **whale_options,
            },
            pruner=pruner or optuna.pruners.NopPruner(),
            callbacks=search.callbacks,
        )
        self.study_ = run_search(
            plan,
            objective,
            search.n_trials,
            workers=search.n_jobs,
            refine=search.refine,
            verbose=search.verbose,
        )
        best = ranked(self.study_)[0]
        self.budget_ = search.n_trials
        self.best_params_ = dict(best.params)
        self.result_: dict[str, Any] = {
            "workflow": self._workflow,
            "recipe": objective.settings.recipe,
            **sampler,
            "seed": objective.settings.seed,
            "study_name": plan.name,
            "n_trials": sum(map(counts, self.study_.get_trials(deepcopy=False))),
            "best_trial": best.number,
            "best_value": best.values[0],
            "best_params": self.best_params_,
        }

    def _publish(self, writers: Callable[[], Mapping[str, Writer]]) -> None:
        if (out := self.get_params(deep=False)["out"]) is not None:
            replace_files(Path(out), {**writers(), "result.json": json_writer(self.result_)})
