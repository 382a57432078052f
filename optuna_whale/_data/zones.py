"""Time zones: a file's local time, its daylight-saving hours, and a model's zone at prediction."""

from __future__ import annotations

import datetime
import zoneinfo
from collections.abc import Collection
from dataclasses import replace

import numpy as np
import pandas as pd

from optuna_whale._data.cells import Rows
from optuna_whale._data.columns.times import HOUR, Times, in_zone
from optuna_whale._warnings import listed, warn


def offset_name(seconds: float) -> str:
    return str(datetime.timezone(datetime.timedelta(seconds=seconds)))


def wall_clock(seconds: float) -> datetime.datetime:
    return datetime.datetime(1970, 1, 1) + datetime.timedelta(seconds=round(seconds, 3))


def localized(times: Times, zone: str | None, rows: Rows) -> Times:
    """Times with an offset are converted to `zone`, and those without one are taken to be in it."""
    if zone is None:
        in_utc = times.offsets is not None and times.zone is None and not times.offsets.any()
        return replace(times, zone="UTC") if in_utc else times
    if times.offsets is not None:
        return in_zone(times.instants, zone)
    wall = pd.DatetimeIndex(times.values.astype("datetime64[s]"))
    # Of two rows in the hour that is repeated, the earlier one is in summer time.
    summer = ~pd.Index(times.values).duplicated("first" if wall[0] <= wall[-1] else "last")
    aware = wall.tz_localize(zone, ambiguous=summer, nonexistent="NaT")
    if aware.hasnans:
        row = aware.isna().argmax()
        raise ValueError(f"{wall[row]} in {rows.name(row)} never showed on a clock in {zone}.")
    offsets = (wall - aware.tz_convert(None)).total_seconds().to_numpy()
    return Times(times.values, offsets=offsets, zone=zone)


def as_in_training(
    times: Times, zone: str | None, offsets: Collection[float], rows: Rows, *, told: bool
) -> Times:
    """On the clock that a model learned its days by: `zone`, or else `offsets`, or else no zone.

    `told` says that the user has named these times' zone.
    """
    trained = zone or listed(map(offset_name, offsets))
    if times.offsets is None:
        if offsets:
            warn(f"These times have no zone, so they are taken to be in the model's: {trained}.")
        return localized(times, zone, rows) if offsets else times
    if zone is not None:
        return in_zone(times.instants, zone)
    found = np.unique(times.offsets)
    given = listed(map(offset_name, found))
    # Training may have seen only the winter or only the summer.
    allowed = [
        *offsets,
        *(o + shift for o in offsets for shift in (-HOUR, HOUR) if len(offsets) == 1),
    ]
    in_utc = times.zone == "UTC" and not told and 0 not in offsets
    if in_utc or (offsets and not np.isin(found, allowed).all()):
        raise ValueError(
            f"These times are in {given}, but the model's were in {trained or 'no stated zone'}. "
            "Name the zone that it was trained in with --timezone."
        )
    if not offsets and not told:
        warn(f"The model's times had no zone, so these are read by their wall clock, in {given}.")
    return times


def is_repeated_hour(seconds: float) -> bool:
    """Whether clocks somewhere showed this time twice, or the hour that ends with it."""
    moments = [wall_clock(seconds), wall_clock(seconds - 1)]
    if 4 < moments[0].hour < 22:
        return False
    return any(
        zone.utcoffset(moment) > zone.utcoffset(moment.replace(fold=1))  # type: ignore[operator]
        for zone in map(zoneinfo.ZoneInfo, sorted(zoneinfo.available_timezones()))
        for moment in moments
    )
