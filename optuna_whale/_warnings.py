"""Warnings about a user's data or options, which a run also keeps for its result."""

from __future__ import annotations

import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_KEPT: ContextVar[list[str] | None] = ContextVar("warnings", default=None)


def warn(text: str) -> None:
    kept = _KEPT.get()
    if kept is not None:
        if text in kept:
            return
        kept.append(text)
    warnings.warn(text, stacklevel=2)


@contextmanager
def kept_warnings() -> Iterator[list[str]]:
    """Collects what `warn` says, whatever the program's warning filters hide."""
    kept: list[str] = []
    token = _KEPT.set(kept)
    try:
        yield kept
    finally:
        _KEPT.reset(token)


def listed(items: Iterable[object], most: int = 10) -> str:
    """The first few items, and a count of the rest."""
    texts = list(map(str, items))
    rest = len(texts) - most
    return ", ".join(texts[:most]) + (f" and {rest:,} more" if rest > 0 else "")
