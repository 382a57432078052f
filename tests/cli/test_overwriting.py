"""A command replaces only what its own run wrote, and refuses before it changes anything."""

import shutil
import sqlite3
from pathlib import Path

import pytest

ELMAN = "elman load.csv --target load --trials 2 --no-baseline --quiet"
COMPARE = f"compare {ELMAN} --repeats 1"
PUBLISHED = "compare elman load.csv --target load --recipe published --generations 2 --repeats 1"


@pytest.fixture(autouse=True)
def _data(_in_a_scratch_folder, load):
    load.to_csv("load.csv", index=False)
    load[50:].to_csv("other.csv", index=False)


@pytest.fixture
def refused(run, capsys):
    def contents():
        files = [p for p in Path().rglob("*") if p.is_file() and p.suffix != ".lock"]
        return {path: path.read_bytes() for path in files}

    def check(command, message):
        before = contents()
        capsys.readouterr()
        assert run(command) == 1
        assert message in capsys.readouterr().err
        assert contents() == before

    return check


@pytest.mark.parametrize(
    ("command", "name"),
    [
        *((ELMAN, name) for name in ("test.csv", "report.html", "result.json", "model.npz")),
        (COMPARE, "report.html"),
        (COMPARE, "comparison.json"),
        (PUBLISHED, "published.csv"),
    ],
)
def test_a_users_file_under_one_of_our_names_is_safe(command, name, refused):
    Path(name).write_text('["mine"]')
    refused(f"{command} --out .", f"{name} would be replaced")


def test_a_run_may_share_its_folder_with_its_data_until_a_file_of_its_own_is_edited(run, refused):
    assert run(f"{ELMAN} --out .") == run(f"{ELMAN} --out . --trials 3") == run("report .") == 0
    refused("elman test.csv --target actual --out .", "its own input")
    Path("report.html").write_text("my notes")
    refused("report .", "report.html would be replaced")
    refused(f"{ELMAN} --out . --trials 4", "report.html would be replaced")


def test_a_users_own_database_is_left_alone(refused):
    with sqlite3.connect("study.db") as database:
        database.execute("create table patients (name text)")
    refused(f"{ELMAN} --out .", "not an Optuna database")


@pytest.mark.parametrize("stored_in_format_1", [False, True])
def test_a_folder_holds_one_run(run, refused, stored_in_format_1):
    if stored_in_format_1:
        shutil.copytree(Path(__file__).parent / "format_1/elman", "a")
    else:
        assert run(f"{ELMAN} --out a") == 0
    refused(f"{ELMAN} --out a --study-name second", "its study is 'elman'")
    refused("lstm demo:vowels --out a", "its workflow is 'elman'")
    refused(f"{COMPARE} --out a", "its kind is 'search'")
    refused(f"{PUBLISHED} --out a", "its kind is 'search'")
    refused(f"{ELMAN} --out a --storage sqlite:///new.db", "study is not in this database")
    refused(f"{ELMAN} --out a --horizon 2", "was started differently")
    assert run(f"{ELMAN} --out b --horizon 3") == 0
    refused(f"{ELMAN} --out a --horizon 3 --storage sqlite:///b/study.db", "not in this database")


def test_a_comparisons_folder_takes_only_more_of_the_same(run, refused):
    assert run(f"{COMPARE} --samplers tpe --out a") == run(f"{PUBLISHED} --out b") == 0
    refused(f"{ELMAN} --out a", "its kind is 'comparison'")
    refused(f"{COMPARE} --samplers tpe --out a --seed 7", "its first seed is 0")
    refused(f"{COMPARE} --samplers random --out a", "one of those compared")
    refused(f"{COMPARE} --samplers tpe --out a".replace("load.csv", "other.csv"), "differently")
    refused(f"{PUBLISHED} --out b".replace("load.csv", "other.csv"), "its data is")
    assert run(f"{COMPARE} --samplers tpe,random --out a") == run(f"{PUBLISHED} --out b") == 0


def test_predictions_replace_only_predictions(run, refused):
    assert run(f"{ELMAN} --out a --quantiles") == 0
    assert run("predict a load.csv --out a/p.csv") == run("predict a load.csv --out a/p.csv") == 0
    Path("link.csv").symlink_to("a/study.db")
    for name in ("a/study.db", "a/study.db-wal", "a/test.csv", "a/model.json", "link.csv"):
        refused(f"predict a load.csv --out {name}", "belongs to the run")
    refused("predict a load.csv --out load.csv", "overwrite the input")
    refused("predict a load.csv --out other.csv", "not a file of earlier predictions")
    refused("predict a load.csv --out a", "not a file of earlier predictions")
