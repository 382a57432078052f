"""The two samplers. They differ only in their defaults."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from optuna import Study
from optuna.trial import FrozenTrial

from optuna_whale._options import checking_keywords, keywords
from optuna_whale._samplers.pod import PodSampler

_ONLY_TPES = dict.fromkeys(
    (
        "consider_prior",
        "prior_weight",
        "consider_magic_clip",
        "consider_endpoints",
        "n_ei_candidates",
        "gamma",
        "weights",
        "categorical_distance_func",
    ),
    "tunes the inner workings of TPESampler, which this sampler does not have: leave it out.",
)


class GSWhaleSampler(PodSampler):
    """Whale optimisation with a Tent start, a non-linear schedule, rank weights and Lévy flights.

    In the default mode the pod moves on the acquisition function of a Gaussian process, and only
    the most promising position becomes a trial. A suggestion depends only on the settings, the seed
    and the stored trials, so a seeded study with one worker resumes exactly.

    The moves are those of S. Mirjalili and A. Lewis, "The Whale Optimization Algorithm",
    Advances in Engineering Software 95 (2016).

    Example:
        >>> import optuna
        >>> from optuna_whale import GSWhaleSampler
        >>> study = optuna.create_study(sampler=GSWhaleSampler(seed=0))
        >>> study.optimize(lambda trial: (trial.suggest_float("x", -10, 10) - 2) ** 2, n_trials=30)
        >>> round(study.best_params["x"], 1)
        2.0

    Args:
        mode: ``"guided"``; ``"swarm"``, which has no model; or ``"classic"``, the published
            equations, for one objective without constraints.
        population_size: The number of whales.
        n_trials: A hint for the schedule. A study may run past it.
        n_startup_trials: The trials that come before any is learned from; by default one per whale,
            and at most four with source studies.
        seed: Makes the study repeatable. Workers may share one.
        constraints_func: Gives a finished trial's constraint values, which are met at or below 0.
        source_studies: Earlier studies, of any sampler, to take hints from. They are read at once.
        annotate: Whether to write each trial's generation, whale and move as user attributes.
        a_max: The convergence factor ``a`` at the start.
        spiral_probability: The chance of a spiral move.
        spiral_shape: The spiral's constant ``b``.
        coefficients: In classic mode, ``"vector"`` draws A and C per coordinate, and ``"scalar"``
            per whale.
        start: ``"tent"``, ``"uniform"``, or a function ``(rng, whales, dimensions)``.
        tent_peak: Where the Tent map peaks.
        schedule: How ``a`` falls: ``"early"``, ``"linear"``, ``"late"``, or a function of the
            progress. By default it is late in swarm mode, and otherwise early.
        schedule_power: The exponent of the early and late schedules.
        rank_weight: Whether the whales' ranks weigh the leader.
        lowest_weight: In classic mode, the worst whale's weight at the start.
        perturbation: ``"levy"``, None, or a function ``(rng, whales, best)``.
        perturbed_share: The worst share of the pod, which may be perturbed.
        perturbation_probability: The chance that one of those is.
        levy_beta: The exponent of a Lévy flight's tail.
        levy_scale: The size of a Lévy flight.
        candidates: ``"moves"``, or ``"uniform"`` to give the model uniform points only.
        multivariate: TPE's, and not needed: the parameters are always modelled together.
        group: TPE's, and not needed: conditional parameters are always learned.
        constant_liar: TPE's, and not needed: running trials are always given room.
        warn_independent_sampling: TPE's, and not needed: there is nothing to warn of.

    Raises:
        ValueError: If an option is unknown or out of range.
    """

    @checking_keywords(_ONLY_TPES)
    def __init__(
        self,
        *,
        mode: str = "guided",
        population_size: int = 8,
        n_trials: int | None = None,
        n_startup_trials: int | None = None,
        seed: int | None = None,
        constraints_func: Callable[[FrozenTrial], Sequence[float]] | None = None,
        source_studies: Sequence[Study] | None = None,
        annotate: bool = True,
        a_max: float = 2.0,
        spiral_probability: float = 0.5,
        spiral_shape: float = 1.0,
        coefficients: str = "scalar",
        start: str | Callable[..., Any] = "tent",
        tent_peak: float = 0.7,
        schedule: str | Callable[[float], float] | None = None,
        schedule_power: float = 2.0,
        rank_weight: bool = True,
        lowest_weight: float = 0.5,
        perturbation: str | Callable[..., Any] | None = "levy",
        perturbed_share: float = 0.5,
        perturbation_probability: float = 0.3,
        levy_beta: float = 1.5,
        levy_scale: float = 0.5,
        candidates: str = "moves",
        multivariate: bool | None = None,
        group: bool | None = None,
        constant_liar: bool | None = None,
        warn_independent_sampling: bool | None = None,
    ) -> None:
        super().__init__(**keywords(locals()))


class WhaleSampler(PodSampler):
    """Whale optimisation without the four additions of `GSWhaleSampler`.

    Example:
        >>> import optuna
        >>> from optuna_whale import WhaleSampler
        >>> study = optuna.create_study(sampler=WhaleSampler(seed=0))
        >>> study.optimize(lambda trial: abs(trial.suggest_int("n", 0, 20) - 7), n_trials=15)
        >>> study.best_params
        {'n': 7}

    Args:
        mode: ``"guided"``; ``"swarm"``, which has no model; or ``"classic"``, the published
            equations, for one objective without constraints.
        population_size: The number of whales.
        n_trials: A hint for the schedule. A study may run past it.
        n_startup_trials: The trials that come before any is learned from; by default one per whale,
            and at most four with source studies.
        seed: Makes the study repeatable. Workers may share one.
        constraints_func: Gives a finished trial's constraint values, which are met at or below 0.
        source_studies: Earlier studies, of any sampler, to take hints from. They are read at once.
        annotate: Whether to write each trial's generation, whale and move as user attributes.
        a_max: The convergence factor ``a`` at the start.
        spiral_probability: The chance of a spiral move.
        spiral_shape: The spiral's constant ``b``.
        coefficients: In classic mode, ``"vector"`` draws A and C per coordinate, and ``"scalar"``
            per whale.
        start: ``"tent"``, ``"uniform"``, or a function ``(rng, whales, dimensions)``.
        tent_peak: Where the Tent map peaks.
        schedule: How ``a`` falls: ``"early"``, ``"linear"``, ``"late"``, or a function of the
            progress.
        schedule_power: The exponent of the early and late schedules.
        rank_weight: Whether the whales' ranks weigh the leader.
        lowest_weight: In classic mode, the worst whale's weight at the start.
        perturbation: ``"levy"``, None, or a function ``(rng, whales, best)``.
        perturbed_share: The worst share of the pod, which may be perturbed.
        perturbation_probability: The chance that one of those is.
        levy_beta: The exponent of a Lévy flight's tail.
        levy_scale: The size of a Lévy flight.
        candidates: ``"moves"``, or ``"uniform"`` to give the model uniform points only.
        multivariate: TPE's, and not needed: the parameters are always modelled together.
        group: TPE's, and not needed: conditional parameters are always learned.
        constant_liar: TPE's, and not needed: running trials are always given room.
        warn_independent_sampling: TPE's, and not needed: there is nothing to warn of.

    Raises:
        ValueError: If an option is unknown or out of range.
    """

    @checking_keywords(_ONLY_TPES)
    def __init__(
        self,
        *,
        mode: str = "guided",
        population_size: int = 8,
        n_trials: int | None = None,
        n_startup_trials: int | None = None,
        seed: int | None = None,
        constraints_func: Callable[[FrozenTrial], Sequence[float]] | None = None,
        source_studies: Sequence[Study] | None = None,
        annotate: bool = True,
        a_max: float = 2.0,
        spiral_probability: float = 0.5,
        spiral_shape: float = 1.0,
        coefficients: str = "scalar",
        start: str | Callable[..., Any] = "uniform",
        tent_peak: float = 0.7,
        schedule: str | Callable[[float], float] = "linear",
        schedule_power: float = 2.0,
        rank_weight: bool = False,
        lowest_weight: float = 0.5,
        perturbation: str | Callable[..., Any] | None = None,
        perturbed_share: float = 0.5,
        perturbation_probability: float = 0.3,
        levy_beta: float = 1.5,
        levy_scale: float = 0.5,
        candidates: str = "moves",
        multivariate: bool | None = None,
        group: bool | None = None,
        constant_liar: bool | None = None,
        warn_independent_sampling: bool | None = None,
    ) -> None:
        super().__init__(**keywords(locals()))
