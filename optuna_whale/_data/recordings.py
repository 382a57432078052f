"""Labelled cases as a source held them."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Any

from optuna_whale._data.sequences import Sequences
from optuna_whale._data.settings import RecordingSettings
from optuna_whale._data.time_columns import Conventions


@dataclass(frozen=True)
class Form:
    """What training data looked like. Test data and new data are read in its light.

    Attributes:
        layout: "cases" for arrays and `.ts` files, or "long", "rows" or "folder".
        channels: 0 until they are known.
        steps: The length that all cases had, if they had one.
        interval: The time between rows, if it was regular; in seconds if `dated`.
        columns: The width of a table without a header, whose columns are known only by position.
    """

    layout: str = ""
    channels: int = 0
    steps: int | None = None
    interval: float | None = None
    dated: bool = False
    columns: int | None = None
    conventions: Conventions = field(default_factory=Conventions)

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> Form:
        return replace(cls(**stored), conventions=Conventions(**stored["conventions"]))


@dataclass(frozen=True)
class Recordings:
    """What a source held.

    Attributes:
        settings: How to read other data in the same way, with the columns now settled.
        test: The test cases, if the source sets some apart.
        places: For a table, where each case lies in it.
    """

    cases: Sequences
    settings: RecordingSettings
    form: Form
    test: Sequences | None = None
    summary: str = ""
    places: dict[str, Any] = field(default_factory=dict)
