"""Keeps the model's linear algebra on one thread."""

from __future__ import annotations

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

from threadpoolctl import ThreadpoolController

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
