"""What both workflows' estimators share: their arguments, their study and their result."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, ClassVar, TypeVar

import numpy as np
import optuna
import pandas as pd
from optuna.trial import FrozenTrial
from sklearn.base import BaseEstimator

from optuna_whale._checks import require_choice
from optuna_whale._data.settings import PER_FILE, TableSettings
from optuna_whale._data.time_columns import FORMAT_1, Conventions
from optuna_whale._options import fill_unset, settings_from
from optuna_whale._samplers.recommend import despite_noise
from optuna_whale._search.attributes import IDENTITY
from optuna_whale._search.database import stored_studies
from optuna_whale._search.files import Writer, json_writer, replace_files
from optuna_whale._search.folder import RunFolder
from optuna_whale._search.follow_up import ranked
from optuna_whale._search.objective import WorkflowObjective
from optuna_whale._search.plan import StudyPlan, make_pruner
from optuna_whale._search.results import RunResult, SearchResult
from optuna_whale._search.runner import copy_into, run_search
from optuna_whale._search.settings import WHALE_SAMPLERS, Folder, SearchSettings
from optuna_whale._search.urls import database_errors, sqlite_url, without_password
from optuna_whale._search.worker import quiet_optuna, uses_budget
from optuna_whale._warnings import listed

T = TypeVar("T")
Reading = TypeVar("Reading", bound=TableSettings)


class WorkflowEstimator(BaseEstimator):
    """A subclass takes one keyword argument for each field of its settings classes."""

    _workflow: ClassVar[str]
    _model_files: ClassVar[tuple[str, ...]]
    #: The command line's own way to record a search, once its study is known to be the right one.
    _on_begun: Callable[[dict[str, Any]], None] | None = None
    study_: optuna.Study
    result_: dict[str, Any]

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
        objective: WorkflowObjective,
        recipe: Mapping[str, Any],
        first_trial: Mapping[str, Any] | None = None,
        **whale_options: Any,
    ) -> tuple[SearchResult, list[FrozenTrial]]:
        """Runs the study and ranks its trials. `recipe` holds the defaults of `SearchSettings`."""
        search = self._options(SearchSettings)
        fill_unset(search, recipe)
        assert search.sampler
        assert search.n_trials
        for name in search.refine:
            require_choice("A name in refine", name, objective.space)
        if search.pruner not in (None, "none") and not getattr(objective.settings, "prune", True):
            raise ValueError(f"The {search.pruner} pruner is never asked while prune is off.")
        sources = [_source_study(folder, search, objective) for folder in search.warm_start]
        if search.out is not None:
            # Learn now, not after the search, that the folder cannot be written.
            replace_files(Path(search.out), {})
        kind, _, mode = search.sampler.partition(":")
        whale = kind in WHALE_SAMPLERS
        shown_mode = (mode or "guided") if whale else None
        plan = StudyPlan(
            url=_url(search),
            name=self._study_name,
            directions=objective.directions,
            identity={**objective.identity, "sampler": kind, "mode": shown_mode},
            sampler=search.sampler,
            seed=objective.settings.seed,
            whale_options={
                "population_size": search.population_size,
                "n_trials": search.n_trials,
                "source_studies": sources,
                **whale_options,
            },
            pruner=objective.pruner if search.pruner is None else make_pruner(search.pruner),
            callbacks=search.callbacks,
            first_trial=first_trial,
            metric_name=objective.metric_name,
        )
        self.study_ = run_search(
            plan,
            objective,
            search.n_trials,
            workers=search.n_jobs,
            refine=search.refine,
            verbose=search.verbose,
            opened=lambda: self._begun(search),
        )
        trials = self.study_.get_trials(deepcopy=False)
        refittable = list(filter(objective.can_refit, trials))
        ranking = ranked(self.study_, refittable)
        best = ranking[0]
        if objective.settings.recipe == "default" and len(objective.directions) == 1:
            best = despite_noise(self.study_, refittable) or best
        others = [trial for trial in ranking if trial.number != best.number]
        self.budget_, self.best_params_ = search.n_trials, dict(best.params)
        found = SearchResult(
            workflow=self._workflow,
            recipe=objective.settings.recipe,
            sampler=kind,
            mode=shown_mode,
            seed=objective.settings.seed,
            study_name=plan.name,
            n_trials=sum(map(uses_budget, trials)),
            best_trial=best.number,
            best_value=best.values[0],
            best_params=self.best_params_,
        )
        return found, [best, *others]

    def _begun(self, search: SearchSettings) -> None:
        pending = {"n_trials": search.n_trials}
        if self._on_begun is not None:
            self._on_begun(pending)
        elif search.out is not None:
            RunFolder(search.out).claim(self._run, pending)

    def _note_features(self, X: Any, count: int) -> None:
        """`count` serves where X is no matrix, such as a file or cases with several channels."""
        self.n_features_in_ = X.shape[1] if len(getattr(X, "shape", ())) == 2 else count
        self.__dict__.pop("feature_names_in_", None)
        if isinstance(X, pd.DataFrame) and all(isinstance(name, str) for name in X):
            self.feature_names_in_ = X.columns.to_numpy(object)

    def _require_width(self, X: Any) -> None:
        """A matrix has no names to match its columns by."""
        width = getattr(self, "n_features_in_", None)
        if isinstance(X, np.ndarray) and X.ndim == 2 and width not in (None, X.shape[1]):
            raise ValueError(
                f"X has {X.shape[1]} features, but {type(self).__name__} is expecting {width} "
                "features as input."
            )

    def _publish(self, result: RunResult, writers: Callable[[], Mapping[str, Writer]]) -> None:
        self.result_ = result.to_json()
        if (out := self.get_params(deep=False)["out"]) is not None:
            files = {**writers(), "result.json": json_writer(self.result_)}
            RunFolder(out).write(files, finishes=True)

    def _claim_for_refit(self, out: Folder | None, inputs: Iterable[object]) -> None:
        """Refuses, before any training, a folder that holds anything but an earlier refit."""
        if out is not None:
            run = {"kind": "refit", "workflow": self._workflow}
            RunFolder(out).require_room(run, self._model_files, inputs)
            RunFolder(out).claim(run)


def _source_study(
    folder: Folder, search: SearchSettings, objective: WorkflowObjective
) -> optuna.Study:
    """A copy in memory, so that every worker gets the same hints without its database."""
    if search.out is not None and Path(folder).resolve() == Path(search.out).resolve():
        raise ValueError(f"{folder} is this run's own folder. A warm start takes an earlier one.")
    study = RunFolder(folder).earlier_study(search.storage)
    with database_errors(search.storage or str(folder)), quiet_optuna():
        name, directions = str(folder), study.directions
        copy = copy_into(study, optuna.create_study(study_name=name, directions=directions))
    if not any(trial.params.keys() & objective.space.keys() for trial in copy.trials):
        raise ValueError(
            f"The run in {folder} cannot warm-start this one: it tuned none of "
            f"{listed(objective.space)}."
        )
    return copy


def _url(search: SearchSettings) -> str | None:
    return search.storage or (None if search.out is None else sqlite_url(Path(search.out)))
