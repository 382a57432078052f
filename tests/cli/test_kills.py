"""A few kills at chosen moments; benchmarks/kills.py makes a hundred at random ones."""

import json
import signal
import subprocess
import sys
import time

import optuna

ENDED = ("COMPLETE", "PRUNED")


def heed_ctrl_c():
    """A suite started in the background passes on an order to ignore it."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)


def test_the_same_command_finishes_a_search_after_each_kind_of_kill(tmp_path):
    command = [sys.executable, "-m", "optuna_whale", "elman", "demo:load", "--out", str(tmp_path)]
    # Many generations keep each trial running long enough to be caught.
    command += [
        "--trials",
        "6",
        "--generations",
        "200",
        "--ensemble",
        "1",
        "--no-baseline",
        "--quiet",
    ]
    study = optuna.create_study(storage=f"sqlite:///{tmp_path}/study.db", study_name="elman")
    for ending in (signal.SIGKILL, signal.SIGINT, signal.SIGTERM):
        before = len(study.trials)
        process = subprocess.Popen(
            command, stderr=subprocess.PIPE, text=True, preexec_fn=heed_ctrl_c
        )
        while not any(
            t.state.name == "RUNNING" and len(t.params) == 4 for t in study.trials[before + 1 :]
        ):
            assert process.poll() is None, process.stderr.read()
            time.sleep(0.02)
        process.send_signal(ending)
        said = process.communicate(timeout=60)[1]
        assert ending == signal.SIGKILL or said.strip().startswith("Interrupted. Run the same")
    finished = [trial for trial in study.trials if trial.state.name in ENDED]
    subprocess.run(command, check=True, capture_output=True)

    trials = study.trials
    ended = [trial for trial in trials if trial.state.name in ENDED]
    assert ended[: len(finished)] == finished
    assert len(ended) == json.loads((tmp_path / "result.json").read_text())["n_trials"] == 6
    for trial in trials:
        assert trial.state.name in (*ENDED, "FAIL")
        assert any(trial.params.items() <= other.params.items() for other in ended)
