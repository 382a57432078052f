import numpy as np
import optuna
import pytest

from optuna_whale import GSWhaleSampler, recommend

SAMPLERS = [GSWhaleSampler, optuna.samplers.TPESampler, optuna.samplers.RandomSampler]


def bowl(trial):
    return sum((trial.suggest_float(name, -3, 3) - 1) ** 2 for name in "ab")


def run(objective, sampler, trials=60, **options):
    study = optuna.create_study(sampler=sampler, **options)
    study.optimize(objective, trials)
    return study


@pytest.mark.parametrize("kind", SAMPLERS)
def test_under_noise_it_has_far_less_regret_than_the_luckiest_trial(kind):
    regrets, rng = [], np.random.default_rng(0)
    for seed in range(8):
        study = run(lambda t: rng.normal(-bowl(t), 1.5), kind(seed=seed), direction="maximize")
        regrets.append([bowl(trial) for trial in (recommend(study), study.best_trial)])
    ours, luckiest = np.mean(regrets, axis=0)
    assert ours < 0.6 * luckiest


@pytest.mark.parametrize("kind", SAMPLERS)
def test_without_noise_it_is_the_best_trial(kind):
    study = run(bowl, kind(seed=0))
    assert recommend(study) == study.best_trial


def test_a_rough_objective_is_not_taken_for_a_noisy_one():
    bumps = np.random.default_rng(0).normal(size=(9, 9, 9))

    def objective(trial):
        x = [trial.suggest_int(name, 0, 8) for name in "abc"]
        return bumps[*x] + 0.3 * sum(x)

    for seed in range(3):
        study = run(objective, GSWhaleSampler(seed=seed))
        assert recommend(study) == study.best_trial


def test_it_is_feasible_and_complete():
    rng = np.random.default_rng(0)

    def objective(trial):
        value = bowl(trial) + rng.normal()
        trial.set_constraint("a", trial.params["a"])
        if trial.number % 5 == 0:
            trial.report(-99, 0)
            raise optuna.TrialPruned
        return value

    found = recommend(run(objective, optuna.samplers.RandomSampler(0)))
    assert (found.state.name, found.params["a"] <= 0) == ("COMPLETE", True)


def test_it_needs_one_objective_and_one_trial():
    with pytest.raises(ValueError, match="single objective"):
        recommend(optuna.create_study(directions=["minimize"] * 2))
    with pytest.raises(ValueError, match="No trials"):
        recommend(optuna.create_study())
