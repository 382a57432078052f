"""Splits of labelled sequences that put no row, recording or group on both sides."""

from __future__ import annotations

import warnings

import numpy as np
from sklearn.model_selection import StratifiedGroupKFold, StratifiedKFold

from optuna_whale._data.sequences import Sequences

Split = tuple[Sequences, Sequences]


def require_splittable(data: Sequences, parts: int) -> None:
    """Each class must be able to appear in each part."""
    classes, codes = np.unique(data.labels, return_inverse=True)
    if len(classes) < 2:
        raise ValueError(
            f"Every case has the label {classes.tolist()[0]!r}; two classes are needed."
        )
    unit = "case" if data.groups is None else "group or recording"
    if data.groups is not None:
        groups = np.unique(data.groups, return_inverse=True)[1]
        codes = np.unique(np.column_stack([codes, groups]), axis=0)[:, 0]
    counts = np.bincount(codes)
    if counts.min() < parts:
        raise ValueError(
            f"Class {classes.tolist()[counts.argmin()]!r} is too small to split {parts} ways: "
            f"each part needs a {unit} with it, and there are {counts.min()}."
        )


def hold_out(data: Sequences, share: float, seed: int) -> Split:
    """The cases to train on, and about `share` of them, held out."""
    if data.ordered:
        return _checked(data, np.arange(len(data)) >= round(len(data) * (1 - share)))
    if data.groups is not None:
        groups = len(np.unique(data.groups))
        blocks = _blocks(data, min(max(round(1 / share), 2), groups), seed)
        # With few groups, some blocks lack a class or take all of it; prefer one that does not.
        return _checked(data, max(blocks, key=lambda held: _shared_classes(data, held)))
    rng, held = np.random.default_rng(seed), np.zeros(len(data), bool)
    codes = np.unique(data.labels, return_inverse=True)[1]
    for code in range(codes.max() + 1):
        members = rng.permutation(np.flatnonzero(codes == code))
        left = min(len(members) - 1, 2)
        held[members[: np.clip(round(share * len(members)), 1, max(len(members) - left, 1))]] = True
    return _checked(data, held)


def folds(data: Sequences, count: int, seed: int) -> list[Split]:
    if data.ordered:
        block = np.arange(len(data)) * count // len(data)
        return [_checked(data, block == i) for i in range(count)]
    return [_checked(data, held) for held in _blocks(data, count, seed)]


def _blocks(data: Sequences, count: int, seed: int) -> list[np.ndarray]:
    codes = np.unique(data.labels, return_inverse=True)[1]
    count = min(count, np.bincount(codes).max())
    if data.groups is None:
        splitter, groups = StratifiedKFold(count, shuffle=True, random_state=seed), None
    else:
        # scikit-learn's own shuffle of groups differs between its releases, and a stored study
        # must find its split again.
        names, groups = np.unique(data.groups, return_inverse=True)
        groups = np.random.default_rng(seed).permutation(len(names))[groups]
        splitter = StratifiedGroupKFold(count)
    with warnings.catch_warnings():
        # A small class is checked by `require_splittable`, which names it.
        warnings.simplefilter("ignore")
        splits = list(splitter.split(codes, codes, groups))
    return [np.isin(np.arange(len(data)), held) for _, held in splits]


def _shared_classes(data: Sequences, held: np.ndarray) -> tuple[int, int]:
    kept = np.unique(data.labels[~held])
    return len(kept), len(np.intersect1d(kept, data.labels[held]))


def _checked(data: Sequences, held: np.ndarray) -> Split:
    kept = ~held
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
    return data[kept], data[held]
