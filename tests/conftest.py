import os

import numpy as np
import optuna
import pandas as pd
import pytest
from hypothesis import settings

# The suite runs in two processes, and these problems are too small to gain from threads.
for name in ("TF_NUM_INTRAOP_THREADS", "TF_NUM_INTEROP_THREADS", "OMP_NUM_THREADS"):
    os.environ.setdefault(name, "1")
os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
optuna.logging.set_verbosity(optuna.logging.ERROR)
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=50, database=None)
settings.load_profile("seeded")


@pytest.fixture
def cases():
    """60 cases of unequal length, in three classes that differ in one channel's level."""
    rng, labels = np.random.default_rng(0), np.array(["rest", "Walk", "run"] * 20)
    X = [rng.normal(0, 0.5, (rng.integers(4, 9), 2)) + np.array([i % 3, 0]) for i in range(60)]
    return X, labels


@pytest.fixture
def motion():
    """A long table: 6 subjects, each with a 40-row recording of each of two activities."""
    rng, recording = np.random.default_rng(0), np.repeat(np.arange(12), 40)
    columns = {
        "ax": (rng.normal(0, 0.3, 480) + recording % 2).round(4),
        "ay": rng.normal(size=480).round(4),
        "recording": recording,
        "subject": recording // 2,
        "label": np.where(recording % 2, "=walk()", "<b>sit</b>"),
    }
    return pd.DataFrame(columns)


@pytest.fixture
def load():
    """400 hours of the demo's load."""
    from optuna_whale._data import demos

    return demos.load().head(400)
