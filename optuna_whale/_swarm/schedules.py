"""How the convergence factor `a` falls as a search goes on."""

from __future__ import annotations

from optuna_whale._swarm.settings import Strategy

USUAL_BUDGET = 100


def convergence_factor(progress: float, strategy: Strategy) -> float:
    if callable(strategy.schedule):
        share = strategy.schedule(progress)
    elif strategy.schedule == "early":
        share = (1 - progress) ** strategy.schedule_power
    elif strategy.schedule == "late":
        share = 1 - progress**strategy.schedule_power
    else:
        share = 1 - progress
    return strategy.a_max * share


def open_ended_progress(step: int, budget: int | None) -> float:
    """Progress in [0, 1) that starts over after `budget` steps, and each time they double."""
    begin, end = 0, budget or USUAL_BUDGET
    while step >= end:
        begin, end = end, 2 * end
    return (step - begin) / (end - begin)
