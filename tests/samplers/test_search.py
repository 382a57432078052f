"""The samplers find good values, whatever the study looks like."""

import math
from itertools import product

import numpy as np
import optuna
import pytest
from optuna.distributions import FloatDistribution
from optuna.trial import TrialState
from scipy.spatial.distance import pdist

from optuna_whale import GSWhaleSampler

guided_only = pytest.mark.parametrize("mode", ["guided"])
# The median of `basin` at random points.
RANDOM_IN_BASIN = 2.8
not_classic = pytest.mark.parametrize("mode", ["swarm", "guided"])


def bowl(trial):
    return (trial.suggest_float("x", -5, 5) - 1) ** 2 + (trial.suggest_float("y", -5, 5) + 2) ** 2


def basin(trial, names="abcd", low=0, high=10):
    """Too large to be solved in a test's budget, so a sampler that learns stays near 7."""
    return sum(abs(trial.suggest_float(name, low, high) - 7) for name in names) / len(names)


def late_median(studies, first):
    return np.median([trial.value for study in studies for trial in study.trials[first:]])


def run(objective, sampler, trials, **options):
    study = optuna.create_study(sampler=sampler, **options)
    study.optimize(objective, trials, catch=ArithmeticError)
    return study


def params(study):
    return [trial.params for trial in study.trials]


def test_maximising_the_negative_gives_the_same_trials(sampler):
    down = run(basin, sampler(n_trials=60), 60)
    up = run(lambda t: -basin(t), sampler(n_trials=60), 60, direction="maximize")
    assert params(up) == params(down)
    wrong = run(basin, sampler(n_trials=60), 60, direction="maximize")
    assert late_median([down], 30) < late_median([wrong], 30) / 2


def test_the_order_of_suggest_calls_does_not_matter(sampler):
    def backwards(trial):
        trial.suggest_float("y", -5, 5)
        return bowl(trial)

    assert params(run(backwards, sampler(), 30)) == params(run(bowl, sampler(), 30))


def test_conditional_parameters_are_optimised(sampler):
    def objective(trial):
        return basin(
            trial, "abcd" if trial.suggest_categorical("kind", ["a", "b"]) == "a" else "efgh"
        )

    studies = [run(objective, sampler(n_trials=64, seed=seed), 64) for seed in range(9)]
    assert late_median(studies, 44) < RANDOM_IN_BASIN * 0.6


@not_classic
def test_a_range_may_depend_on_another_parameter(sampler):
    def objective(trial):
        top = trial.suggest_float("top", 1, 10)
        return (top - 6) ** 2 + (trial.suggest_float("x", 0, top) - 2) ** 2

    assert run(objective, sampler(), 100).best_value < 0.1


def test_a_changed_range_keeps_the_history(sampler):
    studies = [run(basin, sampler(n_trials=64, seed=seed), 48) for seed in range(3)]
    for study in studies:
        study.optimize(lambda t: basin(t, low=5, high=25), 6)
    assert all(5 <= t.params["a"] <= 25 for study in studies for t in study.trials[48:])
    # A fresh start on the new range would have a median of 8, and the old positions one of 12.
    assert late_median(studies, 48) < 2


@guided_only
def test_a_parameter_added_mid_study_is_optimised(sampler):
    study = run(bowl, sampler(), 20)
    study.optimize(lambda t: bowl(t) + 10 * (t.suggest_float("z", 0, 1) - 0.8) ** 2, 50)
    assert min(t.value for t in study.trials[20:]) < 0.05


@pytest.mark.parametrize("value", [1.0, math.nan, math.inf, -math.inf, 1e308, None])
def test_useless_values_neither_crash_nor_stall(sampler, value):
    def objective(trial):
        bowl(trial)
        if value is None:
            raise optuna.TrialPruned
        return value

    study = run(objective, sampler(), 30)
    assert len({tuple(p.values()) for p in params(study)}) > 20


@pytest.mark.parametrize("trouble", [lambda: 1 / 0, lambda: math.nan, lambda: math.inf])
def test_a_failing_region_is_soon_avoided(sampler, trouble):
    def objective(trial):
        value = bowl(trial)
        return trouble() if trial.params["x"] < -0.5 else value

    late = run(objective, sampler(n_trials=80), 80).trials[40:]
    assert np.mean([t.params["x"] < -0.5 for t in late]) <= 0.25


@guided_only
def test_an_optimum_at_the_edge_of_failure_is_approached_from_the_safe_side(sampler):
    def objective(trial):
        value = bowl(trial)
        return math.nan if trial.params["x"] < 2 else value

    study = run(objective, sampler(), 80)
    assert study.best_value < 1.5
    assert np.mean([t.state == TrialState.FAIL for t in study.trials[30:]]) < 0.35


@pytest.mark.parametrize("offset", [0, 1000])
def test_a_pruned_trial_never_leads(sampler, offset):
    def objective(trial):
        x = trial.suggest_float("x", 0, 1)
        if x > 0.4:
            trial.report(-100, 0)
            raise optuna.TrialPruned
        return abs(x - 0.2) + offset

    late = run(objective, sampler(n_trials=64), 64).trials[32:]
    # Six random trials in ten would be pruned, and nearly all if the reported value led.
    assert np.mean([t.state == TrialState.PRUNED for t in late]) < 0.35


def test_added_trials_warm_start_the_search(sampler):
    study = optuna.create_study(sampler=sampler(n_trials=56))
    for x in np.linspace(0, 1, 40):
        study.add_trial(
            optuna.create_trial(
                params={"x": x}, distributions={"x": FloatDistribution(0, 1)}, value=abs(x - 0.2)
            )
        )
    study.optimize(lambda t: abs(t.suggest_float("x", 0, 1) - 0.2), 16)
    assert all(t.user_attrs["whale:move"] != "start" for t in study.trials[40:])
    assert min(t.value for t in study.trials[40:]) < 0.03


def test_enqueued_values_are_used_even_outside_their_range(sampler):
    study = run(bowl, optuna.samplers.TPESampler(seed=0), 12)
    study.sampler = sampler()
    study.enqueue_trial({"x": 1.0, "y": -2.0})
    study.enqueue_trial({"x": 50.0})
    with pytest.warns(UserWarning, match="out of range"):
        study.optimize(bowl, 20)
    assert study.best_trial.user_attrs["whale:move"] == "enqueued"
    assert study.trials[13].params["x"] == 50
    assert all(abs(t.params["x"]) <= 5 for t in study.trials[14:])
    # One random point in eight is as good.
    assert np.mean([t.value < 4 for t in study.trials[14:]]) > 0.3


@guided_only
def test_the_free_parameters_adapt_to_the_fixed_ones(sampler):
    def valley(trial):
        y, z = trial.suggest_float("y", -5, 5), trial.suggest_float("z", -5, 5)
        x = trial.suggest_float("x", -5, 5)
        return (x - y) ** 2 + (x - z) ** 2 + 0.1 * x**2

    bests = []
    for seed in range(5):
        study = run(valley, sampler(seed=seed), 40)
        study.sampler = optuna.samplers.PartialFixedSampler({"x": 3.0}, study.sampler)
        study.optimize(valley, 8)
        bests.append(min(trial.value for trial in study.trials[40:]))
    # The least is 0.9. Random points give about 7, and the old optimum 19.
    assert np.median(bests) < 2.5


@pytest.mark.parametrize(
    "pruner",
    [
        optuna.pruners.MedianPruner,
        optuna.pruners.SuccessiveHalvingPruner,
        optuna.pruners.HyperbandPruner,
        optuna.pruners.WilcoxonPruner,
        lambda: optuna.pruners.PercentilePruner(25),
        lambda: optuna.pruners.ThresholdPruner(upper=4),
        lambda: optuna.pruners.PatientPruner(optuna.pruners.MedianPruner(), 1),
    ],
)
def test_under_every_pruner_the_trials_go_where_the_optimum_is(sampler, pruner):
    def late_trials(optimum):
        def objective(trial):
            value = sum(abs(trial.suggest_float(name, 0, 10) - optimum) for name in "ab") / 2
            for step in range(9):
                trial.report(value + 1 / (step + 1), step)
                if trial.should_prune():
                    raise optuna.TrialPruned
            return value

        study = run(objective, sampler(n_trials=40), 40, pruner=pruner(), study_name="pruned")
        assert len({tuple(each.values()) for each in params(study)}) > 20
        return [list(each.values()) for each in params(study)[16:]]

    assert np.median(late_trials(8)) - np.median(late_trials(2)) > 2


def test_a_study_keeps_improving_past_its_hint(sampler):
    def objective(trial):
        return sum((trial.suggest_float(f"x{i}", -5, 5) - 1) ** 2 for i in range(4))

    values = [t.value for t in run(objective, sampler(n_trials=16), 200).trials]
    assert min(values) < min(values[:16]) / 2


@guided_only
def test_no_configuration_repeats_while_untried_ones_remain(sampler):
    def objective(trial):
        a, b = trial.suggest_int("a", 0, 4), trial.suggest_categorical("b", "xyz")
        return a + (trial.suggest_int("c", 1, 3, log=True) if b == "x" else 2)

    study = run(objective, sampler(), 30)
    assert len({tuple(sorted(p.items())) for p in params(study)[:25]}) == 25


@guided_only
def test_no_configuration_repeats_when_a_parameter_has_two_ways_to_be_used(sampler):
    def objective(trial):
        a, b = trial.suggest_int("a", 0, 2), trial.suggest_int("b", 0, 2)
        return 1 + trial.suggest_int("c", 0, 2) if a == 0 or b == 0 else 0

    assert len({tuple(sorted(p.items())) for p in params(run(objective, sampler(), 19))}) == 19


@guided_only
def test_running_trials_are_not_repeated_and_are_given_room(sampler):
    study = optuna.create_study(sampler=sampler())
    asked = [study.ask() for _ in range(12)]
    cells = [(t.suggest_int("a", 0, 2), t.suggest_int("b", 0, 3)) for t in asked]
    assert sorted(cells) == list(product(range(3), range(4)))

    gaps = []
    for seed in range(8):
        study = run(bowl, sampler(seed=seed), 10)
        for _ in range(6):
            bowl(study.ask())
        gaps.append(pdist([list(p.values()) for p in params(study)[10:]]))
    # A model that ignored them would put them about 0.01 apart.
    assert np.median(gaps) > 0.2
    assert np.median(np.min(gaps, axis=1)) > 0.01


def test_a_long_study_leaves_a_deceptive_basin():
    def objective(trial):
        x = np.array([trial.suggest_float(name, 0, 1) for name in "xy"])
        return min(np.sum((x - 0.4) ** 2), 30 * np.sum((x - 0.9) ** 2) - 0.5)

    assert run(objective, GSWhaleSampler(seed=0), 500).best_value < -0.49


@not_classic
def test_feasible_trials_lead(sampler):
    def objective(trial):
        value = bowl(trial)
        trial.set_constraint("x at least 3", 3 - trial.params["x"])
        return value

    study = run(objective, sampler(), 100)
    assert study.best_value < 5.5
    assert np.median([t.params["x"] for t in study.trials[10:50]]) > 2


@not_classic
def test_several_objectives_fill_the_front(sampler):
    def objective(trial):
        x, y = trial.suggest_float("x", 0, 1), trial.suggest_float("y", 0, 1)
        return x + abs(y - 0.3), x - abs(y - 0.3)

    study = run(objective, sampler(), 100, directions=["minimize", "maximize"])
    close = [t.params["x"] for t in study.trials if abs(t.params["y"] - 0.3) < 0.05]
    assert len(close) > 20
    assert np.ptp(close) > 0.6


@pytest.mark.parametrize("mode", ["classic"])
def test_classic_mode_refuses_constraints(sampler):
    def objective(trial):
        trial.set_constraint("limit", 0)
        return bowl(trial)

    with pytest.raises(ValueError, match="without constraints"):
        run(objective, sampler(), 3)
