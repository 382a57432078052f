"""Optuna's own cases. The subclasses take `sampler` from conftest.py."""

import pytest
from optuna.testing import pytest_samplers


class OurSamplers:
    @pytest.fixture
    def sampler(self, sampler):
        return sampler


class TestBasic(OurSamplers, pytest_samplers.BasicSamplerTestCase):
    pass


class TestRelative(OurSamplers, pytest_samplers.RelativeSamplerTestCase):
    pass


@pytest.mark.parametrize("mode", ["swarm", "guided"])
class TestMultiObjective(OurSamplers, pytest_samplers.MultiObjectiveSamplerTestCase):
    pass


@pytest.mark.parametrize("mode", ["classic"])
class TestClassicRefusesSeveralObjectives(OurSamplers, pytest_samplers.SingleOnlySamplerTestCase):
    pass
