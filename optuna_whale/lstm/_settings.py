"""The LSTM workflow's options."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from optuna_whale._checks import require, require_number
from optuna_whale._data.settings import RecordingSettings
from optuna_whale._options import check_options, option
from optuna_whale._search.settings import RECIPES, SearchSettings


@dataclass(frozen=True, kw_only=True)
class LSTMSettings:
    """What a trial's value depends on. A field left at None is chosen by the recipe."""

    recipe: str = option("default", "'published' is the method as published", choices=RECIPES)
    seed: int = option(0, "seeds the split, the sampler and the training", least=0)
    space: Mapping[str, Any] | None = option(None, "fixes a parameter or changes its range")
    metric: str | Callable[..., float] | None = option(
        None,
        "accuracy, macro_f1, precision, recall or a scikit-learn scorer's name; "
        "if unset, accuracy for even classes and macro_f1 for uneven ones",
    )
    validation_size: float | None = option(
        None, "score trials on one split, with this share of the non-test cases", parse=float
    )
    folds: int | None = option(
        None, "score trials by K-fold cross-validation; by default 3 folds on small sets", least=1
    )
    repeats: int = option(1, "average this many trainings per trial", flag="--trainings", least=1)
    imbalance: str | None = option(
        None, "how rare classes are helped", choices=("weights", "over", "under", "none")
    )
    scaling: str | None = option(None, "how channels are scaled", choices=("standard", "minmax"))
    label_smoothing: float | None = option(
        None, "the share of each label spread over all classes", parse=float
    )
    size_penalty: float = option(0.0, "subtract this from the score per 100,000 weights")
    size_objective: bool = option(False, "make the number of weights a second objective")
    prune: bool | None = option(None, "stop unpromising trials early", parse=bool)
    warmup_epochs: int | None = option(None, "epochs before a trial can be pruned", least=0)
    grace_steps: int | None = option(
        None, "with the published recipe, updates before a plateau counts", least=0
    )
    subsample: float = option(1.0, "the share of the training cases that trials train on")
    ramp_trials: int = option(
        0, "give the first trials fewer epochs, rising to all of them at this trial", least=0
    )
    engine: str = option(
        "auto",
        "auto is stock Keras where a GPU gains, else fused",
        choices=("auto", "fused", "keras"),
    )

    def __post_init__(self) -> None:
        check_options(self)
        if self.validation_size is not None:
            require_number("validation_size", self.validation_size, 0, 1, ends=False)
        require_number("label_smoothing", self.label_smoothing or 0, 0, 0.9)
        require_number("size_penalty", self.size_penalty, 0)
        require_number("subsample", self.subsample, 0, 1)
        require(self.subsample > 0, "subsample", self.subsample, "above 0")


@dataclass(frozen=True, kw_only=True)
class FinalSettings:
    """What happens around the search."""

    test_size: float = option(0.2, "the share of cases held out, when no test data is given")
    ensemble: int | None = option(
        None, "let this many networks, of the best configurations, vote", least=1
    )
    kernel_path: bool | None = option(
        None, "blend the networks with a linear model on random convolutions", parse=bool
    )
    test_seeds: int = option(1, "also report the test score over this many seeds", least=1)
    baseline: bool = option(True, "train the fixed baseline and MiniRocket for comparison")

    def __post_init__(self) -> None:
        check_options(self)
        require_number("test_size", self.test_size, 0, 0.9)


ALL_SETTINGS = (SearchSettings, RecordingSettings, LSTMSettings, FinalSettings)
