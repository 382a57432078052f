"""Checks of options, worded alike everywhere: the name, what it got and what it accepts."""

from __future__ import annotations

import math
from collections.abc import Collection
from numbers import Integral, Real
from typing import Any


def require(holds: object, name: str, value: Any, accepted: str) -> None:
    if not holds:
        raise ValueError(f"{name} must be {accepted}, got {value!r}.")


def require_choice(name: str, value: Any, choices: Collection[Any]) -> None:
    require(value in tuple(choices), name, value, "one of " + ", ".join(map(repr, choices)))


def require_int(name: str, value: Any, low: int, *, optional: bool = False) -> None:
    whole = isinstance(value, Integral) and not isinstance(value, bool) and int(value) >= low
    require(whole or (optional and value is None), name, value, f"an integer of at least {low}")


def require_number(
    name: str, value: Any, low: float, high: float = math.inf, *, ends: bool = True
) -> None:
    """`ends` says whether `low` and `high` themselves are accepted."""
    real = isinstance(value, Real) and not isinstance(value, bool) and math.isfinite(value)
    inside = real and (low <= value <= high if ends else low < value < high)
    interval = f"[{low:g}, {high:g}]" if ends else f"({low:g}, {high:g})"
    require(inside, name, value, f"a finite number in {interval}")
