import pytest

from optuna_whale._cli.main import main


@pytest.fixture(autouse=True)
def _in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def run():
    """Runs a command line, and gives its exit code."""
    return lambda command: main(command.split())
