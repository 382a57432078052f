"""Connections to a study's database: a SQLite file or a server."""

from __future__ import annotations

import os
import time
import weakref
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

import optuna
import sqlalchemy

from optuna_whale._samplers import storage as private
from optuna_whale._search.urls import (
    DATABASE_ERRORS,
    is_server,
    sqlite_file,
    sqlite_url,
    with_quoted_password,
)

T = TypeVar("T")

HEARTBEAT_SECONDS = 20
# A server's trial is given up after this long without a heartbeat.
GRACE_SECONDS = 90
# How long a database server may be away, as for a restart, before the search gives up.
_OUTAGE_SECONDS = 120
_BEAT_RETRY_SECONDS = 0.5
_LOCKED_SECONDS = 30
# Workers that start together race to create a server's tables; the losers try again.
_OPENING_ATTEMPTS = 5


def through_outages(url: str | None, action: Callable[[], T]) -> T:
    """Repeats `action` while a server is away."""
    deadline = None
    while True:
        try:
            return action()
        except DATABASE_ERRORS as error:
            failure: BaseException = error
        except UnboundLocalError as error:
            # Optuna 5.1 trips over an unset variable when the database fails as a trial ends.
            if not isinstance(error.__context__, DATABASE_ERRORS):
                raise
            failure = error.__context__
        deadline = deadline or time.monotonic() + _OUTAGE_SECONDS
        if not is_server(url) or time.monotonic() > deadline:
            raise failure
        while time.monotonic() < deadline and not _answers(str(url)):
            time.sleep(_BEAT_RETRY_SECONDS)
        # Live trials get to beat again before anyone judges them by their silence.
        time.sleep(3 * _BEAT_RETRY_SECONDS)


def _engine(url: str) -> sqlalchemy.Engine:
    return sqlalchemy.create_engine(with_quoted_password(url), poolclass=sqlalchemy.NullPool)


def _answers(url: str) -> bool:
    with suppress(*DATABASE_ERRORS), _engine(url).connect():
        return True
    return False


class _Storage(optuna.storages.RDBStorage):
    """Its connections close with it, and its heartbeat outlasts an outage."""

    def __init__(self, url: str) -> None:
        options: dict[str, Any] = {"engine_kwargs": {"connect_args": {"timeout": _LOCKED_SECONDS}}}
        if is_server(url):
            options = {
                "engine_kwargs": {"pool_pre_ping": True},
                "heartbeat_interval": HEARTBEAT_SECONDS,
                "grace_period": GRACE_SECONDS,
            }
        super().__init__(with_quoted_password(url), **options)
        weakref.finalize(self, self.engine.dispose)

    def record_heartbeat(self, trial_id: int) -> None:
        # Optuna's heartbeat thread would end at the first error, and its trial would be taken over.
        deadline = time.monotonic() + _OUTAGE_SECONDS
        while time.monotonic() < deadline:
            with suppress(*DATABASE_ERRORS):
                return super().record_heartbeat(trial_id)
            time.sleep(_BEAT_RETRY_SECONDS)


def open_storage(url: str) -> optuna.storages.RDBStorage:
    for attempt in range(1, _OPENING_ATTEMPTS if is_server(url) else 0):
        with suppress(*DATABASE_ERRORS, RuntimeError, AssertionError):
            return _Storage(url)
        time.sleep(0.2 * attempt)
    return _Storage(url)


def table_names(url: str) -> list[str]:
    """Creates nothing, not even a SQLite file."""
    if not is_server(url) and not sqlite_file(url).is_file():
        return []
    return sqlalchemy.inspect(_engine(url)).get_table_names()


def stored_studies(url: str, name: str | None = None) -> list[optuna.Study]:
    """The database's studies, or the one of this name. Nothing is created or changed."""
    # Optuna creates this table last.
    if "alembic_version" not in table_names(url):
        return []
    storage = open_storage(url)
    studies = [
        optuna.load_study(study_name=each, storage=storage)
        for each in optuna.get_all_study_names(storage)
        if name in (None, each)
    ]
    storage.engine.dispose()
    return studies


def reading_url(folder: Path) -> str:
    """SQLite cannot set up its write-ahead log in a read-only folder, and must be told so."""
    frozen = not os.access(folder, os.W_OK) and not (folder / "study.db-wal").exists()
    return sqlite_url(folder, **{"immutable": "1"} if frozen else {})


def disconnect(study: optuna.Study) -> None:
    """SQLite removes its log with the last connection. The study connects again when it is used."""
    if (engine := private.database_engine(study)) is not None:
        engine.dispose()


def start_log(study: optuna.Study) -> None:
    """A write-ahead log is as safe, and makes each of a trial's many writes much cheaper."""
    _set_journal(study, "PRAGMA journal_mode=WAL")


def end_log(study: optuna.Study) -> None:
    """Leave one plain file, which can be copied alone and opened where it is read-only.

    While another process has the database open, the log is emptied but stays in use.
    """
    _set_journal(study, "PRAGMA wal_checkpoint(TRUNCATE)", "PRAGMA journal_mode=DELETE")


def _set_journal(study: optuna.Study, *pragmas: str) -> None:
    engine = private.database_engine(study)
    if engine is not None and engine.name == "sqlite":
        engine.dispose()
        with suppress(sqlalchemy.exc.OperationalError), engine.connect() as connection:
            for pragma in pragmas:
                connection.exec_driver_sql(pragma).all()
