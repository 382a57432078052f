"""A country's public holidays, from the `holidays` package."""

from __future__ import annotations

from functools import lru_cache

import numpy as np

from optuna_whale._checks import require
from optuna_whale._data.columns.times import DAY


@lru_cache
def _days(place: str, years: range) -> np.ndarray:
    """Days since 1970, in order."""
    # It takes a while to import, and most runs do without it.
    import holidays

    country, _, region = place.upper().partition("-")
    regions = holidays.list_supported_countries()
    require(country in regions, "holidays", place, "a country's code, such as 'DE' or 'AU-VIC'")
    spelled = {name.upper(): name for name in regions[country]}
    accepted = f"{country}, or {country}- and one of its regions: {', '.join(regions[country])}"
    require(not region or region in spelled, "holidays", place, accepted)
    found = holidays.country_holidays(country, spelled.get(region), years)
    return np.array(sorted(found), "datetime64[D]").astype(np.int64)


def count_holidays(place: str, times: np.ndarray, step: float) -> np.ndarray:
    """1 on a holiday, or the number of holidays in a step that is longer than a day."""
    days = (times // DAY).astype(np.int64)
    length = max(round(step / DAY), 1)
    ends = np.array([days.min(), days.max() + length], "datetime64[D]").astype("datetime64[Y]")
    first, last = (ends.astype(int) + 1970).tolist()
    found = _days(place, range(first, last + 1))
    return (found.searchsorted(days + length) - found.searchsorted(days)).astype(float)
