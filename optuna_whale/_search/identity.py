"""Describes what a study's values depend on, so that a resumed search can be checked against it."""

from __future__ import annotations

import hashlib
from collections.abc import Mapping
from dataclasses import fields
from typing import Any

import numpy as np

from optuna_whale._search.ranges import Range


def describe(settings: Any, space: Mapping[str, Range], *data: np.ndarray) -> dict[str, Any]:
    digest = hashlib.sha256()
    for array in data:
        digest.update(repr(array.shape).encode())
        digest.update(np.ascontiguousarray(array).data)
    described = {"the training data's fingerprint": digest.hexdigest()[:16]}
    for spec in fields(settings):
        if spec.name != "space":
            value = getattr(settings, spec.name)
            described[spec.name] = getattr(value, "__qualname__", None) or str(value)
    return described | {f"the range of {name}": f"{r.low}:{r.high}" for name, r in space.items()}
