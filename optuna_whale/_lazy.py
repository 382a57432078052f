"""Imports on first use, which keep `--help` instant and name a missing extra."""

from __future__ import annotations

import gc
from collections.abc import Callable, Mapping
from importlib import import_module
from typing import Any


def lazy_exports(package: str, homes: Mapping[str, str], extra: str = "") -> Callable[[str], Any]:
    """A module `__getattr__`; `homes` gives each name's module, relative to `package`."""

    def export(name: str) -> Any:
        if name not in homes:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        return getattr(import_from_extra(f"{package}.{homes[name]}", extra), name)

    return export


def import_from_extra(module: str, extra: str) -> Any:
    # These imports make many lasting objects, which the collector would walk again and again.
    collecting = gc.isenabled()
    gc.disable()
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        if not extra:
            raise
        raise ModuleNotFoundError(
            f"This needs the '{extra}' extra, as {error.name} is not installed: "
            f"run pip install '.[{extra}]' in a clone of optuna-whale.",
            name=error.name,
        ) from error
    finally:
        if collecting:
            gc.enable()
