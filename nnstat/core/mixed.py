"""A fit's random effects and their covariances, in the data's units and under their names."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import chdtri, ndtri

from nnstat._util.arrays import Floats
from nnstat.core.analysis import Analysis
from nnstat.fitting.new_groups import NewGroups
from nnstat.terms.grouping import Grouping, groupings


@dataclass(frozen=True, eq=False)
class FittedGrouping:
    """One random term of a fit, which is at this `place` among the predictor's."""

    analysis: Analysis
    grouping: Grouping
    place: int

    @property
    def names(self) -> list[str]:
        """The names of the term's effects."""
        return self.grouping.names(self.analysis.design.columns)

    @property
    def _labels(self) -> pd.Index:
        outputs = self.analysis.family.output_names
        if len(outputs) == 1:
            return pd.Index(self.names)
        if not self.grouping.columns:
            return pd.Index(outputs)
        return pd.MultiIndex.from_product([outputs, self.names], names=["output", "effect"])

    def _by_level(self, values: Floats) -> pd.DataFrame:
        """A frame of values (levels, outputs, effects)."""
        term = self.grouping.term
        index = pd.Index(term.levels, name=term.name, tupleize_cols=False)
        return pd.DataFrame(values.reshape(len(index), -1), index, self._labels)

    @property
    def _to_raw(self) -> Floats:
        """What takes a level's parameters u (q, m), flattened, to its effects (outputs, effects), flattened."""
        by_effect = self.grouping.to_raw @ self.analysis.network.predictor.random[self.place].factor
        matrix = np.einsum("om,eq->oeqm", self.analysis.family.output_map, by_effect)
        return matrix.reshape(len(self._labels), -1)

    @property
    def effects(self) -> pd.DataFrame:
        """The posterior mean of each level's effects: in the gaussian family, the best linear unbiased predictor."""
        network = self.analysis.network
        values = network.predictor.random_parts(network.effects)[self.place]
        return self._by_level(values.reshape(len(values), -1) @ self._to_raw.T)

    @property
    def errors(self) -> pd.DataFrame:
        """The standard errors of `effects`, which allow for those of the weights."""
        posterior = self.analysis.posterior
        assert posterior.elimination is not None
        blocks = posterior.scale * posterior.elimination.inverse.blocks[self.place]
        moves = posterior.network.predictor.random_parts((posterior.elimination.coupling @ posterior.factor).T)[
            self.place
        ]
        variances = np.einsum("ai,lij,aj->la", self._to_raw, blocks, self._to_raw)
        variances += np.sum((moves.reshape(*moves.shape[:2], -1) @ self._to_raw.T) ** 2, axis=0)
        return self._by_level(np.sqrt(variances))

    def _in_raw_units(self, covariances: Floats) -> Floats:
        outputs = self.analysis.family.output_map
        return np.kron(outputs @ outputs.T, self.grouping.to_raw @ covariances @ self.grouping.to_raw.T)

    @property
    def covariance(self) -> pd.DataFrame:
        """The covariance of one level's effects."""
        own = NewGroups.of(self.analysis.network, self.analysis.posterior.scale).covariances[self.place]
        blocks = np.tile(self.grouping.blocks, self.analysis.family.n_outputs)
        matrix = np.where(blocks == blocks[:, None], self._in_raw_units(own), 0)
        return pd.DataFrame(matrix, self._labels, self._labels)

    def table(self, alpha: float) -> pd.DataFrame:
        """The standard deviations and correlations, with their intervals."""
        posterior = self.analysis.posterior
        covariance = self.covariance.to_numpy()
        changes = np.full((1, *covariance.shape), np.nan)
        if posterior.variance_errors is not None:
            own = posterior.variance_errors.of_covariances(posterior.network, posterior.scale)[self.place]
            changes = np.reshape([self._in_raw_units(each) for each in own], (-1, *covariance.shape))
        levels = len(self.grouping.term.levels or ())
        rows = {}
        outputs = self.analysis.family.output_names
        for number, output in enumerate(outputs):
            suffix = f" [{output}]" * (len(outputs) > 1)
            for i, name in enumerate(self.names, number * len(self.names)):
                rows[f"sd({name}){suffix}"] = _sd_interval(covariance[i, i], changes[:, i, i], levels, alpha)
        for i, j in self.analysis.network.predictor.random[self.place].pairs:
            if i != j:
                both = [i, j]
                name = f"corr({self.names[j]}, {self.names[i]})"
                rows[name] = _correlation_interval(covariance[both][:, both], changes[:, both][:, :, both], alpha)
        return pd.DataFrame(rows, ["estimate", "lower", "upper"]).T


def _sd_interval(variance: float, changes: Floats, levels: int, alpha: float) -> Floats:
    """In a balanced design the variance plus c, the noise of a level's mean, is a multiple of chi-square on levels - 1.

    Here c is whatever gives the variance its standard error. So the interval is skewed, and may reach zero.
    """
    error = np.linalg.norm(changes)
    df = max(levels - 1, 2 * (variance / error) ** 2) if error > 0 else np.nan
    total = error * np.sqrt(df / 2)
    limits = variance + total * (df / chdtri(df, [alpha / 2, 1 - alpha / 2]) - 1)
    return np.sqrt(np.maximum([variance, *limits], 0))


def _correlation_interval(covariance: Floats, changes: Floats, alpha: float) -> Floats:
    """Wald's interval for Fisher's z. That of a correlation near 1 or -1 is the whole range."""
    variances = np.diag(covariance)
    correlation = np.clip(covariance[0, 1] / np.sqrt(variances.prod()), -1 + 1e-12, 1 - 1e-12)
    slopes = changes[:, 0, 1] / np.sqrt(variances.prod()) - correlation * np.einsum(
        "kii,i->k", changes, 0.5 / variances
    )
    margin = -ndtri(alpha / 2) * np.linalg.norm(slopes) / (1 - correlation**2)
    return np.tanh(np.arctanh(correlation) + np.array([0, -margin, margin]))


def fitted_groupings(analysis: Analysis) -> dict[str, FittedGrouping]:
    """Each random term, by name."""
    found = groupings(analysis.design.terms, analysis.network.scaling)
    return {each.term.name: FittedGrouping(analysis, each, place) for place, each in enumerate(found)}


def random_effects(analysis: Analysis) -> dict[str, Any]:
    """Each term's effects by level: a Series for one intercept, and otherwise a frame."""
    found = {}
    for name, each in fitted_groupings(analysis).items():
        frame = each.effects
        is_plain = frame.shape[1] == 1 and not each.grouping.columns
        found[name] = frame.iloc[:, 0].rename(analysis.family.output_names[0]) if is_plain else frame
    return found


def random_variances(analysis: Analysis) -> dict[str, Any]:
    """The variance of each term's intercepts: a number, or a Series by output."""
    found = {}
    for name, each in fitted_groupings(analysis).items():
        variances = np.diag(each.covariance)[:: len(each.names)] * each.grouping.has_intercept
        outputs = analysis.family.output_names
        found[name] = float(variances[0]) if len(outputs) == 1 else pd.Series(variances, outputs)
    return found


def random_table(analysis: Analysis, alpha: float) -> pd.DataFrame:
    """The standard deviations and correlations of all the terms, with their intervals."""
    tables = {name: each.table(alpha) for name, each in fitted_groupings(analysis).items()}
    if not tables:
        raise ValueError("The model has no random term.")
    return pd.concat(tables, names=["groups", "parameter"])
