"""Opens a search's study, and refuses one that was started on something else."""

from __future__ import annotations

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import optuna
from optuna.pruners import BasePruner
from optuna.samplers import BaseSampler

from optuna_whale._samplers import storage
from optuna_whale._samplers.pruner import WhalePruner
from optuna_whale._samplers.sampler import GSWhaleSampler, WhaleSampler
from optuna_whale._search import format_1
from optuna_whale._search.attributes import IDENTITY, METRIC
from optuna_whale._search.database import disconnect, open_storage, start_log
from optuna_whale._search.files import FORMAT_VERSION, require_known_format


def make_sampler(name: str, seed: int, **whale_options: Any) -> BaseSampler:
    """From a name in `SAMPLERS`."""
    kind, _, mode = name.partition(":")
    if kind == "tpe":
        return optuna.samplers.TPESampler(seed=seed)
    if kind == "random":
        return optuna.samplers.RandomSampler(seed=seed)
    whale = GSWhaleSampler if kind == "gswhale" else WhaleSampler
    if mode:
        whale_options["mode"] = mode
    return whale(seed=seed, **whale_options)


def make_pruner(name: str) -> BasePruner:
    """From a name in `PRUNERS`."""
    kinds: dict[str, Callable[[], BasePruner]] = {
        "whale": WhalePruner,
        "median": optuna.pruners.MedianPruner,
        "hyperband": optuna.pruners.HyperbandPruner,
        "none": optuna.pruners.NopPruner,
    }
    return kinds[name]()


@dataclass(frozen=True)
class StudyPlan:
    """All that a process needs to open the study.

    Attributes:
        url: None keeps the study in memory.
        identity: What the trials' values depend on: the data, split, metric and space.
        first_trial: The parameters that a new study tries first.
    """

    url: str | None = field(repr=False)
    name: str
    directions: Sequence[Any]
    identity: Mapping[str, Any]
    sampler: str
    seed: int
    whale_options: Mapping[str, Any]
    pruner: BasePruner
    callbacks: Sequence[Callable[..., Any]] = ()
    first_trial: Mapping[str, Any] | None = None
    metric_name: str | None = None

    def open(self) -> optuna.Study:
        study = optuna.create_study(
            storage=None if self.url is None else open_storage(self.url),
            study_name=self.name,
            directions=self.directions,
            pruner=self.pruner,
            load_if_exists=True,
        )
        identity = json.loads(json.dumps({"format_version": FORMAT_VERSION, **self.identity}))
        stored = study.user_attrs.get(IDENTITY)
        # The identity is written before any trial, so it is read again after seeing one.
        if stored is None and study.get_trials(deepcopy=False):
            stored = study.user_attrs.get(IDENTITY, {"format_version": FORMAT_VERSION})
        try:
            identity = identity if stored is None else self._agreed(stored, identity)
        except ValueError:
            disconnect(study)
            raise
        start_log(study)
        if identity != stored:
            study.set_user_attr(IDENTITY, identity)
        if self.metric_name and storage.read_study_attr(study, METRIC) is None:
            # `set_metric_names` would rename the value's column in `trials_dataframe`.
            storage.write_study_attr(study, METRIC, self.metric_name)
        study.sampler = make_sampler(self.sampler, self.seed, **self.whale_options)
        return study

    def _agreed(self, stored: dict[str, Any], identity: dict[str, Any]) -> dict[str, Any]:
        require_known_format(stored, f"The study {self.name!r}")
        if stored["format_version"] == 1:
            stored = format_1.completed_identity(stored, identity)
        differences = [
            f"{key} was {stored.get(key)} and is now {identity.get(key)}"
            for key in stored | identity
            if stored.get(key) != identity.get(key) and key != "format_version"
        ]
        if differences:
            raise ValueError(
                f"The study {self.name!r} was started differently: {'; '.join(differences[:6])}. "
                "Nothing was changed. Use another --out folder, and with --storage also another "
                "--study-name."
            )
        return stored
