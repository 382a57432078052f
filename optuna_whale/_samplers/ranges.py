"""The search space that a study's trials imply. It depends on those trials alone."""

from __future__ import annotations

from collections import Counter
from itertools import pairwise

import numpy as np
from optuna.distributions import BaseDistribution, FloatDistribution
from optuna.trial import FrozenTrial

from optuna_whale._model.candidates import DependentGrid
from optuna_whale._samplers.space import Space, axis_of

# A range that lasts fewer trials than this, on average, is taken to depend on other parameters.
_SHORTEST_LASTING_RANGE = 10
# With this many names more than two trials have, the rarely used ones are left to chance.
_SPARE_NAMES, _LONE_NAMES, _RARE_SHARE = 48, 10, 0.05
_UNIT = FloatDistribution(0, 1)
_REMEMBERED = 300


class Ranges:
    """Trials are known by their place in the study, since numbers can have gaps and repeats.

    Attributes:
        floating: Parameters whose range follows others; each trial's own range is their [0, 1].
    """

    def __init__(self) -> None:
        self._first: dict[str, BaseDistribution] = {}
        self._varying: dict[str, dict[int, BaseDistribution]] = {}
        self._uses: Counter[str] = Counter()
        self._counted: dict[int, set[str]] = {}
        self._widest, self._crowded = 0, False
        self.space = Space({})
        self.floating: set[str] = set()

    def update(self, trials: list[FrozenTrial], changed: list[int]) -> None:
        news = [self._note(trials, place) for place in changed]
        crowded = len(self._first) > 2 * self._widest + _SPARE_NAMES
        # A name that is new in each trial is told sooner, by never being used again.
        crowded = crowded or Counter(self._uses.values())[1] > max(2 * self._widest, _LONE_NAMES)
        if any(news) or crowded or self._crowded:
            self._crowded = crowded
            # A power of two, so that the space seldom changes.
            rare = 2 ** int(max(_RARE_SHARE * len(trials), 2)).bit_length() // 2 if crowded else 1
            self._choose({name: d for name, d in self._first.items() if self._uses[name] >= rare})

    def _note(self, trials: list[FrozenTrial], place: int) -> bool:
        """Records a trial's ranges, and says whether they can change the space."""
        distributions, news = trials[place].distributions, False
        self._uses.update(distributions.keys() - self._counted.pop(place, set()))
        if not trials[place].state.is_finished():
            self._counted[place] = set(distributions)
        if len(distributions) > self._widest:
            self._widest, news = len(distributions), True
        for name, distribution in distributions.items():
            if name in self._varying:
                self._varying[name][place] = distribution
            elif name not in self._first:
                self._first[name] = distribution
            elif differs(distribution, self._first[name]):
                self._varying[name] = {
                    i: t.distributions[name]
                    for i, t in enumerate(trials)
                    if name in t.distributions
                }
            else:
                continue
            news = True
        return news

    def _choose(self, latest: dict[str, BaseDistribution]) -> None:
        self.floating = set()
        for name in latest.keys() & self._varying.keys():
            ranges = [self._varying[name][place] for place in sorted(self._varying[name])]
            switches = [i for i, pair in enumerate(pairwise(ranges), 1) if differs(*pair)]
            latest[name] = ranges[-1]
            if len(switches) > 1 and switches[-1] < _SHORTEST_LASTING_RANGE * len(switches):
                self.floating.add(name)
                latest[name] = _UNIT
        latest = {name: d for name, d in latest.items() if not d.single()}
        known = self.space.distributions
        if latest.keys() != known.keys() or any(differs(d, known[n]) for n, d in latest.items()):
            self.space = Space(latest)

    def dependent_grids(
        self, trials: list[FrozenTrial], positions: np.ndarray
    ) -> list[DependentGrid]:
        """For each floating parameter with steps, its range by those suggested before it."""
        grids, names = [], self.space.names
        for name in self.floating:
            places = sorted(self._varying[name])[-_REMEMBERED:]
            axes = [axis_of(self._varying[name][place]) for place in places]
            if all(axis.step for axis in axes):
                order = list(trials[places[-1]].params)
                earlier = [names.index(n) for n in order[: order.index(name)] if n in names]
                grid = DependentGrid.learn(names.index(name), earlier, positions[places], axes)
                grids.append((len(earlier), name, grid))
        return [grid for *_, grid in sorted(grids)]


def differs(a: BaseDistribution, b: BaseDistribution) -> bool:
    """Optuna compares choices one by one in Python, which is slow for thousands of them."""
    return a is not b and not (type(a) is type(b) and vars(a) == vars(b)) and a != b
