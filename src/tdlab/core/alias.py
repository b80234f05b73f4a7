"""Drawing from fixed distributions in constant time."""

import numpy as np

from tdlab.core.random import Random
from tdlab.jit.compiler import kernel
from tdlab.jit.parts import CACHE_LINE, Part, shared
from tdlab.jit.primitives import either, prefetch
from tdlab.util.types import Array

KEEP, ALIAS, VALUE, ALIAS_VALUE = range(4)
COLUMNS_A_LINE = CACHE_LINE // 16
MOST_PADDING = 1.5


class AliasTables(Part):
    """Walker's alias method, for many distributions laid end to end, over whole-number values.

    All that a draw needs lies side by side: in a large model each read is a cache miss. Where
    that wastes little, distributions are padded to one `stride`, so that none need be looked up.
    """

    def __init__(self, offsets: Array, probability: Array, values: Array) -> None:
        widths = np.diff(offsets)
        widest = int(widths.max())
        self.stride = widest if widest * len(widths) <= MOST_PADDING * len(values) else 0
        self.width = widest if widths.min() == widest else 0
        self.offsets = shared(offsets, np.uint32)
        columns = np.full((self.stride * len(widths) or len(values), 4), 2**32 - 1, np.uint32)
        is_used = (np.arange(widest) < widths[:, None]).ravel() if self.stride else slice(None)
        columns[:, VALUE][is_used] = values
        if probability.min() < probability.max():
            scratch = np.empty(widest), np.empty(widest, np.int64)
            _pair_off(self.offsets, self.stride, shared(probability), columns, *scratch)
        self.columns = shared(columns)

    def draw(self, which: int, rng: Random) -> tuple[int, int]:
        """Return the place of the entry drawn, and its value."""
        chance, bits = rng.halves()
        first, width = which * self.width, self.width
        if not width:
            first = int(self.offsets[which])
            width = int(self.offsets[which + 1]) - first
        column = bits * width >> 32
        i = (which * self.stride if self.stride else first) + column
        kept = chance <= self.columns[i, KEEP]
        value = either(kept, int(self.columns[i, VALUE]), int(self.columns[i, ALIAS_VALUE]))
        return first + either(kept, column, int(self.columns[i, ALIAS])), value

    def prefetch(self, which: int, count: int) -> None:
        """Say that one of `count` distributions, from `which` on, will soon be drawn from."""
        end = (which + count) * self.stride
        prefetch(self.offsets, which)
        prefetch(self.columns, end - 1)
        for i in range(which * self.stride, end, COLUMNS_A_LINE):
            prefetch(self.columns, i)


@kernel
def _pair_off(
    offsets: Array, stride: int, probability: Array, columns: Array, height: Array, pile: Array
) -> None:
    """Top up each column that is under the mean height from one that is over it."""
    for which in range(len(offsets) - 1):
        first = np.int64(offsets[which])
        count = np.int64(offsets[which + 1]) - first
        start = which * stride if stride else first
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
            columns[start + taker, KEEP] = max(height[taker], 0.0) * 2.0**32
            columns[start + taker, ALIAS] = giver
            columns[start + taker, ALIAS_VALUE] = columns[start + giver, VALUE]
            height[giver] -= 1 - height[taker]
            if height[giver] < 1:
                pile[short - 1] = giver
                tall += 1
            else:
                short -= 1
