"""The right side of a model, learnt from the training rows: its variables, factors and marked terms."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np
import patsy

from nnstat._util.arrays import Floats, Integers
from nnstat.design.formulas.coding import reference_level, uses_dummies
from nnstat.design.formulas.factors import Factor, Learnt, learn_factor, learn_groups
from nnstat.design.formulas.parser import Product, Source, is_direct, variables_of
from nnstat.design.frames.columns import Coded, Column, refuse_identifier
from nnstat.design.frames.times import Origin
from nnstat.design.frames.variables import Variable
from nnstat.design.random_slopes import merged, slope_columns
from nnstat.terms import Curve, Kind, Linear, Random, RandomSlope, Unmarked
from nnstat.terms.kind import FactorShape

MOST_DUMMIES = 100  # an unmarked factor with more levels is better shrunk, and far quicker, as a random term


def grouping_variables(products: Sequence[Product]) -> set[str]:
    """The variables that do nothing but name the groups of random terms."""
    groups = [p for p in products if p.kind.groups_rows and all(map(is_direct, p.sources))]
    others = {name for product in products if product not in groups for name in product.variables}
    return {name for product in groups for name in product.variables} - others


class RightSide:
    """The inputs of a model.

    Attributes
    ----------
    variables : dict of str to Variable
    learnt : list of Learnt
        The factors, with their values on the training rows.
    terms : dict
        Each term, as the positions of its factors in `learnt`, with its kind.
    has_categorical_term : bool
        Whether a term was written with categorical factors only, whose full dummies would span a constant.
    """

    def __init__(
        self,
        products: Sequence[Product],
        columns: Mapping[str, Column],
        origins: Mapping[str, Origin],
        counts: Floats | None,
        pool_long_factors: bool,
    ) -> None:
        """`origins` are those of the columns that hold times.

        `counts` are the observations in each row, and are given only if the columns may have gaps.
        """
        self._columns = columns
        self.variables = {name: Variable.describe(name, column, counts) for name, column in columns.items()}
        for name, origin in origins.items():  # two dates are no dummy: their effect is per day too
            self.variables[name] = replace(self.variables[name], levels=None, origin=origin)
        self.learnt: list[Learnt] = []
        self.terms: dict[tuple[int, ...], Kind] = {}
        self._positions: dict[Source, int] = {}
        products = merged(products)
        fixed = [product for product in products if not product.kind.is_random]
        sources = dict.fromkeys(source for each in products if not each.kind.groups_rows for source in each.sources)
        self._factors = {source: learn_factor(source, self.variables, columns) for source in sources}
        for item in self._factors.values():
            if item.factor.levels is not None:
                refuse_identifier(Coded(item.values, item.factor.levels), item.factor.name)
        self.has_categorical_term = any(map(self._is_categorical, fixed))
        if pool_long_factors:
            products = self._pooled(products)
        plain = [product for product in products if not isinstance(product.kind, RandomSlope)]
        self._refuse_contradictions(plain)
        # A margin was not written, so what is wrong with it is told of the term that was.
        for product in sorted(fixed, key=lambda product: not product.kind.margins):
            product.kind.check_term(product.name, [self._shape(source) for source in product.sources])
            self._check_period(product)
        repeats = Counter(frozenset(product.sources) for product in plain)
        for product in plain:
            self._add(product, is_repeated=repeats[frozenset(product.sources)] > 1)
            if product.kind.groups_rows:
                self._add_slopes(product, products)
        self._put_references_first()
        self._add_missing_levels()
        self._add_indicators()
        for name in grouping_variables(products):
            self.variables[name] = replace(self.variables[name], grouping=True, fill=None)

    def level_codes(self) -> Iterator[Integers]:
        """The codes of each categorical factor and variable, but for the groups of random terms."""
        yield from (item.values for item in self.learnt if not item.is_numeric)
        for name, column in self._columns.items():
            if isinstance(column, Coded) and not self.variables[name].grouping:
                yield column.codes

    def _is_categorical(self, product: Product) -> bool:
        return not any(self._factors[source].is_numeric for source in product.sources)

    def _pooled(self, products: Sequence[Product]) -> list[Product]:
        uses = Counter(name for product in products for name in product.variables)

        def is_long(product: Product) -> bool:
            is_alone = len(product.sources) == 1 and all(uses[name] == 1 for name in product.variables)
            if not (product.kind.may_interact and is_alone):
                return False
            return len(self._factors[product.sources[0]].factor.levels or ()) > MOST_DUMMIES

        return [p._replace(kind=Random(), automatic=True) if is_long(p) else p for p in products]

    def _refuse_contradictions(self, products: Sequence[Product]) -> None:
        """A term is written once. A number may also have seasons and random intercepts, which it does not span."""
        seen: dict[tuple[object, ...], Product] = {}
        for product in products:
            is_labels = all(is_direct(s) and self.variables[variables_of(s)[0]].categorical for s in product.sources)
            is_labels = is_labels and not any(
                s in self._factors and self._factors[s].is_numeric for s in product.sources
            )
            spanned = frozenset(product.variables if is_labels else product.sources)
            other = seen.setdefault((spanned, None if is_labels else product.kind.label), product)
            if other.kind != product.kind:
                both = f"{other.kind} and {product.kind}"
                raise ValueError(f"{product.name!r} is in the formula as both {both}: choose one.")

    def _add(self, product: Product, is_repeated: bool) -> None:
        kind = product.kind
        if kind.label is None:
            self.terms[tuple(map(self._position, product.sources))] = kind
            return
        # These get factors of their own, so that the coding of other terms takes no account of them.
        items = [self._groups(product)] if kind.groups_rows else [self._factors[s] for s in product.sources]
        if is_repeated:
            last = items[-1].factor
            items[-1] = items[-1]._replace(factor=replace(last, name=f"{last.name}[{kind.label}]"))
        self._add_apart(items, kind)

    def _add_slopes(self, groups: Product, products: Sequence[Product]) -> None:
        """Add the random slopes of the groups that were added last."""
        name = self.learnt[-1].factor.name
        assert isinstance(groups.kind, Random)
        has_constant = groups.kind.intercept
        columns = set(groups.name.split(":"))
        for product in products:
            if isinstance(product.kind, RandomSlope) and set(product.kind.groups.split(":")) == columns:
                kind = replace(product.kind, groups=name)
                for *others, last in slope_columns([self._factors[source] for source in product.sources], has_constant):
                    last = last._replace(factor=replace(last.factor, name=last.factor.name + kind.label))
                    self._add_apart([*others, last], kind)
                has_constant |= self._is_categorical(product)

    def _check_period(self, product: Product) -> None:
        """The period of a time is in days, and one that dwarfs the data was meant in hours or minutes."""
        source = product.sources[0]
        if product.kind.cycle and isinstance(source, str) and self.variables[source].origin is not None:
            days = np.ptp(self._factors[source].values)
            if days < product.kind.cycle / 20:
                raise ValueError(
                    f"The period of a time is in days, and {source!r} spans only {days:.3g} of the "
                    f"{product.kind.cycle:g}. For a daily cycle, write period=1."
                )

    def _shape(self, source: Source) -> FactorShape:
        item = self._factors[source]
        levels = self.variables[source].levels if isinstance(source, str) else item.factor.levels
        return FactorShape(item.values.shape[1] if item.is_numeric else None, len(levels) if levels else None)

    def _add_apart(self, items: Sequence[Learnt], kind: Kind) -> None:
        start = len(self.learnt)
        self.learnt += items
        self.terms[tuple(range(start, len(self.learnt)))] = kind

    def _position(self, source: Source) -> int:
        if source not in self._positions:
            self._positions[source] = len(self.learnt)
            self.learnt.append(self._factors[source])
        return self._positions[source]

    def _groups(self, product: Product) -> Learnt:
        call = f"{product.kind.mark}({product.name})"
        if all(map(is_direct, product.sources)):
            factor = Factor(":".join(product.variables), product.variables, None, None)
        elif len(product.sources) == 1:
            factor = learn_factor(product.sources[0], self.variables, self._columns).factor
        else:
            raise ValueError(f"{call} can combine only columns: make its groups a column of the data.")
        item = learn_groups(factor, self.variables, self._columns)
        levels = item.factor.levels or ()
        if len(product.sources) > 1 and any(isinstance(v, float) and v % 1 for level in levels[:100] for v in level):
            raise ValueError(f"{call} would be a random slope. Write that as random(x | groups).")
        if len(levels) < 2:
            raise ValueError(f"{call} needs at least two groups, but has {len(levels)}.")
        return item._replace(automatic=product.automatic)

    def _put_references_first(self) -> None:
        for item in reversed(self.learnt):  # the first mention of a variable wins
            name = item.factor.variables[0]
            levels = item.factor.levels or ()
            if not item.is_numeric and item.factor.expression is None:
                first = reference_level(item)
                ordered = (levels[first], *levels[:first], *levels[first + 1 :])
                self.variables[name] = replace(self.variables[name], levels=ordered)

    def _add_missing_levels(self) -> None:
        """Give a level for missing to the factors that are coded as dummies. Other contrasts would lose their sense."""
        for position, item in enumerate(self.learnt):
            factor = item.factor
            levels = factor.levels or ()
            is_dummies = not item.is_numeric and factor.expression is None and uses_dummies(item)
            if is_dummies and self.variables[factor.variables[0]].has_gaps:
                factor = replace(factor, levels=(*levels, "missing"), role="missing level")
                values = factor.values(self.variables, self._columns, strict=True)
                self.learnt[position] = Learnt(factor, values, patsy.Treatment(levels[reference_level(item)]))

    def _add_indicators(self) -> None:
        """Add a column that says where a variable was filled, with the freest kind among that variable's terms."""
        kinds: dict[str, list[Kind]] = {}
        has_level = set()
        for term, kind in self.terms.items():
            for factor in (self.learnt[position].factor for position in term):
                if factor.role == "missing level" and len(term) == 1:
                    has_level.add(factor.variables[0])
                for name in factor.variables if factor.role is None else ():
                    kinds.setdefault(name, []).append(kind)
        for name, own in kinds.items():
            if self.variables[name].has_gaps and name not in has_level:
                factor = Factor(f"{name}[missing]", (name,), None, (False, True), "indicator")
                values = factor.values(self.variables, self._columns, strict=True)
                self._add_apart([Learnt(factor, values)], _freest(own))


def _freest(kinds: Sequence[Kind]) -> Kind:
    if any(kind.may_interact for kind in kinds):
        return Unmarked()
    return Curve() if any(kind.is_nonlinear for kind in kinds) else Linear()
