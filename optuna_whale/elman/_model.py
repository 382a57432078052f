"""A trained forecaster, and its files: arrays and JSON."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, fields, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from optuna_whale._data.calendar import Calendar
from optuna_whale._data.scaling import Scaler
from optuna_whale._data.series import Series
from optuna_whale._data.settings import SeriesSettings
from optuna_whale._data.zones import wall_clock
from optuna_whale._search.files import Writer, model_writers, read_model
from optuna_whale.elman import _format_1
from optuna_whale.elman._features import Features
from optuna_whale.elman._forest import Forest
from optuna_whale.elman._intervals import Intervals
from optuna_whale.elman._linear import LinearPath
from optuna_whale.elman._network import Network
from optuna_whale.elman._pipeline import Choices, FeaturePipeline
from optuna_whale.elman._point import PointForecast
from optuna_whale.elman._settings import USUAL_QUANTILES, ElmanSettings
from optuna_whale.elman._spec import FeatureSpec
from optuna_whale.elman._training import Member, Tuned
from optuna_whale.elman._training_set import CONTEXT_STEPS, Sample, TrainingSet

_FILE = "model.npz"
# Outcomes further back than this no longer move the quantiles.
_TRACKED_STEPS = 500
_INTERVAL_LEADS, _INTERVAL_ROWS = 6, 100_000


@dataclass(frozen=True)
class Blueprint:
    """The tuned settings: all that it takes to train a forecaster, without a search."""

    spec: FeatureSpec
    choices: Choices
    tuned: Sequence[Tuned]
    settings: ElmanSettings
    reading: SeriesSettings
    quantiles: Sequence[float]

    def train(
        self, series: Sequence[Series], run: Callable[[list[Any]], list[Member]]
    ) -> Forecaster:
        """On every step of `series`. `run` calls each of a list of functions."""
        with threadpool_limits(1):
            sample = Sample.of(self.spec, series, np.array(list(map(len, series))), self.choices)
            data = TrainingSet.of(sample, self.choices.lags, self.settings)
            members = run([partial(Member.train, each, data) for each in self.tuned])
            forest = data.forest() if self.choices.forest_share else None
            calendar = series[0].calendar
            ends = [each.times[~np.isnan(each.target)].max(initial=-np.inf) for each in series]
            until = float(max(ends)) if calendar.dated else None
            asked = bool(self.quantiles)
            model = Forecaster(
                data.pipeline,
                members,
                forest,
                None,
                asked,
                self.reading,
                self.settings,
                calendar,
                until,
            )
            del data
            # A forest fits its own training rows far better than it will new ones.
            intervals = self._intervals(replace(model, forest=None), sample.features)
            return replace(model, intervals=intervals)

    def _intervals(self, model: Forecaster, features: Features) -> Intervals:
        stack, leads = features.stack, self.spec.some_leads(_INTERVAL_LEADS)
        (known,) = (stack.known & features.ready(leads[-1])).nonzero()
        used = stack.timeline.steps >= known[-_INTERVAL_ROWS // len(leads) :][0]
        counts = np.bincount(stack.owner[used], minlength=len(stack.series))
        held = stack.from_step(
            [
                len(each) - self.settings.validation_size * n
                for each, n in zip(stack.series, counts, strict=True)
            ]
        )
        points = [model.point(features, used & features.ready(lead), lead, 0) for lead in leads]
        return Intervals.fit(points, held, self.quantiles or USUAL_QUANTILES, self.settings.seed)


@dataclass(frozen=True)
class Forecaster:
    """A model of format 1 has no `settings`, and has `intervals` only if they were asked for.

    Attributes:
        quantiles_asked: Whether tables of a forecast per row show the quantiles too.
        trained_until: The last date that it learned from.
    """

    pipeline: FeaturePipeline
    members: Sequence[Member]
    forest: Forest | None
    intervals: Intervals | None
    quantiles_asked: bool
    reading: SeriesSettings
    settings: ElmanSettings | None
    calendar: Calendar
    trained_until: float | None

    @property
    def spec(self) -> FeatureSpec:
        return self.pipeline.spec

    @property
    def last_day(self) -> str | None:
        return None if self.trained_until is None else f"{wall_clock(self.trained_until):%Y-%m-%d}"

    @property
    def blueprint(self) -> Blueprint:
        if self.settings is None:
            raise ValueError(
                "This model is of format 1, which did not record how it was trained. Run its "
                "search's command once more, which adds no trial and records that, and then refit."
            )
        tuned = [member.tuned for member in self.members if member.tuned]
        levels = self.intervals.levels if self.intervals and self.quantiles_asked else ()
        return Blueprint(
            self.spec, self.pipeline.choices, tuned, self.settings, self.reading, levels
        )

    def column_names(self, quantiles: bool) -> list[str]:
        levels = self.intervals.levels if quantiles and self.intervals else []
        return ["forecast", *(f"q{100 * level:g}" for level in levels)]

    def point(
        self, features: Features, marked: np.ndarray, lead: int, context: int
    ) -> PointForecast:
        steps, fresh = features.runs(marked, lead, context)
        design, total = self.pipeline.transform(features, steps, lead), np.zeros(len(steps))
        x = design.inputs(self.pipeline.choices.lags)
        for member in self.members:
            if member.vector.any():
                total += member.network.forward(
                    member.vector, x[:, : member.network.inputs], fresh
                )[:, 0]
        if self.forest is not None:
            room = sum(1 - member.tuned.share for member in self.members if member.tuned)
            total += room * self.pipeline.choices.forest_share * self.forest.predict(x)
        point = PointForecast(lead, steps, fresh, design, total / len(self.members))
        return point.guarded(self.spec.recent) if self.spec.kind == "profiles" else point

    def forecast(
        self, features: Features, marked: np.ndarray, lead: int, new: np.ndarray | None
    ) -> np.ndarray:
        """A row for each marked step, from `lead` steps before; NaN if too little comes before.

        With `new`, which marks the steps that were not trained on, the quantiles follow.
        """
        stack, ready = features.stack, features.ready(lead)
        values = np.full((marked.sum(), len(self.column_names(new is not None))), np.nan)
        if not (run := marked & ready).any():
            return values
        # A fixed context forgets nothing, and format 1 ran from the first row.
        context = CONTEXT_STEPS + self.spec.recent + lead
        context = context if self.spec.kind == "profiles" else len(stack)
        if new is not None:
            tracked = stack.runs(run, _TRACKED_STEPS + lead)
            run[tracked[new[tracked]]] = True
        point = self.point(features, run, lead, context)
        outputs = point.outputs[:, None]
        if new is not None and self.intervals is not None:
            outputs = np.hstack(
                [outputs, self.intervals.outputs(point, (new & ready)[point.steps])]
            )
        values[ready[marked]] = point.design.forecast(outputs)[(marked & ready)[point.steps]]
        return values

    def writers(self) -> dict[str, Writer]:
        pipeline = asdict(self.pipeline)
        arrays: dict[str, Any] = {f"member_{i}": m.vector for i, m in enumerate(self.members)}
        arrays |= {f"path_{name}": values for name, values in pipeline.pop("path").items()}
        if self.forest is not None:
            arrays |= {f"forest_{name}": values for name, values in asdict(self.forest).items()}
        intervals = None if self.intervals is None else asdict(self.intervals)
        if intervals:
            arrays["intervals"] = intervals.pop("vector")
        description = {
            "workflow": "elman",
            "reading": asdict(self.reading),
            "settings": self.settings and asdict(replace(self.settings, space=None)),
            "calendar": asdict(self.calendar),
            "trained_until": self.trained_until,
            "members": [
                {"network": asdict(m.network), "lags": m.lags, "tuned": m.tuned and asdict(m.tuned)}
                for m in self.members
            ],
            "intervals": intervals,
            "quantiles_asked": self.quantiles_asked,
            "pipeline": pipeline,
        }
        return model_writers(_FILE, lambda path: np.savez_compressed(path, **arrays), description)

    @classmethod
    def load(cls, folder: Path) -> Forecaster:
        stored = read_model(folder, "elman", _FILE)
        with np.load(folder / _FILE, allow_pickle=False) as archive:
            arrays = dict(archive)
        if stored["format_version"] == 1:
            _format_1.migrate(stored, arrays)
        parts, intervals = stored["pipeline"], stored["intervals"]
        pipeline = FeaturePipeline(
            FeatureSpec(**parts["spec"]),
            Choices(**parts["choices"]),
            parts["limit"],
            parts["units"],
            _of_arrays(LinearPath, "path", arrays),
            Scaler(**parts["shared"]),
            Scaler(**parts["recent"]),
        )
        members = [
            Member(
                Network(**m["network"]),
                m["lags"],
                arrays[f"member_{i}"],
                m["tuned"] and Tuned(**m["tuned"]),
            )
            for i, m in enumerate(stored["members"])
        ]
        if intervals:
            network = Network(**intervals.pop("network"))
            intervals = Intervals(**intervals, network=network, vector=arrays["intervals"])
        return cls(
            pipeline,
            members,
            _of_arrays(Forest, "forest", arrays) if pipeline.choices.forest_share else None,
            intervals,
            stored["quantiles_asked"],
            SeriesSettings(**stored["reading"]),
            stored["settings"] and ElmanSettings(**stored["settings"]),
            Calendar.from_json(stored["calendar"]),
            stored["trained_until"],
        )


def _of_arrays(kind: Any, prefix: str, arrays: dict[str, np.ndarray]) -> Any:
    return kind(*(arrays[f"{prefix}_{spec.name}"] for spec in fields(kind)))
