"""One row per day, with that day's 24, 48 or 96 readings side by side."""

from __future__ import annotations

import re
from collections import defaultdict
from itertools import pairwise

from optuna_whale._data.columns.times import DAY
from optuna_whale._data.table import Table

_READINGS_PER_DAY = (24, 48, 96)


def reading_columns(table: Table) -> list[str]:
    """The day's readings in time order, or none if the table is not laid out in this way."""
    free = [name for name in table.free() if name not in (table.settings.features or ())]
    if not table.headed:
        return free[1:] if len(free) - 1 in _READINGS_PER_DAY else []
    families = defaultdict(list)
    for name in free:
        if re.search(r"\d", name):
            # A spreadsheet shows 24:00 with a date or a day before it.
            clock = re.sub(r"^(1 day,|1900-01-0\d)\s*|(?i:\s*[ap]m$)", "", name)
            families[re.sub(r"\d+", "0", clock)].append(name)
    found = [names for names in families.values() if len(names) in _READINGS_PER_DAY]
    if len(found) != 1:
        return []
    names = found[0]
    numbers = {name: [int(digits) for digits in re.findall(r"\d+", name)] for name in names}
    # The count may start again at noon or midnight. A pivot table's h1, h10, h11 is out of order.
    falls = sum(numbers[a] > numbers[b] for a, b in pairwise(names))
    in_order = falls <= 1 or re.search("(?i)[ap]m$", names[0])
    return names if in_order else sorted(names, key=numbers.__getitem__)


def first_reading(names: list[str]) -> float:
    """Seconds after midnight. Readings named by their ends, from 00:15 to 24:00, start at 0 too."""
    clock = re.search(r"(\d\d?):(\d\d)", names[0])
    if clock is None or re.search("(?i)[ap]m$", names[0]):
        return 0.0
    seconds = 3600.0 * int(clock[1]) + 60 * int(clock[2])
    return 0.0 if seconds == DAY / len(names) else seconds
