"""Keeps linear algebra on small matrices to one thread each."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import copy_context
from functools import cache
from typing import TypeVar

from threadpoolctl import ThreadpoolController

Item = TypeVar("Item")
Result = TypeVar("Result")

# Each thread holds a batch in memory, and takes turns at the interpreter's lock.
_MOST_THREADS = 8
_BLAS_LOCK = threading.RLock()
if hasattr(os, "register_at_fork"):
    # A fork waits for the model, so that its child gets a free lock and its own threads back.
    os.register_at_fork(
        before=_BLAS_LOCK.acquire,
        after_in_parent=_BLAS_LOCK.release,
        after_in_child=_BLAS_LOCK.release,
    )


@cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """Threads slow matrices this small, and their number would change the rounding."""
    with _BLAS_LOCK, _blas().limit(limits=1):
        yield


def map_in_threads(function: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """On as many threads as BLAS may use, so that the work between its calls is shared too."""
    allowed = min((library.num_threads for library in _blas().lib_controllers), default=1)
    threads = min(len(items), allowed, _MOST_THREADS)
    if threads < 2:
        return list(map(function, items))
    # NumPy keeps `errstate` in the context, which a new thread does not inherit.
    context = copy_context()
    with one_blas_thread(), ThreadPoolExecutor(threads) as executor:
        return list(executor.map(lambda item: context.copy().run(function, item), items))
