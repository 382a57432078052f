"""What a study or a folder of format 1 leaves unsaid, worked out from what it holds."""

from __future__ import annotations

from contextlib import suppress
from pathlib import Path
from typing import Any

from optuna_whale._search.files import digest, read_json
from optuna_whale._search.identity import METRIC_SCORES, OBJECTIVE_CODE, without_addresses

# How each file that is neither JSON nor weights begins.
_OPENINGS = {
    "test.csv": b"time,actual,forecast",
    "published.csv": b"model,seed,scaled_rmse",
    "report.html": b'<!doctype html><html lang="en"><meta charset="utf-8"><title>',
}


def completed_identity(stored: dict[str, Any], identity: dict[str, Any]) -> dict[str, Any]:
    """Format 1 knew a function by its name alone, so the first one of that name is trusted."""
    added = {key: identity[key] for key in (METRIC_SCORES, OBJECTIVE_CODE) if key in identity}
    named = {"metric": without_addresses(stored["metric"])} if "metric" in stored else {}
    return added | stored | named


def _json(path: Path) -> dict[str, Any]:
    with suppress(OSError, ValueError):
        return read_json(path)
    return {}


def _opens_as_ours(path: Path) -> bool:
    with suppress(OSError), open(path, "rb") as file:
        return file.read(100).startswith(_OPENINGS[path.name])
    return False


def manifest(folder: Path, studies: dict[str, dict[str, Any]]) -> dict[str, Any] | None:
    """The manifest of a folder without one. `studies` holds the identities in its study.db."""
    result, comparison = _json(folder / "result.json"), _json(folder / "comparison.json")
    model = _json(folder / "model.json")
    files = [name for name in ["report.html"] if _opens_as_ours(folder / name)]
    run: dict[str, Any]
    if "study_name" in result:
        run = {"kind": "search", "workflow": result["workflow"], "study": result["study_name"]}
        files.append("result.json")
    elif "curves" in comparison:
        run = {"kind": "comparison"}
        files.append("comparison.json")
    elif _opens_as_ours(folder / "published.csv"):
        run = {"kind": "published comparison"}
        files.append("published.csv")
    elif studies and all(name.rpartition("-")[2].isdigit() for name in studies):
        # The studies of a comparison end in their seeds, but so may a single search's.
        run = {"kind": "comparison"} if len(studies) > 1 else {}
    elif studies:
        run = {"kind": "search"} | ({"study": next(iter(studies))} if len(studies) == 1 else {})
    elif files:
        run = {}
    else:
        return None
    if "sha256" in model:
        files += ["model.json", model["weights"]]
        files += ["test.csv"] * (
            model["workflow"] == "elman" and _opens_as_ours(folder / "test.csv")
        )
    return {"run": run, "files": {n: [digest(folder / n)] for n in files if (folder / n).is_file()}}
