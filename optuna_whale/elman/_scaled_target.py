"""Finds the target among the columns of `fit(X, y)`, so that `predict(X)` has its past."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

# A column is the target in other units if a line through it misses by less than this share.
_EXACT = 1e-6


@dataclass(frozen=True)
class ScaledTarget:
    """A column of X that is the target in other units, as after a pipeline's scaler."""

    column: Any
    slope: float
    intercept: float

    @classmethod
    def find(cls, X: pd.DataFrame, target: pd.Series) -> ScaledTarget | None:
        y = pd.to_numeric(target, errors="coerce").to_numpy(float, na_value=np.nan)
        known = np.isfinite(y)
        for name, column in X.select_dtypes("number").items():
            x = column.to_numpy(float, na_value=np.nan)
            if known.sum() > 2 and np.array_equal(np.isfinite(x), known) and np.ptp(x[known]):
                if np.array_equal(x, y, equal_nan=True):
                    return cls(name, 1.0, 0.0)
                line = np.polynomial.Polynomial.fit(x[known], y[known], 1).convert()
                if np.abs(line(x) - y)[known].max() < _EXACT * y[known].std():
                    return cls(name, line.coef[1], line.coef[0])
        return None

    def target(self, X: pd.DataFrame) -> np.ndarray | None:
        if self.column not in X:
            return None
        return self.intercept + self.slope * X[self.column].to_numpy(float, na_value=np.nan)
