"""report.html, for a run or a comparison, finished or not."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import optuna
import pandas as pd

from optuna_whale._search.comparison import Comparison
from optuna_whale._search.files import read_json
from optuna_whale._search.folder import RunFolder
from optuna_whale._search.metrics import numbers
from optuna_whale._search.results import RunResult
from optuna_whale._search.urls import database_errors
from optuna_whale._search.wording import search_summary, verdict
from optuna_whale._search.worker import uses_budget
from optuna_whale.visualization import _page as page
from optuna_whale.visualization import _score_tables as tables
from optuna_whale.visualization import _study_figures as studies
from optuna_whale.visualization._comparison_report import comparison_parts, published_parts
from optuna_whale.visualization._completed import CompletedTrials
from optuna_whale.visualization._diagnosis import diagnose
from optuna_whale.visualization._forecast_figures import plot_by_lead, plot_forecast

_MOST_PARAMS_SHOWN = 20
# Fewer completed trials say nothing of which parameters matter, or of how the search moved.
_FEWEST_TO_EXPLAIN = 10


def write_report(folder: str | os.PathLike[str], *, storage: str | None = None) -> Path:
    """Write ``report.html`` for a run or a comparison, finished or not, and return its path.

    Args:
        folder: The run's folder.
        storage: The run's database URL, if it is not the folder's ``study.db``.
    """
    run = RunFolder(folder)
    kind, name = run.run.get("kind"), run.path.resolve().name
    if kind == "refit":
        raise ValueError(f"{folder} holds a refitted model, which has no search and no test score.")
    with database_errors(storage or str(run.path / "study.db")):
        if kind == "published comparison":
            title, parts = f"The published comparison: {name}", _published(run.path)
        elif kind == "comparison":
            title, parts = f"Samplers compared: {name}", _comparison(run, storage)
        else:
            study = run.study(storage)
            title, parts = f"{study.study_name}: {name}", _run(run, study)
        return page.write_page(run.path, title, list(parts))


def _published(folder: Path) -> Iterator[str]:
    curves = read_json(path) if (path := folder / "curves.json").exists() else None
    return published_parts(pd.read_csv(folder / "published.csv"), curves)


def _ended(study: optuna.Study) -> int:
    return sum(map(uses_budget, study.get_trials(deepcopy=False)))


def _how_to_resume(pending: Mapping[str, Any]) -> str:
    if "command" not in pending:
        return page.paragraphs(["To finish it, run the same command or call again."])
    return page.paragraphs(["To finish it, run this where it was started:"]) + page.command(
        pending["command"]
    )


def _comparison(run: RunFolder, storage: str | None) -> Iterator[str]:
    pending, stored = run.pending, run.path / "comparison.json"
    if stored.exists() and not pending:
        yield from comparison_parts(Comparison.from_json(read_json(stored)))
        return
    found = [CompletedTrials(study) for study in run.studies(storage)]
    ended, total = [_ended(each.study) for each in found], pending.get("n_trials")
    if total:
        done = f"{sum(count >= total for count in ended)} of its {len(pending['studies'])} studies"
        yield page.verdict(f"This comparison is unfinished: {done} have their {total} trials.")
        yield _how_to_resume(pending)
    else:
        yield page.verdict("This comparison has stored its studies, and no final result.")
    bests = [each.best[-1] if each.trials else None for each in found]
    columns: dict[str, Any] = {"trials ended": ended}
    if found:
        columns[f"best {found[0].value_name}"] = numbers(bests, found[0].metric)
    yield page.table([each.study.study_name for each in found], columns)


def _run(run: RunFolder, study: optuna.Study) -> Iterator[str]:
    stored, completed = run.path / "result.json", CompletedTrials(study)
    result = RunResult.from_json(read_json(stored)) if stored.exists() else None
    if result is None or run.pending or _ended(study) != result.n_trials:
        yield from _progress(completed, run.pending, result)
    if result is not None:
        yield from _outcome(run.path, result)
    yield from _search(completed, result)


def _progress(
    completed: CompletedTrials, pending: Mapping[str, Any], result: RunResult | None
) -> Iterator[str]:
    ended, total = _ended(completed.study), pending.get("n_trials", 0)
    count = f"{ended} of {total}" if total >= max(ended, 1) else str(ended)
    text = f"This run is unfinished: {count} trials have ended."
    if completed.trials:
        best = numbers([completed.best[-1]], completed.metric)[0]
        text += f" The best {completed.value_name} so far is {best}."
    if result is None:
        text += " There is no model yet."
    else:
        text += f" The saved model, and its scores below, are from its first {result.n_trials}."
    yield page.verdict(text) + _how_to_resume(pending)


def _outcome(folder: Path, result: RunResult) -> Iterator[str]:
    yield page.verdict(verdict(result))
    yield page.paragraphs([*result.remarks, *(f"Warning: {text}" for text in result.warnings)])
    if not result.test:
        return
    yield page.heading("Test scores")
    yield from tables.beside_baselines(result)
    if result.confusion is not None:
        yield from tables.by_class(result.confusion)
    if result.workflow == "elman":
        test = pd.read_csv(folder / "test.csv", converters={"series": str})
        # The file guards a name such as "=a" against spreadsheets, with a leading apostrophe.
        names = result.by_series or {}
        test = test.replace({"series": {f"'{n}": n for n in names if f"'{n}" not in names}})
        yield page.figures([plot_forecast(test, result)])
    if result.by_lead and len(result.by_lead["leads"]) > 1:
        yield page.figures(plot_by_lead(result.by_lead, str(result.target)))
    if result.by_series:
        yield from tables.by_series(result)


def _passed_over(completed: CompletedTrials, result: RunResult) -> str:
    lucky = completed.numbers[completed.losses.argmin()] if completed.trials else result.best_trial
    if lucky == result.best_trial or _ended(completed.study) != result.n_trials:
        return ""
    return f" Trial {lucky} had a better value, which was taken for luck."


def _search(completed: CompletedTrials, result: RunResult | None) -> Iterator[str]:
    study = completed.study
    yield page.heading("The search")
    if result is not None:
        yield page.paragraphs([search_summary(result) + _passed_over(completed, result)])
    yield page.paragraphs(diagnose(study))
    if not completed.trials:
        return
    drawn = [studies.plot_convergence(study)]
    if len(completed.trials) >= _FEWEST_TO_EXPLAIN and completed.space.names:
        drawn.append(studies.plot_importance(completed))
        if completed.by_whales and len(completed.trials) > 2 * completed.pod_size:
            drawn += [studies.plot_spread(study), studies.plot_moves(study)]
    yield page.figures(drawn)
    params = result.best_params if result else completed.trials[completed.losses.argmin()].params
    if 0 < len(params) <= _MOST_PARAMS_SHOWN:
        values = [f"{v:.4g}" if isinstance(v, float) else v for v in params.values()]
        yield page.heading("The model's parameters" if result else "The best parameters so far")
        yield page.table(list(params), {"value": values})
