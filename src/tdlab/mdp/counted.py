"""A model of the environment, counted from the steps seen so far."""

import numpy as np

from tdlab.core.random import Random
from tdlab.jit.parts import Part, lengthened
from tdlab.values.task import Task

STATE, ACTION, NEXT_STATE, TERMINATED, COUNT, SIBLING, CO_PARENT = range(7)
NONE = 0


class Experience(Part):
    """Each distinct outcome seen, with its count and mean reward.

    Outcomes are numbered from 1 and lie on two linked lists: those of one state and action
    (from `first`, by SIBLING), and those that lead to one state (from `into`, by CO_PARENT).
    """

    def __init__(self, task: Task) -> None:
        capacity = min(task.n_states * task.n_actions, 4096) + 2
        self.outcomes = np.zeros((capacity, 7), np.int64)
        self.rewards = np.zeros(capacity)
        self.tried = np.zeros(capacity, np.int64)  # One outcome of each pair that was tried.
        self.first = np.zeros((task.n_states, task.n_actions), np.int64)
        self.into = np.zeros(task.n_states, np.int64)
        self.n_outcomes = self.n_tried = 0

    def record(self, s: int, a: int, r: float, s2: int, terminated: bool) -> None:
        i = self.first[s, a]
        while i != NONE and (
            self.outcomes[i, NEXT_STATE] != s2 or self.outcomes[i, TERMINATED] != terminated
        ):
            i = self.outcomes[i, SIBLING]
        if i == NONE:
            i = self.add(s, a, s2, terminated)
        self.outcomes[i, COUNT] += 1
        self.rewards[i] += (r - self.rewards[i]) / self.outcomes[i, COUNT]

    def add(self, s: int, a: int, s2: int, terminated: bool) -> int:
        self.n_outcomes += 1
        i = self.n_outcomes
        self.outcomes[i, STATE], self.outcomes[i, ACTION] = s, a
        self.outcomes[i, NEXT_STATE], self.outcomes[i, TERMINATED] = s2, terminated
        if self.first[s, a] == NONE:
            self.tried[self.n_tried] = i
            self.n_tried += 1
        self.outcomes[i, SIBLING], self.first[s, a] = self.first[s, a], i
        if not terminated:
            self.outcomes[i, CO_PARENT], self.into[s2] = self.into[s2], i
        return i

    def pair_of(self, i: int) -> tuple[int, int]:
        return int(self.outcomes[i, STATE]), int(self.outcomes[i, ACTION])

    def result_of(self, i: int) -> tuple[float, int, bool]:
        return self.rewards[i], int(self.outcomes[i, NEXT_STATE]), self.outcomes[i, TERMINATED] > 0

    def any_pair(self, rng: Random) -> tuple[int, int]:
        return self.pair_of(self.tried[rng.halves()[1] * self.n_tried >> 32])

    def sample(self, s: int, a: int, visits: int, rng: Random) -> tuple[float, int, bool]:
        """Return (r, s2, terminated), as often as each was seen in the pair's `visits`."""
        i = self.first[s, a]
        ticket = int(rng.random() * visits) - self.outcomes[i, COUNT]
        while ticket >= 0:
            i = self.outcomes[i, SIBLING]
            ticket -= self.outcomes[i, COUNT]
        return self.result_of(i)

    def is_full(self) -> bool:
        return self.n_outcomes + 1 == len(self.rewards)

    def grow(self) -> None:
        self.outcomes, self.rewards, self.tried = (
            lengthened(column, 4 * len(column))
            for column in (self.outcomes, self.rewards, self.tried)
        )

    def resize(self, n_states: int) -> None:
        self.first, self.into = lengthened(self.first, n_states), lengthened(self.into, n_states)
