"""The limits on input. What lies past one is refused before it is parsed."""

from __future__ import annotations

from typing import IO

MOST_BYTES = 2**30
MOST_ROWS = 20_000_000
MOST_WINDOWS = 5_000_000


def require_bytes(source: object, size: int) -> None:
    if size > MOST_BYTES:
        raise ValueError(f"{source} unpacks to more than the limit of {MOST_BYTES:,} bytes.")


def require_rows(source: object, rows: int) -> None:
    if rows > MOST_ROWS:
        raise ValueError(f"{source} has more than the limit of {MOST_ROWS:,} rows.")


def read_within_limit(source: object, file: IO[bytes]) -> bytes:
    data = file.read(MOST_BYTES + 1)
    require_bytes(source, len(data))
    return data
