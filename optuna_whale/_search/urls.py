"""Database URLs: a folder's own, and a server's, whose password is never shown."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import quote, unquote

import optuna
import sqlalchemy

DATABASE_ERRORS = (sqlalchemy.exc.SQLAlchemyError, optuna.exceptions.StorageInternalError)
# From the user's name to the last "@" before the host. A query may hold an "@" of its own.
_PASSWORD = re.compile(r"^([\w+]+://[^:/]*:)((?:(?!/[\w.-]*\?\w+=).)*)@")


def sqlite_url(folder: Path, **flags: str) -> str:
    """`flags` are those of SQLite's URI file names."""
    path = (folder / "study.db").resolve().as_posix()
    # SQLAlchemy's releases quote these differently, and Optuna takes braces for a template.
    if flags or re.search("[?#%{}@]", path):
        path, flags = f"file:{quote(path)}", flags | {"uri": "true"}
    return sqlalchemy.URL.create("sqlite", database=path, query=flags).render_as_string()


def sqlite_file(url: str) -> Path:
    parsed = sqlalchemy.make_url(url)
    path = parsed.database or ""
    return Path(unquote(path.removeprefix("file:")) if "uri" in parsed.query else path).resolve()


def is_server(url: str | None) -> bool:
    return url is not None and not url.startswith("sqlite")


def with_quoted_password(url: str) -> str:
    """SQLAlchemy ends a password at its first "@", and takes the rest of it for the host."""
    return _PASSWORD.sub(lambda found: f"{found[1]}{found[2].replace('@', '%40')}@", url)


def without_password(url: str) -> str:
    if "://" not in url or not is_server(url):
        return url
    parsed = sqlalchemy.make_url(with_quoted_password(url))
    secret = [key for key in parsed.query if "pass" in key.lower() or key.lower() == "pwd"]
    return parsed.difference_update_query(secret).render_as_string(hide_password=True)


@contextmanager
def database_errors(url: str | None) -> Iterator[None]:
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
