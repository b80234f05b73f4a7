"""Laying adaptive tiles out afresh, and carrying what was learned over to them."""

import numpy as np

from tdlab.features.adaptive import AdaptiveTiles
from tdlab.jit.compiler import kernel
from tdlab.util.types import Array

# Importance is measured on so many observations, and the layout on so many.
TESTED, SURVEYED = 1000, 8000
# No dimension is given up for good, as it may come to matter later.
LEAST_IMPORTANCE = 0.02
PASSES, STEP_SIZE = 5, 0.5


def refitted(
    tiles: AdaptiveTiles, rows: Array, q: Array, can_end: bool, rng: np.random.Generator
) -> Array:
    """Lay the tiles out for the observations in `rows`. Return weights with `q`'s values there.

    Elsewhere the values are those of ending or, if nothing ends, the mean of those.
    """
    values = _values(q, tiles.indices, rows)
    surveyed = tiles.observations[rng.choice(rows, SURVEYED)]
    tiles.layout.fit(surveyed, _importance(tiles, surveyed[:TESTED], q), rng)
    tiles.encode_again()
    fitted = np.full(q.shape, 0.0 if can_end else values.mean() / tiles.width)
    _fit(fitted, tiles.indices, rows, values, rng.integers(len(rows), size=PASSES * len(rows)))
    return fitted


def _importance(tiles: AdaptiveTiles, observations: Array, q: Array) -> Array:
    """Return how far the values move when each dimension is taken from another observation."""
    each = np.arange(len(observations))
    values, moves = _values(q, tiles.indices_of(observations), each), []
    for d in range(observations.shape[1]):
        mixed = observations.copy()
        mixed[:, d] = np.roll(mixed[:, d], 1)
        moves.append(np.linalg.norm(_values(q, tiles.indices_of(mixed), each) - values))
    return np.maximum(np.array(moves) / (max(moves) or 1.0), LEAST_IMPORTANCE)


def _values(weights: Array, indices: Array, rows: Array) -> Array:
    values = np.zeros((len(rows), weights.shape[1]))
    _add_up(weights, indices, rows, values)
    return values


@kernel
def _add_up(weights: Array, indices: Array, rows: Array, values: Array) -> None:
    for k in range(len(rows)):
        for i in range(indices.shape[1]):
            for a in range(weights.shape[1]):
                values[k, a] += weights[indices[rows[k], i], a]


@kernel
def _fit(weights: Array, indices: Array, rows: Array, values: Array, order: Array) -> None:
    width = indices.shape[1]
    for k in order:
        for a in range(weights.shape[1]):
            error = values[k, a]
            for i in range(width):
                error -= weights[indices[rows[k], i], a]
            for i in range(width):
                weights[indices[rows[k], i], a] += STEP_SIZE * error / width
