"""A search reaches exactly its total, whatever happens to its workers."""

import math
import os
import signal
import sqlite3
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import optuna
import pytest
from optuna.trial import TrialState

from optuna_whale._search import database, folder
from optuna_whale._search.database import StudyPlan, sqlite_url, without_password
from optuna_whale._search.runner import run_search
from optuna_whale._search.worker import MOST_RETRIES, counts


def plan_for(url, sampler="gswhale"):
    return StudyPlan(
        url, "s", ["minimize"], {"data": 1}, sampler, 0, {}, optuna.pruners.NopPruner()
    )


@pytest.fixture
def plan(tmp_path):
    return plan_for(sqlite_url(tmp_path))


@pytest.fixture
def bowl():
    # Made here so that it is pickled by value: workers cannot import a test module.
    return lambda trial: trial.suggest_float("x", -1, 1) ** 2 + trial.suggest_float("y", -1, 1) ** 2


def states(study):
    return Counter(trial.state.name for trial in study.trials)


@pytest.mark.parametrize("sampler", ["gswhale", "tpe", "random"])
def test_a_higher_total_extends_the_study_without_repeats(plan, bowl, sampler):
    plan = replace(plan, sampler=sampler)
    first = run_search(plan, bowl, 4).trials
    assert run_search(plan, bowl, 3).trials == first
    extended = run_search(plan, bowl, 7).trials
    assert extended[:4] == first
    assert len({trial.value for trial in extended}) == len(extended) == 7


def test_an_interrupted_trial_is_run_again_and_a_diverged_one_counts(plan, bowl):
    def objective(trial):
        value = bowl(trial)
        if trial.number == 2:
            raise KeyboardInterrupt
        return math.nan if trial.number == 0 else value

    with pytest.raises(KeyboardInterrupt):
        run_search(plan, objective, 5)
    study = run_search(plan, objective, 5)
    assert states(study) == {"COMPLETE": 4, "FAIL": 2}
    assert study.trials[3].params == study.trials[2].params


def test_a_trial_that_always_kills_its_run_is_given_up(plan, bowl):
    def objective(trial):
        value = bowl(trial)
        if trial.params == trial.study.trials[0].params:
            raise MemoryError
        return value

    for _ in range(MOST_RETRIES + 1):
        with pytest.raises(MemoryError):
            run_search(plan, objective, 3)
    assert states(run_search(plan, objective, 3)) == {"COMPLETE": 3, "FAIL": MOST_RETRIES + 1}


def test_a_restart_never_takes_a_live_workers_trial(plan, bowl):
    started, release = threading.Event(), threading.Event()

    def slow(trial):
        value = bowl(trial)
        started.set()
        assert release.wait(60)
        return value

    def quick(trial):
        if trial.number == 3:
            release.set()
        return bowl(trial)

    with ThreadPoolExecutor(1) as other:
        first = other.submit(run_search, plan, slow, 4)
        assert started.wait(60)
        assert states(run_search(plan, quick, 4)) == states(first.result()) == {"COMPLETE": 4}


def test_a_dead_worker_costs_only_its_trial(plan, bowl):
    def objective(trial):
        value = bowl(trial)
        time.sleep(0.05)
        if trial.number == 5:
            os.kill(os.getpid(), signal.SIGKILL)
        return value

    study = run_search(plan, objective, 20, workers=2)
    assert states(study) == {"COMPLETE": 20, "FAIL": 1}
    assert sum(trial.params == study.trials[5].params for trial in study.trials) == 2


def test_a_study_of_other_data_is_refused_and_left_alone(plan, bowl):
    before = run_search(plan, bowl, 2).trials
    with pytest.raises(ValueError, match="data was 1 and is now 2"):
        run_search(replace(plan, identity={"data": 2}), bowl, 5)
    assert run_search(plan, bowl, 2).trials == before


def test_a_damaged_or_locked_database_is_named(plan, bowl, tmp_path, monkeypatch):
    run_search(plan, bowl, 1)
    monkeypatch.setattr(database, "_LOCKED_SECONDS", 0.1)
    other = sqlite3.connect(tmp_path / "study.db")
    other.execute("BEGIN EXCLUSIVE")
    with pytest.raises(OSError, match=r"study\.db failed: database is locked"):
        run_search(plan, bowl, 2)
    other.close()
    (tmp_path / "bad.db").write_text("not a database" * 100)
    with pytest.raises(OSError, match="not a database"):
        run_search(plan_for(f"sqlite:///{tmp_path}/bad.db"), bowl, 2)


def test_a_failed_write_leaves_the_earlier_files_whole(tmp_path):
    def full_disk(path):
        raise OSError(28, "No space left on device")

    folder.replace_files(tmp_path, {"result.json": folder.json_writer({"run": 1})})
    with pytest.raises(OSError, match="No space left"):
        folder.replace_files(
            tmp_path, {"result.json": folder.json_writer({"run": 2}), "b": full_disk}
        )
    assert folder.read_json(tmp_path / "result.json") == {"format_version": 1, "run": 1}
    assert [path.name for path in tmp_path.iterdir()] == ["result.json"]


@pytest.mark.parametrize(
    "url", ["postgresql://a:secret@db/x", "postgresql://a@db/x?password=secret"]
)
def test_a_password_is_never_shown(url):
    assert "secret" not in without_password(url)
    assert "secret" not in repr(plan_for(url))


def test_a_server_restart_loses_no_trial(postgres, bowl):
    def objective(trial):
        value = bowl(trial)
        if trial.number == 3:
            postgres.control("stop")
            threading.Timer(1, postgres.control, ["start"]).start()
        return value

    study = run_search(plan_for(postgres.url), objective, 8)
    assert states(study) == {"COMPLETE": 8}


def test_many_workers_on_a_server_lose_and_repeat_nothing(postgres, bowl):
    """With WHALE_FULL_SCALE=1, as in .ci/run, it has 16 workers and 2,000 trials."""
    workers, total = (16, 2000) if os.environ.get("WHALE_FULL_SCALE") else (4, 100)
    ended = []

    def restart_midway():
        while not ended and len(watcher.get_trials(deepcopy=False)) < total // 2:
            time.sleep(0.2)
        finished = watcher.get_trials(states=[TrialState.COMPLETE])
        postgres.control("restart")
        return finished

    plan = plan_for(postgres.url, "gswhale:swarm")
    watcher = plan.open()
    with ThreadPoolExecutor(1) as other:
        restart = other.submit(restart_midway)
        try:
            trials = run_search(plan, bowl, total, workers=workers).trials
        finally:
            ended.append(True)
    assert all(trials[trial.number] == trial for trial in restart.result())
    assert [trial.number for trial in trials] == list(range(len(trials)))
    assert (
        len({trial.value for trial in trials if counts(trial)}) == sum(map(counts, trials)) == total
    )
    assert TrialState.RUNNING not in {trial.state for trial in trials}


def test_machines_that_start_at_the_same_instant_share_one_study(postgres):
    plan, together = plan_for(postgres.url), threading.Barrier(6)

    def start(_):
        together.wait()
        return plan.open().study_name

    with ThreadPoolExecutor(6) as machines:
        assert list(machines.map(start, range(6))) == ["s"] * 6
    assert optuna.get_all_study_names(postgres.url) == ["s"]
