"""Coders turn a vector of observed numbers into a state."""

import math
from typing import Any

import numpy as np

from tdlab.features.encoding import MAX_TILES, Axis, Encoding
from tdlab.jit.compiler import kernel
from tdlab.jit.parts import Fixed, Part, lengthened, shared
from tdlab.jit.primitives import clamped, multiply_add, scramble
from tdlab.util.checks import check_size
from tdlab.util.types import Array

SCALE, SHIFT, LAST, CENTRE, RADIUS = range(5)
STRIDE, FIRST_EDGE, END_EDGE = range(3)
UNSEEN = -1
# A value on the edge between two cells belongs to the upper one, whatever the rounding.
NUDGE = 1e-9


class Discretiser(Part):
    """Finds the cell along each dimension, and counts clipped values.

    Leading dimensions with a single cell are `skipped`, and d counts from there.
    """

    def __init__(self, encoding: Encoding, sizes: list[int], resolution: int = 1) -> None:
        self.skipped = Fixed(next((i for i, a in enumerate(encoding.axes) if a.count > 1), 0))
        self.axes = axes = encoding.axes[self.skipped :]
        self.n_axes = Fixed(len(axes))
        self.scales = shared([_scale(axis, encoding.nearest, resolution) for axis in axes], float)
        strides = [math.prod(sizes[self.skipped + d + 1 :]) % MAX_TILES for d in range(len(axes))]
        edge_ends = np.cumsum([0] + [len(axis.edges or ()) for axis in axes])
        self.wiring = shared(np.column_stack([strides, edge_ends[:-1], edge_ends[1:]]), np.int64)
        self.edges = shared([edge for axis in axes for edge in axis.edges or ()], float)
        self.has_edges = Fixed(len(self.edges) > 0)
        self.counts_clipping = Fixed(not all(axis.exact for axis in axes))
        self.clipped = np.zeros(len(axes), np.int64)

    def cell(self, observation: Array, d: int) -> int:
        x = observation[self.skipped + d]
        if self.has_edges and self.wiring[d, FIRST_EDGE] < self.wiring[d, END_EDGE]:
            below = 0
            for i in range(self.wiring[d, FIRST_EDGE], self.wiring[d, END_EDGE]):
                below += int(self.edges[i] <= x)
            return below
        if self.counts_clipping:
            self.clipped[d] += abs(x - self.scales[d, CENTRE]) > self.scales[d, RADIUS]
        position = multiply_add(x, self.scales[d, SCALE], self.scales[d, SHIFT])
        return clamped(position, self.scales[d, LAST])

    def encode(self, observation: Array) -> int:
        raise NotImplementedError

    def rows(self, observation: Array) -> list[int]:
        """Return the rows of a store that an observation reads, leaving the discretiser as it was."""
        clipped = self.clipped.copy()
        rows = self._find(observation)
        self.clipped[:] = clipped
        return rows

    def _find(self, observation: Array) -> list[int]:
        return [self.encode(observation)]

    def is_full(self) -> bool:
        return False


def _scale(axis: Axis, nearest: bool, resolution: int) -> tuple[float, ...]:
    if axis.count == 1 or axis.edges:
        return 0.0, 0.0, 0.0, 0.0, math.inf
    if axis.exact:
        # Unbounded whole numbers are counted from -2**31, so that no sum loses precision.
        low = axis.low if axis.count < 2**52 else -(2.0**31)
        return resolution, -low * resolution, (axis.count - 1) * resolution, 0.0, math.inf
    cells, radius = axis.count * resolution, (axis.high - axis.low) / 2
    scale = (cells - nearest) / (2 * radius)
    shift = nearest / 2 - axis.low * scale + NUDGE
    return scale, shift, cells - 1, axis.low + radius, radius * (1 + 1e-6)


class Bins(Discretiser):
    """One state for each combination of cells, with the last dimension counting fastest."""

    def __init__(self, encoding: Encoding) -> None:
        super().__init__(encoding, [axis.count for axis in encoding.axes])

    def encode(self, observation: Array) -> int:
        s = 0
        for d in range(self.n_axes):
            s += self.cell(observation, d) * self.wiring[d, STRIDE]
        return int(s)


class Numbering(Discretiser):
    """Numbers combinations of cells as they are first seen, in a hash table."""

    def __init__(self, encoding: Encoding) -> None:
        super().__init__(encoding, [])
        self.raw = shared([axis.exact for axis in self.axes], bool)
        self.key = np.zeros(self.n_axes, np.int64)
        self.keys = np.zeros((64, self.n_axes), np.int64)
        self.slots = np.full(2 * len(self.keys), UNSEEN)
        self.count = 0

    def read(self, observation: Array) -> None:
        for d in range(self.n_axes):
            is_raw = self.raw[d]
            self.key[d] = observation[self.skipped + d] if is_raw else self.cell(observation, d)

    def slot(self) -> int:
        """Return the slot that holds `key`'s number, or the empty one where it belongs."""
        i = _hash(self.key, self.n_axes) & len(self.slots) - 1
        while self.slots[i] != UNSEEN and not self.matches(self.slots[i]):
            i = i + 1 & len(self.slots) - 1
        return i

    def matches(self, s: int) -> bool:
        same = True
        for d in range(self.n_axes):
            same &= self.keys[s, d] == self.key[d]
        return same

    def encode(self, observation: Array) -> int:
        self.read(observation)
        i = self.slot()
        if self.slots[i] == UNSEEN:
            for d in range(self.n_axes):
                self.keys[self.count, d] = self.key[d]
            self.slots[i] = self.count
            self.count += 1
        return int(self.slots[i])

    def _find(self, observation: Array) -> list[int]:
        self.read(observation)
        s = int(self.slots[self.slot()])
        return [] if s == UNSEEN else [s]

    def is_full(self) -> bool:
        return self.count + 2 > len(self.keys)  # A step can meet a start state and one more.

    def grow(self) -> int:
        capacity = 2 * len(self.keys)
        check_size(capacity, self.n_axes)
        self.keys = lengthened(self.keys, capacity)
        self.slots = np.full(2 * capacity, UNSEEN)
        _refill(self.keys[: min(self.count, capacity)], self.slots)
        return capacity


def _hash(key: Array, length: int) -> int:
    mixed = 0
    for d in range(length):
        mixed = scramble(mixed ^ int(key[d]))
    return mixed


@kernel
def _refill(keys: Array, slots: Array) -> None:
    for s in range(len(keys)):
        i = _hash(keys[s], keys.shape[1]) & len(slots) - 1
        while slots[i] != UNSEEN:
            i = i + 1 & len(slots) - 1
        slots[i] = s


class Tiles(Discretiser):
    """Tilings shifted by 1, 3, 5, ... steps along the dimensions (Sutton and Barto, 9.5.4).

    A state is a row of `active`, which lists its tiles. Rows are reused in turn. Beyond
    `MAX_TILES`, tiles are hashed into that many.
    """

    def __init__(self, encoding: Encoding, lookback: int) -> None:
        super().__init__(encoding, encoding.tiles_per_axis, encoding.tilings)
        self.tilings = Fixed(encoding.tilings)
        check_size(lookback + 2, self.tilings)
        self.active = np.zeros((lookback + 2, self.tilings), np.int64)
        self.latest = 0
        tiling, per_tiling = np.arange(self.tilings), math.prod(encoding.tiles_per_axis)
        shifted = [axis.count > 1 and not axis.exact for axis in self.axes]
        shifts = np.outer((2 * np.cumsum(shifted) - 1) * shifted, tiling) % self.tilings
        self.shifts = shared(shifts, np.int64)
        if per_tiling * self.tilings > MAX_TILES:
            odd = [scramble(i) % MAX_TILES | 1 for i in range(1, self.n_axes + 2)]
            per_tiling, wiring = odd.pop(), self.wiring.copy()
            wiring[:, STRIDE] = odd
            self.wiring = shared(wiring)
        self.firsts = shared(tiling * per_tiling)

    def encode(self, observation: Array) -> int:
        self.latest = s = self.latest + 1 if self.latest + 1 < len(self.active) else 0
        for t in range(self.tilings):
            self.active[s, t] = self.firsts[t]
        for d in range(self.n_axes):
            fine, stride = self.cell(observation, d), self.wiring[d, STRIDE]
            for t in range(self.tilings):
                tile = (fine + self.shifts[d, t]) // self.tilings % MAX_TILES
                self.active[s, t] = (self.active[s, t] + tile * stride) % MAX_TILES
        return s

    def _find(self, observation: Array) -> list[int]:
        latest, active = self.latest, self.active
        self.latest, self.active = 0, np.zeros_like(active[:1])
        rows: Any = self.active[self.encode(observation)].tolist()
        self.latest, self.active = latest, active
        return rows


def discretiser_for(encoding: Encoding, lookback: int) -> Discretiser:
    if encoding.kind == "tiles":
        return Tiles(encoding, lookback)
    return Bins(encoding) if encoding.kind == "bins" else Numbering(encoding)
