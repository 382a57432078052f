"""A search reaches exactly its total, whatever happens to its workers."""

import getpass
import math
import os
import shutil
import signal
import sqlite3
import tempfile
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace

import optuna
import pytest
from optuna.trial import TrialState

from optuna_whale._samplers import storage
from optuna_whale._search import database, files
from optuna_whale._search.folder import RunFolder
from optuna_whale._search.locks import Locks
from optuna_whale._search.plan import StudyPlan
from optuna_whale._search.runner import run_search
from optuna_whale._search.urls import sqlite_url, without_password
from optuna_whale._search.worker import MOST_RETRIES, open_study, uses_budget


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

    files.replace_files(tmp_path, {"result.json": files.json_writer({"run": 1})})
    with pytest.raises(OSError, match="No space left"):
        files.replace_files(
            tmp_path, {"result.json": files.json_writer({"run": 2}), "b": full_disk}
        )
    assert files.read_json(tmp_path / "result.json") == {"format_version": 2, "run": 1}
    assert [path.name for path in tmp_path.iterdir()] == ["result.json"]


@pytest.mark.parametrize(
    ("given", "shown"),
    [
        ("a:secret@db/x", "a:***@db/x"),
        ("a@db/x?password=secret", "a@db/x"),
        ("a:top@secret@db:5432/x", "a:***@db:5432/x"),
        ("a:@top/?@secret@db/x", "a:***@db/x"),
        ("a:secret@db:5432/x?user=me@work", "a:***@db:5432/x?user=me%40work"),
    ],
)
def test_a_password_is_never_shown(given, shown):
    assert without_password(f"postgresql://{given}") == f"postgresql://{shown}"
    assert "secret" not in repr(plan_for(f"postgresql://{given}"))


def test_a_password_with_an_at_sign_reaches_the_server(postgres, bowl):
    url = postgres.url.replace("hush-hush", "hush@hush")
    assert states(run_search(plan_for(url), bowl, 2)) == {"COMPLETE": 2}


@pytest.mark.parametrize("name", ["what?", "{a}", "50%25", "a#b c@d"])
def test_any_folder_name_holds_its_own_database(name, bowl, tmp_path):
    (tmp_path / name).mkdir()
    run_search(plan_for(url := sqlite_url(tmp_path / name)), bowl, 2)
    assert [path.name for path in tmp_path.iterdir()] == [name]
    assert (tmp_path / name / "study.db").exists()
    assert len(optuna.load_study(study_name="s", storage=url).trials) == 2


def test_a_finished_database_is_one_plain_file_that_needs_no_log(plan, bowl, tmp_path):
    run_search(plan, bowl, 6, workers=2)
    assert not (tmp_path / "study.db-wal").exists()
    assert sqlite3.connect(tmp_path / "study.db").execute("PRAGMA journal_mode").fetchone() == (
        "delete",
    )


def test_a_read_only_folder_opens_even_if_its_database_asks_for_a_log(
    plan, bowl, tmp_path, monkeypatch
):
    run_search(plan, bowl, 2)
    with closing(sqlite3.connect(tmp_path / "study.db")) as connection:
        connection.execute("PRAGMA journal_mode=WAL")
    # Permissions do not bind root, so the log's file is put out of reach in another way.
    (tmp_path / "study.db-shm").mkdir()
    monkeypatch.setattr(os, "access", lambda path, mode: mode != os.W_OK)
    assert states(RunFolder(tmp_path).study(None)) == {"COMPLETE": 2}


@pytest.mark.parametrize("workers", [1, 2])
def test_a_study_stops_when_it_is_told_to_and_can_go_on_later(plan, bowl, workers):
    def stop_once(study, trial):
        if trial.number == 3:
            study.stop()

    def objective(trial):
        time.sleep(0.05)
        return bowl(trial)

    stopping = replace(plan, callbacks=[stop_once])
    study = run_search(stopping, objective, 40, workers=workers, refine=["x"])
    assert states(study).keys() == {"COMPLETE"}
    assert 4 <= len(study.trials) <= 2 + 2 * workers
    capped = replace(plan, callbacks=[optuna.study.MaxTrialsCallback(9)])
    assert 9 <= len(run_search(capped, objective, 40, workers=workers).trials) < 9 + workers
    assert states(run_search(plan, objective, 14, workers=workers)) == {"COMPLETE": 14}


def test_a_users_own_trials_are_neither_failed_nor_retried_nor_waited_for(plan, bowl):
    run_search(plan, bowl, 1)
    own = optuna.load_study(study_name="s", storage=plan.url)
    running, failed = own.ask(), own.ask()
    own.tell(failed, state=TrialState.FAIL)
    assert states(run_search(plan, bowl, 3)) == {"COMPLETE": 3, "RUNNING": 1, "FAIL": 1}
    assert own.tell(running, bowl(running)).state == TrialState.COMPLETE
    assert not any(storage.retried_numbers(trial) for trial in own.trials)


def test_a_trial_killed_before_it_was_signed_is_closed(plan, bowl):
    study = open_study(plan)
    Locks(plan.url, plan.name).note_unsigned()
    study.ask()
    assert states(run_search(plan, bowl, 2)) == {"COMPLETE": 2, "FAIL": 1}


def test_a_worker_survives_its_trial_being_taken_over(plan, bowl):
    def objective(trial):
        value = bowl(trial)
        if trial.number == 1:
            trial.study.tell(1, state=TrialState.FAIL)
        return value

    assert states(run_search(plan, objective, 3)) == {"COMPLETE": 3, "FAIL": 1}


def test_refining_skips_a_parameter_that_the_winner_lacks(plan, bowl):
    with pytest.warns(UserWarning, match="has no z"):
        grid = run_search(plan, bowl, 3, refine=["z", "x"]).trials[3:]
    assert len({trial.params["x"] for trial in grid}) == len(grid) > 0
    assert len({trial.params["y"] for trial in grid}) == 1


def test_the_heartbeat_outlasts_an_outage(postgres, bowl, monkeypatch):
    monkeypatch.setattr(database, "HEARTBEAT_SECONDS", 1)
    monkeypatch.setattr(database, "GRACE_SECONDS", 2)

    def objective(trial):
        value = bowl(trial)
        postgres.control("stop")
        time.sleep(1.5)
        postgres.control("start")
        time.sleep(2)
        optuna.storages.fail_stale_trials(plan_for(postgres.url).open())
        return value if trial.number == 0 else pytest.fail("The trial was taken over.")

    assert states(run_search(plan_for(postgres.url), objective, 1)) == {"COMPLETE": 1}


def test_a_job_that_cannot_see_anothers_lock_leaves_its_trial_alone(
    postgres, bowl, tmp_path, monkeypatch
):
    """Two containers have the same host name, the same path of /tmp, and a user without a name."""
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    monkeypatch.setattr(getpass, "getuser", lambda: {}["no such user"])
    started, release = threading.Event(), threading.Event()

    def objective(trial):
        if trial.number == 0:
            shutil.rmtree(next(tmp_path.iterdir()))
            started.set()
            assert release.wait(60)
        release.set()
        return bowl(trial)

    with ThreadPoolExecutor(1) as other:
        first = other.submit(run_search, plan_for(postgres.url), objective, 2)
        assert started.wait(60)
        second = run_search(plan_for(postgres.url), objective, 2)
        assert states(second) == states(first.result()) == {"COMPLETE": 2}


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
        len({trial.value for trial in trials if uses_budget(trial)})
        == sum(map(uses_budget, trials))
        == total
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
