"""The learning curve, in bounded memory."""

import numpy as np

from tdlab.core.state import Stateful
from tdlab.jit.parts import lengthened
from tdlab.util.types import Array

MAX_POINTS = 2**21
RETURN, LENGTH, EPISODES = range(3)


class Curve(Stateful):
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

    def make_room(self) -> None:
        if not self.is_full():
            return
        if self.bin < MAX_POINTS:
            self.sums = lengthened(self.sums, min(8 * self.bin, MAX_POINTS) + 1)
            return
        merged = self.sums[0:-1:2] + self.sums[1::2]
        self.sums = lengthened(np.concatenate([merged, self.sums[-1:]]), MAX_POINTS + 1)
        self.bin //= 2
        self.width *= 2
        self.edge = (self.bin + 1) * self.width

    def points(self) -> Array:
        points = self.sums[: self.bin + (self.sums[self.bin, EPISODES] > 0)]
        return points if self.width == 1 else points.copy()  # Only a wider last bin can change.

    def load(self, points: Array, width: int) -> None:
        self.sums = lengthened(points, min(len(points) + 1024, MAX_POINTS) + 1)
        self.width, self.bin = width, max(len(points) - 1, 0)
        self.edge = (self.bin + 1) * width


def telling_measure(returns: Array, lengths: Array) -> str:
    """Where nearly all episodes earn the most there is, as in a maze, only their lengths tell."""
    known = np.isfinite(returns)
    best = returns == returns.max(initial=-np.inf, where=known)
    return "length" if best.sum() > 0.9 * known.sum() and np.ptp(lengths[best]) else "return"
