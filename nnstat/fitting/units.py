"""Enter and remove hidden units: MAXR's moves, carried over to the non-linear fit.

A candidate is worth the loss that it would remove if all the other weights were free to adjust, which to first order
is its fit to the residuals after the Jacobian is projected out. Candidates are shortlisted by MAXR's own cheaper
measure, which projects out the layer's present units alone.
"""

import numpy as np

from nnstat.arrays import Flags, Floats
from nnstat.blocks import row_blocks, sum_blocks
from nnstat.fitting.point import Patch, Point
from nnstat.network.architecture import join
from nnstat.starts.basis import moments, unit_weights

CANDIDATES = 192
SHORTLIST = 48
SLOPES = (0.6, 3.0)
_SCORING_ROWS = 32768
_MOMENT_ROWS = 2048
_DISTINCT = 0.9  # rival candidates correlate less than this, once the Jacobian is projected out
COST = 1.0


def enter(
    point: Point,
    penalty: Floats,
    depth: int,
    count: int,
    rivals: int,
    rng: np.random.Generator,
    n_candidates: int | None = None,
    shortlist: int | None = None,
    slopes: tuple[float, float] | None = None,
) -> tuple[Point, Flags]:
    """Add `count` units to a hidden layer of one network, in `rivals` different ways.

    Returns the larger networks, whose new units have no outgoing weight yet, and a mask of the new incoming weights,
    which the optimiser's first step should leave alone.
    """
    architecture, width = point.architecture, point.architecture.hidden[depth]
    penalties = architecture.split(penalty)
    ridge = max(penalties[depth + 1][1, 0] if width else 0, 1e-9 * point.problem.information)
    patch = point.patch(point.problem.rows[:_MOMENT_ROWS])
    scoring = [
        point.patch(point.problem.rows[block]) for block in row_blocks(min(len(point.problem.rows), _SCORING_ROWS))
    ]
    candidates = _candidates(
        point, patch, scoring, penalties[depth][:, 0], depth, n_candidates or CANDIDATES, slopes or SLOPES, rng
    )
    costs = COST * penalties[depth][:, 0] @ candidates**2
    pulls, gains = _screen(point, patch, scoring, candidates, depth, ridge)
    kept = np.argsort(-gains / (1 + costs / max(gains.max(), 1e-300)), kind="stable")[
        : max(shortlist or SHORTLIST, 3 * count)
    ]
    candidates, pulls, costs = candidates[:, kept], pulls[kept], costs[kept]
    strengths = np.linalg.norm(pulls, axis=1)
    products = _unexplained(point, penalty, candidates, pulls / np.maximum(strengths, 1e-300)[:, None], depth)
    products[np.diag_indices(len(kept))] = np.abs(np.diag(products)) * (1 + 1e-5) + ridge
    chosen = [
        _greedy(products, strengths, costs, first, count) for first in _firsts(products, strengths, costs, rivals)
    ]
    return _insert(point, depth, np.stack([candidates[:, picks] for picks in chosen]))


def remove_each(point: Point, depth: int) -> Point:
    """One network for each unit of a hidden layer, in which the other units stand in for it as well as they can."""
    architecture, width = point.architecture, point.architecture.hidden[depth]
    patch = point.patch(point.problem.rows[:_MOMENT_ROWS])
    sources = _plain(patch.forward.sources[depth + 1]).astype(float)
    products = (sources * patch.rows.weights) @ sources.T
    inverse = np.linalg.inv(products + 1e-6 * patch.rows.weights.sum() * np.eye(len(products)))
    networks = []
    for unit in range(width):
        layers = architecture.split(point.params[0])
        outgoing = layers[depth + 1] - np.outer(
            inverse[unit + 1] / inverse[unit + 1, unit + 1], layers[depth + 1][unit + 1]
        )
        layers[depth : depth + 2] = np.delete(layers[depth], unit, axis=1), np.delete(outgoing, unit + 1, axis=0)
        networks.append(join(layers))
    return Point(point.problem, architecture.widened(depth, -1), np.array(networks))


def _plain(values: Floats) -> Floats:
    return values.reshape(values.shape[-2:])


def _residuals(patch: Patch, depth: int) -> Floats:
    """The score of the inputs of the layer above, (targets, n)."""
    return _plain(patch.forward.deltas(patch.working[0][..., None, :])[depth + 1][..., 0, :])


def _values(patch: Patch, candidates: Floats, depth: int) -> Floats:
    """The candidates' outputs (C, n), as the layer above would read them."""
    sources, architecture = _plain(patch.forward.sources[depth]), patch.forward.architecture
    values = candidates.T.astype(sources.dtype) @ sources
    np.tanh(values, out=values)
    return values + 1 if architecture.origin is not None and depth + 1 == len(architecture.hidden) else values


def _candidates(
    point: Point,
    patch: Patch,
    scoring: list[Patch],
    penalty: Floats,
    depth: int,
    count: int,
    slopes: tuple[float, float],
    rng: np.random.Generator,
) -> Floats:
    """Tanh units at varied slopes and places, along directions that the residuals and the present units suggest."""
    sources = _plain(patch.forward.sources[depth])[1:]
    mean, covariance = moments(sources, patch.rows.weights)
    size, quarter = len(mean), count // 4
    relevance = (penalty[1:].min() / penalty[1:]) ** 0.25 if penalty[1:].all() else np.ones(size)
    present = point.architecture.split(point.params[0])[depth][1:]
    present = present / np.maximum(np.linalg.norm(present, axis=0), 1e-300)
    mixture = rng.normal(size=point.architecture.shapes[depth + 1][1]).astype(sources.dtype)

    def residual_moments(block: Patch) -> Floats:
        values = _plain(block.forward.sources[depth])
        return (values * (mixture @ _residuals(block, depth))) @ values.T

    # Principal Hessian directions (Li, 1992), and the linear trend, of what is left.
    products = sum_blocks(residual_moments, scoring)
    centring = np.vstack([-mean, np.eye(size)]) * relevance
    curvatures, vectors = np.linalg.eigh(centring.T @ products @ centring)
    vectors *= np.where(vectors.sum(axis=0) < 0, -1, 1)
    suggested = relevance[:, None] * np.column_stack(
        [centring.T @ products[0], vectors[:, np.argsort(-np.abs(curvatures))[:4]]]
    )
    suggested /= np.maximum(np.linalg.norm(suggested, axis=0), 1e-300)
    axes = np.argsort(-np.abs(np.diag(products)[1:]) * relevance, kind="stable")[: quarter // 3]

    def draw(columns: Floats, number: int) -> Floats:
        return columns[:, np.arange(number) % columns.shape[1]]

    noise = relevance[:, None] * rng.normal(size=(size, count)) / np.linalg.norm(relevance)
    pool = np.hstack([present, suggested])
    pairs = rng.integers(pool.shape[1], size=(2, quarter))
    directions = np.hstack(
        [
            draw(np.eye(size)[:, axes], quarter),
            draw(pool[:, ::-1], quarter),
            pool[:, pairs[0]] + rng.choice([-1, 1], quarter) * pool[:, pairs[1]] + 0.2 * noise[:, :quarter],
            noise[:, 3 * quarter :],
        ]
    )
    steepness = rng.choice([-1, 1], count) * np.exp(rng.uniform(*np.log(slopes), count))
    return unit_weights(directions, mean, covariance, steepness, rng.uniform(-2, 2, count))


def _screen(
    point: Point, patch: Patch, scoring: list[Patch], candidates: Floats, depth: int, ridge: float
) -> tuple[Floats, Floats]:
    """Each candidate's score (C, targets) for its outgoing weights, and its worth beside the present units."""
    total = point.problem.rows.weights.sum()
    pulls = sum_blocks(lambda block: _values(block, candidates, depth) @ _residuals(block, depth).T, scoring)
    seen = sum(block.rows.weights.sum() for block in scoring)
    if seen < total:
        # On a sample the residuals are not orthogonal to the present units, though on all the rows they are.
        pass
    deltas = patch.forward.deltas(patch.seeds(1))[depth + 1]
    root = np.sqrt(
        np.mean(deltas.reshape(deltas.shape[-3], -1) ** 2, axis=0) * total / patch.rows.weights.sum()
    ).astype(deltas.dtype)
    values, present = _values(patch, candidates, depth) * root, _plain(patch.forward.sources[depth + 1]) * root
    cross, products = (present @ values.T).astype(float), (present @ present.T).astype(float)
    products[np.diag_indices(len(products))] += ridge + 1e-6 * products.max()
    coefficients = np.linalg.solve(products, cross)
    left = np.einsum("cn,cn->c", values, values) - np.einsum("sc,sc->c", cross, coefficients)
    if seen < total:
        own = sum_blocks(lambda block: _plain(block.forward.sources[depth + 1]) @ _residuals(block, depth).T, scoring)
        pulls = (pulls - coefficients.T @ own) * total / seen
    return pulls, np.sum(pulls**2, axis=1) / (np.abs(left) + ridge)


def _unexplained(point: Point, penalty: Floats, candidates: Floats, outgoing: Floats, depth: int) -> Floats:
    """The cross-products (C, C) of the candidates' Jacobian columns, after projecting out the present Jacobian."""
    rows, seeds = point.sample
    share = point.problem.rows.weights.sum() / rows.weights.sum()
    from nnstat.blocks import jacobian_blocks

    def on_block(block: slice) -> Floats:
        patch = point.patch(rows[block])
        root = patch.seeds(seeds)
        deltas = patch.forward.deltas(root)[depth + 1]
        deltas = deltas.reshape(deltas.shape[-3:])
        columns = np.tensordot(outgoing.astype(deltas.dtype), deltas, 1) * _values(patch, candidates, depth)[:, None]
        columns = columns.reshape(len(columns), -1)
        if point.is_dense:
            present = patch.jacobian(root)[0]
        else:
            present = (np.sqrt(np.mean(deltas**2, axis=0)) * _plain(patch.forward.sources[depth + 1])[:, None]).reshape(
                -1, columns.shape[1]
            )
            columns = np.sqrt(np.mean(deltas**2, axis=0)) * _values(patch, candidates, depth)
            return np.vstack([columns, present]) @ np.vstack([columns, present]).T
        return np.vstack([columns @ columns.T, present @ columns.T])

    count = candidates.shape[1]
    products = share * sum_blocks(on_block, jacobian_blocks(len(rows), point.params.size * seeds))
    if not point.is_dense:
        own = products[count:, count:] + 1e-6 * products.max() * np.eye(len(products) - count)
        left = products[:count, :count] - products[:count, count:] @ np.linalg.solve(own, products[count:, :count])
        return left * (outgoing @ outgoing.T)
    factor = point.curvature.factor(penalty[None] + PROJ * point.problem.information)
    explained = np.nan_to_num(factor.whiten(products[count:]))
    return products[:count] - explained.T @ explained


PROJ = 1e-6


def _worth(strengths: Floats, left: Floats, costs: Floats) -> Floats:
    gains = strengths**2 / left
    return gains**2 / (gains + costs + 1e-300)


def _firsts(products: Floats, strengths: Floats, costs: Floats, rivals: int) -> list[int]:
    """The best candidates that differ from each other."""
    lengths = np.sqrt(np.diag(products))
    worth, firsts = _worth(strengths, lengths**2, costs), []
    for _ in range(min(rivals, len(worth))):
        firsts.append(int(worth.argmax()))
        worth[np.abs(products[firsts[-1]]) > _DISTINCT * lengths * lengths[firsts[-1]]] *= 1e-3
        worth[firsts] = -1
    return firsts


def _greedy(products: Floats, strengths: Floats, costs: Floats, first: int, count: int) -> list[int]:
    """Forward selection, by sweeping."""
    picks = [first]
    while len(picks) < count:
        coefficients = products[picks[-1]] / products[picks[-1], picks[-1]]
        strengths = strengths - coefficients * strengths[picks[-1]]
        products = products - np.outer(coefficients, products[picks[-1]])
        worth = _worth(strengths, np.maximum(np.diag(products), 1e-300), costs)
        worth[picks] = -1
        picks.append(int(worth.argmax()))
    return picks


def _insert(point: Point, depth: int, incoming: Floats) -> tuple[Point, Flags]:
    batch, _, count = incoming.shape
    architecture, width = point.architecture.widened(depth, count), point.architecture.hidden[depth]
    layers = point.architecture.split(np.repeat(point.params, batch, axis=0))
    layers[depth] = np.concatenate([layers[depth], incoming], axis=-1)
    layers[depth + 1] = np.insert(layers[depth + 1], [1 + width] * count, 0, axis=-2)
    held = np.zeros(architecture.n_params, bool)
    architecture.split(held)[depth][:, width:] = True
    return Point(point.problem, architecture, join(layers)), held
