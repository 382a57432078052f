"""What the default recipe chooses, and the model that it leaves."""

import shutil
from pathlib import Path

import numpy as np
import optuna
import pandas as pd
import pytest

from optuna_whale._data.sequences import Sequences
from optuna_whale._search.pool import Pool
from optuna_whale.lstm import LSTMObjective, WhaleLSTMClassifier, _baselines, _fused
from optuna_whale.lstm._final import Final
from optuna_whale.lstm._settings import FinalSettings
from optuna_whale.lstm._training import Checkpoint

SMALL = {"layers": 1, "units_1": 4, "filters": 8, "epochs": 10}
FORMAT_1 = Path(__file__).parents[1] / "cli/format_1/lstm"


def classifier(**options):
    quick = {"n_trials": 1, "space": SMALL, "baseline": False, "ensemble": 1}
    return WhaleLSTMClassifier(**quick | options)


def waves(count, steps, seed=0):
    """Three frequencies, at any phase, level and size."""
    rng, y = np.random.default_rng(seed), np.arange(count) % 3
    angles = np.outer(10 + 6 * y, np.linspace(0, 2 * np.pi, steps)) + 7 * rng.random((count, 1))
    X = np.sin(angles) + rng.normal(0, 0.3, angles.shape) + rng.normal(0, 3, (count, 1))
    return X * 10 ** rng.uniform(-2, 1, (count, 1)), y


def test_the_first_trials_network_alone_learns_long_cases_from_a_few_dozen():
    model = WhaleLSTMClassifier(n_trials=1, folds=1, ensemble=1, kernel_path=False, test_size=0)
    assert model.fit(*waves(36, 600)).score(*waves(150, 600, seed=1)) > 0.9


def test_classes_that_differ_only_in_length_are_told_apart():
    rng, y = np.random.default_rng(0), np.arange(90) % 2
    X = [rng.normal(size=rng.integers(20, 30) * (1 + label)) for label in y]
    assert classifier(test_size=0).fit(X[:40], y[:40]).score(X[40:], y[40:]) > 0.9


def test_a_study_opens_with_the_known_configuration_moved_into_the_ranges(cases):
    model = classifier(n_trials=2, space=SMALL | {"dropout": (0.4, 0.6)}).fit(*cases)
    first = model.study_.trials[0].params
    assert (first["dropout"], first["learning_rate"], first["filters"]) == (0.4, 0.008, 8)


def test_folds_follow_the_datas_size_and_groups():
    def folds(count, groups=None, **options):
        return len(LSTMObjective(*waves(count, 5), groups, **options).splits)

    assert (folds(60), folds(600), folds(60, validation_size=0.3), folds(600, folds=2)) == (
        3,
        1,
        1,
        2,
    )
    assert (folds(60, np.arange(60) // 10), folds(60, np.arange(60) // 30)) == (3, 1)


@pytest.mark.parametrize(("more_right", "leaders"), [(-3, [0, 0]), (1, [0, 1]), (15, [1, 0])])
def test_only_a_clearly_better_trial_displaces_the_first(cases, more_right, leaders, monkeypatch):
    objective = LSTMObjective(*cases, prune=False)
    truth = objective.held_out_labels

    def progress(params):
        right = 40 + more_right * (params != objective.first_trial)
        said = np.where(np.arange(60) < right, truth, (truth + 1) % 3)
        yield (
            1,
            1,
            [Checkpoint(1, fold) for fold in np.split(np.log(0.1 + 0.7 * np.eye(3)[said]), 3)],
        )

    monkeypatch.setattr(objective, "_progress", progress)
    study = optuna.create_study(direction="maximize")
    study.enqueue_trial(objective.first_trial)
    study.optimize(objective, 2)
    final = Final(objective, None, None, None, FinalSettings(ensemble=2), Pool(1))
    ranking = sorted(study.trials, key=lambda trial: -trial.value)
    assert [trial.number for trial in final.winners(ranking)] == leaders


@pytest.mark.parametrize("recipe", ["default", "published"])
def test_one_long_case_does_not_pad_the_others(cases, recipe, monkeypatch):
    padded, feeds = [], _fused._feeds

    def spy(stack, lengths):
        padded.append(len(lengths) * lengths.max())
        return feeds(stack, lengths)

    monkeypatch.setattr(_fused, "_feeds", spy)
    X, space = [np.ones((3000, 2)), *cases[0][1:]], {"layers": 1, "units_1": 4, "epochs": 2}
    classifier(recipe=recipe, space=space, test_size=0).fit(X, cases[1])
    assert max(padded) < 3 * 3000


def test_refit_trains_the_tuned_settings_on_new_classes_and_saves_them(cases, tmp_path):
    X, y = cases
    tuned = classifier(out=tmp_path / "a").fit(X, y)
    more, labels = [*X, *(x - 3 for x in X[::3])], [*y, *["fall"] * 20]
    loaded = WhaleLSTMClassifier.load(tmp_path / "a")
    with pytest.raises(ValueError, match="Use another --out folder"):
        loaded.refit(more, labels, out=tmp_path / "a")
    with pytest.raises(ValueError, match="1 channels, but the training cases had 2"):
        loaded.refit([x[:, :1] for x in X], y)
    assert loaded.refit(more, labels, out=tmp_path / "b") is loaded
    assert loaded.score(more, labels) > 0.9
    assert loaded.model_.tuned.configurations == [tuned.best_params_]
    expected = tuned.refit(more, labels).predict_proba(more)
    assert np.array_equal(WhaleLSTMClassifier.load(tmp_path / "b").predict_proba(more), expected)


def test_a_format_1_study_goes_on_as_it_began_and_can_then_be_refitted(tmp_path):
    run = shutil.copytree(FORMAT_1, tmp_path / "run")
    with pytest.raises(ValueError, match="Run its search's command again"):
        WhaleLSTMClassifier.load(run).refit(run / "data.csv")
    space = {"layers": 1, "units_1": (3, 5), "epochs": 5}
    model = WhaleLSTMClassifier(
        out=run, n_trials=3, sequence="recording", space=space, baseline=False
    )
    trials = model.fit(run / "data.csv").study_.trials
    assert trials[2].distributions == trials[0].distributions
    (network,) = WhaleLSTMClassifier.load(run).refit(run / "data.csv").model_.members
    assert network.network == model.model_.networks[0].network


def test_a_stored_study_of_the_stacked_network_takes_trials_of_the_default(cases):
    study = optuna.create_study(direction="maximize", storage="sqlite://")
    for recipe in ("published", "default"):
        study.optimize(LSTMObjective(*cases, recipe=recipe, space={"layers": 1, "epochs": 2}), 1)
    assert "filters" in study.trials[1].params


def test_predictions_for_windows_carry_their_times(motion):
    times = pd.date_range("2024-03-01 08:00", periods=480, freq="20ms", tz="Europe/Paris")
    table = motion.drop(columns="subject").assign(when=times)
    model = classifier(window=10, sequence="recording").fit(table)
    predicted = model.predict_table(table.iloc[::-1].drop(columns="label"))
    assert sorted(predicted["first_time"])[:2] == [times[0], times[5]]
    assert (predicted["last_time"] - predicted["first_time"] == pd.Timedelta("180ms")).all()


def test_minirocket_leaves_the_global_seed_alone_and_keeps_to_its_limits():
    def sets(*sizes):
        return [Sequences.of_cases(*waves(count, steps)) for count, steps in sizes]

    cases, test = sets((30, 40), (30, 40))
    np.random.seed(1)
    assert np.mean(_baselines.minirocket(cases, test, 0) == test.labels) > 0.9
    assert np.random.rand() == np.random.RandomState(1).rand()
    assert _baselines.minirocket_cases(*sets((4000, 10), (30, 10))) == 1500
    assert _baselines.minirocket_cases(*sets((200, 20), (3, 20_000))) == 0
