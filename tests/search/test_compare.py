import json

import numpy as np
import optuna
import pytest
from optuna_dashboard._custom_plot_data import get_plotly_graph_objects

from optuna_whale import compare
from optuna_whale._search.comparison import Comparison, trials_to_match
from optuna_whale._search.urls import sqlite_url
from optuna_whale.visualization import plot_comparison


def hill(trial):
    return -sum((trial.suggest_float(name, -3, 9)) ** 2 for name in "xy")


def test_samplers_get_equal_budgets_in_one_database_and_resume(tmp_path):
    options = {
        "n_trials": 4,
        "direction": "maximize",
        "out": tmp_path,
        "samplers": ["whale", "tpe"],
    }
    first = compare(hill, repeats=1, **options)
    second = compare(hill, repeats=2, test=lambda study: study.best_value - 1, **options)
    summaries = optuna.get_all_study_summaries(sqlite_url(tmp_path))
    assert {s.study_name: s.n_trials for s in summaries} == dict.fromkeys(
        ["whale-0", "whale-1", "tpe-0", "tpe-1"], 4
    )
    assert second.runs["seconds"][:2].tolist() == first.runs["seconds"].tolist()
    assert second.table["test"].tolist() == pytest.approx((second.table["validation"] - 1).tolist())
    assert str(
        Comparison.from_json(json.loads(json.dumps(second.to_json(), allow_nan=False)))
    ) == str(second)


def test_stored_studies_get_the_dashboards_figure(tmp_path):
    compare(hill, n_trials=3, samplers=["whale", "tpe"], repeats=1, out=tmp_path)
    storage = optuna.storages.RDBStorage(sqlite_url(tmp_path))
    figures = [get_plotly_graph_objects(s.system_attrs) for s in storage.get_all_studies()]
    assert [len(json.loads(each["convergence"])["data"][0]["x"]) for each in figures] == [3, 3]


def test_a_real_difference_is_told_from_noise():
    def noise(trial):
        return np.random.default_rng(int(1e9 * trial.suggest_float("x", 0, 1))).normal()

    options = {"n_trials": 25, "samplers": ["gswhale", "random"], "repeats": 8}
    assert (
        "gswhale is better than random"
        in compare(hill, direction="maximize", **options).verdicts[0]
    )
    assert "gswhale is within noise of random" in compare(noise, **options).verdicts[0]


def test_trials_to_match_reads_the_median_curves():
    reference = np.array([[9, 9, 3], [9, 9, 5], [9, 9, 4]])
    assert trials_to_match(np.array([[1, 1, 1], [5, 4, 4], [9, 9, 9]]), reference) == 2
    assert trials_to_match(reference + 1, reference) == np.inf


def test_another_function_of_the_same_name_cannot_resume(tmp_path):
    def scaled(factor):
        return lambda trial: factor * hill(trial)

    options = {"n_trials": 2, "samplers": ["random"], "repeats": 1, "out": tmp_path}
    first = compare(scaled(2), **options)
    assert compare(scaled(2), **options).runs.equals(first.runs)
    with pytest.raises(ValueError, match="objective's code"):
        compare(scaled(3), **options)


def test_pruners_are_compared_by_the_steps_that_they_spend(tmp_path):
    def training(trial):
        for epoch in range(1, 21):
            trial.report(1 / epoch - hill(trial), epoch)
            if trial.should_prune():
                raise optuna.TrialPruned
        return -hill(trial)

    options = {"n_trials": 20, "samplers": ["gswhale", "tpe"], "repeats": 2}
    found = compare(training, pruners=["whale", "none"], **options)
    assert list(found.curves) == ["gswhale+whale", "gswhale+none", "tpe+whale", "tpe+none"]
    table = Comparison.from_json(json.loads(json.dumps(found.to_json()))).table
    assert table.loc["tpe+none", "steps"] == 400 > table.loc["tpe+whale", "steps"]
    matched = table["steps to match tpe+none"]
    assert matched["gswhale+whale"] < matched["gswhale+none"] < 400
    drawn = plot_comparison(found, by="steps").data[-1]
    assert (drawn.x[-1], drawn.y[-1]) == (400, np.median(found.curves["tpe+none"][:, -1]))
    with pytest.raises(ValueError, match="None if pruners are compared"):
        compare(training, pruners=["none"], pruner=optuna.pruners.NopPruner())
