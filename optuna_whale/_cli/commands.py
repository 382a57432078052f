"""What each command does. The work itself is the estimators'."""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Callable, Sequence
from dataclasses import fields
from pathlib import Path
from typing import Any

import joblib
import pandas as pd

from optuna_whale import elman, lstm, visualization
from optuna_whale._cli import comparing
from optuna_whale._cli.fitting import fitted
from optuna_whale._data.export import csv_writer
from optuna_whale._data.settings import QUIRKS
from optuna_whale._search.files import read_json, replace_files
from optuna_whale._search.folder import RunFolder
from optuna_whale._search.follow_up import narrow_space
from optuna_whale._search.pool import tensorflow_environment
from optuna_whale._search.settings import CompareSettings
from optuna_whale._search.urls import database_errors, sqlite_url, without_password
from optuna_whale._search.wording import score_columns, search_summary, verdict

_MOST_PARAMS_SHOWN = 12
_PREDICTIONS_HEADER = re.compile(
    rb"(series,)?time,(actual|lead),forecast(,q[\d.e-]+)*\s*$|.*,prediction,\"?p\("
)


def run(command: str, arguments: dict[str, Any], words: Sequence[str]) -> None:
    """`words` are those of the command line, which a run records so that it can be resumed."""
    line = _command_line(words, arguments.get("storage"))
    for name, value in tensorflow_environment(joblib.cpu_count()).items():
        os.environ.setdefault(name, value)
    if command == "predict":
        _predict(**arguments)
    elif command == "forecast":
        _forecast(**arguments)
    elif command == "refit":
        _refit(**arguments)
    elif command == "report":
        print(f"Wrote {visualization.write_report(**arguments)}.")
    elif command == "compare":
        _compare(line, **arguments)
    else:
        _search(line, command, **arguments)


def _command_line(words: Sequence[str], storage: str | None) -> str:
    with database_errors(storage):
        shown = [
            word.replace(storage, without_password(storage)) if storage else word for word in words
        ]
    return shlex.join(["optuna-whale", *shown])


def _estimator(workflow: str) -> type[lstm.WhaleLSTMClassifier | elman.WhaleElmanRegressor]:
    return lstm.WhaleLSTMClassifier if workflow == "lstm" else elman.WhaleElmanRegressor


def _prepared(options: dict[str, Any]) -> dict[str, Any]:
    """Turn `options` into the estimator's arguments, and return those of its `fit`."""
    options["verbose"], space = not options.pop("quiet"), {}
    if earlier := options.pop("narrow"):
        space = narrow_space(RunFolder(earlier).earlier_study(options.get("storage")))
    options["space"] = space | dict(options.get("space", ()))
    return {"test": options.pop("test")} if "test" in options else {}


def _search(line: str, workflow: str, data: str, **options: Any) -> None:
    fit, out = _prepared(options), options["out"]
    folder = RunFolder(out)
    folder.require_room({}, ["report.html"], [data, *fit.values()])
    estimator = _estimator(workflow)(**options)
    result = fitted(
        estimator, data, fit, lambda size: folder.claim(estimator._run, size | {"command": line})
    )
    # Nothing is printed until all is written, since the reader of a pipe may leave early.
    report = visualization.write_report(out, storage=options.get("storage"))
    url = options.get("storage") or sqlite_url(Path(out))
    print(verdict(result))
    if result.test:
        name, score = next(iter(result.test.items()))
        print(f"Test {name}: {score:.4f}")
        print(pd.DataFrame(score_columns(result.score_rows), list(result.score_rows)).to_string())
    for remark in result.remarks:
        print(remark)
    print(search_summary(result))
    if len(result.best_params) <= _MOST_PARAMS_SHOWN:
        print("  " + ", ".join(f"{k}={v:.4g}" for k, v in result.best_params.items()))
    if workflow == "elman" and result.test:
        print("To train the same settings on all rows, the test rows too, run:")
        print(f"  {_refit_command(out, data, options)}")
    print(f"The model, result.json and {report.name} are in {out}. To see the study, run:")
    print(f"  optuna-dashboard {shlex.quote(without_password(url))}")


def _refit_command(folder: str, data: str, options: dict[str, Any]) -> str:
    """A model keeps most reading options, but not those that are one file's quirks."""
    quirks = [f"--{name.replace('_', '-')}={options[name]}" for name in QUIRKS if name in options]
    out = f"{Path(folder).resolve() if Path(folder).name in ('', '..') else Path(folder)}-refit"
    return shlex.join(["optuna-whale", "refit", folder, data, "--out", out, *quirks])


def _compare(line: str, workflow: str, data: str, **options: Any) -> None:
    fit = _prepared(options)
    given = {f.name: options.pop(f.name) for f in fields(CompareSettings) if f.name in options}
    if workflow == "elman" and options.get("recipe") == "published" and "samplers" not in given:
        comparing.compare_published(data, given.get("repeats"), options)
    else:
        settings = CompareSettings(**given)
        comparing.compare_samplers(_estimator(workflow), data, fit, settings, options, line)


def _require_free(target: Path, data: str) -> None:
    """Only an empty file or earlier predictions may be replaced."""
    if RunFolder(target.parent).keeps(target.name):
        raise ValueError(f"--out names {target}, which belongs to the run in that folder.")
    if not target.exists():
        return
    if Path(data).exists() and target.samefile(data):
        raise ValueError(f"--out would overwrite the input {data}.")
    if target.is_file():
        with open(target, "rb") as file:
            if not (header := file.readline(2**16)) or _PREDICTIONS_HEADER.match(header):
                return
    raise ValueError(f"--out would replace {target}, which is not a file of earlier predictions.")


def _loaded(folder: str, options: dict[str, Any]) -> Any:
    return _estimator(read_json(Path(folder, "model.json"))["workflow"]).load(folder, **options)


def _write_table(out: str, data: str, make: Callable[[], pd.DataFrame], rows: str) -> None:
    """`out` is checked before the work of making the table."""
    target = Path(out).resolve()
    _require_free(target, data)
    table = make()
    replace_files(target.parent, {target.name: csv_writer(table)})
    print(f"Wrote {len(table):,} {rows} to {out}.")


def _predict(folder: str, data: str, out: str, **options: Any) -> None:
    _write_table(out, data, lambda: _loaded(folder, options).predict_table(data), "predictions")


def _forecast(folder: str, data: str, out: str | None, **options: Any) -> None:
    def forecast() -> pd.DataFrame:
        return elman.WhaleElmanRegressor.load(folder, **options).forecast(data)

    if out is None:
        print(forecast().to_string(index=False, na_rep=""))
    else:
        _write_table(out, data, forecast, "forecasts")


def _refit(folder: str, data: str, out: str, **options: Any) -> None:
    model = _loaded(folder, options).refit(data, out=out).model_
    until = f" up to {day}" if (day := getattr(model, "last_day", None)) else ""
    print(f"The model in {out} has the settings of {folder}, trained on all rows{until}.")
