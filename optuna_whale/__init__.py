"""Whale-optimisation samplers for Optuna."""

from typing import TYPE_CHECKING

from optuna_whale._lazy import lazy_exports

__all__ = [
    "GSWhaleSampler",
    "WhalePruner",
    "WhaleSampler",
    "compare",
    "minimize",
    "recommend",
    "trial_position",
]
__version__ = "0.2.0"

if TYPE_CHECKING:
    from optuna_whale._compare import compare
    from optuna_whale._samplers.pruner import WhalePruner
    from optuna_whale._samplers.recommend import recommend
    from optuna_whale._samplers.sampler import GSWhaleSampler, WhaleSampler
    from optuna_whale._samplers.space import trial_position
    from optuna_whale._swarm.minimize import minimize
else:
    __getattr__ = lazy_exports(
        __name__,
        {
            "GSWhaleSampler": "_samplers.sampler",
            "WhaleSampler": "_samplers.sampler",
            "WhalePruner": "_samplers.pruner",
            "recommend": "_samplers.recommend",
            "trial_position": "_samplers.space",
            "minimize": "_swarm.minimize",
            "compare": "_compare",
        },
        extra="workflows",
    )
