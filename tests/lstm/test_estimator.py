import json
import pickle
import subprocess
import sys
from functools import partial

import numpy as np
import optuna
import pytest
from optuna.trial import TrialState
from sklearn.base import clone
from sklearn.metrics import f1_score, make_scorer

from optuna_whale.lstm import LSTMObjective, WhaleLSTMClassifier, narrow_space

SMALL = {
    "layers": 1,
    "units_1": (4, 12),
    "learning_rate": (0.01, 0.05),
    "filters": 8,
    "batch_size": 16,
    "epochs": 8,
}
STACKED = {name: value for name, value in SMALL.items() if name != "filters"}


def classifier(**options):
    return WhaleLSTMClassifier(**{"n_trials": 3, "space": SMALL, "baseline": False} | options)


def test_it_learns_and_gives_labels_back_as_given(cases):
    model = clone(classifier(baseline=True, test_seeds=2, ensemble=2)).fit(*cases)
    assert model.score(*cases) > 0.9
    assert set(model.predict(cases[0])) == {"rest", "Walk", "run"}
    assert model.best_params_ == model.study_.trials[model.result_["best_trial"]].params
    assert model.result_["split"] == {"train": 32, "validation": 16, "test": 12}
    assert model.result_["baselines"].keys() == {"fixed", "majority", "minirocket"}
    assert model.result_["baselines"]["minirocket"]["accuracy"] > 0.7
    assert model.result_["test_seeds"]["mean"]["accuracy"] > 0.7
    assert len(model.model_.networks) == 2


def test_changing_the_test_data_changes_neither_the_study_nor_the_model(motion):
    def fitted(frame):
        model = classifier(window=10, drop="recording,subject").fit(frame)
        return model, [(t.params, t.value) for t in model.study_.trials]

    other = motion.copy()
    other.loc[400:, ["ax", "ay"]] *= -50
    (first, trials), (second, same_trials) = fitted(motion), fitted(other)
    assert trials == same_trials
    assert np.array_equal(first.predict_proba(motion), second.predict_proba(motion))
    assert first.result_["test"] != second.result_["test"]


def test_the_saved_model_is_stock_keras_and_predicts_alike_in_a_new_process(cases, tmp_path):
    model = classifier(out=tmp_path, space=SMALL | {"layers": 2, "units_2": 4}, ensemble=2).fit(
        *cases
    )
    np.savez(tmp_path / "cases.npz", *cases[0][:5])
    script = """
import json, sys, keras, numpy as np
about, network = json.load(open("model.json")), keras.saving.load_model("model.keras")
scaler = about["scaler"]
cases = [(c - scaler["offset"]) / scaler["scale"] for c in np.load("cases.npz").values()]
padded = keras.utils.pad_sequences(cases, dtype="float32", padding="post", value=about["padding"])
assert "optuna_whale" not in sys.modules
print(network.predict(padded, verbose=0).tolist())
"""
    printed = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path)
    expected = model.predict_proba(cases[0][:5])
    assert np.array(json.loads(printed)) == pytest.approx(expected, abs=1e-5)
    assert np.array_equal(WhaleLSTMClassifier.load(tmp_path).predict_proba(cases[0][:5]), expected)


def test_the_default_does_not_collapse_to_the_majority():
    rng, y = np.random.default_rng(0), np.arange(400) % 20 == 0
    X = rng.normal(size=(400, 6, 1)) + 1.5 * y[:, None, None]
    model = classifier().fit(X, y)
    assert model.result_["validation"].keys() == {"macro_f1"}
    assert model.predict(X[y]).mean() > 0.7
    assert model.predict(X).dtype == bool


def test_folds_and_repeats_report_unique_steps_under_any_sampler(cases):
    scorer = make_scorer(f1_score, average="weighted", pos_label=None)
    objective = LSTMObjective(*cases, space=SMALL, folds=2, repeats=2, metric=scorer, subsample=0.8)
    study = optuna.create_study(direction="maximize", sampler=optuna.samplers.RandomSampler(0))
    study.optimize(objective, 1)
    trial = study.best_trial
    assert list(trial.intermediate_values) == list(range(1, 21))
    assert 0 < trial.user_attrs["score"] - trial.value < 1e-8


def test_hopeless_trials_are_pruned_only_after_the_warm_up(cases):
    space = SMALL | {"learning_rate": (1e-5, 0.05)}
    model = classifier(n_trials=12, space=space, warmup_epochs=6, sampler="random", folds=1)
    pruned = [t for t in model.fit(*cases).study_.trials if t.state == TrialState.PRUNED]
    # The fourth of five checkpoints is the first after 6 of 8 epochs.
    assert min(t.last_step for t in pruned) == 4


def test_early_trials_of_a_ramp_get_fewer_epochs(cases):
    model = classifier(ramp_trials=2, recipe="published", space=STACKED).fit(*cases)
    assert [t.last_step for t in model.study_.trials] == [2, 5, 8]


def test_size_can_be_a_second_objective_or_a_penalty(cases):
    model = classifier(size_objective=True).fit(*cases)
    winner = model.study_.trials[model.result_["best_trial"]]
    assert winner in model.study_.best_trials
    assert winner.values == [
        max(t.values[0] for t in model.study_.trials),
        model.model_.networks[0].network.size,
    ]
    assert len(model.model_.members) == 1
    trials = classifier(size_penalty=1e5).fit(*cases).study_.trials
    assert max(trials, key=lambda t: t.value) == min(trials, key=lambda t: t.user_attrs["weights"])


def test_a_study_can_be_refined_and_narrowed(cases, tmp_path):
    model = classifier(refine="dropout", out=tmp_path, n_trials=4).fit(*cases)
    grid = model.study_.trials[4:]
    assert 1 <= len(grid) <= 2
    assert len({t.params["learning_rate"] for t in grid}) == 1
    assert len(clone(model).fit(*cases).study_.trials) == 4 + len(grid)
    low, high = narrow_space(model.study_)["learning_rate"]
    assert 0.01 <= low <= model.best_params_["learning_rate"] <= high <= 0.05
    assert high / low < 5


def test_the_published_recipe_is_classic_and_never_prunes(cases):
    result = classifier(recipe="published", n_trials=10, space=STACKED).fit(*cases)
    assert (result.result_["sampler"], result.result_["mode"]) == ("whale", "classic")
    assert {t.state for t in result.study_.trials} == {TrialState.COMPLETE}
    ((network, _),) = result.model_.members
    kinds = [type(layer).__name__ for layer in network.layers]
    assert kinds == ["LSTM", "LastStep", "Head", "Dropout", "Dense"]


def test_a_diverging_trial_fails_alone(cases):
    space = SMALL | {"learning_rate": (1e-2, 1e60)}
    model = classifier(space=space, n_trials=8).fit(*cases)
    assert {t.state for t in model.study_.trials} >= {TrialState.COMPLETE, TrialState.FAIL}
    assert model.result_["n_trials"] == len(model.study_.trials) == 8


def test_bad_data_is_explained_before_any_training(cases, tmp_path):
    X, y = cases
    for data, message in [
        ((X, ["odd", *y[1:]]), "Class 'odd' is too small"),
        (([X[0] * np.nan, *X[1:]], y), "Case 0 has NaN"),
        ((X, y[1:]), "one value per case"),
        ((X, ["same"] * 60), "one class is too few"),
        ((X, y, None, ([x[:, :1] for x in X], y)), "1 channels, but the training cases had 2"),
    ]:
        with pytest.raises(ValueError, match=message):
            classifier(out=tmp_path).fit(*data)
    with pytest.raises(ValueError, match="dropout must be"):
        classifier(out=tmp_path, space={"dropout": 2}).fit(X, y)
    assert not list(tmp_path.iterdir())


def test_a_drifted_channel_and_a_winning_baseline_are_named(cases):
    X, y = cases
    walks = [case + np.array([9, 0]) for case in X[1::3]], y[1::3]
    model = WhaleLSTMClassifier(n_trials=1, space=SMALL, baseline=False)
    with pytest.warns(UserWarning, match="holds every training case"):
        assert model.fit(X, y, test=(X, y)).result_["remarks"] == []
    (drift,) = model.fit(X, y, test=walks).result_["remarks"]
    sureness = model.result_["uncertainty"]
    assert (sureness["baseline"], sureness["advantage"][1] < 0) == ("majority", True)
    assert drift.startswith("Channel 0 has drifted")


def test_workers_search_refit_and_save_while_their_parent_never_loads_tensorflow(cases, tmp_path):
    (tmp_path / "cases.pickle").write_bytes(pickle.dumps(cases))
    script = f"""
import pathlib, pickle, sys
from optuna_whale.lstm import WhaleLSTMClassifier
model = WhaleLSTMClassifier(n_trials=4, space={SMALL}, n_jobs=2, test_seeds=2, out="run")
model.fit(*pickle.loads(pathlib.Path("cases.pickle").read_bytes()))
assert "tensorflow" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
    result = json.loads((tmp_path / "run/result.json").read_text())
    assert (result["n_trials"], result["test_seeds"]["n"]) == (4, 2)
    assert result["baselines"]["fixed"]["accuracy"] > result["baselines"]["majority"]["accuracy"]
    assert WhaleLSTMClassifier.load(tmp_path / "run").score(*cases) > 0.8


def test_a_test_file_may_spell_its_labels_as_numbers(cases):
    X, y = cases[0], np.array(["1", "2", "2b"] * 20)
    test = [case + 0.01 for case in X[::3]], [1] * 20
    assert classifier().fit(X, y, test=test).result_["confusion"]["labels"] == ["1", "2", "2b"]


def test_a_metric_is_known_by_its_scores_and_not_by_its_name(cases, tmp_path):
    def f1(model, X, y, average):
        return f1_score(y, model.predict(X), average=average)

    for folder, metric in enumerate(
        [
            lambda average: lambda model, X, y: f1(model, X, y, average),
            lambda average: partial(lambda *given, **more: f1(*given, **more), average=average),
        ]
    ):
        out = tmp_path / str(folder)
        classifier(out=out, n_trials=1, metric=metric("macro")).fit(*cases)
        assert classifier(out=out, n_trials=2, metric=metric("macro")).fit(*cases).budget_ == 2
        with pytest.raises(ValueError, match="metric's fingerprint was"):
            classifier(out=out, metric=metric("micro")).fit(*cases)
