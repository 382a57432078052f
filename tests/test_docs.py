"""The examples in the docs, the docstrings and the notebooks run."""

import doctest
import importlib
import re
import shlex
import shutil
from dataclasses import fields
from pathlib import Path

import nbclient
import nbformat
import pytest

from optuna_whale._cli.parser import build_parser
from optuna_whale._swarm.settings import Strategy
from optuna_whale.elman import _settings as elman
from optuna_whale.lstm import _settings as lstm

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")), *ROOT.glob("hub/*/*/README.md")]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text("utf-8"), re.M | re.S)


def name(path):
    return str(path.relative_to(ROOT))


@pytest.mark.parametrize("page", [p for p in PAGES if blocks(p, "python")], ids=name)
def test_a_pages_python_examples_run(page, tmp_path, monkeypatch):
    shutil.copytree(ROOT / "hub", tmp_path / "hub")
    monkeypatch.chdir(tmp_path)
    names = {"__name__": "example"}
    for block in blocks(page, "python"):
        # Ray is too large for the test environment; its example runs where it is installed.
        if "from ray" not in block or importlib.util.find_spec("ray"):
            exec(compile(block, name(page), "exec"), names)


def test_the_commands_in_the_docs_parse():
    lines = [
        line for p in PAGES for b in blocks(p, "sh") for line in b.replace("\\\n", "").splitlines()
    ]
    commands = [
        line.partition("optuna-whale ")[2]
        for line in lines
        if re.search("(^|/)optuna-whale ", line)
    ]
    assert len(commands) > 10
    for command in commands:
        assert build_parser().parse_args(shlex.split(command, comments=True)).command


def test_every_option_is_documented():
    text = "".join(page.read_text("utf-8") for page in PAGES)
    options = {
        f.name for kind in (Strategy, *lstm.ALL_SETTINGS, *elman.ALL_SETTINGS) for f in fields(kind)
    }
    assert {option for option in options if f"`{option}`" not in text} == set()


@pytest.mark.parametrize(
    "module",
    [
        "_samplers.sampler",
        "_samplers.pruner",
        "_samplers.recommend",
        "_swarm.minimize",
        "_compare",
        "elman._estimator",
    ],
)
def test_docstring_examples_hold(module):
    failed, attempted = doctest.testmod(importlib.import_module(f"optuna_whale.{module}"))
    assert (failed, attempted > 0) == (0, True)


@pytest.mark.parametrize("path", sorted(ROOT.glob("notebooks/*.ipynb")), ids=name)
def test_a_notebook_runs_and_draws(path, tmp_path):
    notebook = nbclient.execute(nbformat.read(path, 4), cwd=tmp_path)
    shown = [
        output.get("data", {}) for cell in notebook.cells for output in cell.get("outputs", [])
    ]
    assert any("application/vnd.plotly.v1+json" in data for data in shown)
