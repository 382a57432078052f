"""What the report says, without a browser."""

import re
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import optuna
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from optuna_whale._cli.commands import _command_line
from optuna_whale._cli.main import main
from optuna_whale._search.metrics import numbers
from optuna_whale._search.results import RunResult
from optuna_whale._search.wording import verdict
from optuna_whale.elman import WhaleElmanRegressor
from optuna_whale.visualization import write_report
from optuna_whale.visualization._forecast_figures import plot_forecast

FORECAST = RunResult(
    **{"workflow": "elman", "recipe": "default", "sampler": "tpe", "mode": None, "seed": 0},
    **{"study_name": "elman", "n_trials": 1, "best_trial": 0, "best_value": 1, "best_params": {}},
    **{"data": "grid.csv", "target": "load", "horizon": 24, "ahead": "24 hours"},
    split={"test": 400},
    validation={"mse": 9.0},
    test={"rmse": 1234.56},
    baselines={"last_value": {"rmse": 4000.0}, "ridge": {"rmse": 1300.0}},
)


@pytest.mark.parametrize(
    ("advantage", "ending"),
    [
        ([5, 90], "beats the best baseline, ridge, at 1,300."),
        ([-5, 90], "ties with the best baseline, ridge, at 1,300: the gap is within noise."),
        ([-90, -5], "loses to the best baseline, ridge, at 1,300."),
    ],
)
def test_the_verdict_follows_the_paired_interval(advantage, ending):
    sure = {"metric": "rmse", "interval": [1100, 1370], "baseline": "ridge", "advantage": advantage}
    assert verdict(replace(FORECAST, uncertainty=sure)) == (
        "The model forecasts load from grid.csv, 24 hours ahead. Its test RMSE is 1,235 "
        f"(95% interval 1,100 to 1,370), which {ending}"
    )


def test_a_perfect_score_on_few_cases_is_still_uncertain():
    scores = {"test": {"accuracy": 1.0}, "baselines": {"fixed": {"accuracy": 0.95}}}
    result = replace(FORECAST, workflow="lstm", split={"test": 20}, target=None, **scores)
    assert "100.0% (95% interval 83.9% to 100.0%), which ties with" in verdict(result)


@given(st.lists(st.floats(1e-3, 1e9), min_size=1, max_size=5))
def test_a_column_has_one_format_and_keeps_its_largest_score(values):
    texts = numbers(values)
    assert len({len(text.partition(".")[2]) for text in texts}) == 1
    assert max(float(text.replace(",", "")) for text in texts) == pytest.approx(max(values), 1e-3)


def test_a_long_test_shows_every_day_and_its_worst_error():
    times = pd.date_range("2020-01-01", periods=100_000, freq="10min", tz="Europe/Paris")
    test = pd.DataFrame({"time": times.astype(str), "actual": np.sin(np.arange(100_000) / 20)})
    test = test.assign(forecast=0.0, baseline=1.0)
    test.loc[54_321, "forecast"] = 9
    sure = {"baseline": "last_value"}
    figure = plot_forecast(test, replace(FORECAST, uncertainty=sure))
    baseline, _, forecast, _ = figure.data
    assert (baseline.name, max(forecast.y)) == ("best baseline: last value", 9)
    assert {time[:10] for time in forecast.x} == set(test["time"].str[:10])
    assert len(forecast.x) <= 20_000
    assert figure.layout.xaxis.title.text == "time (UTC+01:00 or UTC+02:00)"


def test_a_study_of_another_sampler_has_no_pod(tmp_path):
    study = optuna.create_study(storage=f"sqlite:///{tmp_path}/study.db")
    study.optimize(lambda trial: trial.suggest_float("<img src=x>", 0, 1), 20)
    page = write_report(tmp_path).read_text(encoding="utf-8").partition("<h1>")[2]
    assert "unfinished: 20 trials have ended" in page
    assert not any(text in page for text in ("<img", "are spread", "Which moves"))


def test_the_command_that_resumes_a_run_keeps_no_password():
    url = "postgresql://me:s3cret@host/db"
    for words in (["--storage", url], [f"--storage={url}"]):
        assert "me:***@host" in _command_line(words, url)


def test_a_published_comparisons_report_can_be_rebuilt(tmp_path, load):
    load.to_csv(data := tmp_path / "load.csv", index=False)
    command = f"compare elman {data} --target load --recipe published --generations 2 --repeats 2"
    out = tmp_path / "four"
    assert main([*command.split(), "--out", str(out)]) == 0
    (out / "report.html").unlink()
    page = write_report(out).read_text(encoding="utf-8")
    assert "has the lowest mean test RMSE over 2 seeds" in page
    assert "<h3>Fine-tuning</h3>" in page


@pytest.mark.parametrize(
    "run",
    sorted(Path(__file__).parents[1].glob("cli/format_*/*")),
    ids=lambda run: f"{run.parent.name}-{run.name}",
)
def test_every_stored_run_opens_with_a_verdict(run, tmp_path):
    page = write_report(shutil.copytree(run, tmp_path / "run")).read_text(encoding="utf-8")
    assert '</h1><p class="verdict">The model ' in page


def test_many_series_keep_their_names_and_share_one_number_format(tmp_path):
    rng, days = np.random.default_rng(0), pd.date_range("2024", periods=90)
    sales = {"=a": rng.poisson(300, 90), "=b": rng.poisson(2, 90)}
    table = pd.concat(pd.DataFrame({"shop": k, "day": days, "y": y}) for k, y in sales.items())
    WhaleElmanRegressor(target="y", series="shop", n_trials=1, out=tmp_path).fit(table)
    page = write_report(tmp_path).read_text("utf-8")
    assert "The test forecast of series =a," in page
    rows = page.partition("Each series, over all leads")[2].partition("</table>")[0]
    assert len({len(decimals) for decimals in re.findall(r"\d\.(\d+)<", rows)}) == 1
