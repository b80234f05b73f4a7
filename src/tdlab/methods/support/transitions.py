"""The latest steps with their features, and the equations that they give for action values."""

import numpy as np

from tdlab.core.state import Stateful
from tdlab.errors import TdlabError
from tdlab.util.checks import check_size
from tdlab.util.types import Array
from tdlab.values.base import ActionValues

HERE, NEXT = range(2)
KEPT = "rows", "values", "actions", "rewards", "discounts", "allowed", "count"


class Transitions(Stateful):
    """Once it is full, each step takes the place of the oldest."""

    saved = {name: name for name in KEPT}

    def __init__(self, capacity: int, store: ActionValues) -> None:
        if store.owner() is not store:
            raise TdlabError(
                "This method keeps the features of states, and cannot share values by afterstate. "
                "Use another, such as Sarsa, or leave after out."
            )
        check_size(capacity, max(2 * store.width, store.n_actions))
        self.rows = np.zeros((2, capacity, store.width), np.int32)
        self.values = np.zeros(self.rows.shape)
        self.actions = np.zeros(capacity, np.int64)
        self.rewards, self.discounts = np.zeros(capacity), np.zeros(capacity)
        self.allowed = np.zeros((capacity, store.n_actions), bool)
        self.count = 0

    def push(self, store: ActionValues, s: int, a: int, r: float, s2: int, discount: float) -> None:
        t = self.count % len(self.rewards)
        self.actions[t], self.rewards[t], self.discounts[t] = a, r, discount
        for side, state in ((HERE, s), (NEXT, s2)):
            for i in range(store.width):
                self.rows[side, t, i] = store.row(state, i)
                self.values[side, t, i] = store.feature(state, i)
        for b in range(store.n_actions):
            self.allowed[t, b] = store.allows(s2, b)
        self.count += 1

    def greedy(self, weights: Array) -> Array:
        """Return the best allowed action in each next state."""
        worth = self._features(NEXT, np.zeros_like(self.actions), (len(weights), 1)) @ weights
        return np.where(self.allowed[: self.count], worth, -np.inf).argmax(axis=1)

    def equations(self, next_actions: Array, shape: tuple[int, ...]) -> tuple[Array, Array]:
        """Return LSTD's A and b for weights of this shape, and a policy's next actions."""
        here = self._features(HERE, self.actions, shape)
        there = self._features(NEXT, next_actions, shape)
        A = here.T @ (here - there * self.discounts[: self.count, None])
        return A if isinstance(A, np.ndarray) else A.toarray(), here.T @ self.rewards[: self.count]

    def _features(self, side: int, actions: Array, shape: tuple[int, ...]) -> Array:
        """Return a row for each step, and a column for each weight."""
        from scipy import sparse

        rows, values = self.rows[side, : self.count], self.values[side, : self.count]
        (steps, width), (n_features, n_actions) = rows.shape, shape
        columns = rows * n_actions + actions[:steps, None]
        parts = values.flatten(), columns.ravel(), np.arange(steps + 1) * width
        matrix = sparse.csr_array(parts, (steps, n_features * n_actions))
        return matrix.toarray() if width == n_features else matrix
