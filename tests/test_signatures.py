"""Each public constructor is written out, describes its arguments and has the right defaults."""

import inspect
import re
from dataclasses import MISSING, asdict, fields

import pytest

from optuna_whale import GSWhaleSampler, WhaleSampler
from optuna_whale._data.settings import SeriesSettings
from optuna_whale._swarm.settings import Strategy, make_strategy
from optuna_whale.elman import ElmanObjective, ElmanWeightsObjective, WhaleElmanRegressor
from optuna_whale.elman import _settings as elman
from optuna_whale.lstm import LSTMObjective, WhaleLSTMClassifier
from optuna_whale.lstm import _settings as lstm

SETTINGS = {
    GSWhaleSampler: [Strategy],
    WhaleLSTMClassifier: lstm.ALL_SETTINGS,
    LSTMObjective: [lstm.LSTMSettings],
    WhaleElmanRegressor: elman.ALL_SETTINGS,
    ElmanObjective: [SeriesSettings, elman.ElmanSettings],
    ElmanWeightsObjective: [SeriesSettings, elman.ElmanSettings],
}


def defaults(public):
    return {name: each.default for name, each in inspect.signature(public).parameters.items()}


@pytest.mark.parametrize("public", SETTINGS)
def test_a_constructor_has_its_settings_defaults(public):
    specs = [spec for kind in SETTINGS[public] for spec in fields(kind)]
    expected = {spec.name: spec.default for spec in specs if spec.default is not MISSING}
    if public is GSWhaleSampler:
        # Its mode chooses.
        expected["schedule"] = None
    assert {name: defaults(public).get(name, MISSING) for name in expected} == expected


def test_the_two_samplers_differ_only_as_the_two_algorithms_do():
    given = {"mode": "guided", "population_size": 8}
    assert defaults(WhaleSampler) == defaults(GSWhaleSampler) | asdict(
        make_strategy("woa", **given)
    )


@pytest.mark.parametrize("public", [*SETTINGS, WhaleSampler])
def test_each_argument_stands_in_the_source_and_in_the_docstring(public):
    source, described = inspect.getsource(public.__init__), public.__doc__.partition("Args:")[2]
    assert "**" not in source.partition("-> None:")[0]
    for name in defaults(public):
        assert re.search(rf"^ +{name}: ", source, re.M)
        assert re.search(rf"^ +{name}: ", described, re.M)
