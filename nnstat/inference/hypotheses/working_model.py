"""The model in which shapes are tested: the linear model, a penalised curve for each number, and a tensor product for
each pair. It is a smoothing-spline ANOVA (Gu and Wahba, 1993), fitted by penalised Fisher scoring.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import combinations

import numpy as np

from nnstat._util.arrays import Flags, Floats, Integers
from nnstat._util.effort import MEDIUM_SAMPLE
from nnstat.data.observations import Observations
from nnstat.fitting.network import Network
from nnstat.inference.covariance.dependence import Dependence
from nnstat.inference.covariance.inverses import invert
from nnstat.inference.covariance.laplace import Laplace, forward_width, widened
from nnstat.inference.covariance.rules import ScaleRule
from nnstat.inference.covariance.thinning import thinned
from nnstat.inference.debiasing.bases import MOST_ORDER, gram_schmidt
from nnstat.inference.debiasing.candidates import FLAT_PRECISION, Candidates, VariablePair, effective_share, evidence
from nnstat.inference.debiasing.one_step import Step, score_and_information
from nnstat.inference.debiasing.smoothing import DECAY, Blocks
from nnstat.inference.debiasing.variance import Noise, find_noise

_TENSOR_ORDER = MOST_ORDER // 2  # 16 products of two numbers
_MOST_STEPS = 12
_HEREDITY = 0.3  # a product's prior variance over a curve's, before the data are seen: main effects explain first


def chosen_products(candidates: Candidates, budget: int, asked: Sequence[VariablePair]) -> list[tuple[int, int]]:
    """Every pair's products, to the highest order at which they number at most `budget`.

    If that is not the highest of all, the pairs that are asked for or have `evidence` get that, as far as a second such
    budget goes. If it is none, each variable gets the plain product with the partner that screens best.
    """
    names = list(candidates.margins)
    pairs = [pair for pair in combinations(range(len(names)), 2) if candidates.may_interact(*(names[k] for k in pair))]
    if not pairs:
        return []
    first, second = np.transpose(pairs)
    orders = np.arange(_TENSOR_ORDER)
    sides = np.array([np.sum(candidates.orders[own, None] <= orders, axis=0) for own in candidates.margins.values()])
    common = int(np.count_nonzero(np.sum(sides[first] * sides[second], axis=0) <= budget))
    named = [(names[a], names[b]) for a, b in pairs]
    found = {pair: common for pair in named if common}
    if common < _TENSOR_ORDER:
        statistics = _pair_statistics(candidates)
        best = statistics.argmax(axis=1)
        found = {pair: 1 for pair, (a, b) in zip(named, pairs) if best[a] == b or best[b] == a} | found
        evidences = evidence(statistics[first, second], int(candidates.lead_pairs.sum()))
        strongest = [named[place] for place in np.argsort(-evidences, kind="stable")[: np.count_nonzero(evidences)]]
        sizes = np.cumsum([len(candidates.tensor(pair, _TENSOR_ORDER)) for pair in strongest])
        found |= dict.fromkeys(strongest[: np.count_nonzero(sizes <= budget)], _TENSOR_ORDER)
    found |= {pair: _TENSOR_ORDER for pair in asked if candidates.may_interact(*pair)}
    return sorted({atoms for pair, order in found.items() for atoms in candidates.tensor(pair, order)})


def _pair_statistics(candidates: Candidates) -> Floats:
    """The greatest screening statistic among the products of each two variables."""
    statistics = candidates.product_statistics + candidates.product_statistics.T
    owned = [np.flatnonzero(np.isin(candidates.leads, margin)) for margin in candidates.margins.values()]
    by_variable = np.array([statistics[own].max(axis=0) for own in owned])
    return np.array([by_variable[:, own].max(axis=1) for own in owned])


@dataclass(frozen=True, eq=False)
class WorkingModel:
    """The working model near its posterior mode.

    Attributes
    ----------
    laplace
        Its network's penalty holds the estimated smoothing parameters.
    gradient
        Of the log posterior, by the estimates and then the random effects.
    information
        About a bias, and so about any one standardised column.
    inputs : (weights, 2)
        The two rows of x that each weight's column reads. The constant is row 0.
    orders : (weights,)
        Of a curve or a product, from 1; and 0 for a linear term.
    rows, dependence, rule
    """

    laplace: Laplace
    gradient: Floats
    information: float
    inputs: Integers
    orders: Integers
    rows: Observations
    dependence: Dependence
    rule: ScaleRule

    @classmethod
    def fit(
        cls,
        candidates: Candidates,
        products: list[tuple[int, int]],
        rows: Observations,
        dependence: Dependence,
        rule: ScaleRule,
        dispersion: float,
    ) -> "WorkingModel":
        """Add every curve and some products to the candidates' linear model, which has this dispersion."""
        network, inputs, orders = _with_columns(candidates, products)
        size = len(network.params)
        places = np.flatnonzero(orders)
        given = network.penalty * (orders == 0)
        blocks = None
        for count in range(1, _MOST_STEPS + 1):
            if count == 1 or not network.family.is_quadratic:  # whose information does not depend on the weights
                laplace = Laplace.at(network, rows)
            matrix = laplace.information.copy()
            elimination = laplace.elimination
            score, information = rows.sum(partial(score_and_information, network), forward_width(network))
            score[network.n_estimates :] -= network.effect_penalty * network.effects
            matrix[np.diag_indices(size)] += FLAT_PRECISION * information  # a damping, which does not move the mode
            at_zero = (score if elimination is None else elimination.reduced(score)) + matrix[:, :size] @ network.params
            blocks = blocks or _blocks(network, inputs, orders, np.diag(matrix))
            matrix[np.diag_indices(size)] += given
            blocks = blocks.estimated(matrix, at_zero, dispersion)
            # A clear curve is undersmoothed, since what its penalty left would pass for a correlated input's shape.
            penalty = blocks.penalty / (1 + blocks.variances[blocks.codes] * (inputs[places, 1] == 0))
            network = replace(network, penalty=given + np.bincount(places, penalty, size))
            score[:size] -= network.penalty * network.params
            ridge = np.pad(network.penalty + FLAT_PRECISION * information, (0, len(matrix) - size))
            laplace = replace(laplace, network=network).inverted(ridge=ridge)
            model = cls(laplace, score, information, inputs, orders, rows, dependence, rule)
            step = laplace.solve(score)
            if count == _MOST_STEPS or count > 1 and not step @ score > dispersion:
                break
            estimate = find_noise(laplace, score, rows, dependence, rule, in_memory=False).scale
            dispersion = estimate if estimate > 0 else dispersion  # it is NaN if no degree of freedom is left
            network = _moved(network, step, rows)
        return model

    def efficient_scores(self, is_tested: Flags, is_free: Flags) -> tuple[Step, Integers]:
        """The scores of some weights in the model that lacks them, and the order of each.

        Others are set free of their penalty. With D all those and N the rest, the representer is the identity on D, and
        -A_NN^-1 A_ND on N. The scores are then made orthonormal: the free first, and the tested by rising order.
        """
        network = self.laplace.network
        tested = np.flatnonzero(is_tested)
        dropped = np.append(np.flatnonzero(is_free), tested[np.argsort(self.orders[tested], kind="stable")])
        picked = np.zeros((len(self.gradient), len(dropped)))
        picked[dropped, np.arange(len(dropped))] = 1
        columns = self.laplace.solve(picked)
        root = invert(columns[dropped]).root  # a wild input can leave a column with no information of its own
        precision = root @ root.T
        covariance = precision - np.diag(network.penalty[dropped])
        vectors, kept = gram_schmidt(covariance, np.full(len(dropped), self.information))
        is_kept = is_tested[dropped[kept]]
        vectors = vectors[is_kept]
        rho = columns @ precision @ vectors.T
        values = self.gradient @ rho + vectors @ precision @ network.params[dropped]
        prior = np.concatenate([self.laplace.penalty, network.effect_penalty])
        prior[dropped] = 0
        is_flat = np.zeros(len(prior), bool)
        step = Step.of(network, values, rho, np.eye(len(vectors)), np.sqrt(prior)[:, None] * rho, is_flat)
        return step, self.orders[dropped[kept[is_kept]]]

    @cached_property
    def noise(self) -> Noise:
        """The residuals, with their leverages. A weighted sample stands in for very many independent rows."""
        network = self.laplace.network
        rows = self.rows
        size = MEDIUM_SAMPLE / max(effective_share(network, rows), 1 / len(rows))  # rare events need more rows
        if len(rows) > 2 * size and not (self.dependence.links_rows or network.predictor.random):
            rows = thinned(network, rows, int(size))
        return find_noise(self.laplace, self.gradient, rows, self.dependence, self.rule, in_memory=True)


def _with_columns(candidates: Candidates, products: list[tuple[int, int]]) -> tuple[Network, Integers, Integers]:
    """The linear model with weights of zero on the rows of x that it lacks, the curves and some products.

    Also each weight's `inputs` and order. An interaction that the formula holds counts as a product of order 1.
    """
    predictor = candidates.network.predictor
    present = np.concatenate([[0], *(features.rows for features, _ in predictor.direct)])
    has_bias = predictor.origin is None
    lacking = np.setdiff1d(candidates.linear_rows, present if has_bias else present[1:])
    # The baselines of strata already hold all that their rows could add.
    lacking = np.setdiff1d(
        lacking, [row for term, rows in candidates.term_rows if term.kind.stratifies for row in rows]
    )
    table = np.array([*((atom, 0) for atom in (*lacking, *candidates.curve_atoms)), *products], int).reshape(-1, 2)
    network = widened(replace(candidates.network, inflation=1.0), candidates.columns(table))
    table = np.vstack([np.column_stack([present, 0 * present]), table]).repeat(predictor.n_outputs, axis=0)
    inputs = candidates.atoms.rows[table]
    is_written = np.sum([0 * candidates.x[:, 0], *candidates.holds.values()], axis=0)[inputs[:, 0]] > 1
    orders = np.maximum(candidates.orders[table].max(axis=1) + (table[:, 1] > 0), is_written)
    return network, inputs, orders


def _blocks(network: Network, inputs: Integers, orders: Integers, information: Floats) -> Blocks:
    """A block for each term's curves, and for each two terms' products. Variances are in squared standard errors."""
    places = np.flatnonzero(orders)
    terms = np.append(-1, network.scaling.groups)[inputs[places]]
    variances = np.where(inputs[places, 1] > 0, _HEREDITY, 1) / orders[places] ** DECAY
    return Blocks.of(places, np.sort(terms, axis=1), information[places] / variances)


def _moved(network: Network, step: Floats, rows: Observations) -> Network:
    """The network after a step, which is halved until it lowers the penalised loss. In least squares it does."""
    family = network.family
    if family.is_quadratic:
        return network.with_all(network.all_params + step)
    by_weights, by_ancillary, by_levels = np.split(step, [len(network.params), network.n_estimates])
    loss = _loss(network, rows)
    for length in 0.5 ** np.arange(_MOST_STEPS):
        trial = network.with_all(network.all_params + length * np.concatenate([by_weights, by_levels]))
        if len(by_ancillary):
            ancillary = np.clip(family.ancillary + length * by_ancillary, *family.ancillary_bounds)
            trial = replace(trial, family=family.with_ancillary(ancillary))
        if _loss(trial, rows) <= loss:
            return trial
    return network


def _loss(network: Network, rows: Observations) -> float:
    def on_block(block: Observations) -> float:
        part = network.evaluate(block)
        if not len(network.family.ancillary):
            return part.deviances().sum()
        return -2 * np.sum(part.likelihood.loglike(part.outputs, part.rows.y) @ part.rows.weights)

    return rows.sum(on_block, forward_width(network)) + network.all_penalty @ network.all_params**2
