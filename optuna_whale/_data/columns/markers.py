"""Numbers such as -9999 that a logger writes in place of a reading."""

from __future__ import annotations

import re
from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from optuna_whale._data.cells import Rows
from optuna_whale._data.columns.numbers import as_floats

# With fewer different readings than this, a column is a code, and no value of it is odd.
_FEWEST_READINGS = 10
REPEATED = 5
_VERY_FAR = 10
_INTEGER_ENDS = {2**bits + offset for bits in (15, 16, 31, 32) for offset in (-1, 0)}


@dataclass(frozen=True)
class Marker:
    value: float
    rows: np.ndarray

    @property
    def is_customary(self) -> bool:
        """Such as 999.9, -8888, -200, 1e20 or the end of an integer type."""
        nines = re.fullmatch(r"9{2,}(\.9+)?|8{3,}|7{3,}|.*e\+.*", f"{abs(self.value):.12g}")
        hundreds = self.value < 0 and self.value % 100 == 0
        return bool(nines or hundreds or abs(self.value) in _INTEGER_ENDS)

    def describe(self, name: str, rows: Rows) -> str:
        count = f" and {len(self.rows) - 1:,} more" * (len(self.rows) > 1)
        where = f"Column {name!r} has {self.value:.10g} in {rows.name(self.rows[0])}{count}"
        return f"{where}, far from all its other readings."

    @property
    def if_real(self) -> str:
        return f"if it is a real reading, say so with --not-missing={self.value:.10g}."


def suspected_marker(values: np.ndarray, readings: Collection[object]) -> Marker | None:
    """A column's lowest or highest value, if it stands apart. `readings` are known to be real."""
    if np.isnan(values).all():
        return None
    for end in (np.nanmin(values), np.nanmax(values)):
        # Zero is often a true reading, however far it lies from the others.
        if end == 0 or end in as_floats(readings):
            continue
        hits = values == end
        others = ~hits & ~np.isnan(values)
        low, high = (
            values.min(where=others, initial=np.inf),
            values.max(where=others, initial=-np.inf),
        )
        far = low <= high and max(low - end, end - high) > high - low
        # Among readings that are hardly ever negative, -99 stands apart at any distance.
        if not far and not end < 5 * min(low, 0):
            continue
        marker = Marker(float(end), np.flatnonzero(hits))
        # A rare peak may recur too, but is neither negative nor so very far.
        odd = far and (end < 0 <= low or max(low - end, end - high) > _VERY_FAR * (high - low))
        if marker.is_customary or (odd and len(marker.rows) >= REPEATED):
            rest = values[others]
            if len(np.unique(rest[:: len(rest) // 50_000 + 1])) >= _FEWEST_READINGS:
                return marker
    return None
