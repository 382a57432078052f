import os
import signal
from functools import partial

import joblib
import pytest

from optuna_whale._search import pool as pool_module
from optuna_whale._search.pool import list_gpus, open_pool, worker_environment


def test_workers_share_the_cores_and_the_gpus(monkeypatch):
    monkeypatch.setattr(joblib, "cpu_count", lambda: 8)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "3,5")
    environments = [worker_environment(i, 3, list_gpus()) for i in range(3)]
    assert [e["CUDA_VISIBLE_DEVICES"] for e in environments] == ["3", "5", "3"]
    assert environments[0]["OMP_NUM_THREADS"] == environments[0]["TF_NUM_INTEROP_THREADS"] == "2"
    assert environments[0]["TF_NUM_INTRAOP_THREADS"] == "1"


def test_gpus_are_those_that_the_driver_lists(monkeypatch, tmp_path):
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.setenv("PATH", str(tmp_path))
    assert "CUDA_VISIBLE_DEVICES" not in worker_environment(1, 2, list_gpus())
    (tmp_path / "nvidia-smi").write_text("#!/bin/sh\necho GPU-a\necho GPU-b\n")
    (tmp_path / "nvidia-smi").chmod(0o755)
    assert worker_environment(1, 2, list_gpus())["CUDA_VISIBLE_DEVICES"] == "GPU-b"


def test_workers_stay_warm_until_the_outer_pool_closes_and_a_dead_one_is_replaced():
    with open_pool(2) as outer:
        first = outer.run([os.getpid] * 2)
        with open_pool(2) as inner:
            assert inner.run([partial(pow, 2, n) for n in range(5)]) == [1, 2, 4, 8, 16]
        assert outer.run([os.getpid] * 2) == first
        os.kill(first[1], signal.SIGKILL)
        second = outer.run([os.getpid] * 2)
    assert second[0] == first[0]
    assert second[1] != first[1]
    for process in second:
        with pytest.raises(ProcessLookupError):
            os.kill(process, 0)


@pytest.mark.parametrize("workers", [1, 2])
def test_a_deferred_task_is_run_once_and_kept_out_of_the_other_results(workers):
    with open_pool(workers) as pool:
        deferred = pool.defer(partial(pow, 3, 2))
        assert pool.run([partial(pow, 2, 2)] * 2) == [4, 4]
        assert pool.run([partial(pow, 2, 3)]) == [8]
        assert deferred() == 9


def test_a_task_that_always_kills_its_worker_is_given_up(monkeypatch):
    monkeypatch.setattr(pool_module, "_MOST_DEATHS", 1)
    with open_pool(2) as pool, pytest.raises(OSError, match="keep dying"):
        pool.run([partial(os._exit, 1)])
