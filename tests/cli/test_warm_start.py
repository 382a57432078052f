import json
from pathlib import Path

import optuna
import pytest

from optuna_whale._search.folder import RunFolder
from optuna_whale.elman import WhaleElmanRegressor

ELMAN = "elman load.csv --target load --no-baseline --quiet"


@pytest.fixture
def earlier(run, load):
    load.to_csv("load.csv", index=False)
    assert run(f"{ELMAN} --trials 5 --sampler tpe --pruner none --out earlier") == 0
    return RunFolder("earlier").study(None)


def test_a_warm_start_tries_the_earlier_runs_best_settings_and_changes_nothing_there(run, earlier):
    stored = Path("earlier/study.db").read_bytes()
    assert run(f"{ELMAN} --trials 3 --warm-start earlier --warm-start earlier --out later") == 0
    trials = RunFolder("later").study(None).trials
    hinted = [t.params for t in trials if t.user_attrs["whale:move"] == "source"]
    assert len(trials) == 3
    assert any(hinted[0] == pytest.approx(t.params) for t in earlier.trials)
    assert Path("earlier/study.db").read_bytes() == stored


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--warm-start nowhere --out b", "not the folder of an earlier run"),
        ("--warm-start earlier --sampler tpe --out b", "gswhale or whale for a warm start"),
        ("--warm-start earlier --out earlier", "this run's own folder"),
        ("--warm-start other --out b", "it tuned none of"),
    ],
)
def test_a_warm_start_that_cannot_help_is_refused(run, earlier, options, message, capsys):
    Path("other").mkdir()
    other = optuna.create_study(storage="sqlite:///other/study.db")
    other.optimize(lambda trial: trial.suggest_float("unknown", 0, 1), 1)
    assert run(f"{ELMAN} --trials 2 {options}") == 1
    assert message in capsys.readouterr().err
    assert not Path("b/study.db").exists()


def test_the_pruner_is_the_one_that_was_asked_for(run, load):
    model = WhaleElmanRegressor(target="load", n_trials=1, pruner="hyperband", baseline=False)
    assert isinstance(model.fit(load).study_.pruner, optuna.pruners.HyperbandPruner)
    load.to_csv("load.csv", index=False)
    options = "--trials 2 --repeats 1 --samplers gswhale --pruners whale,none --out versus"
    assert run(f"compare {ELMAN} {options}") == 0
    stored = json.loads(Path("versus/comparison.json").read_text())
    assert list(stored["steps"]) == ["gswhale+whale", "gswhale+none"]
