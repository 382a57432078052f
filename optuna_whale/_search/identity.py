"""Describes what a study's values depend on, so that a resumed search can be checked against it."""

from __future__ import annotations

import dis
import hashlib
import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import fields
from functools import partial
from types import CodeType
from typing import Any

import joblib
import numpy as np

from optuna_whale._search.ranges import Range

METRIC_SCORES = "the metric's fingerprint"
OBJECTIVE_CODE = "the fingerprint of the objective's code"
_BLOCK_ROWS = 2**16


def without_addresses(text: str) -> str:
    """An object's place in memory differs in every process."""
    return re.sub(r" at 0x[0-9a-fA-F]+", "", text)


def name_of(value: Any) -> str:
    return getattr(value, "__qualname__", None) or without_addresses(str(value))


def describe(
    settings: Any, space: Mapping[str, Range], *data: np.ndarray, precision: type = np.float64
) -> dict[str, Any]:
    """Floats are fingerprinted at `precision`, however they are held."""
    digest = hashlib.sha256()
    for array in data:
        digest.update(repr(array.shape).encode())
        dtype = precision if array.dtype.kind == "f" else None
        for first in range(0, len(array), _BLOCK_ROWS):
            digest.update(np.ascontiguousarray(array[first : first + _BLOCK_ROWS], dtype).data)
    described = {"the training data's fingerprint": digest.hexdigest()[:16]}
    for spec in fields(settings):
        if spec.name != "space":
            described[spec.name] = name_of(getattr(settings, spec.name))
    return described | {f"the range of {name}": f"{r.low}:{r.high}" for name, r in space.items()}


def code_fingerprint(function: Callable[..., Any]) -> str:
    """Tells apart functions of one name, such as lambdas, by their code and bound constants."""
    return joblib.hash(_contents(function))[:16]


def _contents(value: Any, depth: int = 4) -> Any:
    if isinstance(value, np.ndarray):
        return joblib.hash(value)
    if value is None or isinstance(value, str | bytes | int | float | np.generic):
        return repr(value)
    inner: list[Any] = []
    if isinstance(value, tuple):
        return [_contents(each, depth) for each in value]
    if isinstance(value, CodeType):
        inner = [value.co_code, value.co_names, value.co_consts]
    elif isinstance(value, partial):
        inner = [value.func, value.args, tuple(sorted(value.keywords.items()))]
    elif code := getattr(value, "__code__", None):
        # What the function itself assigns, such as a counter, is state and not a setting.
        state = {i.argval for i in dis.get_instructions(code) if i.opname == "STORE_DEREF"}
        inner = [code, value.__defaults__]
        for name, cell in zip(code.co_freevars, value.__closure__ or (), strict=True):
            with suppress(ValueError):
                inner += [] if name in state else [cell.cell_contents]
    return [_contents(each, depth - 1) for each in inner] if depth else []
