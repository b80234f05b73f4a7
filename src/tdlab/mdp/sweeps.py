"""Bellman backups over a whole model: the inner loops of every solver."""

from typing import NamedTuple

import numpy as np

from tdlab.jit.compiler import kernel
from tdlab.jit.parts import shared
from tdlab.jit.primitives import either
from tdlab.mdp.model import Model
from tdlab.util.types import Array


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
        copy = PolicyRows(self, pairs, roomy=False)
        if renumber is not None:
            _renumber(copy.next_state, renumber)
        return copy.backups

    def q(self, gamma: float, v: Array) -> Array:
        """Return every pair's backed-up value, with a row a state."""
        out = np.empty(len(self.reward))
        back_up(self, gamma, v, out)
        return out.reshape(len(v), -1)


class PolicyRows:
    """A copy of one pair for each state, which follows a policy as that changes.

    Unless it is `roomy`, it is packed tight and does not follow.
    """

    def __init__(self, source: Backups, pairs: Array, roomy: bool = True) -> None:
        self.source, self.roomy = source, roomy
        self._lay_out(pairs)

    def follow(self, pairs: Array) -> int:
        """Return how many pairs changed."""
        changed = np.flatnonzero(pairs != self.pairs)
        if (self._widths(pairs[changed]) > self.room[changed]).any():
            self._lay_out(pairs)
        else:
            self.reward[changed] = self.source.reward[pairs[changed]]
            self._write(pairs, changed)
        return len(changed)

    def _widths(self, pairs: Array) -> Array:
        return self.source.offsets[1:][pairs] - self.source.offsets[pairs]

    def _lay_out(self, pairs: Array) -> None:
        self.room = self._widths(pairs)
        if self.roomy and self.room.max() <= 1.5 * self.room.mean():
            self.room[:] = self.room.max()
        offsets = np.zeros(len(pairs) + 1, np.uint32)
        np.cumsum(self.room, out=offsets[1:])
        self.next_state, self.carry = np.empty(offsets[-1], np.uint32), np.empty(offsets[-1])
        self.reward = self.source.reward[pairs]
        self.backups = Backups(*map(shared, (offsets, self.next_state, self.carry, self.reward)))
        self._write(pairs, np.arange(len(pairs)))

    def _write(self, pairs: Array, rows: Array) -> None:
        self.pairs = pairs.copy() if self.roomy else pairs
        _copy_rows(self.source, pairs, rows, self.backups.offsets, self.next_state, self.carry)


def expectation(backups: Backups, pair: int | np.integer, v: Array) -> float:
    offsets, next_state, carry, _ = backups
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
def back_up(backups: Backups, gamma: float, v: Array, out: Array) -> tuple[float, float]:
    """Back up each pair into `out`. With one pair a state, return the least and greatest change.

    If `out` is `v`, each state sees the new values of those before it (Gauss-Seidel).
    """
    least, greatest = np.inf, -np.inf
    for pair in range(len(backups.reward)):
        value = backups.reward[pair] + gamma * expectation(backups, pair, v)
        if pair < len(v):
            least, greatest = min(least, value - v[pair]), max(greatest, value - v[pair])
        out[pair] = value
    return least, greatest


@kernel
def improve(
    backups: Backups, gamma: float, v: Array, out: Array, policy: Array, margin: float, share: float
) -> tuple[float, float, int]:
    """Back up each state by its best action. The policy changes only for a gain above `margin`
    plus a `share` of the value.

    Return the least and greatest change of value, and the number of actions changed.
    """
    n_actions = len(backups.reward) // len(v)
    least, greatest, changed = np.inf, -np.inf, 0
    for s in range(len(v)):
        best, best_action, kept, kept_action = -np.inf, 0, -np.inf, policy[s]
        for a in range(n_actions):
            pair = np.uint64(s * n_actions + a)
            if backups.reward[pair] > -np.inf:
                q = backups.reward[pair] + gamma * expectation(backups, pair, v)
                best_action, best = either(q > best, a, best_action), max(best, q)
                kept = either(a == kept_action, q, kept)
        if best > -np.inf:
            switch = best > kept + margin + share * min(abs(kept), abs(best))
            policy[s] = either(switch, best_action, kept_action)
            changed += switch
            least, greatest = min(least, best - v[s]), max(greatest, best - v[s])
            out[s] = best
    return least, greatest, changed


@kernel
def challenge(
    backups: Backups,
    gamma: float,
    v: Array,
    out: Array,
    chosen: Array,
    ceiling: Array,
    rise: float,
    candidates: Array,
    alike: Array,
    onward: Array,
) -> None:
    """As `improve`, where `out` already holds the backups of the `chosen` pairs.

    Another pair is worth at most its `ceiling` plus `rise`, so most need no backup at all.
    Pairs that are `alike` share one expectation, in `onward`, which starts as NaN.
    """
    n_actions, count = np.uint32(len(backups.reward) // len(v)), np.uint64(0)
    for s in range(len(v)):
        bar = out[s] - rise
        for pair in range(np.uint64(s * n_actions), np.uint64((s + 1) * n_actions)):
            candidates[count] = pair
            count += np.uint64(ceiling[pair] > bar)
    for pair in candidates[:count]:
        if not len(alike):
            ceiling[pair] = backups.reward[pair] + gamma * expectation(backups, pair, v)
            continue
        first = alike[pair]
        if onward[first] != onward[first]:
            onward[first] = expectation(backups, first, v)
        ceiling[pair] = backups.reward[pair] + gamma * onward[first]
    for pair in candidates[:count]:
        s, q = pair // n_actions, ceiling[pair]
        ceiling[pair] = q - rise
        if q > out[s]:
            ceiling[chosen[s]], ceiling[pair] = out[s] - rise, -np.inf
            chosen[s], out[s] = pair, q


@kernel
def _renumber(states: Array, numbers: Array) -> None:
    for i in range(len(states)):
        states[i] = numbers[states[i]]


@kernel
def _copy_rows(
    source: Backups, pairs: Array, rows: Array, to_offsets: Array, to_next: Array, to_carry: Array
) -> None:
    """Copy the outcomes of `pairs[row]` into each of `rows`, and blank the room that is left."""
    offsets, next_state, carry, _ = source
    for row in rows:
        j = np.uint64(to_offsets[row])
        for i in range(offsets[pairs[row]], offsets[pairs[row] + 1]):
            to_next[j], to_carry[j] = next_state[i], carry[i]
            j += np.uint64(1)
        for spare in range(j, np.uint64(to_offsets[row + 1])):
            to_next[spare], to_carry[spare] = 0, 0.0
