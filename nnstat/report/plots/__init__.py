"""Plots of a fit. Only this package needs matplotlib."""

from importlib.util import find_spec

if find_spec("matplotlib") is None:
    raise ImportError("nnstat's plots need matplotlib: pip install matplotlib, or install nnstat's plot extra.")

from nnstat.report.plots.diagnostics import plot_diagnostics
from nnstat.report.plots.diagram import plot_network
from nnstat.report.plots.effects import plot_effects
from nnstat.report.plots.forest import plot_forest, plot_margeff
from nnstat.report.plots.groups import plot_groups, plot_random_effects
from nnstat.report.plots.row_effects import plot_row_effects
from nnstat.report.plots.shares import plot_shares
from nnstat.report.plots.surface import plot_surface
from nnstat.report.plots.survival import plot_survival

__all__ = [
    "plot_diagnostics",
    "plot_effects",
    "plot_forest",
    "plot_groups",
    "plot_margeff",
    "plot_network",
    "plot_random_effects",
    "plot_row_effects",
    "plot_shares",
    "plot_surface",
    "plot_survival",
]
