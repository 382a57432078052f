"""Searches whose cost is counted in reported steps, and the curves that they run on."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from operator import itemgetter
from pathlib import Path

import numpy as np
import optuna
from optuna import Trial
from optuna.trial import TrialState

from benchmarks.samplers import recorded
from benchmarks.samplers.problems import lcbench_curve, lcbench_tasks


@dataclass(frozen=True)
class CurveProblem:
    suite: str
    name: str
    curve: Callable[[Trial], np.ndarray]
    final: Callable[[np.ndarray], float]
    held_out: bool


def _uninformative(curve: Callable[[Trial], np.ndarray], trial: Trial) -> np.ndarray:
    """Only the last report has to do with the trial's value."""
    losses = curve(trial)
    rng = np.random.default_rng([trial.number, int(abs(losses[0]) * 1e6)])
    return np.append(rng.normal(-60, 10) + rng.normal(0, 3, len(losses) - 1), losses[-1])


def _misleading(curve: Callable[[Trial], np.ndarray], trial: Trial) -> np.ndarray:
    """The better a trial ends, the worse it starts. The curves cross after a third of the steps."""
    losses = curve(trial)
    progress = np.linspace(0, 1, len(losses))
    return losses[-1] + (1 - progress) * (20 - 1.5 * losses[-1])


def load_curve_problems(data_dir: Path, tables: Path) -> list[CurveProblem]:
    folder = data_dir / "lcbench"
    lcbench = {
        task: partial(lcbench_curve, folder, code, epochs=np.arange(1, 53))
        for task, code in list(lcbench_tasks(folder).items())[::4]
    }
    suites = {"lcbench": (lcbench, itemgetter(-1))}
    for family, own in recorded.FAMILIES.items():
        curves = {task: partial(recorded.curve, tables, family, task) for task in own.tasks}
        suites[family] = curves, own.final
    for suite, change in (("uninformative", _uninformative), ("misleading", _misleading)):
        changed = {task: partial(change, lcbench[task]) for task in list(lcbench)[:3]}
        suites[suite] = changed, itemgetter(-1)
    return [
        CurveProblem(suite, name, curve, final, i % 3 == 2)
        for suite, (curves, final) in suites.items()
        for i, (name, curve) in enumerate(curves.items())
    ]


def search(problem: CurveProblem, study: optuna.Study, trainings: int) -> np.ndarray:
    """The best completed value after each full training's worth of steps."""
    best, spent = np.full(trainings, np.inf), 0
    pruning = not isinstance(study.pruner, optuna.pruners.NopPruner)
    while True:
        trial = study.ask()
        losses = problem.curve(trial)
        taken = len(losses)
        for step, loss in enumerate(losses.tolist() if pruning else (), 1):
            trial.report(loss, step)
            # No step is saved by pruning after the last.
            if step < len(losses) and trial.should_prune():
                taken = step
                break
        spent += taken
        if spent > trainings * len(losses):
            return best
        if taken < len(losses):
            study.tell(trial, state=TrialState.PRUNED)
        else:
            study.tell(trial, value := float(problem.final(losses)))
            later = best[(spent - 1) // len(losses) :]
            np.minimum(later, value, out=later)
