"""The files that a run stores. They are replaced whole or not at all, and hold no code."""

from __future__ import annotations

import hashlib
import json
import os
import tempfile
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

FORMAT_VERSION = 2

Writer = Callable[[Path], object]


def require_known_format(stored: Mapping[str, Any], where: object) -> None:
    if stored.get("format_version") not in range(1, FORMAT_VERSION + 1):
        raise ValueError(
            f"{where} has format version {stored.get('format_version')}, and this release of "
            f"optuna-whale reads versions 1 to {FORMAT_VERSION}."
        )


def replace_files(
    folder: Path, writers: Mapping[str, Writer], before_replacing: Writer = lambda staging: None
) -> None:
    """Every file is written in full, in a staging folder, before any takes its place."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder, prefix=".writing-") as staging:
            for name, write in writers.items():
                write(Path(staging, name))
                with open(Path(staging, name), "rb+") as file:
                    os.fsync(file.fileno())
            before_replacing(Path(staging))
            for name in writers:
                os.replace(Path(staging, name), folder / name)
    except OSError as error:
        raise OSError(f"Cannot write to {folder}: {error.strerror or error}.") from error


def json_writer(content: Mapping[str, Any]) -> Writer:
    text = json.dumps({"format_version": FORMAT_VERSION, **content}, indent=2, ensure_ascii=False)
    return lambda path: path.write_text(text + "\n", encoding="utf-8")


def read_json(path: Path) -> dict[str, Any]:
    try:
        content = json.loads(path.read_text(encoding="utf-8"))
    except FileNotFoundError:
        raise FileNotFoundError(
            f"{path} does not exist: is this a finished run's folder?"
        ) from None
    except ValueError as error:
        raise ValueError(f"{path} is damaged: {error}") from error
    require_known_format(content if isinstance(content, dict) else {}, path)
    return content


def digest(path: Path) -> str:
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def model_writers(name: str, write: Writer, description: Mapping[str, Any]) -> dict[str, Writer]:
    """A weights file and the model.json that belongs to it."""

    def describe(path: Path) -> None:
        json_writer({**description, "weights": name, "sha256": digest(path.with_name(name))})(path)

    return {name: write, "model.json": describe}


def read_model(folder: Path, workflow: str, name: str) -> dict[str, Any]:
    """model.json, once the weights file `name` is known to be the one that it describes."""
    description = read_json(folder / "model.json")
    if description["workflow"] != workflow:
        raise ValueError(f"{folder} holds a model of the {description['workflow']} workflow.")
    if digest(folder / name) != description["sha256"]:
        raise ValueError(
            f"{folder / name} is not the file that model.json describes; "
            "delete it, and run the search's command again to rewrite both."
        )
    return description
