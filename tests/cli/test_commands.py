import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import optuna
import pandas as pd
import pytest

STORED = Path(__file__).parent / "format_1"
SMALL_LSTM = "--trials 2 --set layers=1 --set units_1=4:8 --set epochs=5 --set learning_rate=0.03"


def result(folder):
    return json.loads(Path(folder, "result.json").read_text())


def test_lstm_says_what_it_read_resumes_and_predicts(run, motion, capsys):
    motion.to_csv("motion.csv", index=False)
    command = "lstm motion.csv --window 10 --sequence recording --group subject --out a"
    command += f" {SMALL_LSTM} --no-baseline"
    assert run(command) == 0
    out, err = capsys.readouterr()
    assert "Read 480 rows. Inputs: ax, ay. Left out: label (the label), subject (the group)" in err
    assert "split by group" in err
    (held,) = result("a")["held_out_groups"]["test"]
    assert f"The test groups are {held}." in err
    assert "Test accuracy:" in out
    assert "optuna-dashboard sqlite:///" in out
    assert run(f"{command} --trials 3") == 0
    assert (result("a")["n_trials"], result("a")["sampler"], result("a")["mode"]) == (
        3,
        "gswhale",
        "guided",
    )

    motion[["ay", "recording", "ax"]].to_csv("new.csv", index=False, sep=";")
    assert run("predict a new.csv --out p.csv") == 0
    predicted = pd.read_csv("p.csv")
    assert (
        predicted["prediction"]
        .eq(predicted["recording"].mod(2).map({0: "<b>sit</b>", 1: "'=walk()"}))
        .mean()
        > 0.9
    )
    motion.drop(columns="ay").to_csv("short.csv", index=False)
    assert run("predict a short.csv --out p.csv") == 1
    assert "no column 'ay'" in capsys.readouterr().err


def test_a_pipe_that_closes_early_costs_no_file_and_no_error(load, tmp_path):
    load.to_csv(tmp_path / "load.csv", index=False)
    reader, writer = os.pipe()
    os.close(reader)
    command = "-u -m optuna_whale elman load.csv --target load --trials 1 --quiet --out a"
    done = subprocess.run(
        [sys.executable, *command.split()], cwd=tmp_path, stdout=writer, stderr=subprocess.PIPE
    )
    os.close(writer)
    assert (done.returncode, done.stderr) == (141, b"")
    assert (tmp_path / "a/report.html").exists()


def test_the_vowels_demo_runs(run):
    assert run(f"lstm demo:vowels --out a {SMALL_LSTM} --no-baseline --quiet") == 0
    assert result("a")["split"]["test"] == 370
    assert result("a")["test"]["accuracy"] > 3 * result("a")["baselines"]["majority"]["accuracy"]


def test_elman_forecasts_refuses_other_settings_and_can_be_narrowed(run, load, capsys):
    load.to_csv("load.csv", index=False)
    command = "elman load.csv --target load --trials 3 --out a --quantiles"
    assert run(command) == 0
    before = Path("a/result.json").read_bytes()
    assert run("predict a load.csv --out p.csv") == 0
    assert pd.read_csv("p.csv").iloc[-1]["time"] == "2024-04-17 16:00:00"
    capsys.readouterr()
    for change in (
        "--metric mae",
        "--horizon 2",
        "--set hidden=2",
        "--test-size 0.3",
        "--drop wind",
    ):
        assert run(f"{command} {change} --quiet") == 1
        (line,) = capsys.readouterr().err.splitlines()
        assert "was started differently" in line
    assert Path("a/result.json").read_bytes() == before
    assert run("elman load.csv --target load --trials 1 --out b --narrow a --no-baseline") == 0


def test_elman_prints_a_refit_command_whose_model_forecasts(run, load, capsys):
    pd.concat([load.assign(meter=name) for name in "ab"]).to_csv("load.csv", index=False)
    assert run("elman load.csv --target load --series meter --horizon 3 --trials 1 --out a") == 0
    (line,) = (line for line in capsys.readouterr().out.splitlines() if "whale refit" in line)
    assert run(line.partition("optuna-whale ")[2]) == 0
    assert "up to 2024-04-17" in capsys.readouterr().out
    assert run("forecast a-refit load.csv") == 0
    assert len(capsys.readouterr().out.splitlines()) == 7
    for _ in range(2):
        assert run("forecast a-refit load.csv --out f.csv") == 0
    table = pd.read_csv("f.csv")
    assert table.iloc[-1, :3].tolist() == ["b", "2024-04-17 18:00:00", 3]
    assert run("forecast a-refit load.csv --out load.csv") == 1


def test_compare_runs_each_sampler_and_the_published_models(run, load, capsys):
    load.to_csv("load.csv", index=False)
    common = "compare elman load.csv --target load --repeats 2"
    assert run(f"{common} --trials 2 --samplers gswhale,tpe --out a") == 0
    out = capsys.readouterr().out
    assert all(
        text in out for text in ("baseline: ridge", "trials to match tpe", "On test, gswhale")
    )
    assert len(optuna.get_all_study_names("sqlite:///a/study.db")) == 4
    assert run("report a") == 0
    assert run(f"{common} --recipe published --generations 3 --out b") == 0
    assert "GSWOA-Elman" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("elman nowhere.csv --target a --out a", "nowhere.csv"),
        ("elman demo:wind --out a", "'demo:load'"),
        ("elman demo:load --out a --sampler best", "sampler must be one of"),
        ("elman demo:load --out a --set depth=2", "'hidden'"),
        ("elman demo:load --out a --trials 0", "n_trials must be"),
        ("elman demo:load --out a --storage nonsense", "must be a database URL"),
        ("predict a b --out c", "finished run"),
        ("report a", "no study.db"),
    ],
)
def test_an_error_is_one_line(run, command, message, capsys):
    assert run(command + " --quiet" * command.startswith("elman")) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line


@pytest.mark.filterwarnings("ignore:This model is of format 1")
@pytest.mark.parametrize(
    "stored", sorted(STORED.parent.glob("format_*/*")), ids=lambda p: f"{p.parent.name}/{p.name}"
)
def test_a_stored_run_opens_predicts_and_resumes(run, stored):
    shutil.copytree(stored, "a")
    before = result("a")
    assert run("predict a a/data.csv --out p.csv") == 0
    now, then = pd.read_csv("p.csv"), pd.read_csv("a/predictions.csv")
    for table in (now, then) if "time" in now else ():
        table["time"] = pd.to_datetime(table["time"], utc=True)
    pd.testing.assert_frame_equal(now, then, atol=1e-4)
    assert run("report a") == 0
    command = f"{before['workflow']} a/data.csv --out a {Path('a/options.txt').read_text()}"
    assert run(f"{command} --trials 2") == 0
    assert (result("a")["split"], result("a")["best_value"]) == (
        before["split"],
        before["best_value"],
    )
    assert run(f"{command} --trials 3") == run("predict a a/data.csv --out p.csv") == 0
    assert result("a")["n_trials"] == 3


def test_a_newer_format_or_a_swapped_model_is_refused(run, capsys):
    shutil.copytree(STORED / "elman", "a")
    Path("a/model.npz").write_bytes(b"other")
    assert run("predict a a/data.csv --out p.csv") == 1
    Path("a/model.json").write_text('{"format_version": 99}')
    assert run("predict a a/data.csv --out p.csv") == 1
    first, second = capsys.readouterr().err.splitlines()
    assert "not the file that model.json describes" in first
    assert "format version 99" in second
