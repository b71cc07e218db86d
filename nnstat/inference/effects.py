"""Average effects as users get them: labelled, with intervals, tests and comparisons."""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd
from pandas.api.types import is_list_like
from statsmodels.stats.contrast import ContrastResults
from statsmodels.stats.multitest import multipletests, multitest_alias

from nnstat._util.arrays import Floats
from nnstat.design.formulas.constraints import read_constraints
from nnstat.design.frames.text import level_label
from nnstat.families.readout import Readout
from nnstat.inference.averages.population import Centred, labels_index
from nnstat.inference.covariance.delta import confidence_limits, two_sided
from nnstat.inference.covariance.estimates import Estimates
from nnstat.inference.hypotheses.wald import refuse_contradiction, t_results
from nnstat.report.tables import estimates_summary

_METHODS = {"dydx": "dy/dx", "eyex": "d(lny)/d(lnx)", "dyex": "dy/d(lnx)", "eydx": "d(lny)/dx"}


class Heading(NamedTuple):
    """What the effects are called, what their exponentials are called if they mean anything, and where they hold."""

    effects: str
    ratios: str | None
    where: str


def effects_heading(readout: Readout, at: Any, method: str) -> Heading:
    """Name the effects of a method."""
    ratios = "Ratios" if method.startswith("ey") else readout.ratio_name
    centre = at.centre if isinstance(at, Centred) else at if isinstance(at, str) else None
    places = {"mean": "at the means", "median": "at the medians", "zero": "at zero"}
    where = places.get(str(centre), "averaged over the rows")
    if not isinstance(at, str) and at:
        where += f", with {', '.join(_setting(name, value) for name, value in at.items())}"
    return Heading(f"Effects on {readout.label}: {_METHODS[method]}", ratios, where)


def _setting(name: str, value: Any) -> str:
    """Listed values label the table's rows. A single one stands nowhere but in the heading."""
    if is_list_like(value):
        return f"{name} as listed"
    return f"{name} = {value:g}" if isinstance(value, float) else f"{name} = {value}"


def require_ratios(name: str | None) -> None:
    """Refuse to exponentiate effects whose ratios have no name, since those mean nothing."""
    if not name:
        raise ValueError("exp=True needs effects on a logarithmic scale: use get_margeff(which='linear').")


class Effects:
    """What follows from some labelled effects and their standard errors."""

    if TYPE_CHECKING:
        margeff: Any
        margeff_se: Any
        heading: Heading
        note: str

    @property
    def _dfs(self) -> Floats | float:
        """The degrees of freedom of each, or of all."""
        raise NotImplementedError

    @property
    def tvalues(self) -> pd.Series:
        """The effects over their standard errors."""
        return self.margeff / self.margeff_se

    @property
    def pvalues(self) -> pd.Series:
        """Two-sided p-values."""
        return pd.Series(two_sided(self.tvalues.to_numpy(), self._dfs), self.margeff.index)

    def conf_int(self, alpha: float = 0.05) -> pd.DataFrame:
        """Lower (column 0) and upper (column 1) confidence limits."""
        return confidence_limits(self.margeff, self.margeff_se, alpha, self._dfs)

    def summary_frame(self, alpha: float = 0.05, exp: bool = False) -> pd.DataFrame:
        """A table of effect, se, statistic, pvalue, ci_lower and ci_upper.

        Parameters
        ----------
        alpha : float
        exp : bool
            Exponentiate effects on a logarithmic scale, which gives odds ratios for the logit link and rate ratios
            for the log link. The first column is then named ratio.
        """
        effect = self.margeff.to_numpy()
        errors = self.margeff_se.to_numpy()
        limits = self.conf_int(alpha).to_numpy()
        if exp:
            require_ratios(self.heading.ratios)
            with np.errstate(over="ignore"):
                errors = np.exp(effect) * errors
                effect = np.exp(effect)
                limits = np.exp(limits)
        columns = ["ratio" if exp else "effect", "se", "statistic", "pvalue", "ci_lower", "ci_upper"]
        table = np.column_stack([effect, errors, self.tvalues, self.pvalues, limits])
        frame = pd.DataFrame(table, self.margeff.index, columns)
        frame.attrs["note"] = self.note
        return frame


@dataclass(frozen=True, eq=False, repr=False)
class MarginalEffects(Effects):
    """Average effects, as `NeuralNetResults.get_margeff` and `contrast` return them.

    Attributes
    ----------
    estimates : Estimates
    index : Index
    nobs : float
    heading : Heading
    note : str
        "per unit of exposure", if the model has one.
    response : str or list of str
    adjust : str or None
        The method by which `pvalues` are adjusted.
    """

    estimates: Estimates
    index: pd.Index
    nobs: float
    heading: Heading
    note: str
    response: str | list[str]
    adjust: str | None = None

    def __repr__(self) -> str:
        return str(self.summary())

    @cached_property
    def margeff(self) -> pd.Series:
        """The effects; NaN where the data do not determine one."""
        return pd.Series(self.estimates.values, self.index)

    @cached_property
    def margeff_se(self) -> pd.Series:
        """The effects' standard errors."""
        return pd.Series(self.estimates.errors, self.index)

    @property
    def df(self) -> float | pd.Series:
        """The degrees of freedom of t; infinite for the normal. If corrected or in a mixed model, each has its own."""
        df = self.estimates.df
        return float(df.min(initial=np.inf)) if self.estimates.shares_df else pd.Series(df, self.index)

    @property
    def _dfs(self) -> Floats:
        return self.estimates.df

    @property
    def pvalues(self) -> pd.Series:
        """Two-sided p-values; adjusted for one another if `pairwise` was given `adjust`."""
        pvalues = super().pvalues
        if self.adjust is not None and (exists := pvalues.notna().to_numpy()).any():
            pvalues[exists] = multipletests(pvalues.to_numpy()[exists], method=self.adjust)[1]
        return pvalues

    def summary(self, alpha: float = 0.05, exp: bool = False) -> Any:
        """`summary_frame` as a titled table."""
        title = f"{self.heading.ratios if exp else self.heading.effects}, {self.heading.where}"
        notes = [f"Effects are {self.note}."] if self.note and not self.heading.ratios else []
        if ((self.estimates.values == 0) & (self.estimates.errors == 0)).any():
            notes.append("Where the error is 0, the form of the model makes the value 0, so there is nothing to test.")
        if self.adjust is not None:
            notes.append(f"The p-values are adjusted for one another ({self.adjust}). Each interval is for one pair.")
        return estimates_summary(
            self.summary_frame(alpha, exp), title, alpha, np.min(self.estimates.df, initial=np.inf), notes
        )

    def cov_params(self) -> pd.DataFrame:
        """The covariance of the effects."""
        return pd.DataFrame(self.estimates.covariance, self.index, self.index)

    def t_test(self, r_matrix: Any) -> ContrastResults:
        """Test each of some linear constraints on the effects.

        Parameters
        ----------
        r_matrix : str, dict, array_like or tuple
            Text in the labels of `params`, such as ``"soil[T.loam] = soil[T.sand]"``; or R, or (R, q).
        """
        matrix, targets = read_constraints(r_matrix, self.params.index.tolist())
        found = self.estimates.combined(matrix)
        df = found.df if np.ptp(np.nan_to_num(found.df)) else found.df[0]
        return t_results(found.values, found.errors, targets, df)

    def wald_test(self, r_matrix: Any, *, scalar: bool = True) -> ContrastResults:
        """Test linear constraints on the effects together, by F, or by chi-square where `df` is infinite.

        Parameters
        ----------
        r_matrix : str, dict, array_like or tuple
            As for `t_test`.
        scalar : bool
            Accepted as in statsmodels. The statistic is always a scalar.
        """
        matrix, targets = read_constraints(r_matrix, self.params.index.tolist())
        refuse_contradiction(matrix, targets)
        found = self.estimates.combined(matrix)
        return replace(found, values=found.values - targets).test().results

    def pairwise(self, adjust: str | None = None) -> "MarginalEffects":
        """Each later group of `by` less each earlier one; without `by`, the same for the last listed variable of `at`.

        With several columns in `by`, the groups of the last are compared within those of the others. With neither
        `by` nor a list in `at`, the levels of each factor are compared.

        Parameters
        ----------
        adjust : str, optional
            A method of statsmodels' ``multipletests``, such as "holm", by which all the p-values are adjusted together.
            Each interval is for its own pair.
        """
        if adjust is not None and not (isinstance(adjust, str) and adjust.lower() in multitest_alias):
            raise ValueError(f"adjust must be a method of multipletests, such as 'holm' or 'fdr_bh', not {adjust!r}.")
        if self.index.nlevels <= list(self.index.names).index("variable") + 1:
            return self._between_levels(adjust)
        cells: dict[tuple[Any, ...], list[int]] = {}
        for place, label in enumerate(self.index):
            cells.setdefault(label[:-1], []).append(place)
        pairs = [(cell, *pair) for cell, places in cells.items() for pair in combinations(places, 2)]
        matrix = np.zeros((len(pairs), len(self.index)))
        last = self.index.get_level_values(-1)
        for row, (_, earlier, later) in zip(matrix, pairs):
            row[[earlier, later]] = -1, 1
        labels = [
            (*cell, f"{level_label(last[later])} - {level_label(last[earlier])}") for cell, earlier, later in pairs
        ]
        index = pd.MultiIndex.from_tuples(labels, names=self.index.names)
        heading = self.heading
        heading = heading._replace(where=f"{heading.where}, compared by {self.index.names[-1]}")
        return replace(self, estimates=self.estimates.combined(matrix), index=index, heading=heading, adjust=adjust)

    def _between_levels(self, adjust: str | None) -> "MarginalEffects":
        """Each level's own effect, which is against the reference, and then the differences of those."""
        labels = [label if isinstance(label, tuple) else (label,) for label in self.index]
        factors: dict[tuple[Any, ...], list[tuple[int, str]]] = {}
        for place, (*output, name) in enumerate(labels):
            variable, is_level, level = name.partition("[T.")
            if is_level:
                factors.setdefault((*output, variable), []).append((place, level[:-1]))
        if not factors:
            raise ValueError("pairwise compares a factor's levels, the groups of by, or the values of at: it has none.")
        unit = np.eye(len(labels))
        rows: dict[tuple[Any, ...], Floats] = {}
        for (*output, variable), levels in factors.items():
            rows |= {labels[place]: unit[place] for place, _ in levels}
            for (first, earlier), (second, later) in combinations(levels, 2):
                rows[(*output, f"{variable}[{later} - {earlier}]")] = unit[second] - unit[first]
        index = labels_index(list(rows), list(self.index.names))
        return replace(
            self, estimates=self.estimates.combined(np.array(list(rows.values()))), index=index, adjust=adjust
        )

    @property
    def params(self) -> pd.Series:
        """`margeff` with flat labels, so that statsmodels' ``summary_col`` sets it beside a linear model."""
        labels = [":".join(map(str, label)) if isinstance(label, tuple) else label for label in self.margeff.index]
        return self.margeff.set_axis(labels)

    @property
    def bse(self) -> pd.Series:
        """`margeff_se` with the labels of `params`."""
        return self.margeff_se.set_axis(self.params.index)

    @property
    def model(self) -> SimpleNamespace:
        """The names that ``summary_col`` reads."""
        names = self.params.index.tolist()
        return SimpleNamespace(data=SimpleNamespace(param_names=names), exog_names=names, endog_names=self.response)


def change_readout(readout: Readout, method: str) -> Readout:
    """What is averaged for effects by a method."""
    if method not in _METHODS:
        raise ValueError(f"method must be one of {list(_METHODS)}, not {method!r}.")
    return replace(readout, logarithm=method.startswith("ey")).for_changes()
