"""The model that a log implies. Its exact values are those that batch TD converges to."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from tdlab.jit.parts import shared
from tdlab.mdp.model import Model
from tdlab.offline.steps import Steps
from tdlab.util.types import Array

# Action 0 of an empirical model does what the log did; logged action a is action a + 1.
AS_LOGGED = 0


def _numbered(keys: Array) -> tuple[Array, Array]:
    """Return the distinct keys in order, and each key's place among them."""
    if keys.max() > 2 * len(keys):
        return np.unique(keys, return_inverse=True)
    used = np.zeros(keys.max() + 1, bool)  # Where keys are dense, this is several times quicker.
    used[keys] = True
    return np.flatnonzero(used), (used.cumsum() - 1)[keys]


class Outcomes:
    """The distinct (state, action, next state, terminated) in a log, in that order."""

    def __init__(self, steps: Steps) -> None:
        self.shape = len(steps.states), steps.n_actions
        pair = steps.s.astype(np.int64) * steps.n_actions + steps.a
        keys, self.of_step = _numbered((pair * self.shape[0] + steps.s2) * 2 + steps.terminated)
        self.terminated = keys % 2 == 1
        self.pair, self.next_state = np.divmod(keys // 2, self.shape[0])
        self.firsts = np.flatnonzero(np.diff(self.pair, prepend=-1))
        self.rewards = steps.r
        self._lay_out_model(keys % (2 * self.shape[0]))

    def _lay_out_model(self, result: Array) -> None:
        """Every tally's model has the same outcomes, in `order`: those of doing as logged, into
        which these are `merged`; these themselves; and an end for each pair that has no steps.
        """
        n_states, width = self.shape[0], self.shape[1] + 1
        s = self.pair // self.shape[1]
        keys, self.merged = _numbered(s * 2 * n_states + result)
        logged_state, logged_result = np.divmod(keys, 2 * n_states)
        every_pair = np.arange(n_states * width)
        pair = np.concatenate([logged_state * width + AS_LOGGED, self.pair + s + 1, every_pair])
        self.order = np.argsort(pair, kind="stable")
        result = np.concatenate([logged_result, result, every_pair // width * 2 + 1])[self.order]
        self.offsets = shared(np.append(0, np.bincount(pair).cumsum()), np.uint32)
        self.leads_to, self.ends = shared(result // 2, np.uint32), shared(result % 2, bool)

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
        sums = np.zeros(self.outcomes.shape)
        sums.flat[self.outcomes.pair[self.outcomes.firsts]] = np.add.reduceat(
            values, self.outcomes.firsts
        )
        return sums

    @cached_property
    def support(self) -> Array:
        """The steps behind each action of the model."""
        counts = self.by_pair(self.count).astype(np.int64)
        return np.column_stack([counts.sum(axis=1), counts])

    def standard_errors(self, gamma: float, v: Array) -> Array:
        """Return how well each logged action's value is known, given the next states' values."""
        onward = gamma * v[self.outcomes.next_state] * ~self.outcomes.terminated
        count = np.maximum(self.support[:, 1:], 1)
        mean = self.by_pair(self.reward + self.count * onward) / count
        square = (
            self.by_pair(self.square + 2 * self.reward * onward + self.count * onward**2) / count
        )
        return np.sqrt(np.maximum(square - mean**2, 0) / np.maximum(count - 1, 1))

    def model(self, unknown_value: Array, min_count: int = 1, as_logged: bool = True) -> Model:
        """A state with no steps ends at once, and pays its `unknown_value`."""
        outcomes, support = self.outcomes, self.support
        unknown = support[:, AS_LOGGED] == 0
        mask = support >= min_count
        mask[:, AS_LOGGED] = as_logged | unknown
        total, widths = np.maximum(support, 1).ravel(), np.diff(outcomes.offsets)
        counts = np.concatenate(
            [np.bincount(outcomes.merged, self.count), self.count, support.ravel() == 0]
        )
        probability = counts[outcomes.order] / total.repeat(widths)
        sums = self.by_pair(self.reward)
        reward = (
            np.column_stack([np.where(unknown, unknown_value, sums.sum(axis=1)), sums]).ravel()
            / total
        )
        ending = probability * outcomes.ends
        return Model(
            outcomes.offsets,
            outcomes.leads_to,
            shared(probability),
            shared(reward.repeat(widths)),
            outcomes.ends,
            start=shared(np.zeros(len(mask))),
            mask=shared(mask),
            expected_reward=shared(reward),
            ending=shared(np.add.reduceat(ending, outcomes.offsets[:-1])),
            carry=shared(probability - ending),
            alike=shared([], np.uint32),
        )
