"""What both workflows' estimators share: their arguments, their study and their result."""

from __future__ import annotations

import inspect
import sys
from collections.abc import Callable, Iterable, Mapping
from dataclasses import fields, replace
from pathlib import Path
from typing import Any, ClassVar, TypeVar

import optuna
from sklearn.base import BaseEstimator

from optuna_whale._checks import require_choice
from optuna_whale._data.settings import PER_FILE, TableSettings
from optuna_whale._data.time_columns import FORMAT_1, Conventions
from optuna_whale._options import fill_unset, settings_from
from optuna_whale._search.database import stored_studies
from optuna_whale._search.files import Writer, json_writer, replace_files
from optuna_whale._search.folder import RunFolder
from optuna_whale._search.follow_up import ranked
from optuna_whale._search.identity import IDENTITY
from optuna_whale._search.plan import StudyPlan
from optuna_whale._search.runner import copy_into, run_search
from optuna_whale._search.settings import WHALE_SAMPLERS, SearchSettings
from optuna_whale._search.urls import database_errors, sqlite_url, without_password
from optuna_whale._search.worker import quiet_optuna, uses_budget

T = TypeVar("T")
Reading = TypeVar("Reading", bound=TableSettings)


class WorkflowEstimator(BaseEstimator):
    """A subclass gets one keyword argument for each field of its `_settings` classes."""

    _workflow: ClassVar[str]
    _settings: ClassVar[tuple[Any, ...]]
    _model_files: ClassVar[tuple[str, ...]]
    study_: optuna.Study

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

    def __getstate__(self) -> dict[str, Any]:
        """A pickle carries a copy of the study, and so opens without its database."""
        state = dict(super().__getstate__())
        if (study := state.get("study_")) is not None:
            with quiet_optuna():
                copy = optuna.create_study(
                    study_name=study.study_name,
                    directions=study.directions,
                    sampler=study.sampler,
                    pruner=study.pruner,
                )
            state["study_"] = copy_into(study, copy)
        return state

    def __repr__(self, N_CHAR_MAX: int = 700) -> str:
        shown = self.get_params(deep=False)
        shown["storage"] = shown["storage"] and without_password(shown["storage"])
        return BaseEstimator.__repr__(type(self)(**shown), N_CHAR_MAX)

    def _options(self, kind: type[T]) -> T:
        return settings_from(kind, self.get_params(deep=False))

    def _say(self, text: str) -> None:
        if self.get_params(deep=False)["verbose"]:
            print(text.strip(), file=sys.stderr)

    def _reading(self, stored: Reading) -> Reading:
        """How the training data was read, except where new data is said to differ."""
        given = self.get_params(deep=False)
        changes = {name: given[name] for name in PER_FILE if given.get(name) not in (None, ())}
        reading = replace(stored, **changes)
        # What meant "missing" in training still does.
        missing = tuple(dict.fromkeys([*stored.missing, *reading.missing]))
        return replace(
            reading, missing=missing, not_missing=(*stored.not_missing, *reading.not_missing)
        )

    @property
    def _study_name(self) -> str:
        return self._options(SearchSettings).study_name or self._workflow

    @property
    def _run(self) -> dict[str, Any]:
        return {"kind": "search", "workflow": self._workflow, "study": self._study_name}

    def _conventions(self, inputs: Iterable[object]) -> Conventions:
        """Checks that the folder is free. A study of format 1 reads its data as it always did."""
        search = self._options(SearchSettings)
        if search.out is not None:
            RunFolder(search.out).require_room(
                self._run, (*self._model_files, "result.json"), inputs
            )
        if (url := _url(search)) is None:
            return Conventions()
        with database_errors(url):
            study = next(iter(stored_studies(url, self._study_name)), None)
            if search.out is not None:
                RunFolder(search.out).require_own_study(study)
            identity = {} if study is None else study.user_attrs.get(IDENTITY, {})
        return FORMAT_1 if identity.get("format_version") == 1 else Conventions()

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
        if search.out is not None:
            # Learn now, not after the search, that the folder cannot be written.
            replace_files(Path(search.out), {})
        kind, _, mode = search.sampler.partition(":")
        whale = kind in WHALE_SAMPLERS
        sampler = {"sampler": kind, "mode": (mode or "guided") if whale else None}
        plan = StudyPlan(
            url=_url(search),
            name=self._study_name,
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
            opened=lambda: None if search.out is None else RunFolder(search.out).claim(self._run),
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
            "n_trials": sum(map(uses_budget, self.study_.get_trials(deepcopy=False))),
            "best_trial": best.number,
            "best_value": best.values[0],
            "best_params": self.best_params_,
        }

    def _publish(self, writers: Callable[[], Mapping[str, Writer]]) -> None:
        if (out := self.get_params(deep=False)["out"]) is not None:
            RunFolder(out).write({**writers(), "result.json": json_writer(self.result_)})


def _url(search: SearchSettings) -> str | None:
    return search.storage or (None if search.out is None else sqlite_url(Path(search.out)))
