"""Opens a workflow's study, and refuses one that was started on something else."""

from __future__ import annotations

import json
import time
import weakref
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import optuna
import sqlalchemy
from optuna.pruners import BasePruner
from optuna.samplers import BaseSampler

from optuna_whale._samplers.sampler import GSWhaleSampler, WhaleSampler
from optuna_whale._search.folder import FORMAT_VERSION, read_json, require_known_format

IDENTITY = "whale:identity"
DATABASE_ERRORS = (sqlalchemy.exc.SQLAlchemyError, optuna.exceptions.StorageInternalError)
HEARTBEAT_SECONDS = 20
# A server's trial is given up after this long without a heartbeat.
GRACE_SECONDS = 90
_LOCKED_SECONDS = 30
# Workers that start together race to create a server's tables; the losers try again.
_OPENING_ATTEMPTS = 5


def sqlite_url(folder: Path) -> str:
    path = str((folder / "study.db").resolve())
    return sqlalchemy.URL.create("sqlite", database=path).render_as_string()


def is_server(url: str | None) -> bool:
    return url is not None and not url.startswith("sqlite")


def without_password(url: str) -> str:
    if "://" not in url:
        return url
    parsed = sqlalchemy.make_url(url)
    secret = [key for key in parsed.query if "pass" in key.lower() or key.lower() == "pwd"]
    return parsed.difference_update_query(secret).render_as_string(hide_password=True)


@contextmanager
def explained(url: str | None) -> Iterator[None]:
    """Turns a database's failure into one line that names it, without its password."""
    try:
        yield
    except DATABASE_ERRORS as error:
        if url is None:
            raise
        if isinstance(error, sqlalchemy.exc.ArgumentError):
            raise ValueError(
                "storage must be a database URL, such as sqlite:///study.db."
            ) from None
        cause: BaseException = error
        while cause.__cause__ is not None:
            cause = cause.__cause__
        reason = " ".join(str(cause).split()).replace("I/O error", "I/O error (is it full?)")
        raise OSError(f"The database {without_password(url)} failed: {reason}") from None


def _storage(url: str, **options: Any) -> optuna.storages.RDBStorage:
    """Its connections close with it, or as the process ends, and SQLite then removes its log."""
    storage = optuna.storages.RDBStorage(url, **options)
    weakref.finalize(storage, storage.engine.dispose)
    return storage


def open_storage(url: str) -> optuna.storages.RDBStorage:
    if not is_server(url):
        engine = sqlalchemy.create_engine(url, connect_args={"timeout": _LOCKED_SECONDS})
        with engine.connect() as connection:
            # A write-ahead log is as safe, and makes each of a trial's many writes much cheaper.
            connection.exec_driver_sql("PRAGMA journal_mode=WAL")
        return _storage(url, engine_kwargs={"pool": engine.pool})
    attempt = 0
    while True:
        try:
            return _storage(
                url,
                engine_kwargs={"pool_pre_ping": True},
                heartbeat_interval=HEARTBEAT_SECONDS,
                grace_period=GRACE_SECONDS,
            )
        except (*DATABASE_ERRORS, RuntimeError, AssertionError):
            if (attempt := attempt + 1) == _OPENING_ATTEMPTS:
                raise
            time.sleep(0.2 * attempt)


def fold_log_in(url: str | None) -> None:
    """Move a SQLite log's content into the database file, which can then be copied alone."""
    if url is not None and not is_server(url):
        with sqlalchemy.create_engine(url, poolclass=sqlalchemy.NullPool).connect() as connection:
            connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)")


def load_run_study(folder: Path, url: str | None) -> optuna.Study:
    """The study of a run's folder, whose database is `url` or else its study.db."""
    if url is None and not (folder / "study.db").exists():
        raise FileNotFoundError(f"{folder} has no study.db; if it used --storage, give that.")
    result = folder / "result.json"
    name = read_json(result)["study_name"] if result.exists() else None
    storage = _storage(url or sqlite_url(folder))
    names = optuna.get_all_study_names(storage)
    if name not in names and (name or len(names) != 1):
        raise ValueError(
            f"The database holds {len(names)} studies, and none is known as {folder}'s."
        )
    return optuna.load_study(study_name=name or names[0], storage=storage)


def make_sampler(name: str, seed: int, **whale_options: Any) -> BaseSampler:
    """From a name in `SAMPLERS`."""
    kind, _, mode = name.partition(":")
    if kind == "tpe":
        return optuna.samplers.TPESampler(seed=seed)
    if kind == "random":
        return optuna.samplers.RandomSampler(seed=seed)
    whale = GSWhaleSampler if kind == "gswhale" else WhaleSampler
    if mode:
        whale_options["mode"] = mode
    return whale(seed=seed, **whale_options)


@dataclass(frozen=True)
class StudyPlan:
    """All that a process needs to open the study.

    Attributes:
        url: None keeps the study in memory.
        identity: What the trials' values depend on: the data, split, metric and space.
    """

    url: str | None = field(repr=False)
    name: str
    directions: Sequence[Any]
    identity: Mapping[str, Any]
    sampler: str
    seed: int
    whale_options: Mapping[str, Any]
    pruner: BasePruner
    callbacks: Sequence[Callable[..., Any]] = ()

    def open(self) -> optuna.Study:
        study = optuna.create_study(
            storage=None if self.url is None else open_storage(self.url),
            study_name=self.name,
            directions=self.directions,
            pruner=self.pruner,
            load_if_exists=True,
        )
        identity = json.loads(json.dumps({"format_version": FORMAT_VERSION, **self.identity}))
        stored = study.user_attrs.get(IDENTITY)
        # The identity is written before any trial, so it is read again after seeing one.
        if stored is None and study.get_trials(deepcopy=False):
            stored = study.user_attrs.get(IDENTITY, {"format_version": FORMAT_VERSION})
        if stored is None:
            study.set_user_attr(IDENTITY, identity)
        else:
            self._require_same(stored, identity)
        study.sampler = make_sampler(self.sampler, self.seed, **self.whale_options)
        return study

    def _require_same(self, stored: dict[str, Any], identity: dict[str, Any]) -> None:
        require_known_format(stored, f"The study {self.name!r}")
        differences = [
            f"{key} was {stored.get(key)} and is now {identity.get(key)}"
            for key in stored | identity
            if stored.get(key) != identity.get(key)
        ]
        if differences:
            raise ValueError(
                f"The study {self.name!r} was started differently: {'; '.join(differences[:6])}. "
                "Nothing was changed. Use another --out folder or --study-name."
            )
