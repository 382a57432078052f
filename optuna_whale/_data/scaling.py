"""A scaler per column that is stored as plain numbers."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Scaler:
    offset: list[float]
    scale: list[float]

    @classmethod
    def fit(cls, rows: np.ndarray, kind: str) -> Scaler:
        """`kind` is "minmax", onto [0, 1], or "standard". A constant column is only shifted."""
        low, high = rows.min(axis=0).astype(float), rows.max(axis=0).astype(float)
        if kind == "minmax":
            offset, scale = low, high - low
        else:
            offset, scale = rows.mean(axis=0, dtype=float), rows.std(axis=0, dtype=float)
        return cls(offset.tolist(), np.where(high > low, scale, 1).tolist())

    def apply(self, rows: np.ndarray) -> np.ndarray:
        return (rows - np.array(self.offset, rows.dtype)) / np.array(self.scale, rows.dtype)
