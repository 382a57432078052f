import ast
import subprocess
import sys
from pathlib import Path

import pytest

import optuna_whale

ROOT = Path(optuna_whale.__file__).parent
BASE = {"_checks", "_options", "_lazy", "_warnings"}
BELOW = {
    "_model": set(),
    "_swarm": {"_model"},
    "_samplers": {"_swarm", "_model"},
    "_data": set(),
    "_search": {"_data", "_samplers", "_swarm"},
    "lstm": {"_search", "_data", "_samplers", "_swarm", "_model"},
    "elman": {"_search", "_data", "_samplers", "_swarm"},
    "visualization": {"_search", "_samplers", "_model"},
    "_cli": {"visualization", "lstm", "elman", "_search", "_data", "__version__"},
}
LIBRARIES = {
    "_model": {"numpy", "scipy", "threadpoolctl"},
    "_swarm": {"numpy", "scipy"},
    "_samplers": {"numpy", "optuna"},
}


def imports(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from ([*node.module.split("."), alias.name] for alias in node.names)


@pytest.mark.parametrize("layer", BELOW)
def test_imports_point_down_the_layers(layer):
    found = [parts for path in (ROOT / layer).rglob("*.py") for parts in imports(path)]
    assert {p[1] for p in found if p[0] == "optuna_whale"} <= BASE | BELOW[layer] | {layer}
    outside = {p[0] for p in found} - {"optuna_whale"} - sys.stdlib_module_names
    assert outside <= LIBRARIES.get(layer, outside)
    assert layer == "lstm" or not outside & {"tensorflow", "keras"}


def test_every_package_has_its_place_among_the_layers():
    assert {path.parent.name for path in ROOT.glob("*/__init__.py")} == BELOW.keys()


def loaded_after(code):
    script = f"import sys\n{code}\nprint(*sys.modules)"
    return set(subprocess.check_output([sys.executable, "-c", script], text=True).split())


def test_the_samplers_load_nothing_heavy():
    modules = loaded_after("from optuna_whale import GSWhaleSampler, WhaleSampler, minimize")
    assert not modules & {"tensorflow", "pandas", "sklearn", "plotly", "numba"}


def test_help_loads_only_the_standard_library():
    modules = loaded_after("from optuna_whale._cli.main import build_parser; build_parser()")
    assert not modules & {"numpy", "optuna"}


def run_without(modules, code, folder=None):
    script = f"import sys\nsys.modules.update(dict.fromkeys({modules.split()}))\n{code}"
    return subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, cwd=folder
    )


def test_a_missing_extra_is_named():
    failed = run_without("numba", "from optuna_whale.elman import ElmanObjective")
    assert "needs the 'elman' extra" in failed.stderr


STUDY = """
import optuna, optuna_whale as whale
objective = lambda trial: trial.suggest_float("x", 0, 1) + trial.suggest_int("n", 0, 9)
study = optuna.create_study(sampler=whale.GSWhaleSampler(), pruner=whale.WhalePruner())
study.optimize(objective, 12)
"""
COMMAND = "from optuna_whale._cli.main import main; sys.exit(main('{} --trials 1 --out a'.split()))"
OF_WORKFLOWS = "chardet filelock joblib pandas pyarrow python_calamine sklearn"
OF_LSTM, OF_ELMAN = "h5py keras sktime tensorflow", "holidays numba"
# What each extra leaves uninstalled, and what must work all the same.
EXTRAS = {
    "none": (
        f"{OF_WORKFLOWS} {OF_LSTM} {OF_ELMAN} optuna_dashboard plotly",
        STUDY
        + "whale.recommend(study), whale.GSWhaleSampler(source_studies=[study]), whale.minimize",
    ),
    "dashboard": (
        f"{OF_WORKFLOWS} {OF_LSTM} {OF_ELMAN}",
        STUDY + "from optuna_whale import visualization as v\n"
        "v.DashboardCallback().update(study), v.diagnose(study), v.plot_paths(study)",
    ),
    "workflows": (
        f"{OF_LSTM} {OF_ELMAN} optuna_dashboard",
        STUDY + "whale.compare(objective, n_trials=2, repeats=1, out='a')",
    ),
    "elman": (f"{OF_LSTM} optuna_dashboard", COMMAND.format("elman demo:load --target load")),
    "lstm": (
        f"{OF_ELMAN} optuna_dashboard",
        COMMAND.format("lstm demo:vowels --set epochs=1 --ensemble 1 --no-baseline"),
    ),
}


@pytest.mark.parametrize("extra", EXTRAS)
def test_each_extra_works_without_the_others(extra, tmp_path):
    done = run_without(*EXTRAS[extra], tmp_path)
    assert done.returncode == 0, done.stderr
