"""Kills the command at random moments, and checks that the same command finishes the study."""

from __future__ import annotations

import json
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from functools import partial
from pathlib import Path

import numpy as np
import optuna

from benchmarks import pages
from optuna_whale._search.folder import RunFolder

TRIALS = 12
SIGNALS = (signal.SIGKILL, signal.SIGTERM, signal.SIGINT)
# Each search's arguments, and how often it is killed.
SEARCHES = {
    "Elman": ("elman demo:load --generations 100", 50),
    "Elman, 2 workers": ("elman demo:load --generations 100 --workers 2", 30),
    "LSTM, 2 workers": ("lstm demo:vowels --workers 2", 20),
}
_MOST_KILLS_OF_ONE = 8


def _finished(out: Path) -> list[optuna.trial.FrozenTrial]:
    """None yet if the kill came before the study was made."""
    try:
        storage = optuna.storages.RDBStorage(
            f"sqlite:///file:{out}/study.db?mode=ro&uri=true",
            skip_table_creation=True,
            skip_compatibility_check=True,
        )
        trials = optuna.load_study(study_name=None, storage=storage).trials
    except Exception:
        return []
    return [trial for trial in trials if trial.state.name in ("COMPLETE", "PRUNED")]


def survive(arguments: str, out: Path, seed: int, kills: int, seconds: float) -> Counter:
    """Kill one search up to `kills` times, each within `seconds` of its start, then finish it."""
    command = [sys.executable, "-m", "optuna_whale", *arguments.split(), "--quiet"]
    command += ["--trials", str(TRIALS), "--out", str(out)]
    rng, tally, kept = np.random.default_rng(seed), Counter(), []
    while tally["Kills"] < kills:
        process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        try:
            assert process.wait(rng.uniform(0, seconds)) == 0
            break
        except subprocess.TimeoutExpired:
            process.send_signal(SIGNALS[rng.integers(len(SIGNALS))])
            process.wait(60)
        finished = _finished(out)
        assert all(trial in finished for trial in kept), "A finished trial was lost."
        kept = finished
        moment = "Before" if not kept else "Among" if len(kept) < TRIALS else "After"
        tally.update(["Kills", f"{moment} the trials"])
    subprocess.run(command, check=True, capture_output=True)
    finished = _finished(out)
    assert all(trial in finished for trial in kept), "A finished trial was lost."
    assert len(finished) == json.loads((out / "result.json").read_text())["n_trials"] == TRIALS
    trials = RunFolder(out).study(None).trials
    others = [trial for trial in trials if trial not in finished]
    assert all(trial.state.name == "FAIL" for trial in others), "A trial was left unfinished."
    return tally + Counter({"Studies": 1, "Trials interrupted": len(others)})


def _measure(arguments: str, seed: int, kills: int, seconds: float) -> dict:
    with tempfile.TemporaryDirectory() as out:
        start = time.perf_counter()
        tally = survive(arguments, Path(out), seed, kills, seconds)
        return {**tally, "seconds": time.perf_counter() - start}


if __name__ == "__main__":
    cache = pages.arguments(__doc__, ["kills"]).cache / "kills"
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    # A run in the background would pass on to its children the order to ignore Ctrl-C.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    moments = [f"{moment} the trials" for moment in ("Before", "Among", "After")]
    rows = []
    for name, (arguments, kills) in SEARCHES.items():
        unbroken = pages.cached(cache / f"{name}.json", partial(_measure, arguments, 0, 0, 0))
        total = Counter(dict.fromkeys(["Studies", "Kills", *moments, "Trials interrupted"], 0))
        while (left := kills - total["Kills"]) > 0:
            seed, most = total["Studies"], min(left, _MOST_KILLS_OF_ONE)
            measure = partial(_measure, arguments, seed, most, unbroken["seconds"])
            total.update(pages.cached(cache / f"{name}-{seed}.json", measure))
        del total["seconds"]
        rows.append({"Search": name, **total})
    pages.publish("kills", rows)
