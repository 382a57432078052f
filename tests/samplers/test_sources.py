"""Earlier studies speed a search up when they are right, and cost it little when they are wrong."""

import math
import pickle
from functools import cache

import numpy as np
import optuna
import pytest
from optuna.samplers import RandomSampler, TPESampler

from optuna_whale import GSWhaleSampler
from optuna_whale._samplers.history import History
from optuna_whale._samplers.sources import SourceStudies


def bowl(trial, centre=(0.8, 0.15, 0.3, 0.9, 0.2)):
    return sum(
        (trial.suggest_float(n, 0, 1) - c) ** 2 for n, c in zip("abcde", centre, strict=True)
    )


def run(objective, trials, sampler, **options):
    study = optuna.create_study(sampler=sampler, **options)
    study.optimize(objective, trials)
    return study


def best(objective, sources, trials=10):
    samplers = (GSWhaleSampler(seed=seed, source_studies=sources) for seed in range(5))
    return np.median([run(objective, trials, sampler).best_value for sampler in samplers])


def params(study):
    return [trial.params for trial in study.trials]


@cache
def shifted(seed):
    centre = np.array([0.8, 0.15, 0.3, 0.9, 0.2]) + np.random.default_rng(seed).normal(0, 0.05, 5)
    return run(lambda trial: bowl(trial, centre), 40, RandomSampler(seed))


@pytest.mark.parametrize("count", [1, 5])
def test_similar_studies_do_better_than_their_own_best_settings_within_eight_trials(count):
    sources = [shifted(seed) for seed in range(count)]
    enqueued = min(bowl(optuna.trial.FixedTrial(source.best_params)) for source in sources)
    assert best(bowl, sources, 8) < min(enqueued, best(bowl, None, 8) / 5)


def test_of_many_sources_those_that_the_trials_bear_out_are_used():
    centres = np.random.default_rng(0).random((20, 5))
    others = [run(lambda t, c=c: bowl(t, c), 20, RandomSampler(0)) for c in centres]
    sources, history = SourceStudies([*others, shifted(0)]), History([1])
    history.update(run(bowl, 16, RandomSampler(1)).trials)
    hints, rows = sources.hints(history.space, set()), history.finished()[0]
    hints.heed(rows)
    agreement = np.corrcoef(hints(rows.positions).T, rows.losses[:, 0])[-1, :-1]
    assert len(agreement) == 6
    assert agreement.max() > 0.9


def test_a_sources_scale_offset_and_direction_do_not_matter():
    plain = run(bowl, 30, RandomSampler(0))
    other = run(
        lambda t: 7 - math.exp(9 * bowl(t)) ** 0.1, 30, RandomSampler(0), direction="maximize"
    )
    a, b = (run(bowl, 10, GSWhaleSampler(seed=0, source_studies=[s])) for s in (plain, other))
    assert params(a) == params(b)


def test_a_source_that_is_wrong_is_overruled():
    reverse = run(lambda trial: -bowl(trial), 40, TPESampler(seed=0))
    assert best(bowl, [reverse], 30) < best(bowl, None, 24)


def test_sources_never_lead_or_count_as_tried():
    def objective(trial):
        return abs(trial.suggest_int("n", 0, 9) - 7)

    source = run(lambda trial: objective(trial) - 100, 10, GSWhaleSampler(seed=0))
    study = run(objective, 10, GSWhaleSampler(seed=1, source_studies=[source]))
    assert params(study)[0] == {"n": 7}
    assert sorted(t.params["n"] for t in study.trials) == list(range(10))
    assert study.best_value == 0


def test_spaces_may_overlap_in_part(sampler):
    def before(trial):
        rate = trial.suggest_float("rate", 1e-6, 1, log=True)
        kind = trial.suggest_categorical("kind", ["gone", "b", "a"])
        size, depth = trial.suggest_int("size", 8, 64), trial.suggest_categorical("depth", [1, "x"])
        loss = abs(math.log10(rate) + 3) + 3 * (kind != "a") + abs(size - 64) / 20
        return loss + trial.suggest_float("dropped", 0, 1) + (depth == 1)

    def now(trial):
        rate = trial.suggest_float("rate", 0, 0.01)
        kind = trial.suggest_categorical("kind", ["a", "b", "new"])
        size = trial.suggest_categorical("size", [16, 64, 256, None])
        return abs(rate - 1e-3) + (kind != "a") + (size != 64) + trial.suggest_int("depth", 1, 4)

    source = run(before, 50, GSWhaleSampler(seed=0))
    first = run(now, 14, sampler(source_studies=[source])).trials[0]
    assert (first.params["kind"], first.params["size"]) == ("a", 64)
    assert 3e-4 < first.params["rate"] < 3e-3
    assert first.user_attrs["whale:move"] == "source"


def test_conditional_pruned_and_two_objective_studies_serve_as_sources():
    def branching(trial):
        deep = trial.suggest_categorical("deep", [False, True])
        loss = bowl(trial) + (trial.suggest_float("extra", 0, 0.1) if deep else 1)
        for step in range(5):
            trial.report(loss + 1 / (step + 1), step)
            if trial.should_prune():
                raise optuna.TrialPruned
        return loss

    pruned = run(branching, 60, RandomSampler(0))
    assert best(branching, [pruned]) < best(branching, None) / 2
    front = run(
        lambda t: (bowl(t), t.params["a"]), 40, RandomSampler(0), directions=["minimize"] * 2
    )
    assert best(bowl, [front]) < best(bowl, None) / 2


def test_an_enqueued_trial_does_not_take_a_sources_place():
    study = optuna.create_study(sampler=GSWhaleSampler(seed=0, source_studies=[shifted(0)]))
    study.enqueue_trial(dict.fromkeys("abcde", 0.4))
    study.optimize(bowl, 2)
    assert study.trials[1].params == pytest.approx(shifted(0).best_params)


@pytest.mark.parametrize("count", [1, 7])
def test_sources_are_read_once_and_a_pickled_sampler_resumes_exactly(count, tmp_path):
    url = f"sqlite:///{tmp_path}/old.db"
    stored = optuna.create_study(storage=url, study_name="old")
    stored.add_trials(shifted(0).trials[:12])
    sampler = GSWhaleSampler(seed=0, source_studies=[stored, *map(shifted, range(1, count))])
    optuna.delete_study(study_name="old", storage=url)
    cold = pickle.dumps(sampler)
    unbroken, resumed = run(bowl, 20, sampler), optuna.create_study()
    for _ in range(20):
        resumed.sampler = pickle.loads(cold)
        resumed.optimize(bowl, 1)
    assert params(resumed) == params(unbroken)


def test_a_source_that_says_nothing_is_named():
    with pytest.warns(UserWarning, match="'empty' has too few finished trials"):
        sampler = GSWhaleSampler(seed=0, source_studies=[optuna.create_study(study_name="empty")])
    assert params(run(bowl, 10, sampler)) == params(run(bowl, 10, GSWhaleSampler(seed=0)))


@pytest.mark.parametrize("given", ["study", ["old.db"], shifted(0)])
def test_anything_but_a_list_of_studies_is_refused(given):
    with pytest.raises(ValueError, match="source_studies must be a list of studies"):
        GSWhaleSampler(source_studies=given)
