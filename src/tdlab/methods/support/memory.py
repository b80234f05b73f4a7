"""Stored steps, and the action values that are learned by replaying them."""

import numpy as np

from tdlab.core.random import AGENT, Random
from tdlab.core.repeating import Repeatable
from tdlab.core.state import State
from tdlab.util.types import Array
from tdlab.values.linear import LinearValues
from tdlab.values.task import Task

NO_ACTION = -1
# Steps are replayed backward, so many in a row.
RUN = 16
# The share of each error that goes to the state's value, and so to all of its actions.
SHARED = 0.95
# The oldest rows of features may be written over before their steps are forgotten.
SPARE_ROWS = 4


class Replay(Repeatable):
    """Holds the step taken from each row of the feature map's ring, which leads to the next row.

    An action value is `v[s] + advantage[s, a]`. Were each action's learned apart, its error
    would swamp the small differences between actions.
    """

    saved = {
        name: name
        for name in ("v", "advantage", "actions", "rewards", "discounts", "newest", "filled", "rng")
    }

    def __init__(self, task: Task, seed: int) -> None:
        self.v, self.advantage = task.state_values(), task.action_values(remembering=False)
        self.actions = np.full(task.n_indices, NO_ACTION)
        self.rewards, self.discounts = np.zeros(task.n_indices), np.zeros(task.n_indices)
        self.newest = self.filled = 0
        self.alpha, self.lam, self.most_discount = 0.0, 0.0, 1.0
        self.rng = Random(seed, AGENT)

    def record(self, s: int, a: int, r: float, s2: int, discount: float) -> None:
        while self.newest != s2:
            self.newest = self.row(-1)
            self.actions[self.newest] = NO_ACTION
            self.filled = min(self.filled + 1, len(self.actions) - SPARE_ROWS)
        if s == self.row(1):
            self.actions[s], self.rewards[s], self.discounts[s] = a, r, discount

    def row(self, age: int) -> int:
        s = self.newest - age
        return s + len(self.actions) * (int(s < 0) - int(s == len(self.actions)))

    def work(self, i: int) -> None:
        """Move a random run of steps toward their lambda-returns, last first."""
        last = self.rng.integers(-RUN // 2, self.filled)
        later = 0.0
        for age in range(max(last, 0), min(last + RUN + 1, self.filled)):
            s = self.row(age)
            a, v = self.actions[s], self.v[s]
            best = v + self.advantage.max(s)
            if a == NO_ACTION or age == last:
                later = best
                continue
            target = self.rewards[s] + min(self.discounts[s], self.most_discount) * later
            q = v + self.advantage[s, a]
            change = self.alpha * (target - q)
            self.v[s] += SHARED * change
            self.advantage[s, a] += (1 - SHARED) * change
            # What an exploring action was known to lose is no news about the steps before it.
            later = best + self.lam * max(target - best, min(target - q, 0.0))

    # The rest runs in Python, between steps.

    def restore(self, state: State) -> None:
        """Replaying checks no index, so those from a file are checked here."""
        size, store = len(self.actions), self.advantage
        super().restore(state)
        assert isinstance(store, LinearValues)
        if not (
            len(self.actions) == len(self.rewards) == len(self.discounts) == len(store.rows) == size
            and 0 <= min(self.newest, self.filled) <= max(self.newest, self.filled) < size
            and NO_ACTION <= self.actions.min() <= self.actions.max() < store.n_actions
            and 0 <= store.rows.min() <= store.rows.max() < len(store.weights)
        ):
            raise ValueError("the stored steps do not fit their memory")

    def q(self) -> Array:
        """Return the weights of the action values."""
        return self.v.table()[:, None] + self.advantage.table()

    def start_from(self, q: Array | float) -> None:
        self.v.table()[:], self.advantage.table()[:] = 0.0, q

    def rows(self) -> Array:
        """Return the rows that hold a step."""
        rows = (self.newest - np.arange(self.filled)) % len(self.actions)
        return rows[self.actions[rows] != NO_ACTION]
