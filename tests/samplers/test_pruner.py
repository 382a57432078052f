"""WhalePruner saves steps, keeps the winner, and copes with the curves that people report."""

import math
import pickle

import numpy as np
import optuna
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from optuna.samplers import RandomSampler, TPESampler
from optuna.trial import TrialState

from optuna_whale import GSWhaleSampler, WhalePruner
from optuna_whale._model import extrapolation

EPOCHS = np.arange(1, 31)


def floor(params):
    return (params["x"] - 0.3) ** 2 + (params["y"] - 0.6) ** 2


def falling(trial, rng):
    return EPOCHS, floor(trial.params) + 1 / EPOCHS


def noisy(trial, rng):
    return EPOCHS, floor(trial.params) + 1 / EPOCHS + rng.normal(0, 0.01, 30)


def uneven(trial, rng):
    steps = np.cumsum(rng.integers(5, 40, 30))
    return steps, floor(trial.params) + 10 / (20 + steps)


def stopping_early(trial, rng):
    length = rng.integers(10, 31)
    return (each[:length] for each in falling(trial, rng))


def folds(trial, rng):
    return EPOCHS[:10], floor(trial.params) + np.sin(EPOCHS[:10])


def shuffled(trial, rng):
    order = rng.permutation(30)
    return order, floor(trial.params) + np.sin(order)


def undefined_at_first(trial, rng):
    return EPOCHS, np.where(EPOCHS < 5, np.nan, floor(trial.params) + 1 / EPOCHS)


def slow_starters(trial, rng):
    return EPOCHS, floor(trial.params) * (EPOCHS / 10 - 1)


def uninformative(trial, rng):
    return EPOCHS, rng.normal() + rng.normal(0, 0.3, 30)


def objective_of(curve, sign=1):
    def objective(trial):
        trial.suggest_float("x", 0, 1), trial.suggest_float("y", 0, 1)
        for step, loss in zip(*curve(trial, np.random.default_rng(trial.number)), strict=True):
            trial.report(sign * loss, step)
            if trial.should_prune():
                raise optuna.TrialPruned
        return sign * floor(trial.params)

    return objective


def run(objective, trials=40, sampler=None, **options):
    sampler = sampler or RandomSampler(0)
    study = optuna.create_study(sampler=sampler, **{"pruner": WhalePruner()} | options)
    study.optimize(objective, trials)
    return study


def steps(study):
    return [len(trial.intermediate_values) for trial in study.trials]


def lost_places(study):
    """How many trials would have beaten the one that the study ends with."""
    return sum(floor(trial.params) < floor(study.best_params) for trial in study.trials)


@pytest.mark.parametrize(
    "curve", [falling, noisy, uneven, stopping_early, folds, shuffled, undefined_at_first]
)
def test_over_half_of_the_steps_are_saved_and_the_winner_is_kept(curve):
    study = run(objective_of(curve))
    whole = run(objective_of(curve), pruner=optuna.pruners.NopPruner())
    assert sum(steps(study)) < sum(steps(whole)) / 2
    assert lost_places(study) == 0


@pytest.mark.parametrize("seed", range(3))
def test_slow_starters_survive_where_the_median_pruner_stops_them(seed):
    ours, median = (
        run(objective_of(slow_starters), 60, RandomSampler(seed), pruner=pruner)
        for pruner in (WhalePruner(), optuna.pruners.MedianPruner())
    )
    assert lost_places(ours) == 0 < lost_places(median)


def test_reports_that_say_nothing_cost_the_search_little():
    studies = [run(objective_of(uninformative), 40, GSWhaleSampler(seed=s)) for s in range(5)]
    assert max(study.best_value for study in studies) < 1e-3
    # A few curves can go with their values by chance.
    assert sum(steps(study)[-20:] == [30] * 20 for study in studies) >= 4


def test_direction_and_units_change_no_decision():
    expected = steps(run(objective_of(noisy)))
    assert steps(run(objective_of(noisy, -(2.0**40)), direction="maximize")) == expected


@pytest.mark.parametrize("diverged", [math.nan, math.inf, 1e308])
def test_a_trial_that_diverges_is_stopped_at_once(diverged):
    def curve(trial, rng):
        failing = (trial.number == 3) & (EPOCHS > 6)
        return EPOCHS, np.where(failing, diverged, 1 / EPOCHS - trial.number)

    def objective(trial):
        objective_of(curve)(trial)
        return -trial.number

    trial = run(objective, 4).trials[3]
    assert trial.state == TrialState.PRUNED
    assert trial.last_step <= 10


def test_nothing_is_stopped_while_no_trial_is_feasible():
    def objective(trial):
        trial.set_constraint("size", 1)
        return objective_of(falling)(trial)

    assert set(steps(run(objective, 10))) == {30}


@pytest.mark.parametrize("curve", [noisy, shuffled, uneven])
def test_a_resumed_study_decides_as_an_unbroken_one(curve, tmp_path):
    unbroken = run(objective_of(curve), 24, GSWhaleSampler(seed=0))
    resumed = optuna.create_study(storage=f"sqlite:///{tmp_path}/study.db")
    resumed.add_trials(unbroken.trials[:18])
    for _ in range(6):
        extrapolation._fit.cache_clear()
        resumed.sampler, resumed.pruner = pickle.loads(
            pickle.dumps((unbroken.sampler, unbroken.pruner))
        )
        resumed.optimize(objective_of(curve), 1)
    assert steps(resumed) == steps(unbroken)
    assert [t.params for t in resumed.trials] == [t.params for t in unbroken.trials]


def test_a_trial_is_judged_by_those_that_finished_after_it_began():
    study = optuna.create_study(sampler=RandomSampler(0), pruner=WhalePruner())
    early, verdicts = study.ask(), []
    early.suggest_float("x", 0, 1), early.suggest_float("y", 0, 1)
    for epoch in range(1, 8):
        early.report(50, epoch)
        verdicts.append(early.should_prune())
        if epoch == 3:
            study.optimize(objective_of(falling), 6)
    assert (verdicts[:3], verdicts[-1]) == ([False] * 3, True)


def test_threads_and_studies_may_share_a_pruner():
    pruner = WhalePruner()
    for sampler in (GSWhaleSampler(seed=0), TPESampler(seed=0)):
        study = optuna.create_study(sampler=sampler, pruner=pruner)
        study.optimize(objective_of(falling), 60, n_jobs=4)
        assert study.best_value < 0.02
        assert sum(steps(study)) < 0.8 * 60 * 30


def test_a_sampler_learns_from_trials_that_are_all_pruned():
    def objective(trial):
        trial.suggest_float("x", 0, 1), trial.suggest_float("y", 0, 1)
        trial.report(floor(trial.params), 1)
        raise optuna.TrialPruned

    late = run(objective, 40, GSWhaleSampler(seed=0)).trials[25:]
    assert np.median([floor(trial.params) for trial in late]) < 0.03


values = st.floats() | st.sampled_from([0.0, 1.0])
curves = st.dictionaries(st.integers(0, 8) | st.integers(0, 10**12), values, max_size=6)


@settings(max_examples=60)
@given(st.lists(st.tuples(curves, st.none() | st.floats(allow_nan=False)), min_size=6, max_size=12))
@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_any_reports_give_a_decision_and_a_next_trial(outcomes):
    sampler = GSWhaleSampler(seed=0, n_startup_trials=3)
    study = optuna.create_study(sampler=sampler, pruner=WhalePruner())
    for reports, value in outcomes:
        trial = study.ask()
        assert 0 < trial.suggest_float("x", 0, 1) < 1
        for step, loss in reports.items():
            trial.report(loss, step)
            assert trial.should_prune() in (True, False)
        study.tell(trial, value, TrialState.PRUNED if value is None else None)


def test_a_pruned_trial_may_follow_any_number_of_failed_curves():
    for failures in range(6, 14):
        study = optuna.create_study(sampler=GSWhaleSampler(seed=0))
        for state in [TrialState.FAIL] * failures + [TrialState.PRUNED] * 2:
            trial = study.ask()
            trial.report(trial.suggest_float("x", 0, 1), 0)
            study.tell(trial, state=state)
        assert len({trial.params["x"] for trial in study.trials}) == failures + 2
