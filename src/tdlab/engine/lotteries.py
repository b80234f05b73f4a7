"""Drawing from fixed distributions in constant time."""

import numpy as np

from tdlab.engine.compiler import kernel
from tdlab.engine.parts import Array, Part, shared
from tdlab.engine.primitives import either
from tdlab.engine.random import Random

KEEP, ALIAS, PRIZE, ALIAS_PRIZE = range(4)


class Lotteries(Part):
    """Walker's alias method, for many distributions laid end to end, over whole-number prizes.

    All that a draw needs lies side by side: in a large model each read is a cache miss.
    """

    def __init__(self, offsets: Array, probability: Array, prizes: Array) -> None:
        columns, widths = np.empty((len(probability), 4), np.uint32), np.diff(offsets)
        columns[:, KEEP], columns[:, ALIAS] = 2**32 - 1, np.arange(len(columns), dtype=np.uint32)
        columns[:, PRIZE] = columns[:, ALIAS_PRIZE] = prizes
        self.offsets = shared(offsets, np.uint32)
        if probability.min() < probability.max():
            scratch = np.empty(widths.max()), np.empty(widths.max(), np.int64)
            _pair_off(self.offsets, shared(probability), columns, *scratch)
        self.columns = shared(columns)
        self.width = int(widths.max()) if widths.min() == widths.max() else 0

    def draw(self, which: int, rng: Random) -> tuple[int, int]:
        """Return the place of the entry drawn, and its prize."""
        chance, luck = rng.halves()
        first, width = which * self.width, self.width
        if not width:
            first = int(self.offsets[which])
            width = int(self.offsets[which + 1]) - first
        i = first + (luck * width >> 32)
        kept = chance <= self.columns[i, KEEP]
        prize = either(kept, int(self.columns[i, PRIZE]), int(self.columns[i, ALIAS_PRIZE]))
        return either(kept, i, int(self.columns[i, ALIAS])), prize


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
            columns[first + taker, ALIAS_PRIZE] = columns[first + giver, PRIZE]
            height[giver] -= 1 - height[taker]
            if height[giver] < 1:
                pile[short - 1] = giver
                tall += 1
            else:
                short -= 1
