"""A suggestion depends on the settings, the seed and the stored trials, and on nothing else."""

import math
import pickle
import subprocess
import sys

import optuna
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from optuna.storages.journal import JournalFileBackend, JournalStorage
from optuna.trial import TrialState

from optuna_whale import GSWhaleSampler
from optuna_whale._model import gaussian_process


def awkward(trial):
    x = trial.suggest_float("x", -5, 5 if trial.number < 20 else 3)
    rate = trial.suggest_float("rate", 1e-4, 1, log=True)
    if trial.suggest_categorical("deep", [False, True]):
        x += trial.suggest_int("units", 1, 64, log=True) / 64
    x += trial.suggest_float("part", 0, rate)
    if trial.number % 7 == 3:
        trial.report(x, trial.number % 3)
        raise optuna.TrialPruned
    return math.nan if trial.number % 11 == 5 else x**2 + rate


def params(study):
    return [trial.params for trial in study.trials]


def test_a_cold_sampler_suggests_what_a_warm_one_does(sampler):
    warm, cold = optuna.create_study(sampler=sampler()), optuna.create_study()
    warm.optimize(awkward, 40)
    for _ in range(40):
        gaussian_process._fit_kernel.cache_clear()
        cold.sampler = sampler()
        cold.optimize(awkward, 1)
    assert params(cold) == params(warm)


def test_a_long_study_resumes_exactly_in_a_new_process(mode, tmp_path):
    unbroken = optuna.create_study(sampler=GSWhaleSampler(mode=mode, seed=1))
    unbroken.optimize(awkward, 140)
    url = f"sqlite:///{tmp_path}/study.db"
    optuna.create_study(storage=url, study_name="s").add_trials(unbroken.trials[:125])
    script = f"""
import runpy, optuna, optuna_whale
sampler = optuna_whale.GSWhaleSampler(mode={mode!r}, seed=1)
study = optuna.load_study(study_name="s", storage={url!r}, sampler=sampler)
study.optimize(runpy.run_path({__file__!r})["awkward"], 15)
"""
    subprocess.run([sys.executable, "-c", script], check=True, capture_output=True)
    assert params(optuna.load_study(study_name="s", storage=url)) == params(unbroken)


@settings(max_examples=15)
@given(
    st.sampled_from(["classic", "swarm", "guided"]),
    st.lists(st.one_of(st.none(), st.integers(0, 5)), min_size=30, max_size=60),
)
def test_any_order_of_asks_and_tells_gives_the_same_trials_warm_or_cold(mode, script):
    def play(cold):
        study, running = optuna.create_study(sampler=GSWhaleSampler(mode=mode, seed=0)), []
        for choice in script:
            if choice is None or not running:
                if cold:
                    study.sampler = GSWhaleSampler(mode=mode, seed=0)
                trial = study.ask()
                try:
                    running.append((trial, awkward(trial), None))
                except optuna.TrialPruned:
                    running.append((trial, None, TrialState.PRUNED))
            else:
                trial, value, state = running.pop(choice % len(running))
                failed = value is not None and math.isnan(value)
                study.tell(trial, *((None, TrialState.FAIL) if failed else (value, state)))
        return params(study)

    assert play(cold=True) == play(cold=False)


def test_pickling_reuse_and_labels_change_nothing(sampler, tmp_path):
    shared = sampler()
    first = optuna.create_study(sampler=shared, study_name="same")
    second = optuna.create_study(sampler=shared, study_name="same")
    journal = JournalStorage(JournalFileBackend(str(tmp_path / "journal.log")))
    plain = optuna.create_study(sampler=sampler(annotate=False), storage=journal)
    for _ in range(15):
        first.optimize(awkward, 1)
        second.optimize(lambda t: -t.suggest_float("x", 0, 1), 1)
    first = pickle.loads(pickle.dumps(first))
    first.optimize(awkward, 10)
    plain.optimize(awkward, 25)
    assert params(first) == params(plain)
    assert not any(trial.user_attrs for trial in plain.trials)


def test_an_unseeded_sampler_gives_two_studies_different_trials():
    shared = GSWhaleSampler()
    first, second = (optuna.create_study(sampler=shared).ask() for _ in range(2))
    assert first.suggest_float("x", 0, 1) != second.suggest_float("x", 0, 1)


def test_workers_with_one_seed_get_different_points_and_never_wait(sampler, tmp_path):
    url = f"sqlite:///{tmp_path}/study.db"
    optuna.create_study(storage=url, study_name="s")
    workers = [optuna.load_study(study_name="s", storage=url, sampler=sampler()) for _ in range(2)]
    abandoned = workers[0].ask()
    abandoned.suggest_float("x", 0, 1)
    for _ in range(8):
        trials = [worker.ask() for worker in workers]
        points = [(t.suggest_float("x", 0, 1), t.suggest_float("y", 0, 1)) for t in trials]
        assert points[0] != points[1]
        for worker, trial, (x, y) in zip(workers, trials, points, strict=True):
            worker.tell(trial, (x - 0.5) ** 2 + (y - 0.4) ** 2)
    last = optuna.load_study(study_name="s", storage=url).trials[-1].user_attrs
    assert (last["whale:generation"], last["whale:index"]) == (2, 0)
    assert last["whale:move"] in ("encircle", "search", "spiral", "levy", "uniform")


def test_threads_share_one_sampler(sampler):
    study = optuna.create_study(sampler=sampler())
    study.optimize(lambda t: sum(t.suggest_float(n, -1, 1) ** 2 for n in "abc"), 60, n_jobs=4)
    assert [t.state for t in study.trials] == [TrialState.COMPLETE] * 60
    assert len({t.value for t in study.trials}) > 50


@pytest.mark.parametrize(
    "option",
    [
        {"mode": "fast"},
        {"population_size": 1},
        {"population_size": 8.5},
        {"n_trials": 0},
        {"seed": -1},
        {"seed": "1"},
        {"tent_peak": 1},
        {"levy_beta": math.nan},
        {"schedule": "cosine"},
        {"annotate": "no"},
        {"populaton": 8},
    ],
)
def test_a_bad_option_is_named_at_construction(option):
    with pytest.raises(ValueError, match=next(iter(option))):
        GSWhaleSampler(**option)
