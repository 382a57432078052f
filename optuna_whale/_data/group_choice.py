"""Which whole groups to hold out, so as to come nearest a share of the cases."""

from __future__ import annotations

import numpy as np

# So many groups are tried in every combination. With more, each round frees as many at random.
_TOGETHER, _ROUNDS = 12, 40
# Shares that differ by less are as good, which leaves the choice to the classes and to the seed.
_SHARE_STEP, _BALANCE_STEP = 0.004, 0.05


def choose_groups(
    rng: np.random.Generator, counts: np.ndarray, share: float, later_parts: int
) -> np.ndarray:
    """Marks the groups to hold out. `counts` has each group's cases by class.

    In order of priority: each class keeps `later_parts` groups to train on, each class is held out
    too, the share of the cases is near, and so is the share of each class.
    """
    groups, classes = counts.shape
    tallies = np.hstack([counts, counts > 0]).astype(float)
    cases, spread = np.hsplit(tallies.sum(axis=0), 2)

    held, order = np.zeros(groups, bool), rng.permutation(groups)
    for code in range(classes):
        members = order[counts[order].argmax(axis=1) == code]
        sizes = counts[members].sum(axis=1)
        held[members[sizes.cumsum() - sizes / 2 < share * sizes.sum()]] = True

    size = min(groups, _TOGETHER)
    choices = np.arange(2**size)[:, None] >> np.arange(size) & 1
    total = held @ tallies
    for _ in range(_ROUNDS if groups > size else 1):
        free = rng.choice(groups, size, replace=False)
        totals = total + (choices - held[free]) @ tallies[free]
        taken, present = np.hsplit(totals, 2)
        priorities = (
            np.maximum(later_parts - (spread - present), 0).sum(axis=1),
            (present == 0).sum(axis=1),
            np.abs(taken.sum(axis=1) / cases.sum() - share) // _SHARE_STEP,
            np.abs(taken / cases - share).mean(axis=1) // _BALANCE_STEP,
            rng.random(len(totals)),
        )
        best = np.lexsort(priorities[::-1])[0]
        held[free], total = choices[best], totals[best]
    return held
