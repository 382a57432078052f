"""How metrics are named, and how their values are written."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence

_NAMES = {"macro_f1": "macro F1", "r2": "R²", "scaled_rmse": "scaled RMSE"}
_INITIALS = ("rmse", "mse", "mae", "mape")
#: Scores between 0 and 1, which are shown in percent.
SHARES = ("accuracy", "macro_f1", "precision", "recall", "f1", "coverage", "balanced_accuracy")
_DIGITS = 4
#: What the trials of a search over weights are scored by.
TRAINING_LOSS = "training loss"


def metric_name(metric: str) -> str:
    return metric.upper() if metric in _INITIALS else _NAMES.get(metric, metric.replace("_", " "))


def _form(values: Sequence[float], metric: str) -> str:
    if metric in SHARES:
        return "{:.1%}"
    if metric in ("mape", "r2"):
        return "{:,.1f}%" if metric == "mape" else "{:.3f}"
    sizes = [abs(value) for value in values if math.isfinite(value) and value]
    # One tiny value must not give a column of large ones ten decimals.
    size = max(min(sizes, default=1), max(sizes, default=1) / 100)
    decimals = max(_DIGITS - 1 - math.floor(math.log10(size)), 0)
    return f"{{:,.{decimals}f}}" if 1e-5 < size < 1e12 else f"{{:.{_DIGITS - 1}e}}"


def numbers(values: Iterable[float | None], metric: str = "") -> list[str]:
    """All with the same decimals, which give the smallest score four digits."""
    given = [math.nan if value is None else value for value in values]
    form = _form(given, metric)
    return [form.format(value) if math.isfinite(value) else "–" for value in given]


def with_deviations(means: Sequence[float], deviations: Iterable[float], metric: str) -> list[str]:
    form = _form(means, metric)
    pairs = zip(numbers(means, metric), deviations, strict=True)
    return [f"{mean} ± {form.format(spread)}" if spread > 0 else mean for mean, spread in pairs]
