"""The rows that networks learn from: runs of consecutive steps, each of one series and one lead."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from optuna_whale._data.series import Series
from optuna_whale.elman._choices import choose, relative_sizes
from optuna_whale.elman._features import Features
from optuna_whale.elman._forest import Forest
from optuna_whale.elman._pipeline import Choices, Design, FeaturePipeline, make_features, units_of
from optuna_whale.elman._scores import percentage_weights
from optuna_whale.elman._settings import ElmanSettings
from optuna_whale.elman._spec import FeatureSpec
from optuna_whale.elman._timeline import Stack
from optuna_whale.elman._tuning import Task

# Steps that a network runs before the first one that counts, to warm its context.
CONTEXT_STEPS = 64
# More steps than this teach a model of this size nothing more.
_MOST_STEPS = 500_000
_TRAINED_LEADS, _TRAINED_ROWS = 12, 200_000
_JUDGED_LEADS, _JUDGED_ROWS = 6, 20_000
_BLOCK = 256
# The mean and deviation of the forest's best share over many series.
_FOREST_PRIOR = 0.6, 0.25
# With fewer stretches of validation rows than this, a share cannot be estimated.
_FEWEST_STRETCHES = 8


@dataclass(frozen=True)
class Tape:
    """Runs end to end.

    Attributes:
        truth: The target in its own units; NaN in a row that only warms the context.
        fresh: Marks the first row of each run.
        sizes: Of each row's series, beside the others.
        stretches: Numbers the rows by spans of time whose errors are about independent.
        overlap: How many rows tell as much as one of its own step would.
    """

    design: Design
    truth: np.ndarray
    fresh: np.ndarray
    sizes: np.ndarray
    stretches: np.ndarray
    overlap: float

    @property
    def counted(self) -> np.ndarray:
        return ~np.isnan(self.truth)

    @cached_property
    def _costs(self) -> np.ndarray:
        """Of a squared error in each row's output, in the target's units."""
        slopes = np.diff(self.design.forecast(np.array([0, 0.1]))).ravel() / self.sizes
        return slopes**2 * self.counted

    def best_share(self, start: np.ndarray | float, end: np.ndarray) -> tuple[float, float]:
        """The least error's place on the way from one output to another, and its variance."""
        way, missed = end - start, np.nan_to_num(self.design.wanted - start)
        pulls, weights = (np.bincount(self.stretches, self._costs * way * v) for v in (missed, way))
        if not (count := np.count_nonzero(weights)):
            return 0.0, np.inf
        share = pulls.sum() / weights.sum()
        if count < _FEWEST_STRETCHES:
            return float(share), np.inf
        spread = ((pulls - share * weights) ** 2).sum() / weights.sum() ** 2
        return float(share), float(spread * count / (count - 2))


def _tape(
    pipeline: FeaturePipeline, features: Features, marked: np.ndarray, *, judged: bool
) -> Tape:
    stack = features.stack
    leads = pipeline.spec.some_leads(_JUDGED_LEADS if judged else _TRAINED_LEADS)
    kept = (_JUDGED_ROWS if judged else _TRAINED_ROWS) / (len(leads) * (marked & stack.known).sum())
    blocks = stack.timeline.steps // _BLOCK
    designs, truths, runs = [], [], []
    for lead in leads:
        drawn = np.random.default_rng(lead).random(blocks[-1] + 1) < kept
        own = marked & features.ready(lead) & drawn[blocks]
        steps, fresh = features.runs(own, lead, CONTEXT_STEPS * judged)
        designs.append(pipeline.transform(features, steps, lead))
        truths.append(np.where(own, stack.target, np.nan)[steps])
        runs.append((steps, fresh))
    steps, fresh = map(np.concatenate, zip(*runs, strict=True))
    # The latest steps of all leads come last, where the swarm looks.
    order = slice(None) if judged else blocks[steps].argsort(kind="stable")
    return Tape(
        Design.joined(designs, order),
        np.concatenate(truths)[order],
        fresh[order],
        relative_sizes(features)[steps[order]],
        steps[order] // max(pipeline.spec.last_lead, pipeline.spec.recent),
        float(np.sqrt(len(steps) / len(np.unique(steps)))),
    )


def _within_budget(series: Sequence[Series], ends: np.ndarray) -> tuple[Stack, np.ndarray]:
    """The latest steps of a very long series, or some of very many; and those to train on."""
    firsts = np.maximum(ends - _MOST_STEPS, 0)
    lasts = np.minimum([len(each) for each in series], ends + _MOST_STEPS // 4)
    order = np.random.default_rng(0).permutation(len(series))
    kept = np.sort(order[: (lasts - firsts)[order].cumsum().searchsorted(_MOST_STEPS) + 1])
    stack = Stack([series[i].on_steps(firsts[i], lasts[i]) for i in kept])
    return stack, ~stack.from_step((ends - firsts)[kept])


@dataclass(frozen=True)
class Sample:
    """Features of the steps that a model is made from. `train` marks those that it learns."""

    features: Features
    train: np.ndarray
    choices: Choices
    units: dict[str, float]

    @classmethod
    def of(
        cls,
        spec: FeatureSpec,
        series: Sequence[Series],
        ends: np.ndarray,
        choices: Choices | ElmanSettings,
    ) -> Sample:
        """Each series is learned up to its end in `ends`. Given settings, it makes the choices."""
        stack, train = _within_budget(series, ends)
        if not isinstance(choices, Choices):
            choices = choose(spec, stack, train, choices)
        units = units_of(spec, series, ends, choices.power)
        return cls(make_features(spec, stack, choices, units), train, choices, units)


@dataclass(frozen=True)
class TrainingSet:
    """`rival` is the forest's output on the validation rows, which a network has to improve on."""

    pipeline: FeaturePipeline
    train: Tape
    validation: Tape | None
    settings: ElmanSettings
    rival: np.ndarray | None = None

    @classmethod
    def of(cls, sample: Sample, lags: int, settings: ElmanSettings) -> TrainingSet:
        features, train, choices = sample.features, sample.train, replace(sample.choices, lags=lags)
        pipeline = FeaturePipeline.fit(
            features, train, choices, sample.units, settings.outlier_limit
        )
        held = None if train.all() else _tape(pipeline, features, ~train, judged=True)
        return cls(pipeline, _tape(pipeline, features, train, judged=False), held, settings)

    def forest(self) -> Forest:
        return Forest.fit(self.task(self.pipeline.choices.lags), self.settings.seed)

    def believed(self, estimate: float, variance: float, usual: float, deviation: float) -> float:
        """A share from 0 to 1, which follows its estimate as far as that is certain."""
        if variance == np.inf:
            # Where the linear path could not be trusted, what is learned on top of it cannot be.
            return usual * (1 - max(map(sum, self.pipeline.choices.fallback or [[0.0]])))
        return float(np.clip(usual + (estimate - usual) / (1 + variance / deviation**2), 0, 1))

    def with_rival(self) -> TrainingSet:
        """Also settles the forest's share."""
        assert self.validation is not None
        choices = self.pipeline.choices
        output = self.forest().predict(self.validation.design.inputs(choices.lags))
        share = self.believed(*self.validation.best_share(0, output), *_FOREST_PRIOR)
        pipeline = replace(self.pipeline, choices=replace(choices, forest_share=share))
        return replace(self, pipeline=pipeline, rival=share * output)

    def task(self, lags: int) -> Task:
        tape, limit = self.train, self.settings.outlier_limit
        y, weight = np.nan_to_num(tape.design.wanted).clip(-limit, limit), tape.counted * 1.0
        if self.settings.metric == "mape":
            percents = percentage_weights(tape.truth / tape.sizes)
            weight = percents * (weight.sum() / percents.sum()) if percents.any() else weight
        median = None if self.settings.metric == "mse" else np.array([0.5])
        return Task(tape.design.inputs(lags), y, weight, median, tape.overlap)
