"""Kills the command at random moments, and checks that the same command finishes the study."""

from __future__ import annotations

import json
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import numpy as np
import optuna

from benchmarks import pages

TRIALS = 12
SIGNALS = (signal.SIGKILL, signal.SIGTERM, signal.SIGINT)


def _trials(out: Path) -> list[optuna.trial.FrozenTrial]:
    """None yet if the kill came before the study was made."""
    try:
        storage = optuna.storages.RDBStorage(
            f"sqlite:///file:{out}/study.db?mode=ro&uri=true",
            skip_table_creation=True,
            skip_compatibility_check=True,
        )
        return optuna.load_study(study_name="elman", storage=storage).trials
    except Exception:
        return []


def survive(out: Path, rng: np.random.Generator, kills: int, seconds: float) -> Counter:
    """Kill one search up to `kills` times, each within `seconds` of its start, then finish it."""
    command = [sys.executable, "-m", "optuna_whale", "elman", "demo:load", "--quiet"]
    command += ["--trials", str(TRIALS), "--out", str(out)]
    tally, kept = Counter(), []
    while tally["kills"] < kills:
        process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        try:
            assert process.wait(rng.uniform(0, seconds)) == 0
            break
        except subprocess.TimeoutExpired:
            process.send_signal(SIGNALS[rng.integers(len(SIGNALS))])
            process.wait(60)
        finished = [trial for trial in _trials(out) if trial.state.name == "COMPLETE"]
        assert finished[: len(kept)] == kept, "A finished trial was lost."
        kept = finished
        tally["kills"] += 1
        tally[
            "before any trial ended"
            if not kept
            else "during the search"
            if len(kept) < TRIALS
            else "during the refit or the writing"
        ] += 1
    subprocess.run(command, check=True, capture_output=True)
    trials = _trials(out)
    states = Counter(trial.state.name for trial in trials)
    assert all(trials[trial.number] == trial for trial in kept)
    assert states["COMPLETE"] == json.loads((out / "result.json").read_text())["n_trials"] == TRIALS
    assert states.keys() <= {"COMPLETE", "FAIL"}
    return tally + Counter({"searches": 1, "interrupted trials": states["FAIL"]})


def _measure(seed: int, kills: int, seconds: float) -> dict:
    with tempfile.TemporaryDirectory() as out:
        start = time.perf_counter()
        return survive(Path(out), np.random.default_rng(seed), kills, seconds) | Counter(
            seconds=time.perf_counter() - start
        )


if __name__ == "__main__":
    cache = pages.arguments(__doc__, ["kills"]).cache / "kills"
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    # A run in the background would pass on to its children the order to ignore Ctrl-C.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    unbroken = pages.cached(cache / "unbroken.json", lambda: _measure(0, 0, 0))["seconds"]
    total = Counter()
    while total["kills"] < 100:
        seed = total["searches"]
        total.update(pages.cached(cache / f"{seed}.json", lambda s=seed: _measure(s, 8, unbroken)))
    del total["seconds"]
    pages.publish("kills", [dict(total)])
