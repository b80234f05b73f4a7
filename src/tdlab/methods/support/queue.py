"""What prioritised sweeping needs: a queue of pairs, and the pairs that lead to each state."""

import numpy as np

from tdlab.core.state import State, Stateful
from tdlab.jit.parts import lengthened

NO_LINK = 0


class PairQueue(Stateful):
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

    def snapshot(self) -> State:
        return {"heap": self.heap[1 : self.size + 1].copy(), "priorities": self.priority.copy()}

    def restore(self, state: State) -> None:
        self.size, self.priority[:] = len(state["heap"]), state["priorities"]
        self.heap[1 : self.size + 1] = state["heap"]
        self.place[state["heap"]] = np.arange(1, self.size + 1)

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


class Predecessors(Stateful):
    """For each state, a linked list of the outcomes that enter it, from the `latest` back."""

    saved = {"links": "links", "latest": "latest", "count": "count"}

    def __init__(self, n_states: int) -> None:
        self.links = np.zeros((1024, 4), np.int64)
        self.latest = np.zeros(n_states, np.int64)
        self.count = 0

    def add(self, s2: int, s: int, a: int, nth: int) -> None:
        """Note that the `nth` outcome of (s, a) enters s2."""
        self.count += 1
        for column, value in enumerate((s, a, nth, self.latest[s2])):
            self.links[self.count, column] = value
        self.latest[s2] = self.count

    def follow(self, link: int) -> tuple[int, int, int, int]:
        """Return a link's state, action and outcome, and the link before it."""
        return self.links[link, 0], self.links[link, 1], self.links[link, 2], self.links[link, 3]

    def is_full(self) -> bool:
        return self.count + 1 == len(self.links)

    def make_room(self) -> None:
        if self.is_full():
            self.links = lengthened(self.links, 4 * len(self.links))

    def resize(self, n_states: int) -> None:
        self.latest = lengthened(self.latest, n_states)
