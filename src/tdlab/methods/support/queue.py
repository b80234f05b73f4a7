"""A priority queue of state and action pairs."""

import numpy as np

from tdlab.jit.parts import Part, lengthened


class PairQueue(Part):
    """A binary heap, rooted at 1, in which each pair stands at most once."""

    def __init__(self, n_states: int, n_actions: int) -> None:
        self.n_actions = n_actions
        self.size = 0
        self.heap = np.zeros(0, np.int64)
        self.place = np.zeros(0, np.int64)
        self.priority = np.zeros(0)
        self.resize(n_states)

    def resize(self, n_states: int) -> None:
        self.heap, self.place, self.priority = (
            lengthened(column, n_states * self.n_actions + 1)
            for column in (self.heap, self.place, self.priority)
        )

    def urge(self, s: int, a: int, amount: float, threshold: float) -> None:
        """Add to a pair's priority, and queue it once that is above `threshold`."""
        pair = s * self.n_actions + a
        self.priority[pair] += amount
        i = self.place[pair]
        if i == 0:
            if self.priority[pair] <= threshold:
                return
            self.size += 1
            i = self.size
        while i > 1 and self.priority[self.heap[i >> 1]] < self.priority[pair]:
            self.put(i, self.heap[i >> 1])
            i >>= 1
        self.put(i, pair)

    def pop(self) -> tuple[int, int]:
        top, moved = int(self.heap[1]), self.heap[self.size]
        self.size -= 1
        i = 1
        while 2 * i <= self.size:
            child = 2 * i
            if child < self.size:
                child += int(self.priority[self.heap[child + 1]] > self.priority[self.heap[child]])
            if self.priority[self.heap[child]] <= self.priority[moved]:
                break
            self.put(i, self.heap[child])
            i = child
        self.put(i, moved)
        self.place[top], self.priority[top] = 0, 0.0
        return top // self.n_actions, top % self.n_actions

    def put(self, i: int, pair: int) -> None:
        self.heap[i], self.place[pair] = pair, i
