"""The command's arguments, made from the settings classes."""

from __future__ import annotations

import argparse
from collections.abc import Iterable
from dataclasses import fields
from typing import Any, NoReturn

from optuna_whale import __version__
from optuna_whale._data.settings import PER_FILE, RecordingSettings, SeriesSettings
from optuna_whale._search.settings import CompareSettings
from optuna_whale.elman import _settings as elman
from optuna_whale.lstm import _settings as lstm

_LSTM_EXAMPLES = """examples:
  optuna-whale lstm demo:vowels --out runs/vowels
  optuna-whale lstm Train.ts --test Test.ts --out runs/a --set layers=1 --set dropout=0:0.3
  optuna-whale lstm motion.csv --label activity --window 100 --group subject --out runs/b"""
_ELMAN_EXAMPLES = """examples:
  optuna-whale elman demo:load --target load --out runs/load --quantiles
  optuna-whale elman grid.csv --target demand --horizon 24 --known-ahead holiday --out runs/c
  optuna-whale elman shops.csv --target sales --series shop --horizon 7 --holidays DE --out runs/e
  optuna-whale elman air.csv --target CO --missing=-200 --date-order dmy --out runs/d"""
_PREDICT_EXAMPLES = """example:
  optuna-whale predict runs/a new.csv --out predictions.csv"""
_FORECAST_EXAMPLES = """examples:
  optuna-whale forecast runs/load latest.csv
  optuna-whale forecast runs/load latest.csv --out tomorrow.csv"""
_REFIT_EXAMPLES = """example:
  optuna-whale refit runs/load latest.csv --out models/load"""
_COMPARE_EXAMPLES = """examples:
  optuna-whale compare lstm demo:vowels --samplers gswhale,tpe --repeats 5 --out runs/versus
  optuna-whale compare elman demo:load --target load --recipe published --out runs/four"""
_REPORT_EXAMPLES = """example:
  optuna-whale report runs/vowels"""
_WORKFLOWS = {
    "lstm": ("tune an LSTM that classifies sequences", _LSTM_EXAMPLES, lstm.ALL_SETTINGS),
    "elman": ("tune an Elman network that forecasts", _ELMAN_EXAMPLES, elman.ALL_SETTINGS),
}
_HEADINGS = {
    "CompareSettings": "the comparison",
    "SearchSettings": "the study",
    "RecordingSettings": "the data",
    "SeriesSettings": "the data",
    "LSTMSettings": "each trial",
    "ElmanSettings": "each trial",
    "FinalSettings": "the final model",
}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: error: {message} (see --help)\n")


def _range(text: str) -> tuple[str, Any]:
    name, _, ends = text.partition("=")
    try:
        values = tuple(map(float, ends.split(":")))
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} is not NAME=VALUE or NAME=LOW:HIGH") from None
    return name.strip(), values[0] if len(values) == 1 else values


def _add_options(parser: Any, specs: Iterable[Any]) -> None:
    """Flags that are not given stay out of the namespace, so the settings' defaults apply."""
    for spec in specs:
        meta = spec.metadata
        flag = meta["flag"] or "--" + spec.name.replace("_", "-")
        default = ",".join(spec.default) if isinstance(spec.default, tuple) else spec.default
        shown = f" (default: {default})" if default else ""
        keywords = {"dest": spec.name, "default": argparse.SUPPRESS, "help": meta["help"] + shown}
        if spec.name == "space":
            flag = "--set"
            keywords |= {"type": _range, "action": "append", "metavar": "NAME=VALUE|LOW:HIGH"}
        elif spec.name == "warm_start":
            keywords |= {"action": "append", "metavar": "DIR"}
        elif isinstance(spec.default, bool) or meta["parse"] is bool:
            keywords["action"] = argparse.BooleanOptionalAction
        elif meta["choices"]:
            keywords |= {"choices": meta["choices"], "metavar": "|".join(meta["choices"])}
        else:
            kind = {int: "N", float: "X"}.get(meta["parse"], flag[2:].upper())
            keywords |= {"type": meta["parse"], "metavar": kind, "required": spec.name == "out"}
        if spec.name == "quantiles":
            keywords |= {"nargs": "?", "const": True}
        parser.add_argument(flag, **keywords)


def _command(commands: Any, name: str, summary: str, examples: str) -> argparse.ArgumentParser:
    return commands.add_parser(
        name,
        help=summary,
        description=summary,
        epilog=examples,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )


def _model_command(
    commands: Any, name: str, summary: str, examples: str
) -> argparse.ArgumentParser:
    parser = _command(commands, name, summary, examples)
    parser.add_argument("folder", metavar="DIR", help="the folder of a run or a refit")
    parser.add_argument("data", metavar="DATA", help="a file like the one it was trained on")
    kind = SeriesSettings if name == "forecast" else RecordingSettings
    _add_options(parser, (spec for spec in fields(kind) if spec.name in PER_FILE))
    return parser


def _add_workflows(commands: Any, *, comparing: bool) -> None:
    for name, (summary, examples, kinds) in _WORKFLOWS.items():
        parser = _command(commands, name, summary, _COMPARE_EXAMPLES if comparing else examples)
        parser.add_argument("data", metavar="DATA", help="a file, or a demo's name")
        if name == "lstm":
            parser.add_argument(
                "--test", metavar="DATA", help="test data; or else some is held out"
            )
        parser.add_argument("--quiet", action="store_true", help="show only the result")
        parser.add_argument("--narrow", metavar="DIR", help="search an earlier run's good region")
        left_out = {"verbose", "callbacks", *(["sampler", "pruner", "refine"] if comparing else [])}
        for kind in (CompareSettings, *kinds) if comparing else kinds:
            group = parser.add_argument_group(_HEADINGS[kind.__name__])
            _add_options(group, (spec for spec in fields(kind) if spec.name not in left_out))


def build_parser() -> argparse.ArgumentParser:
    parser = _Parser(
        prog="optuna-whale",
        description="Tune a model in an Optuna study. The same command again resumes it.",
        epilog="For example: optuna-whale lstm demo:vowels --out runs/vowels",
    )
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    _add_workflows(commands, comparing=False)

    predict = _model_command(commands, "predict", "apply a finished run's model", _PREDICT_EXAMPLES)
    predict.add_argument("--out", metavar="FILE", required=True, help="the CSV file to write")
    forecast = _model_command(commands, "forecast", "forecast the coming steps", _FORECAST_EXAMPLES)
    forecast.add_argument("--out", metavar="FILE", help="a CSV file to write; or else it prints")
    summary = "train a run's tuned settings on all rows, without a search"
    refit = _model_command(commands, "refit", summary, _REFIT_EXAMPLES)
    refit.add_argument("--out", metavar="DIR2", required=True, help="a folder for the new model")

    compare = _command(commands, "compare", "run samplers on equal budgets", _COMPARE_EXAMPLES)
    workflows = compare.add_subparsers(dest="workflow", required=True, metavar="lstm|elman")
    _add_workflows(workflows, comparing=True)

    report = _command(commands, "report", "rebuild a run's report.html", _REPORT_EXAMPLES)
    report.add_argument("folder", metavar="DIR", help="the run's folder; it may be unfinished")
    report.add_argument("--storage", metavar="URL", help="its database, if not DIR/study.db")
    return parser
