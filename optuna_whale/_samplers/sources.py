"""Source studies: read once, and matched to a study's parameters by name."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from optuna import Study
from optuna.distributions import CategoricalDistribution

from optuna_whale._checks import require
from optuna_whale._model.sources import FEWEST_ROWS, Hint, Hints, Source, portfolio
from optuna_whale._model.threads import one_blas_thread
from optuna_whale._samplers.directions import signs
from optuna_whale._samplers.history import History
from optuna_whale._samplers.space import Space
from optuna_whale._warnings import warn

# So many of the first trials may go to the sources' best settings.
_FIRST_TRIALS = 3


@dataclass(frozen=True)
class _Earlier:
    space: Space
    floating: set[str]
    source: Source

    @property
    def favourites(self) -> list[dict[str, Any]]:
        found = []
        for position in self.source.favourites:
            params = self.space.decode(np.nan_to_num(position))
            used = zip(self.space.names, ~np.isnan(position), strict=True)
            found.append(
                {n: params[n] for n, is_used in used if is_used and n not in self.floating}
            )
        return found

    def seen_from(self, space: Space, floating: set[str]) -> Hint:
        columns: list[int] = []
        own_columns, choices = [], {}
        for name in sorted(space.distributions.keys() & self.space.distributions.keys()):
            if (name in floating) != (name in self.floating):
                continue
            if isinstance(space.distributions[name], CategoricalDistribution):
                numbers = [self.space.number(name, choice) for choice in space.choices(name)]
                choices[len(columns)] = np.array(numbers)
            elif isinstance(self.space.distributions[name], CategoricalDistribution):
                continue
            columns.append(space.names.index(name))
            own_columns.append(self.space.names.index(name))
        return Hint(self.source, columns, own_columns, choices)


def _read(study: Study) -> list[_Earlier]:
    """One for each objective."""
    history = History(signs(study))
    history.update(study.get_trials(deepcopy=False))
    rows, space = history.finished()[0], history.space
    if not space.names or len(rows) < FEWEST_ROWS or rows.failed.all():
        warn(f"The source study {study.study_name!r} has too few finished trials to give a hint.")
        return []
    columns = range(len(study.directions))
    return [_Earlier(space, history.floating, Source(rows, space.grid, j)) for j in columns]


class SourceStudies:
    """Holds no study and no connection, so it pickles.

    Attributes:
        first_params: What a new study should try first, in order.
    """

    def __init__(self, studies: Sequence[Study]) -> None:
        usable = isinstance(studies, Sequence) and all(isinstance(s, Study) for s in studies)
        require(usable, "source_studies", studies, "a list of studies")
        self.first_params: list[dict[str, Any]] = []
        self._seen_from: tuple[Space, set[str], Hints | None] | None = None
        self._earlier: list[_Earlier] = []
        if not studies:
            return
        with one_blas_thread():
            self._earlier = [earlier for study in studies for earlier in _read(study)]
            if self._earlier:
                self._compare()

    def __bool__(self) -> bool:
        return bool(self._earlier)

    def _compare(self) -> None:
        """Each source scores every source's best settings."""
        settings = [(i, params) for i, e in enumerate(self._earlier) for params in e.favourites]
        scores = np.empty((len(self._earlier), len(settings)))
        for row, earlier in zip(scores, self._earlier, strict=True):
            positions = np.clip([earlier.space.encode(params) for _, params in settings], 0, 1)
            filled = np.where(np.isnan(positions), earlier.source.favourites[0], positions)
            row[:] = earlier.source.predict(filled)
        self.first_params = [settings[j][1] for j in portfolio(scores, _FIRST_TRIALS)]
        merit = np.full(len(scores), math.inf)
        np.minimum.at(merit, [i for i, _ in settings], scores.mean(axis=0))
        self._earlier = [self._earlier[i] for i in merit.argsort(kind="stable")]

    def hints(self, space: Space, floating: set[str]) -> Hints | None:
        """None if no source shares a parameter with `space`."""
        if self._seen_from is None or self._seen_from[:2] != (space, floating):
            pairs = [(earlier, earlier.seen_from(space, floating)) for earlier in self._earlier]
            hints = [hint for _, hint in pairs if hint.columns]
            best = [space.encode(earlier.favourites[0]) for earlier, hint in pairs if hint.columns]
            found = Hints(space.grid, hints, np.clip(best, 0, 1)) if hints else None
            self._seen_from = space, floating, found
        return self._seen_from[2]
