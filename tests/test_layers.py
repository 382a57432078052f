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


def test_a_missing_extra_is_named():
    script = (
        "import sys; sys.modules['numba'] = None; from optuna_whale.elman import ElmanObjective"
    )
    failed = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert "needs the 'elman' extra" in failed.stderr
