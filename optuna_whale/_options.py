"""Fields of settings classes. The command's flags come from them, and constructors fill them."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import field, fields
from functools import wraps
from typing import Any, ParamSpec, TypeVar

from optuna_whale._checks import require_choice, require_int

P = ParamSpec("P")
T = TypeVar("T")


def option(
    default: T,
    help: str,
    *,
    flag: str | None = None,
    parse: Callable[[str], Any] | None = None,
    choices: Sequence[Any] = (),
    least: int | None = None,
) -> T:
    """`parse` reads the flag's text; `least` marks an integer and gives its lowest value."""
    if parse is None:
        parse = int if least is not None else float if isinstance(default, float) else str
    metadata = {"help": help, "flag": flag, "parse": parse, "choices": choices, "least": least}
    return field(default=default, metadata=metadata)


def names(text: str) -> tuple[str, ...]:
    return tuple(name.strip() for name in text.split(",") if name.strip())


def numbers(text: str) -> tuple[float, ...]:
    return tuple(map(float, names(text)))


def check_options(settings: Any) -> None:
    for spec in fields(settings):
        value = getattr(settings, spec.name)
        if value is None and spec.default is None:
            continue
        if spec.metadata["choices"]:
            require_choice(spec.name, value, spec.metadata["choices"])
        elif spec.metadata["least"] is not None:
            require_int(spec.name, value, spec.metadata["least"])
        elif spec.metadata["parse"] is names and isinstance(value, str):
            object.__setattr__(settings, spec.name, names(value))


def keywords(local_names: Mapping[str, Any]) -> dict[str, Any]:
    """A constructor's arguments, from its `locals()`."""
    return {name: value for name, value in local_names.items() if name not in ("self", "__class__")}


def checking_keywords(
    advice: Mapping[str, str] | None = None,
) -> Callable[[Callable[P, T]], Callable[P, T]]:
    """Makes an unknown keyword a ValueError, like any other bad option. Some get `advice`."""

    def decorate(function: Callable[P, T]) -> Callable[P, T]:
        known = list(inspect.signature(function).parameters)[1:]

        @wraps(function)
        def checked(*args: P.args, **kwargs: P.kwargs) -> T:
            for name in kwargs:
                if advice and name in advice:
                    raise ValueError(f"{name} {advice[name]}")
                require_choice("An option", name, known)
            return function(*args, **kwargs)

        return checked

    return decorate


def require_known(options: Mapping[str, Any], *kinds: Any) -> None:
    for name in options:
        require_choice("An option", name, [spec.name for kind in kinds for spec in fields(kind)])


def settings_from(kind: Callable[..., T], values: Mapping[str, Any]) -> T:
    """Build a settings class from those of `values` that are its fields."""
    own = {spec.name for spec in fields(kind)}  # type: ignore[arg-type]
    return kind(**{name: value for name, value in values.items() if name in own})


def fill_unset(settings: Any, defaults: Mapping[str, Any]) -> None:
    """Give the fields that were left at None their recipe's values."""
    for name, value in defaults.items():
        if getattr(settings, name) is None:
            object.__setattr__(settings, name, value)
