"""Runs tasks in other processes, through joblib. They stay warm from one call to the next."""

from __future__ import annotations

import os
import subprocess
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import cached_property, partial
from typing import Any, TypeVar

import joblib
from joblib.externals import loky
from joblib.externals.loky.process_executor import TerminatedWorkerError

T = TypeVar("T")

_THREAD_VARIABLES = (
    "MKL_NUM_THREADS",
    "NUMBA_NUM_THREADS",
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
)
_POLL_SECONDS = 0.5
# A worker that dies this often while nothing is gained is not replaced again.
_MOST_DEATHS = 6


def list_gpus() -> list[str]:
    """The driver is asked: importing TensorFlow would hold up the workers for seconds."""
    if (visible := os.environ.get("CUDA_VISIBLE_DEVICES")) is not None:
        return visible.split(",")
    try:
        query = ["nvidia-smi", "--query-gpu=uuid", "--format=csv,noheader"]
        return subprocess.check_output(query, text=True, stderr=subprocess.DEVNULL).split()
    except (OSError, subprocess.CalledProcessError):
        return []


def tensorflow_environment(cores: int) -> dict[str, str]:
    """For a process of our own. TensorFlow reads these as it starts."""
    return {
        # Reuses the CPU's buffers: mapping them anew can be half of a large batch's time.
        "TF_CPU_ALLOCATOR_USE_BFC": "true",
        # The LSTM's two shards run side by side, each on half of the cores.
        "TF_NUM_INTEROP_THREADS": str(min(cores, 2)),
        "TF_NUM_INTRAOP_THREADS": str(max(cores // 2, 1)),
    }


def worker_environment(index: int, workers: int, gpus: Sequence[str]) -> dict[str, str]:
    """An equal share of the cores, and the GPUs dealt out in turn."""
    cores = max(joblib.cpu_count() // workers, 1)
    environment = dict.fromkeys(_THREAD_VARIABLES, str(cores)) | tensorflow_environment(cores)
    environment["TF_FORCE_GPU_ALLOW_GROWTH"] = "true"
    if len(gpus) > 1:
        environment["CUDA_VISIBLE_DEVICES"] = gpus[index % len(gpus)]
    return environment


def _die_with(parent: int) -> None:
    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(_POLL_SECONDS)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


class Pool:
    """Each worker has an executor to itself: a shared one kills them all when one dies."""

    def __init__(self, workers: int) -> None:
        self.workers = workers
        self._executors: dict[int, Any] = {}
        self._deferred: list[tuple[Callable[[], Any], Future[Any]]] = []

    @cached_property
    def _gpus(self) -> list[str]:
        return list_gpus()

    def defer(self, task: Callable[[], T]) -> Callable[[], T]:
        """Put `task` first in the next `run`. After that, call what this returns for its result.

        One worker gains nothing by that, and runs the task only when its result is asked for.
        """
        if self.workers == 1:
            return task
        self._deferred.append((task, Future()))
        return partial(self._deferred[-1][1].result, timeout=0)

    def run(
        self, tasks: Sequence[Callable[[], T]], progress: Callable[[], int] = lambda: 0
    ) -> list[T]:
        """The tasks' results. `progress` is called meanwhile, and counts what they have done."""
        if self.workers == 1:
            return [task() for task in tasks]
        deferred, self._deferred = self._deferred, []
        results = self._hand_out([*(task for task, _ in deferred), *tasks], progress)
        for _, future in deferred:
            future.set_result(results.pop(0))
        return results

    def _hand_out(self, tasks: Sequence[Callable[[], T]], progress: Callable[[], int]) -> list[T]:
        backend = joblib.parallel.get_active_backend()[0]
        if isinstance(backend, joblib.parallel.LokyBackend):
            return self._run_here(tasks, progress)
        with ThreadPoolExecutor(1) as waiter:
            parallel = joblib.Parallel(self.workers, backend=backend, batch_size=1)
            future = waiter.submit(parallel, [joblib.delayed(task)() for task in tasks])
            while not wait([future], _POLL_SECONDS).done:
                progress()
            return future.result()

    def _run_here(self, tasks: Sequence[Callable[[], T]], progress: Callable[[], int]) -> list[T]:
        """A task whose worker dies is run again."""
        waiting, idle = list(range(len(tasks))), list(range(self.workers))
        busy: dict[Future[T], tuple[int, int]] = {}
        results: dict[int, T] = {}
        deaths, done = 0, -1
        while waiting or busy:
            while waiting and idle:
                task, worker = waiting.pop(0), idle.pop(0)
                busy[self._submit(tasks[task], worker)] = task, worker
            ended = wait(busy, _POLL_SECONDS, FIRST_COMPLETED).done
            if (now := progress() + len(results)) > done:
                deaths, done = 0, now
            for future in ended:
                task, worker = busy.pop(future)
                idle.append(worker)
                if not isinstance(future.exception(), TerminatedWorkerError):
                    results[task] = future.result()
                elif (deaths := deaths + 1) < _MOST_DEATHS * self.workers:
                    waiting.append(task)
                else:
                    raise OSError("The workers keep dying, perhaps for lack of memory.")
        return [results[task] for task in range(len(tasks))]

    def _submit(self, task: Callable[[], T], worker: int) -> Future[T]:
        if worker in self._executors:
            with suppress(TerminatedWorkerError):
                return self._executors[worker].submit(task)
        self._executors[worker] = loky.ProcessPoolExecutor(
            1,
            initializer=_die_with,
            initargs=(os.getpid(),),
            env=worker_environment(worker, self.workers, self._gpus),
        )
        return self._executors[worker].submit(task)

    def close(self) -> None:
        for executor in self._executors.values():
            executor.shutdown(kill_workers=True)


_OPEN: ContextVar[Pool | None] = ContextVar("pool", default=None)


@contextmanager
def open_pool(workers: int) -> Iterator[Pool]:
    """-1 is a worker per core. Inside an open pool of the same size, that one is used again."""
    workers = joblib.cpu_count() if workers == -1 else workers
    if (pool := _OPEN.get()) and pool.workers == workers:
        yield pool
        return
    token = _OPEN.set(pool := Pool(workers))
    try:
        yield pool
    finally:
        _OPEN.reset(token)
        pool.close()
