"""The right side of a model, learnt from the training rows: its variables, factors and marked terms."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import patsy

from nnstat._util.arrays import Floats, Integers
from nnstat.design.formulas.factors import Factor, Learnt, learn_factor, learn_groups
from nnstat.design.formulas.parser import Product, Source
from nnstat.design.formulas.terms import reference_level, uses_dummies
from nnstat.design.frames.columns import Coded, Column, refuse_identifier
from nnstat.design.frames.variables import Variable
from nnstat.design.marks import Mark

MOST_DUMMIES = 100  # an unmarked factor with more levels is better shrunk, and far quicker, as a random term


def grouping_variables(products: Sequence[Product]) -> set[str]:
    """The variables that do nothing but name the groups of random terms."""
    groups = [p for p in products if p.is_random and all(map(_is_direct, p.sources))]
    others = {name for product in products if product not in groups for name in product.variables}
    return {name for product in groups for name in product.variables} - others


class Inputs:
    """The inputs of a model.

    Attributes
    ----------
    variables : dict of str to Variable
    learnt : list of Learnt
        The factors, with their values on the training rows.
    terms : dict
        Each term, as the positions of its factors in `learnt`, with its mark.
    has_categorical_term : bool
        Whether a term was written with categorical factors only, whose full dummies would span a constant.
    """

    def __init__(
        self, products: Sequence[Product], columns: Mapping[str, Column], counts: Floats | None, pool_long_factors: bool
    ) -> None:
        """`counts` are the observations in each row, and are given only if the columns may have gaps."""
        self._columns = columns
        self.variables = {name: Variable.describe(name, column, counts) for name, column in columns.items()}
        self.learnt: list[Learnt] = []
        self.terms: dict[tuple[int, ...], Mark | None] = {}
        self._positions: dict[Source, int] = {}
        sources = dict.fromkeys(source for product in products if not product.is_random for source in product.sources)
        self._factors = {source: learn_factor(source, self.variables, columns) for source in sources}
        for item in self._factors.values():
            if item.factor.levels is not None:
                refuse_identifier(Coded(item.values, item.factor.levels), item.factor.name)
        self.has_categorical_term = any(self._is_categorical(product) for product in products if not product.is_random)
        if pool_long_factors:
            products = self._pooled(products)
        self._refuse_contradictions(products)
        repeats = Counter(frozenset(product.sources) for product in products)
        for product in products:
            self._add(product, is_repeated=repeats[frozenset(product.sources)] > 1)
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
            if product.mark is not None or len(product.sources) > 1 or any(uses[n] > 1 for n in product.variables):
                return False
            return len(self._factors[product.sources[0]].factor.levels or ()) > MOST_DUMMIES

        return [p._replace(mark=Mark("random", automatic=True)) if is_long(p) else p for p in products]

    def _refuse_contradictions(self, products: Sequence[Product]) -> None:
        """A term is written once. A number may also have seasons and random intercepts, which it does not span."""
        seen: dict[tuple[object, ...], Product] = {}
        for product in products:
            is_labels = all(_is_direct(s) and self.variables[_variable(s)].categorical for s in product.sources)
            is_labels = is_labels and not any(
                s in self._factors and self._factors[s].is_numeric for s in product.sources
            )
            key: tuple[object, ...] = (frozenset(product.variables if is_labels else product.sources),)
            if product.mark is not None and not is_labels:
                key += product.mark.period, product.is_random
            else:
                key += None, False
            other = seen.setdefault(key, product)
            if other.mark != product.mark:
                marks = " and ".join(str(each.mark or "unmarked") for each in (other, product))
                raise ValueError(f"{product.name!r} is in the formula as both {marks}: choose one.")

    def _add(self, product: Product, is_repeated: bool) -> None:
        mark = product.mark
        if mark is not None and mark.kind == "curve":
            self._check_curve(product)
        if mark is None or not (product.is_random or mark.period):
            self.terms[tuple(map(self._position, product.sources))] = mark
            return
        # These get a factor of their own, so that the coding of other terms takes no account of them.
        item = self._groups(product) if product.is_random else self._factors[product.sources[0]]
        if is_repeated:
            suffix = "random" if product.is_random else f"period={mark.period:g}"
            item = item._replace(factor=replace(item.factor, name=f"{item.factor.name}[{suffix}]"))
        self._add_alone(item, mark)

    def _add_alone(self, item: Learnt, mark: Mark | None) -> None:
        self.terms[(len(self.learnt),)] = mark
        self.learnt.append(item)

    def _position(self, source: Source) -> int:
        if source not in self._positions:
            self._positions[source] = len(self.learnt)
            self.learnt.append(self._factors[source])
        return self._positions[source]

    def _check_curve(self, product: Product) -> None:
        item = self._factors[product.sources[0]]
        name = product.name
        if len(product.sources) > 1:
            raise ValueError(f"A curve is of one number, not of {name}. Unmarked terms may curve and interact.")
        if not item.is_numeric:
            raise ValueError(f"{name!r} is categorical, so it has no curve. To add it to the rest, use linear({name}).")
        if item.values.shape[1] > 1:
            raise ValueError(f"{name} has several columns, and a curve is of one number. Use linear({name}).")

    def _groups(self, product: Product) -> Learnt:
        if all(map(_is_direct, product.sources)):
            factor = Factor(":".join(product.variables), product.variables, None, None)
        elif len(product.sources) == 1:
            factor = learn_factor(product.sources[0], self.variables, self._columns).factor
        else:
            raise ValueError(f"random({product.name}) can combine only columns: make its groups a column of the data.")
        item = learn_groups(factor, self.variables, self._columns)
        levels = item.factor.levels or ()
        if len(product.sources) > 1 and any(isinstance(v, float) and v % 1 for level in levels[:100] for v in level):
            raise ValueError(f"random({product.name}) would be a random slope, and random() gives only intercepts.")
        if len(levels) < 2:
            raise ValueError(f"random({product.name}) needs at least two groups, but has {len(levels)}.")
        return item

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
            levels = item.factor.levels or ()
            is_dummies = not item.is_numeric and factor.expression is None and uses_dummies(item)
            if is_dummies and self.variables[factor.variables[0]].has_gaps:
                factor = replace(factor, levels=(*levels, "missing"), role="missing level")
                values = factor.values(self.variables, self._columns, strict=True)
                self.learnt[position] = Learnt(factor, values, patsy.Treatment(levels[reference_level(item)]))

    def _add_indicators(self) -> None:
        """Add a column that says where a variable was filled, with the freest mark among that variable's terms."""
        marks: dict[str, set[str | None]] = {}
        has_level = set()
        for term, mark in self.terms.items():
            for factor in (self.learnt[position].factor for position in term):
                if factor.role == "missing level" and len(term) == 1:
                    has_level.add(factor.variables[0])
                for name in factor.variables if factor.role is None else ():
                    marks.setdefault(name, set()).add(mark.kind if mark else None)
        for name, kinds in marks.items():
            if self.variables[name].has_gaps and name not in has_level:
                factor = Factor(f"{name}[missing]", (name,), None, (False, True), "indicator")
                mark = None if None in kinds else Mark("curve" if "curve" in kinds else "linear")
                self._add_alone(Learnt(factor, factor.values(self.variables, self._columns, strict=True)), mark)


def _is_direct(source: Source) -> bool:
    return isinstance(source, str) or source.only_marks_categorical


def _variable(source: Source) -> str:
    return source if isinstance(source, str) else source.variables[0]
