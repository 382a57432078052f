"""The report and the real dashboard, as headless Chromium renders them."""

import os
import shutil
import socket
import subprocess
import sys
import time
from pathlib import Path

import optuna
import pytest

from optuna_whale import GSWhaleSampler
from optuna_whale.elman import WhaleElmanRegressor
from optuna_whale.visualization import DashboardCallback, write_report

MARKUP = "<img src=x onerror=document.title=1+1><b>load</b>"


@pytest.fixture
def render(tmp_path):
    browser = shutil.which("chromium") or shutil.which("google-chrome")
    if browser is None:
        pytest.skip("Chromium is not installed")
    flags = "headless disable-gpu disable-quic no-first-run disable-background-networking "
    flags += "disable-component-update disable-sync dump-dom virtual-time-budget=8000"
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        flags += " no-sandbox"
    command = [
        browser,
        *(f"--{flag}" for flag in flags.split()),
        f"--user-data-dir={tmp_path}/profile",
    ]
    command += [
        "--window-size=1600,1200",
        "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    ]
    return lambda url: (
        subprocess.run([*command, url], capture_output=True, text=True, timeout=120).stdout
    )


def test_the_report_draws_offline_and_keeps_names_as_text(load, tmp_path, render):
    frame, out = load.rename(columns={"load": MARKUP}), tmp_path / "run"
    WhaleElmanRegressor(target=MARKUP, n_trials=6, quantiles=True, out=out).fit(frame)
    page = render(write_report(out).as_uri())
    assert "<title>elman: run</title>" in page
    body = page[page.index("<h1>") :]
    assert body.count('class="plot-container') == 6
    assert ">&lt;img src=x onerror=document.title=1+1&gt;&lt;b&gt;load&lt;/b&gt;</text>" in body
    assert all(text in body for text in ("boosting", "Diagnosis", "Best parameters", "q10 to q90"))


def test_an_unfinished_run_has_a_report(tmp_path):
    study = optuna.create_study(storage=f"sqlite:///{tmp_path}/study.db")
    study.optimize(lambda trial: trial.suggest_float(MARKUP, 0, 1), 6)
    study.ask()
    page = write_report(tmp_path).read_text(encoding="utf-8")
    assert "unfinished: 6 trials have ended" in page
    assert "<img src=x" not in page


def test_the_dashboard_shows_our_columns_and_figure(tmp_path, render):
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
        history, table = render(home), render(f"{home}/smartSelection")
    finally:
        server.kill()
        server.wait()
    assert "Convergence by trial" in history
    assert "Intermediate values" in history
    assert all(name in table for name in ("whale:generation", "whale:index", "whale:move"))
