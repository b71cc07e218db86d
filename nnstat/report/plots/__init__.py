"""Plots of a fit. Only this package needs matplotlib."""

from importlib.util import find_spec

if find_spec("matplotlib") is None:
    raise ImportError("nnstat's plots need matplotlib: pip install matplotlib, or install nnstat's plot extra.")

from nnstat.report.plots.diagnostics import plot_diagnostics
from nnstat.report.plots.effects import plot_effects
from nnstat.report.plots.network import plot_network
from nnstat.report.plots.surface import plot_surface

__all__ = ["plot_diagnostics", "plot_effects", "plot_network", "plot_surface"]
