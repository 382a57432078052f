from functools import partial

import pytest

from optuna_whale import GSWhaleSampler, WhaleSampler


@pytest.fixture(params=["classic", "swarm", "guided"])
def mode(request):
    return request.param


@pytest.fixture(params=[WhaleSampler, GSWhaleSampler])
def sampler(request, mode):
    """Makes each sampler in each mode."""
    return partial(request.param, mode=mode, seed=0)
