"""Every option of the swarm, with its default."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from optuna_whale._checks import require_choice, require_int, require_number
from optuna_whale._options import require_known

MODES = ("classic", "swarm", "guided")


@dataclass(frozen=True, kw_only=True)
class Strategy:
    """How a pod moves. The defaults are GSWOA's; `docs/algorithms.md` explains each field."""

    mode: str
    population_size: int
    a_max: float = 2.0
    spiral_probability: float = 0.5
    spiral_shape: float = 1.0
    coefficients: str = "scalar"
    start: str | Callable[..., Any] = "tent"
    tent_peak: float = 0.7
    schedule: str | Callable[[float], float] = "early"
    schedule_power: float = 2.0
    rank_weight: bool = True
    lowest_weight: float = 0.5
    perturbation: str | Callable[..., Any] | None = "levy"
    perturbed_share: float = 0.5
    perturbation_probability: float = 0.3
    levy_beta: float = 1.5
    levy_scale: float = 0.5
    candidates: str = "moves"

    def __post_init__(self) -> None:
        require_choice("mode", self.mode, MODES)
        require_int("population_size", self.population_size, 2)
        require_choice("coefficients", self.coefficients, ("scalar", "vector"))
        require_choice("candidates", self.candidates, ("moves", "uniform"))
        require_choice("rank_weight", self.rank_weight, (True, False))
        for name, choices in (
            ("start", ("tent", "uniform")),
            ("schedule", ("linear", "early", "late")),
            ("perturbation", ("levy", None)),
        ):
            if not callable(getattr(self, name)):
                require_choice(name, getattr(self, name), choices)
        for name in (
            "spiral_probability",
            "lowest_weight",
            "perturbed_share",
            "perturbation_probability",
        ):
            require_number(name, getattr(self, name), 0, 1)
        for name in ("a_max", "schedule_power", "levy_scale"):
            require_number(name, getattr(self, name), 0, ends=False)
        require_number("spiral_shape", self.spiral_shape, 0, 10)
        require_number("tent_peak", self.tent_peak, 0, 1, ends=False)
        require_number("levy_beta", self.levy_beta, 0.3, 1.99)


# WOA is GSWOA with its four additions taken away.
_PRESETS: dict[str, dict[str, Any]] = {
    "gswoa": {},
    "woa": {"start": "uniform", "schedule": "linear", "rank_weight": False, "perturbation": None},
}


def make_strategy(algorithm: str, **options: Any) -> Strategy:
    require_choice("algorithm", algorithm, _PRESETS)
    require_known(options, Strategy)
    return Strategy(**_PRESETS[algorithm] | options)
