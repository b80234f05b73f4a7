"""The model that a log implies. Its exact values are those that batch TD converges to."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from tdlab.engine.parts import Array
from tdlab.envs.model import Model, build_model
from tdlab.logs.steps import Steps

# Action 0 of an empirical model does what the log did; logged action a is action a + 1.
AS_LOGGED = 0


class Outcomes:
    """The distinct (state, action, next state, terminated) in a log, in that order."""

    def __init__(self, steps: Steps) -> None:
        self.shape = len(steps.states), steps.n_actions
        pair = steps.s.astype(np.int64) * steps.n_actions + steps.a
        self.of_step, keys = pd.factorize(
            (pair * self.shape[0] + steps.s2) * 2 + steps.terminated, sort=True
        )
        self.terminated = keys % 2 == 1
        self.pair, self.next_state = np.divmod(keys // 2, self.shape[0])
        self.rewards = steps.r

    def tally(self, rows: Array | slice = slice(None)) -> "Tally":
        which, rewards, size = self.of_step[rows], self.rewards[rows], len(self.pair)
        return Tally(
            self, *(np.bincount(which, weights, size) for weights in (None, rewards, rewards**2))
        )


@dataclass(frozen=True)
class Tally:
    """For each outcome, its count and the sums of its rewards and of their squares."""

    outcomes: Outcomes
    count: Array
    reward: Array
    square: Array

    def __sub__(self, other: "Tally") -> "Tally":
        return Tally(
            self.outcomes,
            self.count - other.count,
            self.reward - other.reward,
            self.square - other.square,
        )

    def by_pair(self, values: Array) -> Array:
        shape = self.outcomes.shape
        return np.bincount(self.outcomes.pair, values, shape[0] * shape[1]).reshape(shape)

    @property
    def support(self) -> Array:
        """The steps behind each action of the model."""
        counts = self.by_pair(self.count).astype(np.int64)
        return np.column_stack([counts.sum(axis=1), counts])

    def standard_errors(self, gamma: float, v: Array) -> Array:
        """Return how well each logged action's value is known, given the next states' values."""
        onward = gamma * v[self.outcomes.next_state] * ~self.outcomes.terminated
        count = np.maximum(self.by_pair(self.count), 1)
        mean = self.by_pair(self.reward + self.count * onward) / count
        square = (
            self.by_pair(self.square + 2 * self.reward * onward + self.count * onward**2) / count
        )
        return np.sqrt(np.maximum(square - mean**2, 0) / np.maximum(count - 1, 1))

    def model(self, unknown_value: Array, min_count: int = 1, as_logged: bool = True) -> Model:
        """A state with no steps ends at once, and pays its `unknown_value`."""
        outcomes, support, seen = self.outcomes, self.support, self.count > 0
        width = support.shape[1]
        s, a = np.divmod(outcomes.pair[seen], width - 1)
        unknown = np.flatnonzero(support[:, AS_LOGGED] == 0)
        pair = np.concatenate([s * width + AS_LOGGED, s * width + a + 1])
        count = np.tile(self.count[seen], 2)
        mask = support >= min_count
        mask[:, AS_LOGGED] = as_logged | (support[:, AS_LOGGED] == 0)
        return build_model(
            support.shape,
            np.append(pair, unknown * width + AS_LOGGED),
            np.append(np.tile(outcomes.next_state[seen], 2), unknown),
            np.append(count / support.ravel()[pair], np.ones(len(unknown))),
            np.append(np.tile(self.reward[seen], 2) / count, unknown_value[unknown]),
            np.append(np.tile(outcomes.terminated[seen], 2), np.ones(len(unknown), bool)),
            mask=mask,
        )
