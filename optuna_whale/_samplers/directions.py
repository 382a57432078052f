"""Everything below the Optuna side minimises."""

from __future__ import annotations

from optuna import Study
from optuna.study import StudyDirection


def signs(study: Study) -> list[int]:
    """For each objective, the factor that turns its values into losses."""
    return [-1 if direction == StudyDirection.MAXIMIZE else 1 for direction in study.directions]
