"""report.html, for a run or a comparison."""

from __future__ import annotations

import os
import warnings
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Protocol

import numpy as np
import optuna
import pandas as pd

from optuna_whale._search.comparison import Comparison
from optuna_whale._search.files import read_json
from optuna_whale._search.folder import RunFolder
from optuna_whale._search.follow_up import ranked
from optuna_whale._search.results import RunResult
from optuna_whale._search.urls import database_errors
from optuna_whale._search.worker import uses_budget
from optuna_whale.visualization import _page as page
from optuna_whale.visualization import _result_figures as results
from optuna_whale.visualization import _study_figures as studies
from optuna_whale.visualization._completed import CompletedTrials
from optuna_whale.visualization._diagnosis import diagnose

_MOST_PARAMS_SHOWN = 20
_MOST_SERIES_SHOWN = 50


def write_report(folder: str | os.PathLike[str], *, storage: str | None = None) -> Path:
    """Write ``report.html`` for a run's folder, finished or not, and return its path.

    Args:
        storage: The run's database URL, if it is not the folder's ``study.db``.
    """
    folder = Path(folder)
    if (folder / "comparison.json").exists():
        stored = read_json(folder / "comparison.json")
        return write_comparison_report(folder, Comparison.from_json(stored))
    finished = (folder / "result.json").exists()
    result = RunResult.from_json(read_json(folder / "result.json")) if finished else None
    with database_errors(storage or str(folder / "study.db")):
        study = RunFolder(folder).study(storage)
        parts = [*_outcome(folder, study, result), *_search(study)]
    return page.write_page(folder, f"{study.study_name}: {folder.resolve().name}", parts)


def _outcome(folder: Path, study: optuna.Study, result: RunResult | None) -> Iterator[str]:
    done = sum(map(uses_budget, study.get_trials(deepcopy=False)))
    if result is None:
        yield page.paragraphs(
            [f"This run is unfinished: {done} trials have ended, and there is no model yet."]
        )
        return
    notes = [result.headline, *result.remarks]
    notes += [f"Warning: {text}" for text in result.warnings]
    if done != result.n_trials:
        notes.append(f"The study has since reached {done} trials; the model is from before that.")
    yield page.paragraphs(notes)
    if not result.test:
        return
    yield page.heading("Test scores") + page.table(result.score_table)
    if result.confusion is not None:
        yield page.figures([results.plot_confusion(result.confusion)])
    if result.workflow != "elman" or result.target is None:
        return
    if result.by_lead and len(result.by_lead["leads"]) > 1:
        yield page.figures(results.plot_by_lead(result.by_lead, result.target))
    test = pd.read_csv(folder / "test.csv", converters={"series": str})
    for drawn in results.plot_forecast(test, result.target):
        yield page.figures([drawn])
    if result.by_series:
        yield page.heading("Each series, over all leads")
        yield page.table(result.series_table.head(_MOST_SERIES_SHOWN))
        if len(result.by_series) > _MOST_SERIES_SHOWN:
            yield page.paragraphs(["These are the worst; result.json has the scores of all."])


def _search(study: optuna.Study) -> Iterator[str]:
    yield page.heading("Diagnosis") + page.paragraphs(diagnose(study))
    completed = CompletedTrials(study)
    if not completed.trials:
        return
    params = ranked(study)[0].params
    if len(params) <= _MOST_PARAMS_SHOWN:
        yield page.heading("Best parameters") + page.table(pd.DataFrame([params], index=[""]))
    drawn = [studies.plot_convergence(study), studies.plot_spread(study), studies.plot_moves(study)]
    if len(completed.trials) > 4 and completed.space.names:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            first = (
                None
                if len(study.directions) == 1
                else lambda trial: completed.sign * trial.values[0]
            )
            importances = optuna.importance.get_param_importances(study, target=first)
        drawn.insert(1, results.plot_importance(importances))
    yield page.heading("The search") + page.figures(drawn)


def write_comparison_report(folder: Path, comparison: Comparison) -> Path:
    parts = [
        page.table(comparison.table),
        page.paragraphs(comparison.verdicts),
        page.figures([results.plot_comparison(comparison)]),
    ]
    return page.write_page(folder, "Samplers compared", parts)


class PublishedCurves(Protocol):
    """What the report reads of the outcome of `compare_published`."""

    @property
    def table(self) -> pd.DataFrame: ...

    @property
    def swarm_curves(self) -> Mapping[str, np.ndarray]: ...

    @property
    def tuning_curves(self) -> Mapping[str, np.ndarray]: ...


def write_published_report(folder: Path, comparison: PublishedCurves) -> Path:
    drawn = [
        results.plot_curves(comparison.swarm_curves, "The swarm", "generation", "training loss"),
        results.plot_curves(
            comparison.tuning_curves, "Fine-tuning", "round", "best validation error"
        ),
    ]
    parts = [
        page.table(comparison.table),
        page.figures([d.update_yaxes(type="log") for d in drawn]),
    ]
    return page.write_page(folder, "The published comparison", parts)
