"""What a comparison found: its scores, its curves and its verdicts."""

from __future__ import annotations

import math
import warnings
from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import optuna
import pandas as pd
from optuna.trial import TrialState
from scipy import stats

from optuna_whale._checks import require
from optuna_whale._samplers.directions import signs
from optuna_whale._search.metrics import TRAINING_LOSS, metric_name, numbers, with_deviations
from optuna_whale._search.results import baseline_name
from optuna_whale._search.settings import CompareSettings
from optuna_whale._search.worker import uses_budget

_SIGNIFICANCE = 0.05
# TPE draws its first ten trials at random, and needs as many again to show what it has learned.
_FEWEST_TRIALS, _FEWEST_SEEDS = 20, 3


def trials_to_match(curves: np.ndarray, reference: np.ndarray) -> float:
    """The first trial at which the median of `curves` reaches the median end of `reference`.

    Both hold lowest losses so far, by (seed, trial). Infinity means never.
    """
    (reached,) = (np.median(curves, axis=0) <= np.median(reference[:, -1])).nonzero()
    return float(reached[0] + 1) if len(reached) else math.inf


def best_so_far(study: optuna.Study, trials: int) -> np.ndarray:
    """After each of the first trials that count; infinitely bad until one has completed."""
    sign = signs(study)[0]
    counted = [trial for trial in study.get_trials(deepcopy=False) if uses_budget(trial)][:trials]
    losses = [sign * t.values[0] if t.state == TrialState.COMPLETE else math.inf for t in counted]
    # A study that was stopped early keeps its best value.
    return sign * np.minimum.accumulate(losses + [math.inf] * (trials - len(losses)))


def finite_or_none(array: Any) -> list[Any]:
    """JSON has no NaN or infinity."""
    return np.where(np.isfinite(array), array, np.array(None)).tolist()


def _arrays(by_name: Mapping[str, Any]) -> dict[str, np.ndarray]:
    return {name: np.array(rows) for name, rows in by_name.items()}


@dataclass(frozen=True)
class Comparison:
    """The outcome of `compare`. Where pruners are compared, a sampler's name is like "tpe+median".

    Attributes:
        runs: One row per sampler and seed: ``validation``, ``test`` and ``seconds`` in trials.
        curves: For each sampler, the best value so far by (seed, trial).
        sign: 1 where lower is better, and -1 where higher is.
        baselines: For each baseline, its test score by seed.
        steps: For each sampler, the intermediate values reported so far by (seed, trial). A trial
            that reported none counts as one step.
        about: Where they are known, the names of the ``data``, and of the ``validation`` and
            ``test`` metrics.
    """

    runs: pd.DataFrame
    curves: dict[str, np.ndarray]
    sign: int
    baselines: dict[str, list[float]]
    steps: dict[str, np.ndarray] = field(default_factory=dict)
    about: dict[str, str] = field(default_factory=dict)

    @classmethod
    def of(
        cls,
        settings: CompareSettings,
        run: Callable[[str, int], tuple[optuna.Study, int, float]],
        baselines: dict[str, list[float]],
    ) -> Comparison:
        """`run` takes a sampler and a repeat, and gives the study, its budget and a test score."""
        rows, curves, steps = [], defaultdict(list), defaultdict(list)
        for repeat in range(settings.repeats):
            for name in settings.contenders:
                study, budget, test = run(name, repeat)
                curves[name].append(best_so_far(study, budget))
                counted = [t for t in study.get_trials(deepcopy=False) if uses_budget(t)][:budget]
                seconds = sum(t.duration.total_seconds() for t in counted if t.duration)
                reports = [max(len(trial.intermediate_values), 1) for trial in counted]
                steps[name].append(np.cumsum(reports + [0] * (budget - len(reports))))
                rows.append((name, repeat, curves[name][-1][-1], test, seconds))
        runs = pd.DataFrame(rows, columns=["sampler", "repeat", "validation", "test", "seconds"])
        return cls(runs, _arrays(curves), signs(study)[0], baselines, _arrays(steps))

    @property
    def has_pruners(self) -> bool:
        return any("+" in name for name in self.curves)

    def by_steps(self) -> tuple[np.ndarray, dict[str, np.ndarray]]:
        """Some numbers of steps, and each sampler's best value after those, by (seed, number)."""
        require(
            bool(self.steps), "by", "steps", '"trial" for a comparison that has no steps stored'
        )
        spent = np.unique(np.concatenate([each.ravel() for each in self.steps.values()]))
        found = {}
        for name, curves in self.curves.items():
            padded = np.column_stack([np.full(len(curves), self.sign * math.inf), curves])
            ended = [steps.searchsorted(spent, "right") for steps in self.steps[name]]
            found[name] = np.take_along_axis(padded, np.array(ended), axis=1)
        return spent, found

    def _steps_to_match(self, name: str) -> float:
        spent, curves = self.by_steps()
        place = trials_to_match(self.sign * curves[name], self.sign * curves[self.reference])
        return place if place == math.inf else float(spent[int(place) - 1])

    @property
    def reference(self) -> str:
        """TPE, unpruned if it took part so, or else the last sampler."""
        names = list(self.curves)
        tpes = [name for name in names if name.partition("+")[0] == "tpe"]
        return "tpe+none" if "tpe+none" in names else (tpes or names)[-1]

    @property
    def _scores(self) -> list[str]:
        return ["validation", "test"] if self.runs["test"].notna().any() else ["validation"]

    def _gains(self, name: str, score: str, against: str | None = None) -> tuple[float, float]:
        """The mean gain over the reference, and its p-value in a paired t-test over seeds."""
        by_seed = self.runs.pivot(index="repeat", columns="sampler", values=score)
        gains = self.sign * (by_seed[against or self.reference] - by_seed[name])
        with warnings.catch_warnings():
            # One seed, or no difference at all, gives NaN, which is reported as noise.
            warnings.simplefilter("ignore")
            return float(gains.mean()), float(stats.ttest_1samp(gains, 0).pvalue)

    @property
    def table(self) -> pd.DataFrame:
        rows, reference = {}, self.sign * self.curves[self.reference]
        for name, runs in self.runs.groupby("sampler", sort=False):
            row: dict[str, float] = {}
            for score in self._scores:
                row |= {score: runs[score].mean(), f"{score} std": runs[score].std()}
                row[f"{score} p"] = self._gains(name, score)[1]
            row["seconds"] = runs["seconds"].mean()
            matched = trials_to_match(self.sign * self.curves[name], reference)
            rows[name] = row | {f"trials to match {self.reference}": matched}
            if self.has_pruners:
                rows[name]["steps"] = self.steps[name][:, -1].mean()
                rows[name][f"steps to match {self.reference}"] = self._steps_to_match(name)
        for name, scores in self.baselines.items():
            rows[f"{name} baseline"] = {
                "test": float(np.mean(scores)),
                "test std": pd.Series(scores).std(),
            }
        return pd.DataFrame.from_dict(rows, orient="index")

    @property
    def verdicts(self) -> list[str]:
        verdicts = []
        for name in self.curves:
            for score in self._scores if name != self.reference else ():
                gain, p = self._gains(name, score)
                if p < _SIGNIFICANCE:
                    relation = f"is {'better' if gain > 0 else 'worse'} than"
                else:
                    relation = "is within noise of"
                shown = "" if math.isnan(p) else f" (p = {p:.2g})"
                verdicts.append(f"On {score}, {name} {relation} {self.reference}{shown}.")
        return verdicts

    def score_name(self, score: str) -> str:
        metric = self.about.get(score, "value")
        return metric if metric == TRAINING_LOSS else f"{score} {metric_name(metric)}"

    def in_test_units(self) -> Comparison:
        """Trials that were scored by the MSE are shown by the RMSE, as the test is."""
        if self.about.get("validation") != "mse":
            return self
        return replace(
            self,
            runs=self.runs.assign(validation=np.sqrt(self.runs["validation"])),
            curves={name: np.sqrt(curves) for name, curves in self.curves.items()},
            about=self.about | {"validation": "rmse"},
        )

    @property
    def summary(self) -> list[str]:
        """Who leads, on what terms, and whether the budget could show a difference."""
        score, (seeds, trials) = self._scores[-1], next(iter(self.curves.values())).shape
        means = self.sign * self.runs.groupby("sampler", sort=False)[score].mean()
        leader, *others = means.sort_values(kind="stable").index
        shown = numbers(self.sign * means[[leader, *others[:1]]], self.about.get(score, ""))
        text = f"{leader} leads, with a mean {self.score_name(score)} of {shown[0]}"
        if others:
            clear = self._gains(leader, score, others[0])[1] < _SIGNIFICANCE
            gap = "beyond" if clear else "within"
            text += f", and {others[0]} is next at {shown[1]}: the gap is {gap} noise"
        if others and means.min() == means.max():
            text = f"No sampler leads: each has a mean {self.score_name(score)} of {shown[0]}"
        data = f" on {self.about['data']}" if "data" in self.about else ""
        found = [
            f"{text}. {'Lower' if self.sign > 0 else 'Higher'} is better.",
            f"Each sampler ran {seeds} seed{'s' * (seeds > 1)} of {trials} trials{data}.",
        ]
        if trials < _FEWEST_TRIALS:
            found.append(
                f"{trials} trials are too few for samplers to differ, since up to ten are drawn "
                f"before any result is learned from. Compare them on {_FEWEST_TRIALS} or more."
            )
        if seeds < _FEWEST_SEEDS:
            found.append(
                f"It takes at least {_FEWEST_SEEDS} seeds to tell a difference from noise."
            )
        return found

    @property
    def shown_table(self) -> pd.DataFrame:
        """`table` as text, with its metrics named."""
        table = self.table
        columns = {}
        for score in self._scores:
            means, deviations = table[score].tolist(), table[f"{score} std"]
            metric = self.about.get(score, "")
            columns[self.score_name(score)] = with_deviations(means, deviations, metric)
            columns[f"{score} p"] = [
                "–" if math.isnan(p) else f"{p:.2g}" for p in table[f"{score} p"]
            ]
        for name in table.columns[3 * len(self._scores) :]:
            form = "{:,.1f}" if name == "seconds" else "{:,.0f}"
            words = {"nan": "–", "inf": "never"}
            columns[name] = [words.get(text, text) for text in map(form.format, table[name])]
        names = [*self.curves, *(f"baseline: {baseline_name(name)}" for name in self.baselines)]
        return pd.DataFrame(columns, names)

    def __str__(self) -> str:
        shown = self.in_test_units()
        return "\n".join([*shown.summary, shown.shown_table.to_string(), *shown.verdicts])

    def to_json(self) -> dict[str, Any]:
        """A missing score and a curve's empty start are null."""
        return {
            "runs": {
                k: v.tolist() if k == "sampler" else finite_or_none(v) for k, v in self.runs.items()
            },
            "curves": {name: finite_or_none(curves) for name, curves in self.curves.items()},
            "sign": self.sign,
            "baselines": self.baselines,
            "steps": {name: steps.tolist() for name, steps in self.steps.items()},
            "about": self.about,
            "verdicts": self.verdicts,
        }

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> Comparison:
        worst = stored["sign"] * math.inf
        curves = {
            k: np.nan_to_num(np.array(v, float), nan=worst) for k, v in stored["curves"].items()
        }
        runs = pd.DataFrame(stored["runs"]).astype({"validation": float, "test": float})
        return cls(
            runs,
            curves,
            stored["sign"],
            stored["baselines"],
            _arrays(stored.get("steps", {})),
            stored.get("about", {}),
        )
