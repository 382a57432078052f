"""A run's folder. It holds one run, and only files which that run wrote are ever replaced.

A manifest names the run and records the digest of each file as it is written. So a file of the
user's is safe even under one of our names, and so is one of ours that the user has edited.
"""

from __future__ import annotations

import math
import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import optuna
from filelock import FileLock

from optuna_whale._search import format_1
from optuna_whale._search.attributes import IDENTITY
from optuna_whale._search.database import reading_url, stored_studies, table_names
from optuna_whale._search.files import Writer, digest, json_writer, read_json, replace_files
from optuna_whale._search.urls import database_errors

MANIFEST = "whale-run.json"
_STORED_NAMES = {MANIFEST, "study.db", "study.db-wal", "study.db-shm", "study.db-journal"}
_STORED_NAMES |= {"result.json", "model.json", "model.npz", "model.keras", "test.csv"}
_STORED_NAMES |= {"comparison.json", "published.csv", "curves.json", "report.html"}
_ELSEWHERE = "Nothing was changed. Use another --out folder."


class RunFolder:
    """A run is a mapping: its `kind`, and whatever else tells it from another of that kind."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path)

    def _manifest(self) -> dict[str, Any] | None:
        if not (self.path / MANIFEST).exists():
            return format_1.manifest(self.path, self._identities())
        return read_json(self.path / MANIFEST)

    def _identities(self) -> dict[str, dict[str, Any]]:
        with database_errors(str(self.path / "study.db")):
            attrs = {s.study_name: s.user_attrs for s in stored_studies(reading_url(self.path))}
        return {name: each[IDENTITY] for name, each in attrs.items() if IDENTITY in each}

    @property
    def run(self) -> dict[str, Any]:
        return (self._manifest() or {}).get("run", {})

    @property
    def pending(self) -> dict[str, Any]:
        """What was last begun here and has not been finished: its size, and perhaps its command."""
        return (self._manifest() or {}).get("pending", {})

    def keeps(self, name: str) -> bool:
        """Whether a run is here and `name` is one of its files, now or when it is finished."""
        return name.casefold() in _STORED_NAMES and self._manifest() is not None

    def require_room(
        self, run: Mapping[str, Any], names: Iterable[str] = (), inputs: Iterable[object] = ()
    ) -> None:
        """Refuse, without changing anything, unless `run` may write the files `names` here."""
        with database_errors(str(self.path / "study.db")):
            tables = table_names(reading_url(self.path))
        if tables and not {"studies", "version_info"} & set(tables):
            raise ValueError(f"{self.path / 'study.db'} is not an Optuna database. {_ELSEWHERE}")
        held = self.run
        for key in run:
            if held.get(key, run[key]) != run[key]:
                raise ValueError(
                    f"{self.path} holds another run, and a folder holds one: its {key} is "
                    f"{held[key]!r}, not {run[key]!r}. {_ELSEWHERE}"
                )
        self._require_replaceable(names, inputs)

    def _require_replaceable(self, names: Iterable[str], inputs: Iterable[object] = ()) -> None:
        written = (self._manifest() or {}).get("files", {})
        sources = [s for s in inputs if isinstance(s, str | os.PathLike) and os.path.exists(s)]
        for path in (self.path / name for name in names if os.path.lexists(self.path / name)):
            if path.exists() and any(map(path.samefile, sources)):
                raise ValueError(f"The run would replace its own input, {path}. {_ELSEWHERE}")
            if not path.is_file() or digest(path) not in written.get(path.name, ()):
                raise ValueError(
                    f"{path} would be replaced, but this run did not write it, or it has been "
                    "edited since. Nothing was changed. Move it, or use another folder."
                )

    def require_own_study(self, study: optuna.Study | None) -> None:
        """A study of the same name in another database is another study."""
        if (self.path / "result.json").exists():
            result = read_json(self.path / "result.json")
            own = study is not None and any(
                trial.number == result["best_trial"]
                and trial.values is not None
                and math.isclose(trial.values[0], result["best_value"], rel_tol=1e-6)
                for trial in study.get_trials(deepcopy=False)
            )
        else:
            own = study is not None or not self._identities()
        if not own:
            raise ValueError(
                f"{self.path} holds a run whose study is not in this database. Nothing was "
                "changed. Give the --storage that it was started with, or another --out folder."
            )

    def claim(self, run: Mapping[str, Any], pending: Mapping[str, Any] | None = None) -> None:
        """Record that `run` lives here. It also shows, before a search, that we can write here."""
        self.require_room(run)
        with self._lock():
            # Another run may have come first.
            self.require_room(run)
            manifest = self._manifest() or {"run": {}, "files": {}}
            begun = {"pending": pending} if pending else {}
            self._store(manifest | {"run": manifest["run"] | dict(run)} | begun)

    def write(self, writers: Mapping[str, Writer], *, finishes: bool = False) -> None:
        with self._lock():
            self._require_replaceable(writers)
            manifest = self._manifest() or {"run": {}, "files": {}}

            def record(staging: Path) -> None:
                # The present digests stay, in case a kill falls between two replacements.
                for name in writers:
                    places = (self.path / name, staging / name)
                    manifest["files"][name] = [digest(p) for p in places if p.exists()]
                self._store(manifest)

            replace_files(self.path, writers, before_replacing=record)
            if finishes and manifest.pop("pending", None):
                self._store(manifest)

    def _store(self, manifest: Mapping[str, Any]) -> None:
        stored = {key: manifest[key] for key in ("run", "files", "pending") if key in manifest}
        replace_files(self.path, {MANIFEST: json_writer(stored)})

    def _lock(self) -> FileLock:
        replace_files(self.path, {})
        return FileLock(self.path / f".{MANIFEST}.lock")

    def studies(self, storage: str | None) -> list[optuna.Study]:
        """The run's studies, whose database is `storage` or else the folder's study.db."""
        if storage is None and not (self.path / "study.db").exists():
            raise FileNotFoundError(
                f"{self.path} has no study.db; if it used --storage, give that."
            )
        found = stored_studies(storage or reading_url(self.path), self.run.get("study"))
        names = self.pending.get("studies")
        return [study for study in found if names is None or study.study_name in names]

    def study(self, storage: str | None) -> optuna.Study:
        if len(studies := self.studies(storage)) != 1:
            raise ValueError(f"No single study in the database is known as {self.path}'s.")
        return studies[0]

    def earlier_study(self, storage: str | None) -> optuna.Study:
        """The study in the folder's study.db if it has one, or else in a later run's `storage`."""
        if not self.path.is_dir():
            raise FileNotFoundError(f"{self.path} is not the folder of an earlier run.")
        own = None if (self.path / "study.db").exists() else storage
        with database_errors(own or str(self.path)):
            return self.study(own)
