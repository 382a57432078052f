"""Writes tables that are safe to open in a spreadsheet."""

from __future__ import annotations

import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pandas as pd

# A spreadsheet would run text that starts like this as a formula. A plain number is harmless.
_FORMULA = re.compile(r"[=@\t\r]|[-+](?!\d+(\.\d+)?$)")


def _as_text(cell: Any) -> Any:
    return f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell


def csv_writer(table: pd.DataFrame) -> Callable[[Path], None]:
    texts = table.select_dtypes(["object", "string"]).map(_as_text)
    safe = table.assign(**dict(texts.items())).rename(columns=_as_text)
    return lambda path: safe.to_csv(path, index=False)
