"""The rows over which predictions are averaged, with some variables set to other values."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import compress, product
from typing import Any

import numpy as np
import pandas as pd

from nnstat._util.arrays import ROUNDING, Floats, Integers
from nnstat.data.base import Data
from nnstat.data.observations import Observations
from nnstat.data.order import RowOrder
from nnstat.design import Design, Sample, Variable
from nnstat.design.frames.columns import Coded, Column, gaps, take
from nnstat.design.frames.containers import some, unlabelled
from nnstat.inference.averages.groups import FEW_VALUES, Subgroups, cell_codes, group_name
from nnstat.inference.averages.steps import Steps, find_steps

# Gives all the rows, carrying the columns that a function makes from their sample.
RowSource = Callable[[Callable[[Sample], dict[Any, Any]]], Data[Observations]]

_FAIR_ROWS = 50_000
# Keys that no variable's name can be.
_OFFSET = ("offset",)
_GROUP = ("group",)


CENTRES = ("mean", "median", "zero")


class Centred(dict[str, Any]):
    """Values of some variables, the others being at one of `CENTRES`."""

    def __init__(self, centre: str, given: Mapping[str, Any]) -> None:
        super().__init__(given)
        self.centre = centre


@dataclass(frozen=True, eq=False)
class Scenario:
    """Which rows count, and which variables are set to one value in all of them. It holds no rows."""

    design: Design
    group: int | None = None
    fixed: Mapping[str, Column] = field(default_factory=dict)

    def members(self, block: Observations) -> Observations:
        """The rows of a block that count."""
        counts = block.counts > 0 if self.group is None else (block.counts > 0) & (block.columns[_GROUP] == self.group)
        return block if counts.all() else block[np.flatnonzero(counts)]

    def rows(self, block: Observations) -> Observations:
        """The members, with the variables set and at one unit of exposure."""
        block = self.members(block)
        block = replace(block, offset=block.columns.get(_OFFSET))
        if not self.fixed:
            return block
        columns = {**block.columns, **{name: repeated(value, len(block)) for name, value in self.fixed.items()}}
        return replace(block, exog=self.design.evaluate(columns, len(block), strict=False), columns=columns)


@dataclass(frozen=True, eq=False)
class Population:
    """Some of a model's rows.

    Attributes
    ----------
    scenario
        Which of the rows count, and which variables are set.
    sample, source
        The variables as the user gave them, and what makes rows of them on Dask too.
    known
        The sample's rows, which show every level and extreme. They are all the rows, if those are in memory.
    order
        A pseudo-random order of the known rows that does not depend on how they were given.
    steps
        How each number with more than two values enters the formula.
    data
        All the rows, carrying their variables.
    fair
        A random subsample in memory: the first distinct rows of `order`, with their variables.
    pooled
        Whether the rows are replaced by their average.
    grouping
        What gives a sample's rows the codes of the groups of `by`, if there are any.
    """

    scenario: Scenario
    sample: Sample
    source: RowSource
    known: Observations
    order: RowOrder
    steps: Mapping[str, Steps]
    data: Data[Observations]
    fair: Observations
    pooled: bool = False
    grouping: Callable[[Sample], Integers] | None = None

    @classmethod
    def of(
        cls, design: Design, sample: Sample, known: Observations, order: RowOrder, source: RowSource
    ) -> "Population":
        """All the rows that carry weight."""
        known = replace(known, columns=_carried(design, None, sample))
        used = Scenario(design).members(known).columns
        steps = {name: find_steps(design, used, name) for name, v in design.variables.items() if v.levels is None}
        distinct = order.distinct(known)
        fair = distinct.head(_FAIR_ROWS)
        data = source(partial(_carried, design, None))
        is_whole = len(data) == len(known) and len(fair) == len(distinct.order)
        return cls(Scenario(design), sample, source, known, order, steps, fair if is_whole else data, fair)

    @property
    def design(self) -> Design:
        """How variables become inputs."""
        return self.scenario.design

    @property
    def names(self) -> list[str]:
        """The variables that have effects: all but those that are only in random terms, or name strata."""
        terms = self.design.terms
        slopes = {name for term in terms if term.kind.is_random_slope for name in term.variables}
        slopes -= {name for term in terms if not term.kind.is_random for name in term.variables}
        without = slopes | self._strata
        return [name for name, variable in self.design.variables.items() if not (variable.grouping or name in without)]

    @property
    def _strata(self) -> set[str]:
        return {name for term in self.design.terms if term.kind.stratifies for name in term.variables}

    @property
    def note(self) -> str:
        """What a reader of an average must know."""
        return "per unit of exposure" if "exposure" in self.design.offsets else ""

    @cached_property
    def fair_members(self) -> Observations:
        """The members among the fair rows."""
        return self.scenario.members(self.fair)

    def subsample(self, size: int) -> "Population":
        """At most this many of the members, chosen without regard to the order of the rows."""
        rows = self.fair_members[:size]
        return replace(self, data=rows, fair=rows)

    def like(self, other: "Population") -> "Population":
        """These rows, grouped and set as those of a population on another copy of the data."""
        grouped = self if other.grouping is None else self._grouped(other.grouping)
        return replace(grouped, scenario=replace(other.scenario, design=self.design), pooled=other.pooled)

    def variable(self, name: str) -> Variable:
        """The variable of this name."""
        if not isinstance(name, str) or name not in self.design.variables:
            raise ValueError(f"{name!r} is not among the model's variables: {some(self.design.variables, FEW_VALUES)}.")
        return self.design.variables[name]

    def chosen(self, variables: Any) -> list[str]:
        """Check one name or several of variables that have effects. None stands for all."""
        if variables is None:
            return self.names
        names = list(dict.fromkeys(variables)) if pd.api.types.is_list_like(variables) else [variables]
        for name in names:
            if self.variable(name).grouping:
                raise ValueError(f"{name!r} names the groups of a random term: see random_effects, or use contrast.")
            if name in self._strata:
                raise ValueError(f"{name!r} names the strata, which have no one effect. Use contrast at some time.")
            if name not in self.names:
                raise ValueError(f"{name!r} has only a random slope, whose mean is 0. Give it a term of its own too.")
        return names

    def levels(self, name: str) -> tuple[Any, ...]:
        """The values between which a variable's effects are contrasts, the reference first; empty if it has none."""
        variable = self.variable(name)
        return variable.levels or tuple(variable.shown(self.steps[name].values))

    def observed(self, name: str) -> tuple[Floats, Floats]:
        """A number's distinct values among the fair members, and the empirical distribution function at each."""
        rows = self.fair_members if len(self.fair_members) else self.fair
        present = ~gaps(rows.columns[name])
        column = rows.columns[name][present]
        weights = rows.sizes[present]
        if np.ptp(weights):
            values, places = np.unique(column, return_inverse=True)
            cdf = np.bincount(places, weights).cumsum()
        else:  # a bare sort is ten times as quick
            values, counts = np.unique(column, return_counts=True)
            cdf = counts.cumsum()
        return values, cdf / cdf[-1]

    def nearest(self, name: str, values: Floats) -> Floats:
        """The observed values of a number that lie nearest to these."""
        observed = self.observed(name)[0]
        return observed[np.searchsorted((observed[1:] + observed[:-1]) / 2, values)]

    def means(self, names: list[str]) -> dict[str, Floats]:
        """Each number's mean as a column of one value, or the nearest observed value if the formula needs that."""
        totals, counts = self.data.sum(partial(_totals, self.scenario, names))
        means = dict(zip(names, (totals / counts)[:, None]))
        return {name: mean if self.can_take(name, mean) else self.nearest(name, mean) for name, mean in means.items()}

    def can_take(self, name: str, values: Floats) -> bool:
        """Whether the factors that read a number by steps have a level for each of some values."""
        try:
            return not self.steps[name].has_steps or bool(np.isfinite(self._exog_at(name, values)).all())
        except ValueError:
            return False

    def read(self, name: str, values: Any) -> Column:
        """Check a list of values for a variable, and refuse one that a transform cannot take."""
        column = self.variable(name).read(unlabelled(values))
        if not len(values) or gaps(column).any():
            raise ValueError(f"{name!r} needs at least one value, and none may be missing or a new level.")
        if any(factor.expression for factor in self.design.factors if name in factor.variables):
            self._exog_at(name, column)
        elif not isinstance(column, Coded) and np.isinf(column).any():
            raise ValueError(f"{name!r} cannot be set to an infinite value.")
        return column

    def is_alone(self, name: str) -> bool:
        """Whether no term holds both this variable and another."""
        return all(len(term.variables) == 1 for term in self.design.terms if name in term.variables)

    def setting(self, name: str, value: Column) -> "Population":
        """The same rows, with a variable set to a column of one value."""
        return replace(self, scenario=replace(self.scenario, fixed={**self.scenario.fixed, name: value}))

    def scenarios(self, at: Any, by: Any) -> tuple[list["Population"], list[tuple[Any, ...]], list[Any]]:
        """The population for each combination of `at` and `by`, their labels, and the names of the labels' parts."""
        if isinstance(at, str) and at == "all":
            raise ValueError("at='all' is only for one fit's get_margeff. To draw it, use plot_row_effects.")
        if not (isinstance(at, Mapping) or isinstance(at, str) and at in ("overall", *CENTRES)):
            raise ValueError(
                f"at must be 'overall', 'mean', 'median', 'zero' or a dict of variables and their values, not {at!r}."
            )
        centre = at.centre if isinstance(at, Centred) else at if at in CENTRES else None
        given = dict(at) if isinstance(at, Mapping) else {}
        listed = [name for name, values in given.items() if pd.api.types.is_list_like(values)]
        grids = {name: list(values) if name in listed else [values] for name, values in given.items()}
        columns = {name: self.read(name, grid) for name, grid in grids.items()}
        populations = []
        labels = []
        groups = self._groups(by)
        for places in product(*(range(len(grid)) for grid in grids.values())):
            fixed = {name: take(columns[name], [place]) for name, place in zip(grids, places)}
            label = tuple(grids[name][place] for name, place in zip(grids, places) if name in listed)
            for group, members in groups:
                scenario = replace(members.scenario, fixed=members._centre(centre, given) | fixed)
                populations.append(replace(members, scenario=scenario, pooled=centre is not None))
                labels.append(label + group)
        return populations, labels, listed + list(map(group_name, self.by_list(by)))

    def _centre(self, centre: str | None, given: Mapping[str, Any]) -> dict[str, Column]:
        """The values that a centre gives the variables. "mean" leaves levels and steps at their proportions."""
        if centre == "mean":
            return dict(self.means([name for name, steps in self.steps.items() if steps.has_slope]))
        names = [name for name in self.names if centre and name not in given]
        return {
            name: self.read(name, [self._median(name) if centre == "median" else self._zero(name)]) for name in names
        }

    def _zero(self, name: str) -> Any:
        variable = self.variable(name)
        return self.levels(name)[0] if variable.categorical else variable.shown([0.0])[0]

    def _median(self, name: str) -> Any:
        """As statsmodels takes it of dummies, a factor's is the level of most of the rows, and else the reference."""
        if self.variable(name).categorical:
            codes = self.fair_members.columns[name].codes
            weights = self.fair_members.sizes
            proportions = np.bincount(codes[codes >= 0], weights[codes >= 0], 1) / weights.sum()
            return self.levels(name)[proportions.argmax() if proportions.max() > 0.5 else 0]
        values, cdf = self.observed(name)
        middle = values[np.searchsorted(cdf, [0.5 - ROUNDING, 0.5 + ROUNDING])]
        return self.variable(name).shown([middle[0] if self.levels(name) else middle.mean()])[0]

    def _exog_at(self, name: str, values: Column) -> Floats:
        """A design row for each of some values of a variable, the others being those of any one member."""
        columns = self.fair[np.zeros(length(values), np.intp)].columns
        return self.design.evaluate({**columns, name: values}, length(values), strict=self.is_alone(name))

    def _groups(self, by: Any) -> list[tuple[tuple[Any, ...], "Population"]]:
        """The population of each combination of groups that has any rows, with its labels."""
        if by is None:
            return [((), self)]
        groupings = [Subgroups.of(each, self.design, self.sample, self.known, self.order) for each in self.by_list(by)]
        grouped = self._grouped(partial(cell_codes, groupings))
        cells = list(enumerate(product(*(grouping.labels for grouping in groupings))))
        if len(groupings) > 1:
            counts = grouped.data.sum(partial(_group_counts, len(cells)))
            cells = list(compress(cells, counts))
        return [(labels, replace(grouped, scenario=Scenario(self.design, code))) for code, labels in cells]

    def _grouped(self, grouping: Callable[[Sample], Integers]) -> "Population":
        carried = partial(_carried, self.design, grouping)
        distinct = self.order.distinct(replace(self.known, columns=carried(self.sample)))
        fair = distinct.head(_FAIR_ROWS)
        is_whole = self.data is self.fair and len(fair) == len(distinct.order)
        return replace(self, fair=fair, data=fair if is_whole else self.source(carried), grouping=grouping)

    def by_list(self, by: Any) -> list[Any]:
        """The columns of `by`. A list as long as the data holds each row's group, and a shorter one names columns."""
        is_list = isinstance(by, list | tuple) and len(by) < len(self.known)
        if not (is_list and all(isinstance(each, str | pd.Series) for each in by)):
            return [] if by is None else [by]
        if not by or len(set(map(group_name, by))) < len(by):
            raise ValueError("A list for by needs one or more columns, each with a name of its own.")
        return list(by)


def _carried(design: Design, grouping: Callable[[Sample], Integers] | None, sample: Sample) -> dict[Any, Any]:
    columns: dict[Any, Any] = design.unpack(sample.variables)
    if sample.offset is not None:
        columns[_OFFSET] = sample.offset
    return columns if grouping is None else columns | {_GROUP: grouping(sample)}


def _group_counts(size: int, block: Observations) -> Floats:
    return np.bincount(block.columns[_GROUP] + 1, block.counts, size + 1)[1:]


def _totals(scenario: Scenario, names: list[str], block: Observations) -> tuple[Floats, Floats]:
    block = scenario.members(block)
    columns = [block.columns[name] for name in names]
    weights = block.sizes
    return np.array([np.nan_to_num(c) @ weights for c in columns]), np.array([~gaps(c) @ weights for c in columns])


def length(column: Column) -> int:
    """The number of values in a column."""
    return len(column.codes if isinstance(column, Coded) else column)


def repeated(value: Column, count: int) -> Column:
    """A column of one value, so many times."""
    return take(value, np.zeros(count, np.intp))


def labels_index(labels: list[tuple[Any, ...]], names: list[Any]) -> pd.Index:
    """An index with a level for each name."""
    if len(names) == 1:
        return pd.Index([label for (label,) in labels], name=names[0], tupleize_cols=False)
    return pd.MultiIndex.from_tuples(labels, names=names)
