"""What every store of action values can do."""

import math
from typing import NamedTuple

import numpy as np

from tdlab.core.random import Random
from tdlab.core.state import State, Stateful
from tdlab.errors import DivergenceError
from tdlab.jit.parts import Fixed
from tdlab.util.types import Array

# exp() of plus or minus this is far from overflow and underflow.
SAFE_EXPONENT = 300.0


class Estimates(NamedTuple):
    """A method's tables, with a row for each state or feature. What it does not learn is None."""

    q: Array | None = None
    v: Array | None = None
    preferences: Array | None = None

    @property
    def ranking(self) -> Array | None:
        """The table by which the greedy policy ranks actions."""
        return self.q if self.preferences is None else self.preferences


class ActionMask(Stateful):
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
        """Choose evenly among the allowed actions, by 32 random `bits`."""
        skip = bits * self.n_allowed(s) >> 32
        if self.masked:
            for a in range(self.n_actions):
                skip -= int(self.allows(s, a))
                if skip < 0:
                    return a
        return skip


class ActionValues(ActionMask):
    """Estimates for states and actions: read and assign `q[s, a]`.

    An estimate is the sum over `i < width` of `feature(s, i)` times the weight in `row(s, i)`.
    Everything that ranks actions passes over those that the state does not offer.
    """

    indices = 2
    weights: Array
    width: int

    def __init__(self, n_actions: int, mask: Array | None, guarded: bool) -> None:
        super().__init__(n_actions, mask)
        # Users' rules get their indices checked. Ours are tested with checks on instead.
        self.guarded = Fixed(guarded)
        # Whether every feature is 1.
        self.binary: int = Fixed(True)

    def row(self, s: int, i: int) -> int:
        raise NotImplementedError

    def feature(self, s: int, i: int) -> float:
        return 1.0

    def divisor(self) -> float:
        """Return what every step of the weights is divided by."""
        return float(self.width)

    def gain(self, s: int) -> float:
        """Return how far a state's estimate moves when 1 is added to it."""
        return 1.0

    def check_state(self, s: int) -> None:
        raise NotImplementedError

    def owner(self) -> "ActionValues":
        """Return the store that has the weights. With afterstates, that is another one."""
        return self

    def place(self, s: int, a: int) -> tuple[int, int]:
        """Return the pair as the `owner` knows it."""
        self.check(s, a)
        return s, a

    def prefetch(self, s: int) -> None:
        """Say that a state's weights will soon be read."""

    def scale_rewards(self, scale: float) -> None:
        """Say what a certain reward of 1 is worth, in a store whose units are not rewards."""

    def table(self) -> Array:
        """Return a view of the weights, with a column for each action."""
        return self.weights

    def snapshot(self) -> State:
        return self.table().copy()

    def restore(self, state: State) -> None:
        if state.shape != self.table().shape:
            raise ValueError(f"a table of shape {state.shape} is not {self.table().shape}")
        self.table()[...] = state

    def __getitem__(self, pair: tuple[int, int]) -> float:
        raise NotImplementedError

    def __setitem__(self, pair: tuple[int, int], value: float) -> None:
        raise NotImplementedError

    def set_exactly(self, s: int, a: int, value: float) -> None:
        """Give an estimate this value, even where assigning would only move it that way."""
        gain = self.owner().gain(self.place(s, a)[0])
        if gain == 1:
            self[s, a] = value
        elif gain > 0:
            self[s, a] += (value - self[s, a]) / gain

    def nudge(self, row: int, a: int, amount: float) -> None:
        """Add to a single weight. Eligibility traces use this."""
        self.weights[row, a] = finite(float(self.weights[row, a]) + amount)

    def check(self, s: int, a: int) -> None:
        if self.guarded:
            self.check_state(s)
            if not 0 <= a < self.n_actions:
                raise IndexError("the update rule used an action that does not exist")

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

    def stop_guessing(self) -> None:
        """Say that it does not pay to count on the best actions staying the same."""

    def weigh(self, s: int, temperature: float, odds: Array) -> None:
        """Fill `odds` in proportion to each allowed action's exp(value / temperature)."""
        top = self.max(s)
        shift = 0.0 if is_safe(top, temperature) else top
        for a in range(self.n_actions):
            odds[a] = math.exp((self[s, a] - shift) / temperature) if self.allows(s, a) else 0.0

    def best(self, s: int, rng: Random) -> int:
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


class StateValues(Stateful):
    """Estimates for states: read and assign `v[s]`. It is a store with a single action."""

    indices = 1

    def __init__(self, store: ActionValues) -> None:
        self.store = store

    def __getitem__(self, s: int) -> float:
        return self.store[s, 0]

    def __setitem__(self, s: int, value: float) -> None:
        self.store[s, 0] = value

    def table(self) -> Array:
        return self.store.table()[..., 0]

    def snapshot(self) -> State:
        return self.store.snapshot()[..., 0].copy()

    def restore(self, state: State) -> None:
        self.store.restore(state[:, None])


def is_safe(top: float, temperature: float) -> bool:
    """Say whether a softmax needs no shift to keep exp() in range."""
    return abs(top) < SAFE_EXPONENT * temperature


def finite(value: float) -> float:
    """Stop the run before a NaN or an infinity is stored."""
    if math.isnan(value - value):  # Fewer instructions than math.isfinite.
        raise DivergenceError
    return value
