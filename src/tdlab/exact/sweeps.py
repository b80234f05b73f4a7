"""Bellman backups over a whole model: the inner loops of every solver."""

from typing import NamedTuple

import numpy as np

from tdlab.engine.compiler import kernel
from tdlab.engine.parts import Array, shared
from tdlab.engine.primitives import either
from tdlab.envs.model import Model


class Backups(NamedTuple):
    """What a backup reads. A pair that must not be chosen has reward -inf."""

    offsets: Array
    next_state: Array
    carry: Array
    reward: Array

    @classmethod
    def of(cls, model: Model, usable: Array | None = None) -> "Backups":
        reward = model.expected_reward
        if usable is not None or model.is_masked:
            reward = shared(
                np.where(model.mask.ravel() if usable is None else usable, reward, -np.inf)
            )
        return cls(model.offsets, model.next_state, model.carry, reward)

    def rows(self, pairs: Array, renumber: Array | None = None) -> "Backups":
        """Copy some pairs, in the order given, so that sweeps read memory front to back."""
        offsets = np.zeros(len(pairs) + 1, np.uint32)
        np.cumsum(self.offsets[1:][pairs] - self.offsets[pairs], out=offsets[1:])
        next_state, carry = np.empty(offsets[-1], np.uint32), np.empty(offsets[-1])
        _copy_rows(*self[:3], pairs, next_state, carry)
        if renumber is not None:
            next_state = renumber.take(next_state)
        return Backups(*map(shared, (offsets, next_state, carry, self.reward[pairs])))

    def q(self, gamma: float, v: Array) -> Array:
        """Return every pair's backed-up value, with a row a state."""
        out = np.empty(len(self.reward))
        back_up(*self, gamma, v, out)
        return out.reshape(len(v), -1)


def expectation(offsets: Array, next_state: Array, carry: Array, pair: int, v: Array) -> float:
    i, end = np.uint64(offsets[pair]), np.uint64(offsets[np.uint64(pair) + np.uint64(1)])
    total = 0.0
    if end - i >= 16:  # Four sums, so that the additions of a long row overlap.
        b = c = d = 0.0
        while i + np.uint64(4) <= end:
            total += carry[i] * v[next_state[i]]
            b += carry[i + np.uint64(1)] * v[next_state[i + np.uint64(1)]]
            c += carry[i + np.uint64(2)] * v[next_state[i + np.uint64(2)]]
            d += carry[i + np.uint64(3)] * v[next_state[i + np.uint64(3)]]
            i += np.uint64(4)
        total += b + c + d
    while i < end:
        total += carry[i] * v[next_state[i]]
        i += np.uint64(1)
    return total


@kernel
def back_up(
    offsets: Array,
    next_state: Array,
    carry: Array,
    reward: Array,
    gamma: float,
    v: Array,
    out: Array,
) -> tuple[float, float]:
    """Back up each pair into `out`. With one pair a state, return the least and greatest change.

    If `out` is `v`, each state sees the new values of those before it (Gauss-Seidel).
    """
    least, greatest = np.inf, -np.inf
    for pair in range(len(reward)):
        value = reward[pair] + gamma * expectation(offsets, next_state, carry, pair, v)
        if pair < len(v):
            least, greatest = min(least, value - v[pair]), max(greatest, value - v[pair])
        out[pair] = value
    return least, greatest


@kernel
def improve(
    offsets: Array,
    next_state: Array,
    carry: Array,
    reward: Array,
    gamma: float,
    v: Array,
    out: Array,
    policy: Array,
    margin: float,
    ceiling: Array,
    rise: float,
) -> tuple[float, float, int]:
    """Back up each state by its best action. The policy changes only for a gain above `margin`.

    Return the least and greatest change of value, and the number of actions changed. Unless
    `ceiling` is empty, `ceiling + rise` bounds each pair's value, and hopeless pairs are skipped.
    """
    n_actions, skipping = len(reward) // len(v), len(ceiling) > 0
    least, greatest, changed = np.inf, -np.inf, 0
    for s in range(len(v)):
        first = np.uint64(s * n_actions)
        best_pair = kept_pair = first + np.uint64(policy[s])
        best = kept = reward[kept_pair] + gamma * expectation(offsets, next_state, carry, kept_pair, v)
        if skipping:
            ceiling[kept_pair] = kept - rise
        for pair in range(first, first + np.uint64(n_actions)):
            if ceiling[pair] > best - rise if skipping else reward[pair] > -np.inf:
                q = reward[pair] + gamma * expectation(offsets, next_state, carry, pair, v)
                best_pair, best = either(q > best, pair, best_pair), max(best, q)
                if skipping:
                    ceiling[pair] = q - rise
        if best > -np.inf:
            switch = best > kept + margin
            policy[s] = either(switch, best_pair, kept_pair) - first
            changed += switch
            least, greatest = min(least, best - v[s]), max(greatest, best - v[s])
            out[s] = best
    return least, greatest, changed


@kernel
def _copy_rows(
    offsets: Array, next_state: Array, carry: Array, pairs: Array, new_next: Array, new_carry: Array
) -> None:
    j = np.uint64(0)
    for pair in pairs:
        for i in range(offsets[pair], offsets[pair + 1]):
            new_next[j], new_carry[j] = next_state[i], carry[i]
            j += np.uint64(1)
