"""Drawing from fixed distributions in constant time."""

import numpy as np

from tdlab.core.random import Random
from tdlab.jit.compiler import kernel
from tdlab.jit.parts import Part, shared
from tdlab.jit.primitives import either
from tdlab.util.types import Array

KEEP, ALIAS, VALUE, ALIAS_VALUE = range(4)


class AliasTables(Part):
    """Walker's alias method, for many distributions laid end to end, over whole-number values.

    All that a draw needs lies side by side: in a large model each read is a cache miss.
    """

    def __init__(self, offsets: Array, probability: Array, values: Array) -> None:
        columns, widths = np.empty((len(probability), 4), np.uint32), np.diff(offsets)
        columns[:, KEEP], columns[:, ALIAS] = 2**32 - 1, np.arange(len(columns), dtype=np.uint32)
        columns[:, VALUE] = columns[:, ALIAS_VALUE] = values
        self.offsets = shared(offsets, np.uint32)
        if probability.min() < probability.max():
            scratch = np.empty(widths.max()), np.empty(widths.max(), np.int64)
            _pair_off(self.offsets, shared(probability), columns, *scratch)
        self.columns = shared(columns)
        self.width = int(widths.max()) if widths.min() == widths.max() else 0

    def draw(self, which: int, rng: Random) -> tuple[int, int]:
        """Return the place of the entry drawn, and its value."""
        chance, bits = rng.halves()
        first, width = which * self.width, self.width
        if not width:
            first = int(self.offsets[which])
            width = int(self.offsets[which + 1]) - first
        i = first + (bits * width >> 32)
        kept = chance <= self.columns[i, KEEP]
        value = either(kept, int(self.columns[i, VALUE]), int(self.columns[i, ALIAS_VALUE]))
        return either(kept, i, int(self.columns[i, ALIAS])), value


@kernel
def _pair_off(
    offsets: Array, probability: Array, columns: Array, height: Array, pile: Array
) -> None:
    """Top up each column that is under the mean height from one that is over it."""
    for which in range(len(offsets) - 1):
        first = np.int64(offsets[which])
        count = np.int64(offsets[which + 1]) - first
        short, tall = 0, count  # Two stacks, which grow toward each other in `pile`.
        for i in range(count):
            height[i] = probability[first + i] * count
            if height[i] < 1:
                pile[short] = i
                short += 1
            else:
                tall -= 1
                pile[tall] = i
        while short > 0 and tall < count:
            taker, giver = pile[short - 1], pile[tall]
            columns[first + taker, KEEP] = max(height[taker], 0.0) * 2.0**32
            columns[first + taker, ALIAS] = first + giver
            columns[first + taker, ALIAS_VALUE] = columns[first + giver, VALUE]
            height[giver] -= 1 - height[taker]
            if height[giver] < 1:
                pile[short - 1] = giver
                tall += 1
            else:
                short -= 1
