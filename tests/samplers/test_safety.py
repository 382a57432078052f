"""Ordinary studies in which swapping from TPE must not make anything worse."""

import inspect
import math
import os
import pickle
import signal
import sqlite3
import threading

import numpy as np
import optuna
import pytest
from optuna.trial import TrialState

from optuna_whale import GSWhaleSampler, WhaleSampler
from optuna_whale._samplers import pod


def run(objective, trials, sampler=None, seed=0, **options):
    study = optuna.create_study(sampler=sampler or GSWhaleSampler(seed=seed), **options)
    study.optimize(objective, trials)
    return study


def table(study):
    return np.array([list(trial.params.values()) for trial in study.trials])


def repeats(study):
    return len(study.trials) - len({repr(sorted(t.params.items())) for t in study.trials})


def test_a_continuous_value_nears_its_bound_but_never_lies_on_it(sampler, mode):
    def objective(trial):
        return trial.suggest_float("low", 0, 1) - trial.suggest_float("high", 1e-3, 1, log=True)

    study = run(objective, 60, sampler(n_trials=60))
    assert ((table(study) > [0, 1e-3]) & (table(study) < 1)).all()
    assert mode != "guided" or study.best_value < -0.99


def test_parameters_that_do_not_matter_are_not_driven_to_the_edges():
    def objective(trial):
        x = [trial.suggest_float(name, 0, 1) for name in "abcd"]
        return 10 * (x[0] - 0.35) ** 2 + np.random.default_rng(trial.number).normal(0, 0.1)

    idle = np.vstack([table(run(objective, 50, seed=seed))[:, 1:] for seed in range(4)])
    # A tenth of uniform draws would lie there.
    assert np.mean(np.abs(idle - 0.5) > 0.45) < 0.15


def limited(trial, invalid):
    x = np.array([trial.suggest_float(name, 0, 1) for name in "abcd"])
    return invalid(trial) if x[0] > x[1] else float(np.abs(x - [0.2, 0.7, 0.4, 0.8]).sum())


def test_the_size_of_a_penalty_does_not_matter():
    def raising(trial):
        raise optuna.TrialPruned

    kinds = [
        lambda _: 999.0,
        lambda _: 1e300,
        lambda t: 1e9 + t.number,
        lambda _: math.inf,
        raising,
    ]
    first, *others = (run(lambda t, kind=kind: limited(t, kind), 50) for kind in kinds)
    assert first.best_value < 0.15
    for other in others:
        assert np.array_equal(table(other), table(first))


def test_a_few_diverged_losses_of_any_size_do_not_matter():
    def study(size):
        def objective(trial):
            loss = sum((trial.suggest_float(name, -5, 5) - 1) ** 2 for name in "abc")
            return size ** (1 + trial.number / 10) if trial.number % 9 == 4 else loss

        return run(objective, 40)

    assert np.array_equal(table(study(1e6)), table(study(1e40)))


@pytest.mark.parametrize("scale", [2.0**-700, 2.0**700])
def test_the_scale_of_the_values_does_not_matter(scale):
    def bowl(trial):
        return sum((trial.suggest_float(name, -5, 5) - 2) ** 2 for name in "ab")

    assert table(run(lambda t: scale * bowl(t), 25)) == pytest.approx(table(run(bowl, 25)))


def test_workers_see_where_a_trial_is_headed_before_it_asks(tmp_path):
    url = f"sqlite:///{tmp_path}/study.db"
    study = run(lambda t: sum((t.suggest_int(n, 0, 7) - 3) ** 2 for n in "abc"), 12, storage=url)
    workers = [
        optuna.load_study(study_name=None, storage=url, sampler=GSWhaleSampler(seed=0))
        for _ in range(2)
    ]
    trials = [workers[i % 2].ask() for i in range(16)]
    for name in "abc":
        for trial in trials:
            trial.suggest_int(name, 0, 7)
    assert repeats(study) == 0


def test_a_small_noisy_space_spends_its_later_trials_on_the_contenders():
    rng, quality = np.random.default_rng(0), np.linspace(0, 4, 20)
    study = run(lambda t: quality[t.suggest_categorical("k", range(20))] + rng.normal(0, 0.7), 120)
    assert quality[table(study)[60:, 0]].mean() < 0.5


def test_noise_is_measured_again_before_every_configuration_has_been_tried():
    def study(noise):
        rng = np.random.default_rng(0)
        return run(
            lambda t: sum((t.suggest_int(n, 0, 5) - 2) ** 2 for n in "abc") + rng.normal(0, noise),
            70,
        )

    # Two repeats at most serve to find out that there is no noise.
    assert repeats(study(0)) <= 2
    assert repeats(study(2)) > 10


def test_the_order_of_a_pruners_steps_does_not_matter():
    rng = np.random.default_rng(0)
    hardness = rng.normal(0, 3, 12)

    def objective(trial):
        loss = sum((trial.suggest_float(name, -5, 5) - 1) ** 2 for name in "abcd")
        for instance in rng.permutation(12).tolist():
            trial.report(loss + hardness[instance], instance)
            if trial.should_prune():
                raise optuna.TrialPruned
        return loss

    bests = [
        run(objective, 40, seed=s, pruner=optuna.pruners.WilcoxonPruner()).best_value
        for s in range(3)
    ]
    assert np.median(bests) < 0.3


def test_a_range_that_depends_on_another_parameter_causes_no_repeats():
    def objective(trial):
        a = trial.suggest_int("a", 1, 8)
        return (a - 5) ** 2 + (trial.suggest_int("b", 1, a, log=True) - 3) ** 2

    assert sum(repeats(run(objective, 23, seed=seed)) for seed in range(3)) <= 1


def test_equal_choices_count_as_one():
    def objective(trial):
        return (
            trial.suggest_categorical("k", ["sqrt", 1, 1.0, True, 0.5]) != 1
        ) + trial.suggest_int("n", 1, 6)

    assert repeats(run(objective, 18)) == 0


def test_a_reused_sampler_follows_the_new_studys_direction(sampler):
    def objective(trial):
        return trial.suggest_float("x", 0, 1) + trial.suggest_float("y", 0, 1)

    old, results = run(objective, 12, used := sampler()), []
    for each in (used, sampler()):
        new = optuna.create_study(sampler=each, direction="maximize")
        new.add_trials(old.trials)
        new.optimize(objective, 8)
        results.append(table(new))
    assert np.array_equal(*results)


def test_a_study_goes_on_after_rows_were_deleted(sampler, tmp_path):
    def objective(trial):
        return abs(trial.suggest_float("x", 0, 1) - 0.3) + trial.suggest_float("y", 0, 1)

    options = {"study_name": "s", "storage": f"sqlite:///{tmp_path}/s.db", "load_if_exists": True}
    run(objective, 12, sampler(), **options)
    with sqlite3.connect(tmp_path / "s.db") as database:
        for name in ("trial_params", "trial_values", "trials"):
            database.execute(f"delete from {name} where trial_id in (3, 4, 5)")
    trials = run(objective, 8, sampler(), **options).trials
    assert {trial.state for trial in trials} == {TrialState.COMPLETE}
    assert trials[-1].number == 16


@pytest.mark.parametrize("sign", [-1, 1])
def test_a_huge_integer_stays_in_its_range(sign):
    study = run(lambda t: sign * t.suggest_int("n", 1 - 2**63, 2**63 - 1) / 2**63, 20)
    assert 0.99 * 2**63 < abs(study.best_params["n"]) < 2**63


def test_unseeded_copies_differ_once_they_are_reseeded():
    stored, seen = pickle.dumps(optuna.create_study(sampler=GSWhaleSampler())), set()
    for _ in range(3):
        study = pickle.loads(stored)
        study.sampler.reseed_rng()
        seen.add(study.ask().suggest_float("x", 0, 1))
    assert len(seen) == 3


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_process_forked_while_a_thread_samples_can_sample(monkeypatch):
    def objective(trial):
        return trial.suggest_float("x", 0, 1)

    study, inside, leave = run(objective, 9), threading.Event(), threading.Event()
    propose = pod.propose

    def held(*arguments):
        monkeypatch.undo()
        inside.set()
        leave.wait(60)
        return propose(*arguments)

    monkeypatch.setattr(pod, "propose", held)
    thread = threading.Thread(target=study.optimize, args=(objective, 1))
    thread.start()
    assert inside.wait(60)
    if (child := os.fork()) == 0:
        signal.signal(signal.SIGALRM, signal.SIG_DFL)
        signal.alarm(30)
        os._exit(not 0 < objective(study.ask()) < 1)
    leave.set()
    thread.join()
    assert os.waitpid(child, 0)[1] == 0


def test_the_model_stays_small_with_very_many_choices_or_names():
    def objective(trial):
        trial.suggest_float(f"new_{trial.number}", 0, 1)
        trial.suggest_categorical("k", range(5000))
        return abs(trial.suggest_float("x", 0, 1) - 0.3)

    study = run(objective, 90)
    assert study.sampler._history.space.names == ["k", "x"]
    assert study.best_value < 0.01


@pytest.mark.parametrize("count", [0, 3, 20])
def test_startup_trials_ignore_the_values(sampler, count):
    down, up = (
        table(
            run(
                lambda t: sum(t.suggest_float(n, 0, 1) for n in "ab"),
                26,
                sampler(n_startup_trials=count),
                direction=way,
            )
        )
        for way in ("minimize", "maximize")
    )
    assert np.array_equal(down[:count], up[:count])
    assert not np.array_equal(down[: max(count, 8) + 5], up[: max(count, 8) + 5])


def test_constraints_func_marks_and_steers_the_trials_as_with_tpe():
    sampler = WhaleSampler(seed=0, constraints_func=lambda trial: [3 - trial.params["x"]])
    study = run(lambda t: t.suggest_float("x", -5, 5) ** 2, 30, sampler)
    assert study.best_params["x"] == pytest.approx(3.05, abs=0.05)


def test_tpes_other_arguments_are_accepted_or_to_be_left_out():
    GSWhaleSampler(
        multivariate=True, group=True, constant_liar=False, warn_independent_sampling=False
    )
    ours = inspect.signature(GSWhaleSampler).parameters
    for name in inspect.signature(optuna.samplers.TPESampler).parameters.keys() - ours.keys():
        with pytest.raises(ValueError, match=f"{name} .*leave it out"):
            GSWhaleSampler(**{name: None})
