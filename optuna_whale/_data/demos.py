"""The data behind the `demo:` names."""

from __future__ import annotations

from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pandas as pd


def vowels_file(part: str) -> Path:
    """Japanese Vowels (Kudo, Toyama and Shimbo 1999), which sktime ships."""
    spec = find_spec("sktime")
    if spec is None or spec.origin is None:
        raise ModuleNotFoundError("demo:vowels needs the 'lstm' extra.", name="sktime")
    return Path(spec.origin).parent / f"datasets/data/JapaneseVowels/JapaneseVowels_{part}.ts"


def sensors() -> tuple[np.ndarray, np.ndarray]:
    """2,000 generated cases in four classes. They are easy to tell apart: use them for timing."""
    labels, t = np.arange(2000) % 4, np.arange(60)
    level = 0.25 * labels[:, None]
    cases = np.random.default_rng(0).normal(0, 0.1, (2000, 60, 8))
    cases[..., 0] += level + 0.05 * t
    cases[..., 1] += 0.8 * level + np.sin(t / 5)
    cases[..., 2] += 1.2 * level
    return cases, labels


def load() -> pd.DataFrame:
    """1,000 generated hours of electric load, which follows the day, the week and the weather."""
    rng, times = np.random.default_rng(0), pd.date_range("2024-04-01", periods=1000, freq="h")

    def drift(size: float, memory: float) -> np.ndarray:
        return np.convolve(rng.normal(0, size, 1000), memory ** np.arange(200))[:1000]

    angle = 2 * np.pi * times.hour.to_numpy() / 24
    temperature = 18 - 5 * np.cos(angle - 0.8) + drift(0.5, 0.98)
    working = (times.day_of_week < 5).astype(int)
    activity = 0.5 - 0.4 * np.cos(angle - 0.5) - 0.2 * np.cos(2 * angle - 1.5)
    demand = 500 + (150 + 120 * working) * activity + 1.2 * (temperature - 17) ** 2 + drift(6, 0.7)
    columns = {
        "time": times,
        "load": demand,
        "temperature": temperature,
        "humidity": np.clip(95 - 1.8 * temperature + drift(2, 0.9), 5, 100),
        "day_type": working,
        "wind": np.abs(3 + drift(0.5, 0.9)),
    }
    return pd.DataFrame(columns).round(dict.fromkeys(columns.keys() - {"time"}, 2))
