"""Feature maps: from a vector of observed numbers to indices and values."""

import copy
import math
from collections.abc import Iterable

import numpy as np

from tdlab.features.bases import MAX_TILES, Fourier, Radial, Tiling
from tdlab.features.discretisers import STRIDE, Discretiser, Features
from tdlab.features.encoding import Encoding
from tdlab.jit.parts import Fixed, shared
from tdlab.jit.primitives import scramble
from tdlab.util.checks import check_size
from tdlab.util.types import Array

# A bump is 0 beyond this squared distance, where it has fallen to 1e-16.
NEGLIGIBLE = 74.0


class FeatureMap(Discretiser):
    """A map has `width` active features at a time, and a subclass says how to `write` them.

    A rule knows an observation by its row in `indices` and `values`. Rows are reused in turn,
    after `lookback` steps. A `binary` map's values are all 1, and it does not write them. Any
    other need not write its indices, if all its features are active. `scale` holds the largest
    squared norm so far, or a binary map's width.
    """

    saved = {name: name for name in ("clipped", "indices", "values", "latest", "scale")}
    # Whether a state may list an index twice.
    may_repeat = False

    def allocate(self, width: int, lookback: int, binary: bool) -> None:
        check_size(lookback + 2, width)
        self.width: int = Fixed(width)
        self.binary: int = Fixed(binary)
        self.indices = np.zeros((lookback + 2, width), np.int64)
        if not binary:
            self.indices[:] = np.arange(width)
        self.values = np.ones((1 if binary else lookback + 2, width))
        # Arrays, so that the stores can share them.
        self.latest, self.scale = np.zeros(1, np.int64), np.array([width if binary else 0.0], float)

    def write(self, observation: Array, s: int) -> None:
        raise NotImplementedError

    def cost(self) -> float:
        """Return a step's rough cost, where reading one weight costs 1."""
        return self.width

    def advance(self) -> int:
        s = self.latest[0] = self.latest[0] + 1 if self.latest[0] + 1 < len(self.indices) else 0
        return s

    def encode(self, observation: Array) -> int:
        s = self.advance()
        self.write(observation, s)
        if not self.binary:
            squared_norm = 0.0
            for i in range(self.width):
                squared_norm += self.values[s, i] * self.values[s, i]
            self.scale[0] = max(self.scale[0], squared_norm)
        return s

    def features(self, observation: Array) -> Features:
        scratch = copy.copy(self)
        scratch.indices, scratch.values = self.indices[:1].copy(), self.values[:1].copy()
        scratch.write(observation, 0)
        return Features(scratch.indices[0].tolist(), scratch.values[0])


class Tiles(FeatureMap):
    """Tilings shifted by 1, 3, 5, ... steps along the dimensions (Sutton and Barto, 9.5.4).

    Beyond `MAX_TILES`, tiles are hashed into that many.
    """

    def __init__(self, encoding: Encoding, basis: Tiling, lookback: int) -> None:
        per_axis = basis.per_axis(encoding.axes)
        super().__init__(encoding, per_axis, basis.tilings)
        self.allocate(basis.tilings, lookback, binary=True)
        tiling, per_tiling = np.arange(self.width), math.prod(per_axis)
        shifted = [axis.count > 1 and not axis.exact for axis in self.axes]
        shifts = np.outer((2 * np.cumsum(shifted) - 1) * shifted, tiling) % self.width
        self.shifts = shared(shifts, np.int64)
        if per_tiling * self.width > MAX_TILES:
            odd = [scramble(i) % MAX_TILES | 1 for i in range(1, self.n_axes + 2)]
            per_tiling, indexing = odd.pop(), self.indexing.copy()
            indexing[:, STRIDE] = odd
            self.indexing = shared(indexing)
        self.firsts = shared(tiling * per_tiling)

    def write(self, observation: Array, s: int) -> None:
        for t in range(self.width):
            self.indices[s, t] = self.firsts[t]
        for d in range(self.n_axes):
            fine, stride = self.cell(observation, d), self.indexing[d, STRIDE]
            for t in range(self.width):
                tile = (fine + self.shifts[d, t]) // self.width % MAX_TILES
                self.indices[s, t] = (self.indices[s, t] + tile * stride) % MAX_TILES


class Cosines(FeatureMap):
    """A Fourier basis over the bounds, to which observations are clipped.

    Each cosine is divided by the root of its frequencies' norm. That divides its step size by
    the norm, as Sutton and Barto suggest in section 9.5.2.
    """

    def __init__(self, encoding: Encoding, basis: Fourier, lookback: int) -> None:
        super().__init__(encoding, [])
        waves = basis.frequencies(len(encoding.axes))
        self.allocate(len(waves), lookback, binary=False)
        self.heights = shared(np.maximum(np.linalg.norm(waves, axis=1), 1) ** -0.5)
        self.low, self.high = map(shared, np.array([(a.low, a.high) for a in self.axes], float).T)
        spans = np.where(self.high > self.low, self.high - self.low, np.inf)
        self.frequencies = shared((np.pi * waves[:, self.skipped :] / spans).T)

    def write(self, observation: Array, s: int) -> None:
        for i in range(self.width):
            self.values[s, i] = 0.0
        for d in range(self.n_axes):
            x = observation[self.skipped + d]
            self.count_clipping(x, d)
            x = min(x, self.high[d]) - self.low[d] if x > self.low[d] else 0.0
            for i in range(self.width):
                self.values[s, i] += self.frequencies[d, i] * x
        for i in range(self.width):
            self.values[s, i] = self.heights[i] * math.cos(self.values[s, i])


class Bumps(FeatureMap):
    """Radial features. As they sum to 1, a state far from all centres reads the nearest."""

    def __init__(self, encoding: Encoding, basis: Radial, lookback: int) -> None:
        super().__init__(encoding, [])
        self.centres, self.widths = shared(basis.centres, float), shared(np.array(basis.width))
        self.allocate(len(self.centres), lookback, binary=False)
        self.skips_final = Fixed(True)  # It may be infinite.

    def write(self, observation: Array, s: int) -> None:
        nearest, total = math.inf, 0.0
        for i in range(self.width):
            distance = 0.0
            for d in range(len(self.widths)):
                gap = (observation[d] - self.centres[i, d]) / self.widths[d]
                distance += gap * gap
            self.values[s, i], nearest = distance, min(nearest, distance)
        for i in range(self.width):
            excess = self.values[s, i] - nearest
            self.values[s, i] = math.exp(-excess / 2) if excess < NEGLIGIBLE else 0.0
            total += self.values[s, i]
        for i in range(self.width):
            self.values[s, i] /= total


class Listed(FeatureMap):
    """What another map gives for each state of a model. A rule knows a state by its own number."""

    def __init__(
        self,
        source: FeatureMap,
        encoding: Encoding,
        n_states: int,
        acting: Array,
        rows: Iterable[Features],
    ) -> None:
        from scipy import sparse

        self.encoding, self.width, self.binary = encoding, int(source.width), bool(source.binary)
        indices = np.zeros((n_states, self.width), np.int64)
        values = np.zeros(indices.shape)
        for s, row in zip(acting, rows, strict=True):
            indices[s], values[s] = row
        self.indices, self.values = shared(indices), shared(values)
        self.latest = shared(source.latest)
        self.may_repeat = source.may_repeat
        self.scale = shared([np.square(values).sum(axis=1).max()])
        parts = values.flatten(), indices.flatten(), np.arange(n_states + 1) * self.width
        self.matrix = sparse.csr_array(parts, (n_states, encoding.n_states))

    def by_state(self, weights: Array) -> Array:
        """Return each state's values, which are 0 where it is terminal. Runs may be stacked."""
        by_feature = np.moveaxis(weights, -2, 0)
        values = self.matrix @ by_feature.reshape(len(by_feature), -1)
        return np.moveaxis(values.reshape(-1, *by_feature.shape[1:]), 0, -2)
