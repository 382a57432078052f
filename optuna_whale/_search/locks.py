"""File locks, which tell at once whether a worker on this machine is alive.

A worker holds a lock of its own for as long as it lives, and signs its trials with that lock's
name. Trials are claimed under one lock that all share.
"""

from __future__ import annotations

import hashlib
import os
import socket
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from datetime import datetime
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from optuna_whale._search.urls import is_server, sqlite_file, without_password


class Locks:
    """Those of one study. A study in memory, whose `url` is None, needs none."""

    def __init__(self, url: str | None, study_name: str) -> None:
        self._folder, self._server = None, is_server(url)
        if self._server:
            # By number, since a container's user often has no name.
            user = os.getuid() if hasattr(os, "getuid") else ""
            self._folder = Path(tempfile.gettempdir(), f"optuna-whale-{user}")
        elif url is not None:
            self._folder = Path(f"{sqlite_file(url)}.locks")
        study = f"{without_password(str(url)) if self._server else ''} {study_name}"
        self._unsigned = f"{hashlib.sha256(study.encode()).hexdigest()[:16]}.unsigned"
        #: The machine and folder of these locks; a SQLite file has only one such place.
        self.place = f"{socket.gethostname()}:{self._folder}" if self._server else ""

    def _lock(self, name: str, timeout: float = -1) -> AbstractContextManager[Any]:
        if self._folder is None:
            return nullcontext()
        self._folder.mkdir(parents=True, exist_ok=True)
        return FileLock(self._folder / f"{name}.lock", timeout=timeout)

    def _remove(self, name: str) -> None:
        if self._folder is not None:
            (self._folder / name).unlink(missing_ok=True)

    def claim(self) -> AbstractContextManager[Any]:
        return self._lock("claim")

    @contextmanager
    def alive(self, token: str) -> Iterator[None]:
        with self._lock(token):
            yield
        # After an error the file stays, to show that any trial left running is dead.
        self._remove(f"{token}.lock")

    def is_dead(self, token: str) -> bool:
        """Whether the worker is known to be dead. If not, its heartbeat decides."""
        name = uuid.UUID(token).hex
        # Jobs on one host may each see a temporary folder of their own under the same path.
        if self._folder is None or (self._server and not (self._folder / f"{name}.lock").exists()):
            return False
        try:
            with self._lock(name, timeout=0):
                pass
        except Timeout:
            return False
        self._remove(f"{name}.lock")
        return True

    def note_unsigned(self) -> None:
        """A trial exists for a moment before it can be signed. A kill then leaves this note."""
        if self._folder is not None:
            (self._folder / self._unsigned).write_text(datetime.now().isoformat())

    def clear_unsigned(self) -> None:
        self._remove(self._unsigned)

    def unsigned_since(self) -> datetime | None:
        if self._folder is None or not (note := self._folder / self._unsigned).exists():
            return None
        return datetime.fromisoformat(text) if (text := note.read_text()) else None
