"""Feature maps: from a vector of observed numbers to indices and values."""

import copy
import math

import numpy as np

from tdlab.features.discretisers import STRIDE, Discretiser, Features
from tdlab.features.encoding import MAX_TILES, Encoding
from tdlab.jit.parts import Fixed, shared
from tdlab.jit.primitives import scramble
from tdlab.util.checks import check_size
from tdlab.util.types import Array


class FeatureMap(Discretiser):
    """A map has `width` active features at a time, and a subclass says how to `write` them.

    A rule knows an observation by its row in `indices` and `values`. Rows are reused in turn,
    after `lookback` steps. A `binary` map's values are all 1, and it does not write them.
    """

    saved = {"clipped": "clipped", "indices": "indices", "values": "values", "latest": "latest"}

    def allocate(self, width: int, lookback: int, binary: bool) -> None:
        check_size(lookback + 2, width)
        self.width, self.binary = Fixed(width), Fixed(binary)
        self.indices = np.zeros((lookback + 2, width), np.int64)
        self.values = np.ones((1 if binary else lookback + 2, width))
        self.latest = np.zeros(1, np.int64)  # An array, so that the stores can share it.

    def write(self, observation: Array, s: int) -> None:
        raise NotImplementedError

    def encode(self, observation: Array) -> int:
        s = self.latest[0] = self.latest[0] + 1 if self.latest[0] + 1 < len(self.indices) else 0
        self.write(observation, s)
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

    def __init__(self, encoding: Encoding, lookback: int) -> None:
        super().__init__(encoding, encoding.tiles_per_axis, encoding.tilings)
        self.allocate(encoding.tilings, lookback, binary=True)
        tiling, per_tiling = np.arange(self.width), math.prod(encoding.tiles_per_axis)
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
