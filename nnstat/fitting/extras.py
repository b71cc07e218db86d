"""Other names for what is in `ancillary`."""

from nnstat.fitting.ancillary import improved, misfit

__all__ = ["improved", "misfit"]
