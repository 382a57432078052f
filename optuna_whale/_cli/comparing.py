"""The `compare` command: one whole workflow for each sampler and seed."""

from __future__ import annotations

import sys
from collections import defaultdict
from dataclasses import replace
from pathlib import Path
from typing import Any

import optuna

from optuna_whale import elman, lstm
from optuna_whale._checks import require
from optuna_whale._cli.fitting import fitted
from optuna_whale._data.export import csv_writer
from optuna_whale._search.comparison import Comparison, finite_or_none
from optuna_whale._search.files import digest, json_writer, read_json, replace_files
from optuna_whale._search.folder import RunFolder
from optuna_whale._search.metrics import TRAINING_LOSS
from optuna_whale._search.pool import open_pool
from optuna_whale._search.results import judging_metric
from optuna_whale._search.settings import WHALE_SAMPLERS, CompareSettings, SearchSettings
from optuna_whale._search.urls import sqlite_url, without_password
from optuna_whale.visualization import write_report


def compare_samplers(
    estimator: type[lstm.WhaleLSTMClassifier | elman.WhaleElmanRegressor],
    data: str,
    fit: dict[str, Any],
    settings: CompareSettings,
    options: dict[str, Any],
    command: str,
) -> None:
    out, first_seed = Path(options.pop("out")), options.pop("seed", 0)
    verbose = options.pop("verbose")
    prefix, folder = options.pop("study_name", ""), RunFolder(out)
    run_here = {
        "kind": "comparison",
        "workflow": estimator._workflow,
        "study name": prefix,
        "first seed": first_seed,
        "database": without_password(options.get("storage", "study.db")),
    }
    folder.require_room(run_here, ["comparison.json", "report.html"], [data, *fit.values()])
    replace_files(out, {})
    options.setdefault("storage", sqlite_url(out))
    if (out / "comparison.json").exists():
        # A study that both comparisons have is what shows them to be of the same data.
        earlier = read_json(out / "comparison.json")["curves"]
        accepted = f"a list with one of those compared in {out} before: {', '.join(earlier)}"
        require(
            earlier.keys() & set(settings.contenders), "samplers", settings.contenders, accepted
        )
    baselines: dict[str, list[float]] = defaultdict(list)
    sources, about = options.pop("warm_start", ()), {"data": Path(data).name}
    seeds = range(first_seed, first_seed + settings.repeats)
    names = [f"{prefix}{contender}-{seed}" for seed in seeds for contender in settings.contenders]
    pending = {"studies": names, "command": command}

    def run(contender: str, repeat: int) -> tuple[optuna.Study, int, float]:
        seed, first = first_seed + repeat, contender == settings.contenders[0]
        sampler, _, pruner = contender.partition("+")
        if verbose:
            print(f"{contender}, seed {seed}", file=sys.stderr)
        model = estimator(
            sampler=sampler,
            pruner=pruner or None,
            seed=seed,
            study_name=f"{prefix}{contender}-{seed}",
            warm_start=sources if sampler.partition(":")[0] in WHALE_SAMPLERS else (),
            **options,
        )
        # The baselines do not depend on the sampler.
        model.set_params(
            baseline=model.baseline and first, verbose=verbose and first and not repeat
        )
        result = fitted(model, data, fit, lambda size: folder.claim(run_here, pending | size))
        require(bool(result.test), "test_size", options.get("test_size"), "above 0 in a comparison")
        score = judging_metric(result.validation, result.test)
        trial_metric = (
            TRAINING_LOSS if result.search == "weights" else next(iter(result.validation))
        )
        about.update(validation=trial_metric, test=score)
        for name, scores in result.baselines.items():
            baselines[name].append(scores[score])
        return model.study_, model.budget_, result.test[score]

    with open_pool(options.get("n_jobs", SearchSettings.n_jobs)):
        comparison = replace(Comparison.of(settings, run, baselines), about=about)
    folder.write({"comparison.json": json_writer(comparison.to_json())}, finishes=True)
    report = write_report(out)
    print(comparison, f"See {report}.", sep="\n")


def compare_published(data: str, repeats: int | None, options: dict[str, Any]) -> None:
    out = Path(options.pop("out"))
    del options["verbose"]
    folder = RunFolder(out)
    run_here = {
        "kind": "published comparison",
        "data": digest(Path(data))[:16] if Path(data).is_file() else data,
        "choice of options": ", ".join(f"{k}={v}" for k, v in sorted(options.items()) if v),
    }
    folder.require_room(run_here, ["published.csv", "curves.json", "report.html"], [data])
    replace_files(out, {})
    comparison = elman.compare_published(
        data, **options, **({"repeats": repeats} if repeats else {})
    )
    folder.claim(run_here)
    curves = {
        key: {name: finite_or_none(rows) for name, rows in each.items()}
        for key, each in (("swarm", comparison.swarm_curves), ("tuning", comparison.tuning_curves))
    }
    folder.write({"published.csv": csv_writer(comparison.runs), "curves.json": json_writer(curves)})
    report = write_report(out)
    print(comparison.table.to_string(float_format="{:.4g}".format), f"See {report}.", sep="\n")
