"""A sample as its family reads it: the response, the weights and the offset of each row."""

from dataclasses import replace
from typing import Any

import numpy as np

from nnstat.data.observations import Observations
from nnstat.design import Design, Sample
from nnstat.design.frames.sample import total_offset
from nnstat.families import Family, Outcome, read_family
from nnstat.families.strata import Strata


def outcome_of(design: Design, sample: Sample) -> Outcome:
    """The left side of the model, from which a family is chosen and checked."""
    response = design.response
    outcome = Outcome(response.names, sample.endog.T, response.levels, response.ordered, sample.entry)
    return replace(outcome, last_levels=response.last_levels, strata=Strata.of(design, sample), exog=sample.exog)


def without_weightless_classes(design: Design, sample: Sample, family: Any, link: Any) -> Sample:
    """Numbers become classes only in the family, so it is here that one without any weight is left out."""
    used = sample.counts * (1 if sample.var_weights is None else sample.var_weights) > 0
    if used.all() or design.response.levels:
        return sample
    classes = read_family(family, link, outcome_of(design, sample.take(np.flatnonzero(used)))).levels
    return sample.take(np.flatnonzero(np.isin(sample.endog[:, 0], classes))) if classes else sample


def observe(family: Family, design: Design, sample: Sample) -> Observations:
    """A sample as the fit reads it. One without weight or without variation is refused."""
    data = observations_of(family, design.response.names, design.response.levels, sample)
    refuse_no_variation(family, data)
    return data


def refuse_no_variation(family: Family, data: Observations) -> None:
    """Refuse rows that have no weight, or a response that is constant."""
    used = data.weights > 0
    if not used.any():
        raise ValueError("No row has any weight: freq_weights, var_weights or the binomial trials are 0 in each.")
    for name, values in zip(family.responses, data.endog[:, used]):
        if not np.ptp(values) and not (data.offset is not None and values[0] > 0):
            raise ValueError(f"The response {name!r} has the same value in every row: nothing can be learnt.")


def observations_of(family: Family, names: tuple[str, ...], levels: Any, sample: Sample) -> Observations:
    """A sample of responses with these names and classes, unchecked, as one partition's must be."""
    endog, trials = family.observe(Outcome(names, sample.endog.T, levels, entry=sample.entry, exog=sample.exog))
    counts = sample.counts
    endog, precisions = family.weighted(endog, sample.var_weights)
    weights = counts if precisions is None else counts * precisions
    weights = weights if trials is None else weights * trials
    counts = counts if weights.all() else counts * (weights > 0)
    offset = total_offset(sample.offset, sample.exposure)
    return Observations(sample.exog, endog, weights, counts, offset, trials, dispersion_exog=sample.dispersion_exog)
