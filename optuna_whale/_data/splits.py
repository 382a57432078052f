"""Splits of labelled sequences that put no row, recording, group or copy on both sides."""

from __future__ import annotations

import warnings

import numpy as np
from sklearn.model_selection import StratifiedGroupKFold, StratifiedKFold

from optuna_whale._data.group_choice import choose_groups
from optuna_whale._data.leaks import originals
from optuna_whale._data.sequences import Sequences
from optuna_whale._warnings import warn

Split = tuple[Sequences, Sequences]


class Splitter:
    """`format_1` makes the splits that a study of that format was started with."""

    def __init__(self, data: Sequences, seed: int, *, format_1: bool = False) -> None:
        self._data, self._seed, self._format_1 = data, seed, format_1
        self._classes, self._codes = np.unique(data.labels, return_inverse=True)
        self._originals = originals(data)
        if format_1 and (self._originals != np.arange(len(data))).any():
            warn("Some cases are copies, and this study of format 1 does not keep them together.")
            self._originals = np.arange(len(data))
        # What stays whole: a group, or else a case with its copies.
        units = self._originals if data.groups is None else data.groups
        _, self._firsts, self._units = np.unique(units, return_index=True, return_inverse=True)

    def _counts(self) -> np.ndarray:
        """Cases by unit and class."""
        classes = len(self._classes)
        cells = np.bincount(
            self._units * classes + self._codes, minlength=len(self._firsts) * classes
        )
        return cells.reshape(-1, classes)

    def _units_per_class(self) -> np.ndarray:
        if self._data.groups is None:
            return np.bincount(self._codes[self._firsts], minlength=len(self._classes))
        return (self._counts() > 0).sum(axis=0)

    def suits_folds(self, count: int) -> bool:
        """Whether every class is sure to be left to train on, whichever fold is held out."""
        if self._data.groups is None or count == 1:
            return not self._data.ordered
        blocks = self._blocks(count) if self._units_per_class().min() >= count else []
        return bool(blocks) and all(
            held.any() and len(np.unique(self._codes[~held])) == len(self._classes)
            for held in blocks
        )

    def require_parts(self, parts: int) -> None:
        """Each class must be able to appear in each part."""
        names = self._classes.tolist()
        if len(names) < 2:
            raise ValueError(f"Every case has the label {names[0]!r}, and one class is too few.")
        if self._classes.dtype.kind == "f" and len(names) > len(self._data) / 2:
            raise ValueError("The labels are continuous numbers, and a classifier needs classes.")
        unit = "distinct case" if self._data.groups is None else "group or recording"
        counts = self._units_per_class()
        if counts.min() < parts:
            raise ValueError(
                f"Class {names[counts.argmin()]!r} is too small to split {parts} ways: "
                f"each part needs a {unit} with it, and there are {counts.min()}."
            )

    def hold_out(self, share: float, later_parts: int = 1) -> Split:
        """The cases to train on, which are split `later_parts` ways, and about `share` held out."""
        data, rng = self._data, np.random.default_rng(self._seed)
        if data.ordered:
            return self._checked(np.arange(len(data)) >= round(len(data) * (1 - share)))
        if data.groups is not None and self._format_1:
            blocks = self._blocks(min(max(round(1 / share), 2), len(self._firsts)))
            return self._checked(max(blocks, key=self._shared_classes))
        if data.groups is not None:
            return self._checked(
                choose_groups(rng, self._counts(), share, later_parts)[self._units]
            )
        held, sizes = np.zeros(len(self._firsts), bool), np.bincount(self._units)
        for code in range(len(self._classes)):
            members = rng.permutation(np.flatnonzero(self._codes[self._firsts] == code))
            totals = sizes[members].cumsum()
            count = totals.searchsorted(round(share * totals[-1])) + 1 if len(members) else 0
            held[members[: min(count, max(len(members) - 2, 1))]] = True
        return self._checked(held[self._units])

    def folds(self, count: int) -> list[Split]:
        if self._data.ordered:
            block = np.arange(len(self._data)) * count // len(self._data)
            return [self._checked(block == i) for i in range(count)]
        return [self._checked(held) for held in self._blocks(count)]

    def _blocks(self, count: int) -> list[np.ndarray]:
        if self._data.groups is None:
            codes, groups, places = self._codes[self._firsts], None, self._units
            count = min(count, np.bincount(codes).max())
            splitter = StratifiedKFold(count, shuffle=True, random_state=self._seed)
        else:
            # scikit-learn's own shuffle of groups differs between its releases, and a stored study
            # must find its split again.
            codes, places = self._codes, np.arange(len(self._data))
            groups = np.random.default_rng(self._seed).permutation(len(self._firsts))[self._units]
            splitter = StratifiedGroupKFold(min(count, np.bincount(codes).max()))
        with warnings.catch_warnings():
            # A small class is checked by `require_parts`, which names it.
            warnings.simplefilter("ignore")
            return [np.isin(places, held) for _, held in splitter.split(codes, codes, groups)]

    def _shared_classes(self, held: np.ndarray) -> tuple[int, int]:
        kept = np.unique(self._codes[~held])
        return len(kept), len(np.intersect1d(kept, self._codes[held]))

    def _checked(self, held: np.ndarray) -> Split:
        data, kept = self._data, ~held
        if data.ordered and held.any():
            # Neighbouring rows are alike, so a whole window's length is left unused as a gap.
            ends, gap = data.starts + data.lengths, data.lengths.max()
            kept = (ends + gap <= data.starts[held].min()) | (data.starts >= ends[held].max() + gap)
        if not held.any() or not kept.any():
            raise ValueError(f"{len(data)} cases are too few to split; try a shorter window.")
        if len(lost := np.setdiff1d(data.labels, data.labels[kept])):
            how = "by time" if data.ordered else "by group"
            raise ValueError(
                f"Class {lost.tolist()[0]!r} is too small to split {how}: none is left to train on."
            )
        copies = np.isin(self._originals[kept], self._originals[held])
        return _without(data[kept], copies), data[held]


def _without(train: Sequences, copies: np.ndarray) -> Sequences:
    if not copies.any():
        return train
    if len(lost := np.setdiff1d(train.labels, train.labels[~copies])):
        raise ValueError(
            f"Every training case of class {lost.tolist()[0]!r} is a copy of a held-out one."
        )
    warn(f"{copies.sum():,} cases are exact copies of held-out ones, and are not trained on.")
    return train[~copies]


def without_copies_of(test: Sequences, train: Sequences) -> Sequences:
    """The training cases, less those that the user's own test data repeats."""
    found = originals(train, test)
    copies = np.isin(found[: len(train)], found[len(train) :])
    if copies.all():
        warn("The test data holds every training case, so the test score is not one on new data.")
        return train
    return _without(train, copies)
