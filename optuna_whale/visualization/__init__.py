"""Figures, a diagnosis and a report of a study. Needs the `dashboard` or a workflow's extra."""

from typing import TYPE_CHECKING

from optuna_whale._lazy import lazy_exports

__all__ = [
    "DashboardCallback",
    "diagnose",
    "plot_comparison",
    "plot_convergence",
    "plot_moves",
    "plot_paths",
    "plot_spread",
    "write_report",
]

if TYPE_CHECKING:
    from optuna_whale.visualization._comparison_figures import plot_comparison
    from optuna_whale.visualization._dashboard import DashboardCallback
    from optuna_whale.visualization._diagnosis import diagnose
    from optuna_whale.visualization._report import write_report
    from optuna_whale.visualization._study_figures import (
        plot_convergence,
        plot_moves,
        plot_paths,
        plot_spread,
    )
else:
    __getattr__ = lazy_exports(
        __name__,
        dict.fromkeys(__all__, "_study_figures")
        | {
            "DashboardCallback": "_dashboard",
            "diagnose": "_diagnosis",
            "plot_comparison": "_comparison_figures",
            "write_report": "_report",
        },
        extra="all",
    )
