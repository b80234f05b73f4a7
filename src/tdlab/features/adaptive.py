"""Tiles that are laid out from what has been observed, and so need no bounds and no units."""

import copy
from typing import Self

import numpy as np

from tdlab.core.repeating import Repeatable, Repeater
from tdlab.core.state import State, Stateful
from tdlab.features.bases import Adaptive
from tdlab.features.encoding import Encoding
from tdlab.features.maps import FeatureMap
from tdlab.jit.parts import Fixed
from tdlab.util.types import Array

# A tiling cuts up to so many dimensions, each into the fewest to the most cells. With only
# one or two dimensions in all, there is room for finer cuts.
MOST_DIMENSIONS, FEWEST_CELLS, MOST_CELLS = 4, 2, 16
# A number's position is mostly its rank among those seen, and for the rest its size.
QUANTILES, BY_RANK = 33, 0.8
VALUE, POSITION = range(2)
# More than the cells along one dimension, where there are several.
STRIDE = 67


class Layout(Stateful):
    """Where the tiles lie. `knots[d]` maps dimension d to a position, mostly from 0 to 1.

    Tiling t cuts each of `dimensions[:, t]` into `cells[:, t]` cells a unit of position.
    """

    saved = {name: name for name in ("knots", "dimensions", "cells", "shifts")}

    def __init__(self, n_dimensions: int, tilings: int) -> None:
        self.most = Fixed(min(n_dimensions, MOST_DIMENSIONS))
        self.knots = np.array([_knots(np.zeros(1))] * n_dimensions)
        self.dimensions = np.zeros((self.most, tilings), np.int32)
        self.cells, self.shifts = np.zeros(self.dimensions.shape), np.zeros(self.dimensions.shape)

    def position(self, x: float, d: int) -> float:
        above = 1
        for k in range(1, QUANTILES + 1):
            above += int(self.knots[d, VALUE, k] < x)
        low, high = self.knots[d, VALUE, above - 1], self.knots[d, VALUE, above]
        share = (x - low) / (high - low) if low < x < high else 1.0 * (x >= high)
        first, last = self.knots[d, POSITION, above - 1], self.knots[d, POSITION, above]
        return first + share * (last - first)

    def restore(self, state: State) -> None:
        is_alike = all(state[name].shape == getattr(self, name).shape for name in self.saved)
        if not (is_alike and np.isin(state["dimensions"], range(len(self.knots))).all()):
            raise ValueError("the tiles do not fit the observations")
        super().restore(state)

    def fit(self, observations: Array, importance: Array, rng: np.random.Generator) -> None:
        """Draw new tilings. The more important a dimension, the more often and finely it is cut."""
        most, tilings = self.dimensions.shape
        self.knots[:] = [_knots(column) for column in observations.T]
        lots = rng.exponential(size=(len(importance), tilings)) / importance[:, None]
        self.dimensions[:] = lots.argsort(axis=0)[:most]
        is_cut = np.arange(most)[:, None] <= rng.integers(most, size=tilings)
        finest = MOST_CELLS * 2 ** max(3 - len(importance), 0)
        cells = FEWEST_CELLS * (finest / FEWEST_CELLS) ** rng.random(tilings)
        is_cut[:, 0], cells[0] = True, MOST_CELLS  # A log names a state by its first tile.
        weight = importance[self.dimensions]
        self.cells[:] = is_cut * cells * np.sqrt(weight / weight.max(axis=0))
        # Positions go down to -1/2, and cells are counted from 0.
        self.shifts[:] = finest + rng.random((most, tilings))


def _knots(seen: Array) -> Array:
    """Beyond the least and the greatest value seen, positions go on for as far again."""
    quantiles = np.quantile(seen, np.linspace(0, 1, QUANTILES))
    values, first, ties = np.unique(quantiles, return_index=True, return_counts=True)
    span = np.ptp(values) or abs(values[0]) or 1.0
    ranks = (first + (ties - 1) / 2) / (QUANTILES - 1)
    positions = BY_RANK * ranks + (1 - BY_RANK) * (values - values[0]) / span
    beyond = np.arange(1, QUANTILES + 2 - len(values))
    return np.array(
        [
            [values[0] - span, *values, *(values[-1] + span * beyond)],
            [positions[0] - 0.5, *positions, *np.full(len(beyond), positions[-1] + 0.5)],
        ]
    )


class AdaptiveTiles(FeatureMap, Repeatable):
    """Many tilings, each over a few dimensions, and hashed into its own block of weights.

    The learner may lay them out afresh, so the observations are kept beside their features.
    `kept` is the layout of the policy with which it answers.
    """

    saved = {name: name for name in ("observations", "latest", "layout", "kept")}

    def __init__(self, encoding: Encoding, basis: Adaptive, lookback: int) -> None:
        super().__init__(encoding, [])
        self.allocate(basis.tilings, lookback, binary=True)
        count, self.block = len(encoding.axes), Fixed(basis.size // basis.tilings)
        self.layout, self.kept = Layout(count, basis.tilings), Layout(count, basis.tilings)
        self.observations, self.positions = np.zeros((len(self.indices), count)), np.zeros(count)

    def write(self, observation: Array, s: int) -> None:
        for d in range(len(self.positions)):
            self.observations[s, d] = observation[d]
        self.work(s)

    def work(self, s: int) -> None:
        """Find the tiles of the observation in row s."""
        layout = self.layout
        for d in range(len(self.positions)):
            self.positions[d] = layout.position(self.observations[s, d], d)
        for t in range(self.width):
            tile = 0
            for k in range(layout.most - 1, -1, -1):
                position = self.positions[layout.dimensions[k, t]]
                tile = STRIDE * tile + int(position * layout.cells[k, t] + layout.shifts[k, t])
            self.indices[s, t] = t * self.block + (tile & self.block - 1)

    # The rest runs in Python, between steps.

    def encode_again(self) -> None:
        """Bring the features of all the observations so far up to date."""
        if self.observations.shape != (len(self.indices), len(self.positions)):
            raise ValueError("the stored observations do not fit their memory")
        if last := np.flatnonzero(self.observations.any(axis=1)).max(initial=self.latest[0]):
            Repeater(self)(min(last + 1, len(self.indices)))

    def indices_of(self, observations: Array) -> Array:
        """Return the active features of many observations."""
        scratch = copy.copy(self)
        scratch.observations = observations
        scratch.indices = np.zeros((len(observations), self.width), self.indices.dtype)
        Repeater(scratch)(len(observations))
        return scratch.indices

    def keep(self) -> None:
        self.kept.restore(self.layout.snapshot())

    def frozen(self) -> Self:
        frozen = copy.copy(self)
        frozen.indices, frozen.observations = self.indices[:1], self.observations[:1]
        frozen.layout = self.kept
        return copy.deepcopy(frozen)
