"""Drawing from fixed distributions in constant time."""

import numpy as np

from tdlab.engine.compiler import kernel
from tdlab.engine.parts import Array, Part, shared
from tdlab.engine.primitives import either
from tdlab.engine.random import Random


class Lotteries(Part):
    """Walker's alias method, for many distributions laid end to end."""

    def __init__(self, offsets: Array, probability: Array) -> None:
        keep = np.full(len(probability), 2**32 - 1, np.uint32)
        alias = np.arange(len(probability), dtype=np.uint32)
        if probability.min() < probability.max():
            widest = np.diff(offsets).max()
            scratch = np.empty(widest), np.empty(widest, np.int64)
            _pair_off(shared(offsets, np.uint32), shared(probability), keep, alias, *scratch)
        self.offsets, self.keep, self.alias = (
            shared(offsets, np.uint32),
            shared(keep),
            shared(alias),
        )

    def draw(self, which: int, rng: Random) -> int:
        chance, luck = rng.halves()
        first = int(self.offsets[which])
        drawn = first + (luck * (int(self.offsets[which + 1]) - first) >> 32)
        return either(chance <= self.keep[drawn], drawn, int(self.alias[drawn]))


@kernel
def _pair_off(
    offsets: Array, probability: Array, keep: Array, alias: Array, height: Array, pile: Array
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
            keep[first + taker] = max(height[taker], 0.0) * 2.0**32
            alias[first + taker] = first + giver
            height[giver] -= 1 - height[taker]
            if height[giver] < 1:
                pile[short - 1] = giver
                tall += 1
            else:
                short -= 1
