"""Tell the product's deliberate refusals from its accidents."""

import re
import traceback
from pathlib import Path

import nnstat

PACKAGE = Path(nnstat.__file__).parent

# What the manual says is refused even on ordinary data. Any other refusal of such data is a fault.
DOCUMENTED = (
    r"does not supply",  # contributing.md: what a family leaves out is refused by name
    r"have no order|are not numbers, so have no mean",  # classes have no quantiles
    r"cannot be had from this model",  # heavy tails leave a transformed response without a mean
    r"which='response' needs the terms of the variance formula",
    r"cannot take which='response' under a modelled dispersion",
    r"serial correlation|cov_type='HAC'",  # validation.md: neither resampling nor random folds keep the order
    r"The bootstrap resamples whole clusters",  # inference.md: clusters and random terms that cross
    r"needs? (the )?rows in memory|With a Dask DataFrame, the terms of variance",  # data.md: Dask
    r"depends on its number of trials",  # inference.md: a binomial with unknown trials
    r"link cannot reach",
    r"With random terms, at='all'",  # inference.md
)


def is_refusal(error):
    """Whether a raise statement of the package made the error, and not a library that it misused."""
    last = traceback.extract_tb(error.__traceback__)[-1]
    is_ours = PACKAGE in Path(last.filename).parents and last.line.startswith("raise ")
    return is_ours and isinstance(error, ValueError | NotImplementedError) and len(str(error).split()) > 3


def is_documented(error):
    return any(re.search(pattern, str(error)) for pattern in DOCUMENTED)


def origin(error):
    """The last line of the package that the error passed through, or else the line that raised it."""
    frames = traceback.extract_tb(error.__traceback__)
    ours = [frame for frame in frames if PACKAGE in Path(frame.filename).parents]
    last = (ours or frames)[-1]
    return f"{'/'.join(Path(last.filename).parts[-2:])}:{last.lineno}"
