"""The steps that still wait for their update."""

import numpy as np

from tdlab.core.state import State, Stateful
from tdlab.jit.parts import lengthened


class History(Stateful):
    """A queue of (state, action, reward, discount), with the oldest at 0."""

    saved = {name: name for name in ("states", "actions", "rewards", "discounts")}

    def __init__(self, capacity: int) -> None:
        capacity = 1 << capacity.bit_length()  # A power of two makes wrapping round cheap.
        self.states, self.actions = np.zeros(capacity, np.int64), np.zeros(capacity, np.int64)
        self.rewards, self.discounts = np.zeros(capacity), np.zeros(capacity)
        self.oldest = self.size = 0

    def place(self, i: int) -> int:
        return self.oldest + i & len(self.rewards) - 1

    def step(self, i: int) -> tuple[int, int, float, float]:
        j = self.place(i)
        return int(self.states[j]), int(self.actions[j]), self.rewards[j], self.discounts[j]

    def push(self, s: int, a: int, r: float, discount: float) -> None:
        j = self.place(self.size)
        self.states[j], self.actions[j], self.rewards[j], self.discounts[j] = s, a, r, discount
        self.size += 1

    def pop_oldest(self) -> tuple[int, int]:
        s, a, _, _ = self.step(0)
        self.oldest = self.place(1)
        self.size -= 1
        return s, a

    def pop_newest(self) -> tuple[int, int, float, float]:
        self.size -= 1
        return self.step(self.size)

    def discounted(self, tail: float) -> float:
        """Return the return from the oldest step, where `tail` is the value after the newest."""
        for i in range(self.size - 1, -1, -1):
            tail = self.rewards[self.place(i)] + self.discounts[self.place(i)] * tail
        return tail

    def is_full(self) -> bool:
        return self.size == len(self.rewards)

    def make_room(self) -> None:
        if self.is_full():
            self.restore(self.snapshot())

    def snapshot(self) -> State:
        places = (self.oldest + np.arange(self.size)) % len(self.rewards)
        return {name: getattr(self, held)[places] for name, held in self.saved.items()}

    def restore(self, state: State) -> None:
        self.oldest, self.size = 0, len(state["states"])
        capacity = max(len(self.rewards), 2 << self.size.bit_length())
        super().restore({name: lengthened(column, capacity) for name, column in state.items()})
