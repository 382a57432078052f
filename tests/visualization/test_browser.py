"""The report and the real dashboard, as headless Chromium renders them."""

import shutil
import socket
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import optuna
import pandas as pd
import pytest
from playwright.sync_api import expect, sync_playwright

from optuna_whale import GSWhaleSampler
from optuna_whale._cli.main import main
from optuna_whale._data import demos
from optuna_whale._search.files import json_writer
from optuna_whale._search.folder import RunFolder
from optuna_whale._search.results import RunResult
from optuna_whale._search.worker import Worker
from optuna_whale.elman import WhaleElmanRegressor
from optuna_whale.visualization import DashboardCallback, write_report

MARKUP = "<img src=x onerror=document.title=1+1><b>load</b>"
PHONE = {"viewport": {"width": 390, "height": 844}, "has_touch": True, "is_mobile": True}
WIDTH = "document.documentElement.scrollWidth"


@pytest.fixture(scope="module")
def browser():
    program = shutil.which("chromium") or shutil.which("google-chrome")
    if program is None:
        pytest.skip("Chromium is not installed")
    flags = ["--disable-quic", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=flags)


@pytest.fixture
def show(browser):
    """Writes a folder's report, and opens it without a network."""

    def opened(folder, **device):
        page = browser.new_context(offline=True, **device).new_page()
        page.goto(write_report(folder).resolve().as_uri())
        return page

    yield opened
    for context in browser.contexts:
        context.close()


@pytest.fixture(scope="module")
def forecast(tmp_path_factory):
    frame = demos.load().head(500).rename(columns={"load": MARKUP})
    frame["time"] = pd.to_datetime(frame["time"]).dt.tz_localize("Etc/GMT-2")
    out = tmp_path_factory.mktemp("forecast") / "run"
    WhaleElmanRegressor(target=MARKUP, horizon=3, n_trials=3, quantiles=True, out=out).fit(frame)
    return out


def test_a_forecasts_page_draws_offline_and_keeps_names_as_text(forecast, show):
    page = show(forecast)
    assert page.title() == "elman: run"
    expect(page.locator(".verdict")).to_contain_text(f"The model forecasts {MARKUP}")
    expect(page.locator(".plot-container")).to_have_count(4)
    assert page.locator("img").count() == 0
    labels = page.locator("svg text").all_text_contents()
    assert {MARKUP, "q10 to q90", "validation RMSE"} <= set(labels)
    assert {"time (UTC+02:00)", "time (Etc/GMT-2)"} & set(labels)
    expect(page.get_by_text("boosting is gradient-boosted trees")).to_be_visible()


def test_the_residuals_follow_the_forecasts_zoom(forecast, show):
    plot = show(forecast).locator(".js-plotly-plot").first
    curves = plot.locator(".scatterlayer .js-line")
    before = curves.last.get_attribute("d")
    plot.evaluate("p => Plotly.relayout(p, {'xaxis.range': [p.data[0].x[5], p.data[0].x[20]]})")
    assert plot.evaluate("p => p.data.at(-1).name") == "residual"
    assert curves.last.get_attribute("d") != before


def test_the_page_fits_a_phone_and_a_swipe_on_a_figure_scrolls_it(forecast, show):
    page = show(forecast, **PHONE)
    assert page.evaluate(WIDTH) == 390
    plot = page.locator(".js-plotly-plot").first
    plot.evaluate("p => p.scrollIntoView()")
    before, touch = page.evaluate("scrollY"), page.context.new_cdp_session(page)
    for kind, y in [("touchStart", 300), *(("touchMove", y) for y in range(280, 80, -20))]:
        touch.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": [{"x": 220, "y": y}]})
    touch.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})
    page.wait_for_function(f"scrollY > {before + 100}", timeout=10_000)


@pytest.mark.parametrize("length", [1, 80])
def test_the_matrix_names_every_class_and_marks_its_errors(length, tmp_path, show):
    labels = [letter * length for letter in "abcdefghijklmnopqrstuvwxyz"]
    counts = 20 * np.eye(26, dtype=int)
    counts[3, 7], counts[25, 0] = 4, 1
    study = optuna.create_study(storage=f"sqlite:///{tmp_path}/study.db", direction="maximize")
    study.optimize(lambda trial: trial.suggest_float("x", 0, 1), 1)
    result = RunResult(
        **{"workflow": "lstm", "recipe": "default", "sampler": "tpe", "mode": None, "seed": 0},
        **{"study_name": "lstm", "n_trials": 1, "best_trial": 0, "best_value": 1},
        best_params={},
        split={"test": 525},
        validation={"accuracy": 1.0},
        test={"accuracy": 520 / 525},
        confusion={"labels": labels, "counts": counts.tolist()},
    )
    RunFolder(tmp_path).write({"result.json": json_writer(result.to_json())})
    page = show(tmp_path, **PHONE)
    assert page.evaluate(WIDTH) == 390
    names = page.locator(".matrix tbody th").all_inner_texts()
    assert [name.rpartition(" ")[2] for name in names] == labels
    assert page.locator(".matrix thead th[scope]").count() == 26
    assert page.locator(".matrix td[style*='font-weight']").all_inner_texts() == ["4", "1"]
    by_class = page.locator("table", has_text="recall").locator("tbody tr").nth(3)
    assert by_class.locator("td").all_inner_texts() == ["24", "83.3%", "100.0%", "90.9%"]


@pytest.fixture
def interrupted(monkeypatch, tmp_path, load):
    """Runs a command, which is interrupted after so many trials."""
    monkeypatch.chdir(tmp_path)
    load.to_csv("my load.csv", index=False)
    run_trial = Worker._run_trial

    def command(words, options, trials=None):
        left = iter(range(trials or 1000))

        def counted(*arguments):
            if next(left, None) is None:
                raise KeyboardInterrupt
            return run_trial(*arguments)

        monkeypatch.setattr(Worker, "_run_trial", counted)
        shared = "--target load --no-baseline --quiet --out run"
        return main([*words.split(), "my load.csv", *shared.split(), *options.split()])

    return command


def test_an_interrupted_run_shows_its_progress_and_how_to_finish(interrupted, show):
    assert interrupted("elman", "--trials 3", trials=2) == 130
    page = show("run", **PHONE)
    expect(page.locator(".verdict")).to_contain_text(
        "2 of 3 trials have ended. The best validation"
    )
    expect(page.locator("pre")).to_have_text(
        "optuna-whale elman 'my load.csv' --target load --no-baseline --quiet --out run --trials 3"
    )
    assert page.evaluate(WIDTH) == 390

    assert interrupted("elman", "--trials 1") == 0
    assert "unfinished" not in show("run").inner_text("body")
    saved = show("run").locator("table").last.inner_text()
    assert interrupted("elman", "--trials 30", trials=10) == 130
    page = show("run")
    expect(page.locator(".verdict").first).to_contain_text("12 of 30 trials")
    assert page.locator("table").last.inner_text() == saved


def test_an_interrupted_comparison_never_shows_an_earlier_result(interrupted, show):
    options = "--samplers gswhale,tpe --repeats 1 --trials"
    assert interrupted("compare elman", f"{options} 2", trials=1) == 130
    expect(show("run").locator(".verdict")).to_contain_text(
        "0 of its 2 studies have their 2 trials"
    )
    assert interrupted("compare elman", f"{options} 2") == 0
    page = show("run", **PHONE)
    expect(page.locator(".verdict")).to_contain_text("a mean test RMSE of")
    assert all(
        text in page.inner_text("body") for text in ("my load.csv", "too few", "middle half")
    )
    assert page.evaluate(WIDTH) == 390
    assert interrupted("compare elman", f"{options} 3", trials=1) == 130
    page = show("run")
    expect(page.locator(".verdict")).to_contain_text("1 of its 2 studies have their 3 trials")
    expect(page.locator("pre")).to_contain_text("--trials 3")


def test_the_dashboard_shows_our_columns_and_figure(tmp_path, browser):
    url = f"sqlite:///{tmp_path}/study.db"
    study = optuna.create_study(storage=url, sampler=GSWhaleSampler(seed=0))

    def objective(trial):
        trial.report(value := trial.suggest_float("x", -1, 1) ** 2, 0)
        return value

    study.optimize(objective, 10, callbacks=[DashboardCallback()])
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    program = Path(sys.executable).with_name("optuna-dashboard")
    server = subprocess.Popen([program, url, "--host", "127.0.0.1", "--port", str(port), "--quiet"])
    try:
        for _ in range(300):
            with socket.socket() as probe:
                if probe.connect_ex(("127.0.0.1", port)) == 0:
                    break
            time.sleep(0.2)
        home = f"http://127.0.0.1:{port}/dashboard/studies/1"
        page = browser.new_page(viewport={"width": 1600, "height": 1200})
        page.goto(home)
        for text in ("Convergence by trial", "Intermediate values"):
            expect(page.get_by_text(text).first).to_be_visible(timeout=60_000)
        page.goto(f"{home}/smartSelection")
        for name in ("whale:generation", "whale:index", "whale:move"):
            expect(page.get_by_text(name).first).to_be_attached(timeout=60_000)
    finally:
        server.kill()
        server.wait()
