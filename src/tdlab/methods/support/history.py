"""The steps that still wait for their update."""

import numpy as np

from tdlab.jit.parts import Part, lengthened


class History(Part):
    """A queue of (state, action, reward), with the oldest at 0."""

    def __init__(self, capacity: int) -> None:
        capacity = 1 << capacity.bit_length()  # A power of two makes wrapping round cheap.
        self.states = np.zeros(capacity, np.int64)
        self.actions = np.zeros(capacity, np.int64)
        self.rewards = np.zeros(capacity)
        self.oldest = self.size = 0

    def place(self, i: int) -> int:
        return self.oldest + i & len(self.rewards) - 1

    def step(self, i: int) -> tuple[int, int, float]:
        place = self.place(i)
        return int(self.states[place]), int(self.actions[place]), self.rewards[place]

    def push(self, s: int, a: int, r: float) -> None:
        place = self.place(self.size)
        self.states[place], self.actions[place], self.rewards[place] = s, a, r
        self.size += 1

    def pop_oldest(self) -> tuple[int, int, float]:
        step = self.step(0)
        self.oldest = self.place(1)
        self.size -= 1
        return step

    def pop_newest(self) -> tuple[int, int, float]:
        self.size -= 1
        return self.step(self.size)

    def discounted(self, gamma: float, tail: float) -> float:
        """Return the return from the oldest step, where `tail` is the value after the newest."""
        for i in range(self.size - 1, -1, -1):
            tail = self.rewards[self.place(i)] + gamma * tail
        return tail

    def is_full(self) -> bool:
        return self.size == len(self.rewards)

    def grow(self) -> None:
        self.states, self.actions, self.rewards = (
            lengthened(np.roll(column, -self.oldest), 4 * self.size)
            for column in (self.states, self.actions, self.rewards)
        )
        self.oldest = 0
