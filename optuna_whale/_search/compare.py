"""Several samplers on equal budgets over repeated seeds, as ordinary studies in one database."""

from __future__ import annotations

import math
import os
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import optuna
import pandas as pd
from optuna.trial import TrialState
from scipy import stats

from optuna_whale._checks import require, require_choice, require_int
from optuna_whale._samplers.directions import signs
from optuna_whale._search.folder import RunFolder
from optuna_whale._search.identity import OBJECTIVE_CODE, code_fingerprint
from optuna_whale._search.objective import Objective, WorkflowObjective
from optuna_whale._search.plan import StudyPlan
from optuna_whale._search.pool import open_pool
from optuna_whale._search.runner import run_search
from optuna_whale._search.settings import CompareSettings, SearchSettings
from optuna_whale._search.urls import database_errors, sqlite_url
from optuna_whale._search.worker import uses_budget

_SIGNIFICANCE = 0.05


def trials_to_match(curves: np.ndarray, reference: np.ndarray) -> float:
    """The first trial at which the median of `curves` reaches the median end of `reference`.

    Both hold lowest losses so far, by (seed, trial). Infinity means never.
    """
    (reached,) = (np.median(curves, axis=0) <= np.median(reference[:, -1])).nonzero()
    return float(reached[0] + 1) if len(reached) else math.inf


def best_so_far(study: optuna.Study, trials: int) -> np.ndarray:
    """After each of the first trials that count; infinitely bad until one has completed."""
    sign = signs(study)[0]
    counted = [trial for trial in study.get_trials(deepcopy=False) if uses_budget(trial)][:trials]
    losses = [sign * t.values[0] if t.state == TrialState.COMPLETE else math.inf for t in counted]
    # A study that was stopped early keeps its best value.
    return sign * np.minimum.accumulate(losses + [math.inf] * (trials - len(losses)))


@dataclass(frozen=True)
class Comparison:
    """The outcome of `compare`.

    Attributes:
        runs: One row per sampler and seed: ``validation``, ``test`` and ``seconds`` in trials.
        curves: For each sampler, the best value so far by (seed, trial).
        sign: 1 where lower is better, and -1 where higher is.
        baselines: For each baseline, its test score by seed.
    """

    runs: pd.DataFrame
    curves: dict[str, np.ndarray]
    sign: int
    baselines: dict[str, list[float]]

    @classmethod
    def of(
        cls,
        settings: CompareSettings,
        run: Callable[[str, int], tuple[optuna.Study, int, float]],
        baselines: dict[str, list[float]],
    ) -> Comparison:
        """`run` takes a sampler and a repeat, and gives the study, its budget and a test score."""
        rows, curves = [], {name: [] for name in settings.samplers}  # type: ignore[var-annotated]
        for repeat in range(settings.repeats):
            for name in settings.samplers:
                study, budget, test = run(name, repeat)
                curves[name].append(best_so_far(study, budget))
                counted = [t for t in study.get_trials(deepcopy=False) if uses_budget(t)][:budget]
                seconds = sum(t.duration.total_seconds() for t in counted if t.duration)
                rows.append((name, repeat, curves[name][-1][-1], test, seconds))
        runs = pd.DataFrame(rows, columns=["sampler", "repeat", "validation", "test", "seconds"])
        return cls(
            runs, {name: np.array(c) for name, c in curves.items()}, signs(study)[0], baselines
        )

    @property
    def reference(self) -> str:
        """TPE, or the last sampler if TPE did not take part."""
        return "tpe" if "tpe" in self.curves else list(self.curves)[-1]

    @property
    def _scores(self) -> list[str]:
        return ["validation", "test"] if self.runs["test"].notna().any() else ["validation"]

    def _gains(self, name: str, score: str) -> tuple[float, float]:
        """The mean gain over the reference, and its p-value in a paired t-test over seeds."""
        by_seed = self.runs.pivot(index="repeat", columns="sampler", values=score)
        gains = self.sign * (by_seed[self.reference] - by_seed[name])
        with warnings.catch_warnings():
            # One seed, or no difference at all, gives NaN, which is reported as noise.
            warnings.simplefilter("ignore")
            return float(gains.mean()), float(stats.ttest_1samp(gains, 0).pvalue)

    @property
    def table(self) -> pd.DataFrame:
        rows, reference = {}, self.sign * self.curves[self.reference]
        for name, runs in self.runs.groupby("sampler", sort=False):
            row: dict[str, float] = {}
            for score in self._scores:
                row |= {score: runs[score].mean(), f"{score} std": runs[score].std()}
                row[f"{score} p"] = self._gains(name, score)[1]
            row["seconds"] = runs["seconds"].mean()
            matched = trials_to_match(self.sign * self.curves[name], reference)
            rows[name] = row | {f"trials to match {self.reference}": matched}
        for name, scores in self.baselines.items():
            rows[f"{name} baseline"] = {
                "test": float(np.mean(scores)),
                "test std": pd.Series(scores).std(),
            }
        return pd.DataFrame.from_dict(rows, orient="index")

    @property
    def verdicts(self) -> list[str]:
        verdicts = []
        for name in self.curves:
            for score in self._scores if name != self.reference else ():
                gain, p = self._gains(name, score)
                if p < _SIGNIFICANCE:
                    relation = f"is {'better' if gain > 0 else 'worse'} than"
                else:
                    relation = "is within noise of"
                shown = "" if math.isnan(p) else f" (p = {p:.2g})"
                verdicts.append(f"On {score}, {name} {relation} {self.reference}{shown}.")
        return verdicts

    def __str__(self) -> str:
        table = self.table.to_string(float_format="{:.4g}".format, na_rep="-")
        return "\n".join([table, *self.verdicts])

    def to_json(self) -> dict[str, Any]:
        """JSON has no NaN or infinity, so a missing score and a curve's empty start are null."""

        def plain(array: Any) -> list[Any]:
            return np.where(np.isfinite(array), array, np.array(None)).tolist()

        return {
            "runs": {k: v.tolist() if k == "sampler" else plain(v) for k, v in self.runs.items()},
            "curves": {name: plain(curves) for name, curves in self.curves.items()},
            "sign": self.sign,
            "baselines": self.baselines,
            "verdicts": self.verdicts,
        }

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> Comparison:
        worst = stored["sign"] * math.inf
        curves = {
            k: np.nan_to_num(np.array(v, float), nan=worst) for k, v in stored["curves"].items()
        }
        runs = pd.DataFrame(stored["runs"]).astype({"validation": float, "test": float})
        return cls(runs, curves, stored["sign"], stored["baselines"])


def compare(
    objective: Objective,
    *,
    n_trials: int = 100,
    samplers: Sequence[str] = CompareSettings.samplers,
    repeats: int = CompareSettings.repeats,
    direction: str | None = None,
    pruner: optuna.pruners.BasePruner | None = None,
    test: Callable[[optuna.Study], float] | None = None,
    out: str | os.PathLike[str] | None = None,
    storage: str | None = None,
    n_jobs: int = 1,
) -> Comparison:
    """Run each sampler on an objective with the seeds 0 to ``repeats - 1``.

    Example:
        >>> from optuna_whale import compare
        >>> def objective(trial):
        ...     return sum(trial.suggest_float(name, -3, 9) ** 2 for name in "xy")
        >>> result = compare(objective, n_trials=30, samplers=["gswhale", "random"])
        >>> result.table["validation"].idxmin()
        'gswhale'

    Args:
        objective: Any Optuna objective with one value.
        n_trials: Each study's budget.
        samplers: Names such as ``"gswhale"``, ``"whale:classic"``, ``"tpe"`` and ``"random"``.
        direction: ``"minimize"`` unless given here or by one of our objectives.
        pruner: Every study's pruner; none unless given here or by one of our objectives.
        test: Scores a finished study on held-out data, in the objective's direction.
        out: A folder for ``study.db``. With it or with ``storage``, the same call resumes.
        storage: A database URL.
        n_jobs: Processes that run each study's trials.
    """
    settings = CompareSettings(samplers=tuple(samplers), repeats=repeats)
    require_int("n_trials", n_trials, 1)
    SearchSettings(n_jobs=n_jobs)
    directions: Sequence[str] = [direction or "minimize"]
    if isinstance(objective, WorkflowObjective):
        directions, identity = objective.directions, objective.identity
        require(len(directions) == 1, "objective", objective, "a function with one value")
        require_choice("direction", direction, (None, *directions))
        pruner = pruner or objective.pruner
    else:
        identity = {
            "objective": getattr(objective, "__qualname__", type(objective).__qualname__),
            OBJECTIVE_CODE: code_fingerprint(objective),
            "direction": directions[0],
        }
    if out is not None:
        RunFolder(out).claim({"kind": "comparison", "workflow": None})
        storage = storage or sqlite_url(Path(out))
    pruner = pruner or optuna.pruners.NopPruner()

    def run(sampler: str, seed: int) -> tuple[optuna.Study, int, float]:
        name, hint = f"{sampler}-{seed}", {"n_trials": n_trials}
        plan = StudyPlan(storage, name, directions, identity, sampler, seed, hint, pruner)
        study = run_search(plan, objective, n_trials, workers=n_jobs)
        return study, n_trials, math.nan if test is None else test(study)

    with database_errors(storage), open_pool(n_jobs):
        return Comparison.of(settings, run, {})
