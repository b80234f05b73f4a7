"""What every store of action values can do."""

import math
from typing import Any

import numpy as np

from tdlab.errors import DivergenceError
from tdlab.jit.parts import Fixed, Part
from tdlab.util.types import Array


class ActionMask(Part):
    """Which actions each state offers. A live world writes into `mask` as it goes."""

    def __init__(self, n_actions: int, mask: Array | None) -> None:
        self.n_actions = n_actions
        self.masked = Fixed(mask is not None)
        self.mask = np.ones((1, 1), bool) if mask is None else mask

    def allows(self, s: int, a: int) -> bool:
        return not self.masked or self.mask[s, a]

    def n_allowed(self, s: int) -> int:
        if not self.masked:
            return self.n_actions
        count = 0
        for a in range(self.n_actions):
            count += int(self.allows(s, a))
        return count

    def any_allowed(self, s: int, bits: int) -> int:
        """Choose evenly among the allowed actions, by a random 32-bit `bits`."""
        skip = bits * self.n_allowed(s) >> 32
        if self.masked:
            for a in range(self.n_actions):
                skip -= int(self.allows(s, a))
                if skip < 0:
                    return a
        return skip


class ActionValues(ActionMask):
    """Estimates for states and actions: read and assign `q[s, a]`.

    An estimate is the sum of `width` weights, in rows `row(s, 0)` to `row(s, width - 1)`.
    Everything that ranks actions passes over those that the state does not offer.
    """

    indices = 2
    weights: Array
    width: int

    def __init__(self, n_actions: int, mask: Array | None, guarded: bool) -> None:
        super().__init__(n_actions, mask)
        # Users' rules get their indices checked. Ours are tested with checks on instead.
        self.guarded = Fixed(guarded)

    def row(self, s: int, i: int) -> int:
        raise NotImplementedError

    def capacity(self) -> int:
        """Return the bound on valid states."""
        raise NotImplementedError

    def __getitem__(self, pair: tuple[int, int]) -> float:
        raise NotImplementedError

    def __setitem__(self, pair: tuple[int, int], value: float) -> None:
        raise NotImplementedError

    def nudge(self, row: int, a: int, amount: float) -> None:
        """Add to a single weight. Eligibility traces use this."""
        self.weights[row, a] = finite(self.weights[row, a] + amount)

    def check(self, s: int, a: int) -> None:
        if self.guarded and not (0 <= s < self.capacity() and 0 <= a < self.n_actions):
            raise IndexError("the update rule used a state or an action that does not exist")

    def allows(self, s: int, a: int) -> bool:
        self.check(s, a)
        return not self.masked or self.mask[s, a]

    def scan(self, s: int) -> tuple[float, int, int]:
        """Return the best value, how many actions have it, and the first that does."""
        top, ties, first = -math.inf, 0, 0
        for a in range(self.n_actions):
            if self.allows(s, a):
                value = self[s, a]
                if value > top:
                    top, ties, first = value, 1, a
                elif value == top:
                    ties += 1
        return top, ties, first

    def ranking(self, s: int) -> tuple[float, int, int]:
        """As `scan`. Stores that remember the answer override this."""
        return self.scan(s)

    def max(self, s: int) -> float:
        return self.ranking(s)[0]

    def mean(self, s: int) -> float:
        total = 0.0
        for a in range(self.n_actions):
            if self.allows(s, a):
                total += self[s, a]
        return total / self.n_allowed(s)

    def best(self, s: int, rng: Any) -> int:
        """Return a best action, with ties broken at random."""
        return self.pick(s, False, rng.halves()[1])

    def pick(self, s: int, among_all: bool, bits: int) -> int:
        """Choose evenly among the allowed actions, or among the best of them."""
        if among_all:
            return self.any_allowed(s, bits)
        top, ties, first = self.ranking(s)
        skip = bits * ties >> 32
        if skip:
            for a in range(first + 1, self.n_actions):
                skip -= int(self.allows(s, a) and self[s, a] == top)
                if skip == 0:
                    return a
        return first


class StateValues(Part):
    """Estimates for states: read and assign `v[s]`. It is a store with a single action."""

    indices = 1

    def __init__(self, store: ActionValues) -> None:
        self.store = store

    def __getitem__(self, s: int) -> float:
        return self.store[s, 0]

    def __setitem__(self, s: int, value: float) -> None:
        self.store[s, 0] = value


def finite(value: float) -> float:
    """Stop the run before a NaN or an infinity is stored."""
    if value - value != 0:  # One instruction fewer than math.isfinite.
        raise DivergenceError
    return value
