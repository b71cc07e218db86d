"""What kinds of term a fitted function holds."""

from typing import NamedTuple

from nnstat.core.analysis import Analysis
from nnstat.predictor.features import Columns
from nnstat.predictor.tensor import Affine, TensorProduct


class Structure(NamedTuple):
    """The shape of a fit, as its reports describe it.

    Attributes
    ----------
    curved
        The design columns that have a curve of their own.
    products
        The pairs of terms whose plain product the search added.
    networks
        How many stacks of hidden units there are.
    is_given
        Whether the user gave the hidden layers, and so may want their weights.
    """

    curved: tuple[str, ...]
    products: tuple[str, ...]
    networks: int
    is_given: bool

    @classmethod
    def of(cls, analysis: Analysis) -> "Structure":
        """Read it off the fitted predictor."""
        network = analysis.network
        read = set[str]()
        for component in network.predictor.components:
            if not component.hidden and not isinstance(component.features, Columns):
                for line in component.features.sources(network.scaling, network.columns).definitions:
                    read.update(line.weights if line.function else ())
        curved = tuple(column for column in network.columns if column in read)
        networks = sum(bool(component.hidden) for component in network.predictor.components)
        tensors = [each.features for each in network.predictor.components if isinstance(each.features, TensorProduct)]
        products = tuple(each.names[0] for each in tensors if isinstance(each.first, Affine))
        return cls(curved, products, networks, bool(analysis.specification.options.hidden))

    @property
    def is_linear(self) -> bool:
        """Whether the linear predictor is linear in the design columns."""
        return not (self.curved or self.products or self.networks)
