"""Random slopes as terms of a design: one for each column that varies by group."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import product as combinations

from nnstat.design.formulas.factors import Learnt
from nnstat.design.formulas.parser import Product
from nnstat.terms.random import Random


def merged(products: Sequence[Product]) -> list[Product]:
    """The terms with one `Random` for each grouping: ``random(g) + random(0 + x | g)`` is ``random(x || g)``."""
    found: dict[object, Product] = {}
    for product in products:
        if not isinstance(product.kind, Random):
            found[product] = product
        elif (other := found.setdefault(frozenset(product.sources), product)) is not product:
            assert isinstance(other.kind, Random)
            slopes = other.kind.slopes + product.kind.slopes
            if other.kind.intercept and product.kind.intercept or len(set(slopes)) < len(slopes):
                raise ValueError(
                    f"Two random terms give {product.name} the same intercept or slope. Write them as one, as in "
                    f"random(x + z | {product.name}), or start the second with '0 +'."
                )
            kind = Random(slopes, other.kind.intercept or product.kind.intercept)
            found[frozenset(product.sources)] = other._replace(kind=kind)
    return list(found.values())


def slope_columns(items: Sequence[Learnt], has_intercept: bool) -> Iterator[list[Learnt]]:
    """The numeric factors of each term that a product makes. A categorical factor gives a dummy for each level.

    Beside an intercept, or within a product, the first level has none.
    """
    skipped = int(has_intercept or len(items) > 1)
    choices = [[item] if item.is_numeric else list(_dummies(item))[skipped:] for item in items]
    return map(list, combinations(*choices))


def _dummies(item: Learnt) -> Iterator[Learnt]:
    levels = item.factor.levels or ()
    for code, level in enumerate(levels):
        first = (level, *levels[:code], *levels[code + 1 :])
        factor = replace(item.factor, name=f"{item.factor.name}[{level}]", levels=first, role="dummy")
        yield Learnt(factor, (item.values == code).astype(float)[:, None])
