"""Afterstates: the certain part of a step (Sutton and Barto, section 6.8)."""

import numpy as np

from tdlab.core.signs import Signs
from tdlab.core.state import Stateful
from tdlab.jit.parts import Fixed, lengthened
from tdlab.util.types import Array

# Afterstates that are numbered as seen start at 1. This stands for any that was never met.
NEVER_MET = 0


class Afterstates(Stateful):
    """The number of each pair's afterstate, and its certain reward, in the mover's terms.

    Whatever is kept for a pair is kept in its `place`. Unless `active`, that is the pair itself.
    """

    saved = {"numbers": "numbers", "rewards": "rewards"}

    def __init__(self, shape: tuple[int, int] | None = None, signs: Signs | None = None) -> None:
        self.active, self.signs = Fixed(shape is not None), signs or Signs()
        self.numbers = np.full(shape or (1, 1), NEVER_MET)
        self.rewards = np.zeros(self.numbers.shape)

    def place(self, s: int, a: int) -> tuple[int, int]:
        """In a game, what follows may depend on who moved, so each player has a column."""
        if not self.active:
            return s, a
        return self.numbers[s, a], int(self.signs.active and self.signs.of[s] < 0)

    def reward(self, s: int, a: int) -> float:
        return self.rewards[s, a] if self.active else 0.0

    def resize(self, n_states: int) -> None:
        if self.active:
            self.numbers = lengthened(self.numbers, n_states)
            self.rewards = lengthened(self.rewards, n_states)

    def places(self) -> tuple[Array, Array]:
        """Return the row and the column of each pair's place."""
        return self.numbers, (self.signs.of < 0).astype(int)[:, None]

    def by_pair(self, by_place: Array) -> Array:
        """Return a table with each pair's entry copied from its place."""
        return by_place[self.places()] if self.active else by_place
