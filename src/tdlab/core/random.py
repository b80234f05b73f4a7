"""Random streams. Each run has its own, and nothing here touches global state."""

import math
import secrets
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from tdlab.core.state import State, Stateful
from tdlab.jit.primitives import item, length, scramble, stride
from tdlab.util.checks import whole
from tdlab.util.types import Array, Label

LOW_HALF = 2**32 - 1
MAX_SEED = 2**63 - 1

# One seed feeds several streams that do not overlap.
AGENT, WORLD, PLAYER, PLAYED_WORLD, STUDY = range(5)


def checked_seed(seed: int | None) -> int:
    """Return the user's seed, or draw one."""
    return secrets.randbits(32) if seed is None else whole("seed", seed, 0, MAX_SEED)


def starting_points(seeds: ArrayLike, stream: int) -> Array:
    """Spread seeds over the generator's cycle with the SplitMix64 mixer."""
    mixed = np.array(seeds, np.uint64, ndmin=1)
    mixed += np.uint64((stream + 1) * 0x9E3779B97F4A7C15 % 2**64)
    mixed = (mixed ^ mixed >> 30) * 0xBF58476D1CE4E5B9
    mixed = (mixed ^ mixed >> 27) * 0x94D049BB133111EB
    return ((mixed ^ mixed >> 31) >> 2).astype(np.int64)


def seeds_for_runs(seed: int, runs: int) -> Array:
    """Return one seed a run, short enough to survive a spreadsheet. More runs extend the list."""
    return starting_points(starting_points(seed, STUDY) + np.arange(runs), STUDY) >> 14


class Random(Stateful):
    """A stream of random numbers, with the names of `numpy.random.Generator`'s scalar draws."""

    def __init__(self, seed: int, stream: int) -> None:
        self.stream = stream
        self.counter = int(starting_points(seed, stream)[0])

    def snapshot(self) -> State:
        """Return the position in the stream."""
        return self.counter

    def restore(self, state: State) -> None:
        self.counter = int(state)

    def move_to(self, position: int) -> None:
        """Go on from another place in the generator's cycle."""
        self.counter = position

    def bits(self) -> int:
        """Return 64 random bits, as a signed integer."""
        position, self.counter = self.counter, stride(self.counter)
        return scramble(position)

    def halves(self) -> tuple[int, int]:
        """Return two independent 32-bit integers for the price of one draw."""
        bits = self.bits()
        return bits >> 32 & LOW_HALF, bits & LOW_HALF

    def random(self) -> float:
        """Draw from [0, 1)."""
        return (self.bits() >> 11 & 2**53 - 1) * 2.0**-53

    def integers(self, low: int, high: int | None = None) -> int:
        """Draw a whole number from [low, high), or from [0, low)."""
        if high is None:
            first, count = 0, low
        else:
            first, count = low, high - low
        if not 0 < count <= 2**53:
            raise ValueError("integers() needs low < high, at most 2**53 apart")
        return first + int(self.random() * count)

    def uniform(self, low: float = 0.0, high: float = 1.0) -> float:
        """Draw from [low, high)."""
        return low + (high - low) * self.random()

    def exponential(self, scale: float = 1.0) -> float:
        """Draw from the exponential distribution with mean `scale`."""
        if not scale >= 0:
            raise ValueError("a scale must be at least 0")
        return -scale * math.log(1.0 - self.random())

    def normal(self, loc: float = 0.0, scale: float = 1.0) -> float:
        """Draw from the normal distribution with mean `loc` and standard deviation `scale`."""
        if not scale >= 0:
            raise ValueError("a scale must be at least 0")
        radius = math.sqrt(2.0 * self.exponential(1.0))
        return loc + scale * radius * math.cos(2.0 * math.pi * self.random())

    def poisson(self, lam: float = 1.0) -> int:
        """Draw from the Poisson distribution with mean `lam`."""
        if not 0 <= lam < 1e9:
            raise ValueError("poisson() needs a mean from 0 to 1e9")
        total, left = 0, float(lam)
        while left > 0:  # A sum of Poisson draws is one, and exp(-500) does not underflow.
            mean = min(left, 500.0)
            left -= mean
            count, mass = 0, math.exp(-mean)
            u = self.random() - mass
            while u >= 0 and mass > 0:
                count += 1
                mass *= mean / count
                u -= mass
            total += count
        return total

    def binomial(self, n: int, p: float) -> int:
        """Draw the number of successes in `n` trials of probability `p`."""
        if n < 0 or not 0 <= p <= 1:
            raise ValueError("binomial() needs n >= 0 and p from 0 to 1")
        successes = 0
        for _ in range(n):
            successes += self.random() < p
        return successes

    def choice(self, options: int | Sequence[Label], p: Sequence[float] | None = None) -> Label:
        """Draw one of `options`, or a number below it."""
        return item(options, self.index(length(options), p))

    def index(self, count: int, p: Sequence[float] | None) -> int:
        """Draw a number below `count`, evenly or with probabilities `p`."""
        if p is None:
            return self.integers(count)
        if len(p) != count or abs(sum(p) - 1.0) > 1e-8:
            raise ValueError("choice() needs one probability an option, summing to 1")
        if min(p) < 0:
            raise ValueError("choice() needs probabilities of at least 0")
        u = self.random()
        for i in range(count - 1):
            u -= p[i]
            if u < 0:
                return i
        return count - 1
