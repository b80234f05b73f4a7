"""From a vector of observed numbers to a state: by bins, or by numbering what is seen."""

import copy
import math
from typing import NamedTuple, Self

import numpy as np

from tdlab.core.state import State, Stateful
from tdlab.features.bases import MAX_TILES
from tdlab.features.encoding import Axis, Encoding
from tdlab.jit.compiler import kernel
from tdlab.jit.parts import Fixed, lengthened, shared
from tdlab.jit.primitives import clamped, multiply_add, scramble
from tdlab.util.checks import check_size
from tdlab.util.types import Array

SCALE, SHIFT, LAST, CENTRE, RADIUS = range(5)
STRIDE, FIRST_EDGE, END_EDGE = range(3)
UNSEEN = -1
# A value on the edge between two cells belongs to the upper one, whatever the rounding.
NUDGE = 1e-9


class Features(NamedTuple):
    """An estimate is the sum of the weights in `rows`, each times its value."""

    rows: list[int]
    values: Array | float = 1.0

    def read(self, weights: Array) -> Array:
        return (weights[self.rows].T * self.values).sum(axis=-1)


class Discretiser(Stateful):
    """Finds the cell along each dimension, and counts clipped values.

    Leading dimensions with a single cell are `skipped`, and d counts from there.
    """

    saved = {"clipped": "clipped"}

    def __init__(self, encoding: Encoding, sizes: list[int], resolution: int = 1) -> None:
        self.skipped = Fixed(next((i for i, a in enumerate(encoding.axes) if a.count > 1), 0))
        self.axes = axes = encoding.axes[self.skipped :]
        self.n_axes = Fixed(len(axes))
        self.scales = shared([_scale(axis, encoding.nearest, resolution) for axis in axes], float)
        strides = [math.prod(sizes[self.skipped + d + 1 :]) % MAX_TILES for d in range(len(axes))]
        edge_ends = np.cumsum([0] + [len(axis.edges or ()) for axis in axes])
        self.indexing = shared(np.column_stack([strides, edge_ends[:-1], edge_ends[1:]]), np.int64)
        self.edges = shared([edge for axis in axes for edge in axis.edges or ()], float)
        self.has_edges = Fixed(len(self.edges) > 0)
        self.counts_clipping = Fixed(not all(axis.exact for axis in axes))
        self.clipped = np.zeros(len(axes), np.int64)
        # Whether a terminal state gets its number from `advance`, and is not looked at.
        self.skips_final = Fixed(False)

    def cell(self, observation: Array, d: int) -> int:
        x = observation[self.skipped + d]
        if self.has_edges and self.indexing[d, FIRST_EDGE] < self.indexing[d, END_EDGE]:
            below = 0
            for i in range(self.indexing[d, FIRST_EDGE], self.indexing[d, END_EDGE]):
                below += int(self.edges[i] <= x)
            return below
        self.count_clipping(x, d)
        position = multiply_add(x, self.scales[d, SCALE], self.scales[d, SHIFT])
        return clamped(position, self.scales[d, LAST])

    def count_clipping(self, x: float, d: int) -> None:
        if self.counts_clipping:
            self.clipped[d] += abs(x - self.scales[d, CENTRE]) > self.scales[d, RADIUS]

    def advance(self) -> int:
        return 0

    def encode(self, observation: Array) -> int:
        raise NotImplementedError

    def features(self, observation: Array) -> Features:
        """Return the rows of a store that an observation reads. This only counts clipping."""
        return Features([self.encode(observation)])

    def is_full(self) -> bool:
        return False

    def frozen(self) -> Self:
        """Return a copy that reads observations as the learner's answer does."""
        return copy.deepcopy(self)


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
            s += self.cell(observation, d) * self.indexing[d, STRIDE]
        return int(s)


class Numbering(Discretiser):
    """Numbers combinations of cells as they are first seen, in a hash table."""

    saved = {"clipped": "clipped", "cells": "keys", "count": "count"}

    def __init__(self, encoding: Encoding) -> None:
        super().__init__(encoding, [])
        self.raw = shared([axis.exact for axis in self.axes], bool)
        self.key = np.zeros(self.n_axes, np.int64)
        self.keys = np.zeros((64, self.n_axes), np.int64)
        self.slots = np.full(2 * len(self.keys), UNSEEN)
        self.count = 0
        # A step can meet a start state and one more.
        self.headroom = Fixed(2)

    def reserve(self, headroom: int) -> None:
        """Give no observation the number 0, and keep room for so many new ones at a time."""
        self.keys[0], self.count, self.headroom = np.iinfo(np.int64).min, 1, Fixed(headroom)
        while len(self.keys) < 2 * headroom:
            self.grow()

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

    def features(self, observation: Array) -> Features:
        self.read(observation)
        s = int(self.slots[self.slot()])
        return Features([] if s == UNSEEN else [s])

    def is_full(self) -> bool:
        return self.count + self.headroom > len(self.keys)

    def grow(self) -> int:
        capacity = 2 * len(self.keys)
        check_size(capacity, self.n_axes)
        self.keys = lengthened(self.keys, capacity)
        self._index()
        return capacity

    def restore(self, state: State) -> None:
        super().restore(state)
        self._index()

    def _index(self) -> None:
        if len(self.keys) & len(self.keys) - 1 or not 0 <= self.count <= len(self.keys):
            raise ValueError("the numbered states do not fit their table")
        self.slots = np.full(2 * len(self.keys), UNSEEN)
        refill = _refill.__wrapped__ if self.count < 2000 else _refill  # type: ignore[attr-defined]
        refill(self.keys[: self.count], self.slots)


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
