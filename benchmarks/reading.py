"""Time and peak memory of reading large tables, beside `pandas.read_csv` on the same files."""

from __future__ import annotations

import json
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.pages import arguments, cached, publish

_BLOCK_ROWS = 100_000
# Each table's size in MB, its decimals, and whether it has time stamps.
TABLES = {
    "3 decimals, 100 MB": (100, 3, False),
    "3 decimals, 1 GB": (1000, 3, False),
    "whole counts, 1 GB": (1000, 0, False),
    "time stamps, 1 GB": (1000, 3, True),
}
_READERS = {
    "ours": """
from optuna_whale._data.read_recordings import read_recordings
from optuna_whale._data.settings import RecordingSettings
settings = RecordingSettings(window=100, sequence="recording", group="subject")
read = lambda: read_recordings(sys.argv[1], settings, labelled=True)
""",
    "pandas": "import pandas; read = lambda: pandas.read_csv(sys.argv[1])",
}
_MEASURE = """
start = time.perf_counter()
read()
seconds = time.perf_counter() - start
peak = re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]
print([seconds, 1024 * int(peak)])
"""


def write_table(path: Path, megabytes: int, decimals: int, stamped: bool) -> None:
    """Channels of noise, in recordings of 100,000 rows."""
    rng = np.random.default_rng(0)
    noise = rng.normal(0, 1 if decimals else 300, (_BLOCK_ROWS, 9 if decimals else 12))
    block = pd.DataFrame(noise.round(decimals) if decimals else noise.astype(int)).add_prefix("c")
    if stamped:
        block.insert(0, "time", pd.date_range("2024-01-01", periods=_BLOCK_ROWS, freq="20ms"))
    header, *lines = block.to_csv(index=False).splitlines()
    with open(path, "w") as file:
        file.write(f"{header},recording,subject,label\n")
        for recording in range(200):
            if file.tell() < megabytes * 1e6:
                ending = f",{recording},{recording // 4},{('sit', 'walk')[recording % 2]}\n"
                file.write(ending.join(lines) + ending)


def measure(megabytes: int, decimals: int, stamped: bool) -> dict:
    with tempfile.TemporaryDirectory() as folder:
        write_table(path := Path(folder, "table.csv"), megabytes, decimals, stamped)
        found = {"bytes": path.stat().st_size}
        for name, reader in _READERS.items():
            script = f"import re, sys, time\n{reader}\n{_MEASURE}"
            found[name] = json.loads(subprocess.check_output([sys.executable, "-c", script, path]))
        return found


if __name__ == "__main__":
    given, rows = arguments(__doc__, TABLES), []
    for name in given.only:
        found = cached(given.cache / "reading" / f"{name}.json", lambda n=name: measure(*TABLES[n]))
        row = {"Table": name}
        for reader in _READERS:
            seconds, peak = found[reader]
            row |= {f"Seconds, {reader}": f"{seconds:.1f}"}
            row |= {f"Memory over size, {reader}": f"{peak / found['bytes']:.1f}"}
        rows.append(row)
    publish("reading", rows)
