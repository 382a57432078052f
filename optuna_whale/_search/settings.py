"""The options that every workflow's search shares."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from optuna_whale._checks import require, require_choice
from optuna_whale._options import check_options, names, option
from optuna_whale._swarm.settings import MODES

Folder = str | os.PathLike[str]

PRUNERS = ("whale", "median", "hyperband", "none")
RECIPES = ("default", "published")
WHALE_SAMPLERS = ("gswhale", "whale")
SAMPLERS = (
    *WHALE_SAMPLERS,
    "tpe",
    "random",
    *(f"{name}:{mode}" for name in WHALE_SAMPLERS for mode in MODES),
)


@dataclass(frozen=True, kw_only=True)
class SearchSettings:
    """A field left at None is chosen by the workflow's recipe."""

    out: Folder | None = option(None, "the folder for the study, model and result")
    n_trials: int | None = option(None, "the study's total of trials", flag="--trials", least=1)
    sampler: str | None = option(
        None, "gswhale, whale, tpe or random; whales take a mode, as in whale:classic"
    )
    population_size: int | None = option(None, "whales in the pod", flag="--population", least=2)
    n_jobs: int = option(
        1, "processes that run trials; -1 is one per core", flag="--workers", least=-1
    )
    storage: str | None = option(None, "a database URL to use instead of OUT/study.db")
    study_name: str | None = option(None, "the study's name in the database")
    pruner: str | None = option(None, "what stops unpromising trials", choices=PRUNERS)
    warm_start: Sequence[Folder] = option((), "an earlier run to take hints from; may be repeated")
    refine: tuple[str, ...] = option(
        (), "afterwards, try a 3-point grid on these parameters around the best trial", parse=names
    )
    callbacks: Sequence[Callable[..., object]] = option(
        (), "Optuna callbacks, run after each trial"
    )
    verbose: bool = option(False, "say what was read, and show progress")

    def __post_init__(self) -> None:
        check_options(self)
        # scikit-learn's tools turn a `warm_start` off with False.
        given = self.warm_start or ()
        folders = (given,) if isinstance(given, str | os.PathLike) else given
        usable = isinstance(folders, Sequence) and all(
            isinstance(f, str | os.PathLike) for f in folders
        )
        require(usable, "warm_start", given, "an earlier run's folder, or a list of them")
        object.__setattr__(self, "warm_start", folders)
        require(self.n_jobs != 0, "n_jobs", self.n_jobs, "-1 or a positive integer")
        require(len(self.refine) <= 4, "refine", self.refine, "at most four parameters")
        if self.sampler is not None:
            require_choice("sampler", self.sampler, SAMPLERS)
            usable = not self.warm_start or self.sampler.partition(":")[0] in WHALE_SAMPLERS
            require(usable, "sampler", self.sampler, "gswhale or whale for a warm start")


@dataclass(frozen=True, kw_only=True)
class CompareSettings:
    samplers: Sequence[str] = option(
        ("gswhale", "whale", "tpe", "random"), "the samplers to compare", parse=names
    )
    pruners: Sequence[str] = option((), "the pruners to run each sampler with", parse=names)
    repeats: int = option(5, "seeds per sampler", least=1)

    def __post_init__(self) -> None:
        check_options(self)
        require(len(self.samplers) > 0, "samplers", self.samplers, "one or more names")
        for option_name, accepted in (("samplers", SAMPLERS), ("pruners", PRUNERS)):
            given = getattr(self, option_name)
            require(len(given) == len(set(given)), option_name, given, "different names")
            for name in given:
                require_choice(f"Each of {option_name}", name, accepted)

    @property
    def contenders(self) -> list[str]:
        """Each sampler with each pruner, as in "tpe+median"."""
        pairs = [f"{sampler}+{pruner}" for sampler in self.samplers for pruner in self.pruners]
        return pairs or list(self.samplers)
