"""A run's result, as result.json holds it."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, fields
from pathlib import Path
from typing import Any, TypedDict

import pandas as pd

from optuna_whale._search.uncertainty import Uncertainty

#: By metric. A score that the test data leaves undefined is None.
Scores = dict[str, Any]


class Confusion(TypedDict):
    """Rows are true classes, and columns are predicted ones."""

    labels: list[str]
    counts: list[list[int]]


class SeedScores(TypedDict):
    n: int
    mean: Scores
    std: Scores


class Coverage(TypedDict):
    levels: list[float]
    share_below: list[float]
    coverage: float


class LeadScores(TypedDict):
    """Each score is a list with an entry per lead."""

    leads: list[int]
    test: Scores
    baselines: dict[str, Scores]


@dataclass(frozen=True, kw_only=True)
class TestResult:
    """How the final model did. All of it is empty if no data was held out."""

    test: Scores = field(default_factory=dict)
    baselines: dict[str, Scores] = field(default_factory=dict)
    remarks: list[str] = field(default_factory=list)
    confusion: Confusion | None = None
    test_seeds: SeedScores | None = None
    intervals: Coverage | None = None
    walk_forward: Scores | None = None
    by_lead: LeadScores | None = None
    all_leads: dict[str, Any] | None = None
    by_series: dict[str, Any] | None = None
    uncertainty: Uncertainty | None = None


@dataclass(frozen=True, kw_only=True)
class SearchResult:
    workflow: str
    recipe: str
    sampler: str
    mode: str | None
    seed: int
    study_name: str
    n_trials: int
    best_trial: int
    best_value: float
    best_params: dict[str, Any]


@dataclass(frozen=True, kw_only=True)
class RunResult(TestResult, SearchResult):
    """A field that does not apply to the workflow is None, and is not stored."""

    split: dict[str, int]
    validation: Scores
    warnings: list[str] = field(default_factory=list)
    held_out_groups: dict[str, list[Any]] | None = None
    #: The name of the file or demo, without its folder.
    data: str | None = None
    target: str | None = None
    #: The horizon in words, such as "24 hours".
    ahead: str | None = None
    #: The name of the zone that the times are in.
    zone: str | None = None
    horizon: int | None = None
    gap: int | None = None
    trained_until: str | None = None
    search: str | None = None

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> RunResult:
        return cls(**{spec.name: stored[spec.name] for spec in fields(cls) if spec.name in stored})

    def to_json(self) -> dict[str, Any]:
        return {k: v for k, v in asdict(self).items() if v is not None or k == "mode"}

    @property
    def score_rows(self) -> dict[str, Scores]:
        rows = {"tuned model": self.test}
        if seeds := self.test_seeds:
            rows[f"mean of {seeds['n']} seeds"] = seeds["mean"]
            rows[f"deviation of {seeds['n']} seeds"] = seeds["std"]
        if self.walk_forward is not None:
            rows["walk-forward"] = self.walk_forward
        return rows | {f"baseline: {baseline_name(k)}": v for k, v in self.baselines.items()}

    @property
    def series_table(self) -> pd.DataFrame:
        """Each series's scores over all leads, with the baselines' RMSE. The worst come first."""
        rows = {
            name: found["all_leads"] | {k: v["rmse"] for k, v in found["baselines"].items()}
            for name, found in (self.by_series or {}).items()
            if found
        }
        table = pd.DataFrame.from_dict(rows, orient="index")
        best = table[list(self.baselines)].min(axis=1).fillna(1)
        return table.loc[(table["rmse"] / best).sort_values(ascending=False).index]


def baseline_name(name: str) -> str:
    return "MiniRocket" if name == "minirocket" else name.replace("_", " ")


def name_of_data(source: object) -> str | None:
    return Path(source).name if isinstance(source, str | os.PathLike) else None


def judging_metric(validation: Scores, test: Scores) -> str:
    """The metric that trials were scored by, or the first test metric if it is not one of them."""
    (metric,) = validation
    return metric if metric in test else next(iter(test))
