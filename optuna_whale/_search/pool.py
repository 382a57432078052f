"""Runs workers in other processes, through joblib."""

from __future__ import annotations

import os
import threading
import time
from collections.abc import Callable
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from typing import Any

import joblib
from joblib.externals import loky
from joblib.externals.loky.process_executor import TerminatedWorkerError

_THREAD_VARIABLES = (
    "MKL_NUM_THREADS",
    "NUMBA_NUM_THREADS",
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "TF_NUM_INTEROP_THREADS",
    "TF_NUM_INTRAOP_THREADS",
)
_POLL_SECONDS = 0.5
# A worker that dies this often while the study gains nothing is not replaced again.
_MOST_DEATHS = 6


def worker_environment(index: int, workers: int, gpus: int) -> dict[str, str]:
    """An equal share of the cores, and the GPUs dealt out in turn."""
    environment = dict.fromkeys(_THREAD_VARIABLES, str(max(joblib.cpu_count() // workers, 1)))
    if gpus:
        visible = os.environ.get("CUDA_VISIBLE_DEVICES")
        devices = visible.split(",")[:gpus] if visible else list(map(str, range(gpus)))
        environment["CUDA_VISIBLE_DEVICES"] = devices[index % len(devices)]
        environment["TF_FORCE_GPU_ALLOW_GROWTH"] = "true"
    return environment


def _die_with(parent: int) -> None:
    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(_POLL_SECONDS)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


def run_workers(work: Callable[[], Any], workers: int, gpus: int, poll: Callable[[], int]) -> None:
    """Run `work` in each worker. `poll` is called meanwhile, and returns the trials finished."""
    backend = joblib.parallel.get_active_backend()[0]
    if isinstance(backend, joblib.parallel.LokyBackend):
        _run_here(work, workers, gpus, poll)
        return
    with ThreadPoolExecutor(1) as waiter:
        parallel = joblib.Parallel(workers, backend=backend, batch_size=1)
        future = waiter.submit(parallel, [joblib.delayed(work)() for _ in range(workers)])
        while not wait([future], _POLL_SECONDS).done:
            poll()
        future.result()


def _run_here(work: Callable[[], Any], workers: int, gpus: int, poll: Callable[[], int]) -> None:
    """Each worker has an executor to itself: a shared one kills them all when one dies."""
    executors: dict[Future[Any], tuple[int, Any]] = {}

    def launch(index: int) -> None:
        executor = loky.ProcessPoolExecutor(
            1,
            initializer=_die_with,
            initargs=(os.getpid(),),
            env=worker_environment(index, workers, gpus),
        )
        executors[executor.submit(work)] = index, executor

    deaths, finished = 0, -1
    try:
        for index in range(workers):
            launch(index)
        while executors:
            ended = wait(executors, _POLL_SECONDS, FIRST_COMPLETED).done
            if (now := poll()) > finished:
                deaths, finished = 0, now
            for future in ended:
                index, executor = executors.pop(future)
                executor.shutdown(kill_workers=True)
                if not isinstance(future.exception(), TerminatedWorkerError):
                    future.result()
                elif (deaths := deaths + 1) < _MOST_DEATHS * workers:
                    launch(index)
                else:
                    raise OSError("The workers keep dying, perhaps for lack of memory.")
    finally:
        for _, executor in executors.values():
            executor.shutdown(kill_workers=True)
