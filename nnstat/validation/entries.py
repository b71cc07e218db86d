"""The models in a comparison, matched row for row and class for class."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from nnstat._util.arrays import Floats, Integers, every_class
from nnstat._util.blocks import computing
from nnstat.core.analysis import Analysis
from nnstat.core.observing import observe
from nnstat.core.options import FitOptions
from nnstat.core.specification import Specification
from nnstat.data.observations import Observations
from nnstat.design import Design, Sample, relearn
from nnstat.families import Family
from nnstat.inference.covariance.dependence import Dependence
from nnstat.validation.folds import Fold

Job = tuple[Callable[..., Floats], tuple[Any, ...]]


@dataclass(frozen=True, eq=False)
class Entry:
    """A fit, with the recipe and the rows from which folds repeat it.

    Attributes
    ----------
    name, analysis, design, sample
    dependence
        That which its covariance allows for.
    classes
        Where each of the first model's classes stands among this model's.
    """

    name: Any
    analysis: Analysis
    design: Design
    sample: Sample
    dependence: Dependence
    classes: Integers | None = None

    @classmethod
    def of(cls, name: Any, analysis: Analysis) -> "Entry":
        analysis.specification.data.whole("compare")
        return cls(name, analysis, analysis.design, analysis.specification.sample, analysis.settings.dependence)

    @property
    def family(self) -> Family:
        return self.analysis.specification.family

    @cached_property
    def data(self) -> Observations:
        return observe(self.family, self.design, self.sample)

    @property
    def codes(self) -> Integers | None:
        """The class of each row, if the response has classes."""
        return self.data.endog[0].astype(int) if self.family.levels else None

    @cached_property
    def observed(self) -> Floats:
        """The response (k, n), laid out as `arranged` lays out predictions. Times come with their events."""
        if self.family.is_censored:
            return self.data.endog[:3]  # without any strata, in which models may differ
        return self.arranged(self.family.observed(self.data.endog))

    def arranged(self, mean: Floats) -> Floats:
        """Means (k, n) in the first model's order of classes. Two classes take one row, that of the second."""
        if not self.family.levels:
            return mean
        probabilities = every_class(mean)
        probabilities = probabilities if self.classes is None else probabilities[self.classes]
        return probabilities[1:] if len(probabilities) == 2 else probabilities

    def split(self, fold: Fold) -> tuple[Integers, Design, Sample, Floats]:
        """The rows that a fold leaves, the design and the sample learnt from them, and the fold's own design rows."""
        counts = fold.left(self.data.counts)
        kept = np.flatnonzero(counts)
        option = "freq_weights" if self.sample.sampling_weights is None else "sampling_weights"
        weights: dict[str, Any] = {option: counts[kept]}
        design, sample = relearn(self.design, replace(self.sample.take(kept), **weights))
        new = self.sample.take(fold.rows)
        return kept, design, sample, new.exog if design is self.design else design.matrix(new.variables)

    def job(self, fold: Fold, scores: bool) -> Job:
        """The function and the arguments that predict a fold's means, or if `scores` give its log scores."""
        return _held_out, (*self.refit_arguments(fold), scores)

    def refit_arguments(self, fold: Fold) -> tuple[Any, Specification, FitOptions, Observations]:
        """The arguments of `refitted` without a fold, and then the fold's own rows."""
        kept, design, sample, exog = self.split(fold)
        settings = self.analysis.settings
        settings = replace(settings, dependence=self.dependence.on(kept, self.data.counts[kept]))
        # The formula's code has done its work, so it need not reach another process.
        specification = replace(self.analysis.specification.on(sample), design=replace(design, factors=()))
        exog = exog.copy()
        for column in (term.columns[0] for term in design.terms if term.kind.groups_rows):
            seen = sample.exog[self.data.counts[kept] > 0, column]
            exog[~np.isin(exog[:, column], seen), column] = -1  # a group that is held out whole is a new one
        return self.name, specification, settings, replace(self.data[fold.rows], exog=exog)


def refitted(name: Any, specification: Specification, settings: FitOptions) -> Analysis:
    """Fit a model from nothing, to the rows that a fold leaves."""
    try:
        return Analysis.of(specification.checked(), settings)
    except ValueError as error:
        raise ValueError(f"{name!r} cannot be fitted without one of the folds; more folds may help. {error}") from None


def _held_out(name: Any, specification: Specification, settings: FitOptions, new: Observations, scores: bool) -> Floats:
    """Fit a model from nothing, and give other rows' means (k, n).

    If `scores`, give instead (2, n) their log scores, and whether those are of probabilities and not of densities.
    """
    analysis = refitted(name, specification, settings)
    with computing():
        if not scores:
            return analysis.network.predict(new.exog, new.offset, analysis.readout("mean"))
        family = analysis.family
        distribution = analysis.predictive.distribution_of(new)
        score = family.log_score(distribution, new.endog)
        is_atom = distribution.is_discrete | (
            distribution.mass(new.endog[: len(family.responses)]) > np.zeros_like(score)
        )
        return np.array([score.sum(axis=0), is_atom.sum(axis=0)])


def matched(entry: Entry, first: Entry) -> Entry:
    """The entry with the first model's order of classes. Another response is refused."""
    pair = f"{entry.name!r} and {first.name!r}"
    if not np.allclose(entry.data.counts, first.data.counts, rtol=1e-9, atol=0):
        raise ValueError(
            f"{pair} count different observations: their freq_weights, sampling_weights or rows of zero weight differ."
        )
    if entry.codes is not None and first.codes is not None and len(entry.observed) == len(first.observed):
        classes = np.zeros(len(first.family.levels or ()), int)
        classes[first.codes] = entry.codes
        entry = replace(entry, classes=classes if len(set(classes)) == len(classes) else None)
    trials = [1 if each.data.trials is None else each.data.trials for each in (entry, first)]
    ours = entry.observed
    theirs = first.observed
    # The tolerance lets a column pass that was once held in single precision.
    if ours.shape != theirs.shape or not np.allclose(ours, theirs, rtol=2e-7, atol=0) or np.any(trials[0] != trials[1]):
        names = " and ".join(repr(" + ".join(each.design.response.names)) for each in (entry, first))
        raise ValueError(
            f"{pair} have different responses ({names}), or different rows. Fit them to the same values; "
            "for a response on the log scale, use a log link."
        )
    return entry


def in_order(entry: Entry, first: Entry) -> Entry:
    """The entry with its rows in the other's order. Other rows are refused."""
    ours = entry.sample.index
    theirs = first.sample.index
    refusal = f"{entry.name!r} and {first.name!r} were fitted to different rows"
    advice = "Fit them to one frame, after dropping the rows that either finds incomplete."
    if len(ours) != len(theirs):
        raise ValueError(f"{refusal}, {len(ours)} and {len(theirs)} of them. {advice}")
    if not (entry.sample.rows.indexed and first.sample.rows.indexed) or ours.equals(theirs):
        return entry
    if not (ours.is_unique and theirs.is_unique and theirs.isin(ours).all()):
        raise ValueError(f"{refusal}: their index labels differ. {advice}")
    order = ours.get_indexer(theirs)
    dependence = entry.dependence.on(order, entry.data.counts[order])
    return replace(entry, sample=entry.sample.take(order), dependence=dependence)
