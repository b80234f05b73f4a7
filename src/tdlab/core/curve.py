"""The learning curve, in bounded memory."""

import numpy as np

from tdlab.jit.parts import Part, lengthened
from tdlab.util.types import Array

MAX_POINTS = 2**21
RETURN, LENGTH, EPISODES = range(3)


class Curve(Part):
    """Sums of returns, lengths and episodes, in bins of `width` episodes or steps.

    A run starts with one episode a bin, and merges neighbours when it reaches `MAX_POINTS`.
    """

    def __init__(self, points: int, width: int = 1, by_steps: bool = False) -> None:
        self.sums = np.zeros((points + 1, 3))
        self.width = width
        self.by_steps = by_steps
        self.bin = 0
        self.edge = width

    def record(self, reward: float, length: int, episodes: int, steps: int) -> None:
        while (steps if self.by_steps else episodes) > self.edge:
            self.bin += 1
            self.edge += self.width
        self.sums[self.bin, RETURN] += reward
        self.sums[self.bin, LENGTH] += length
        self.sums[self.bin, EPISODES] += 1

    def is_full(self) -> bool:
        return self.bin == len(self.sums) - 1

    def grow(self) -> None:
        if self.bin < MAX_POINTS:
            self.sums = lengthened(self.sums, min(8 * self.bin, MAX_POINTS) + 1)
            return
        merged = self.sums[0:-1:2] + self.sums[1::2]
        self.sums = lengthened(np.concatenate([merged, self.sums[-1:]]), MAX_POINTS + 1)
        self.bin //= 2
        self.width *= 2
        self.edge = (self.bin + 1) * self.width

    def filled(self) -> Array:
        return self.sums[: self.bin + (self.sums[self.bin, EPISODES] > 0)]
