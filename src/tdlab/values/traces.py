"""Eligibility traces, kept as a list so that a step costs only as much as the live ones."""

import numpy as np

from tdlab.core.state import State, Stateful
from tdlab.errors import TdlabError
from tdlab.jit.parts import lengthened
from tdlab.values.base import ActionValues
from tdlab.values.task import Task

ROW, ACTION = range(2)
AMOUNT, FADE = range(2)
NOT_BINARY = 'Replacing traces need features that are all 0 or 1. Use trace="accumulating".'


class Traces(Stateful):
    """Traces on one store's weights. Each holds the step size of the visit that left it.

    A trace is dropped once it has faded to `cutoff` of its size when last marked.
    """

    def __init__(self, store: ActionValues, task: Task, cutoff: float) -> None:
        self.cutoff = cutoff
        self.most_marks = min((task.time_limit + 1) * store.width * store.n_actions, 2**62)
        self.size = 0
        # For each weight, 1 + its place in the list, or 0.
        self.place = np.zeros((0, store.owner().n_actions), np.int32)
        self.cells = np.zeros((0, 2), np.int32)
        self.levels = np.zeros((0, 2))
        self.resize(len(store.table()))

    def resize(self, n_states: int) -> None:
        self.place = lengthened(self.place, n_states)
        capacity = min(self.place.size, self.most_marks)
        self.cells = lengthened(self.cells, capacity)
        self.levels = lengthened(self.levels, capacity)

    def snapshot(self) -> State:
        return {"weights": self.cells[: self.size].copy(), "sizes": self.levels[: self.size].copy()}

    def restore(self, state: State) -> None:
        self.size = len(state["weights"])
        self.cells[: self.size], self.levels[: self.size] = state["weights"], state["sizes"]
        self.place[tuple(state["weights"].T)] = np.arange(1, self.size + 1)

    def mark(self, values: ActionValues, s: int, a: int, step: float, replacing: bool) -> None:
        store, (s, a) = values.owner(), values.place(s, a)
        if replacing:
            for i in range(store.width):  # First all, as a weight may be active twice.
                j, x = self.place[store.row(s, i), a] - 1, store.feature(s, i)
                if x != 0 and x != 1:
                    raise TdlabError(NOT_BINARY)
                if j >= 0 and x == 1:
                    self.levels[j, AMOUNT] = 0.0
        share = step / store.divisor()
        for i in range(store.width):
            row = store.row(s, i)
            j = self.place[row, a] - 1
            if j < 0:
                if self.size == len(self.cells):
                    raise IndexError("too many traces: clear them at the end of each episode")
                j = self.size
                self.size += 1
                self.place[row, a] = self.size
                self.cells[j, ROW], self.cells[j, ACTION], self.levels[j, AMOUNT] = row, a, 0.0
            self.levels[j, AMOUNT] += share * store.feature(s, i)
            self.levels[j, FADE] = 1.0

    def at(self, values: ActionValues, s: int, a: int) -> float:
        """Return how far one estimate moves for an error of 1."""
        store, (s, a) = values.owner(), values.place(s, a)
        total = 0.0
        for i in range(store.width):
            j = self.place[store.row(s, i), a] - 1
            total += self.levels[j, AMOUNT] * store.feature(s, i) if j >= 0 else 0.0
        return total

    def apply(self, store: ActionValues, error: float, decay: float) -> None:
        """Move every traced weight by its trace times `error`, then let the traces decay."""
        for j in range(self.size - 1, -1, -1):
            amount, fade = self.levels[j, AMOUNT], self.levels[j, FADE] * decay
            store.nudge(int(self.cells[j, ROW]), int(self.cells[j, ACTION]), amount * error)
            self.levels[j, AMOUNT], self.levels[j, FADE] = amount * decay, fade
            if abs(fade) <= self.cutoff:  # In a game, it changes sign with the turn.
                self.drop(j)

    def drop(self, j: int) -> None:
        self.size -= 1
        last = self.size
        self.place[self.cells[last, ROW], self.cells[last, ACTION]] = j + 1
        self.place[self.cells[j, ROW], self.cells[j, ACTION]] = 0
        for column in range(2):
            self.cells[j, column] = self.cells[last, column]
            self.levels[j, column] = self.levels[last, column]

    def clear(self) -> None:
        for j in range(self.size):
            self.place[self.cells[j, ROW], self.cells[j, ACTION]] = 0
        self.size = 0
