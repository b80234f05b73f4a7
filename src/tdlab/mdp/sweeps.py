"""Bellman backups over a whole model: the inner loops of every solver."""

from typing import NamedTuple

import numpy as np

from tdlab.jit.compiler import kernel
from tdlab.jit.parts import shared
from tdlab.jit.primitives import either
from tdlab.mdp.model import Model
from tdlab.util.types import Array

ROUNDING = 2.0**-50
UNCHANGED = np.zeros(0, np.uint32)


class Backups(NamedTuple):
    """What a backup reads. A pair's outcomes lie from `first` up to `last`, and may be shared.

    A pair that must not be chosen has reward -inf.
    """

    first: Array
    last: Array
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
        return cls(*model.rows, reward)

    @classmethod
    def packed(cls, offsets: Array, next_state: Array, carry: Array, reward: Array) -> "Backups":
        """Take rows that lie end to end."""
        offsets, next_state = shared(offsets, np.uint32), shared(next_state, np.uint32)
        return cls(offsets[:-1], offsets[1:], next_state, shared(carry), shared(reward))

    def rows(self, pairs: Array, renumber: Array = UNCHANGED) -> "Backups":
        """Copy some pairs, in the order given, so that sweeps read memory front to back."""
        copy = PolicyRows(self, len(pairs), self.last[pairs] - self.first[pairs])
        copy.follow(pairs, renumber)
        return copy.backups

    def q(self, gamma: float, v: Array) -> Array:
        """Return every pair's backed-up value, with a row a state."""
        out = np.empty(len(self.reward))
        back_up(self, gamma, v, out)
        return out.reshape(len(v), -1)


class PolicyRows:
    """A copy of one pair for each state, which follows a policy as that changes."""

    def __init__(self, source: Backups, n_states: int, room: Array | None = None) -> None:
        if room is None:
            widths = source.last - source.first
            room = np.full(n_states, widths.max())
            if n_states * int(room[0]) > len(source.carry):
                room = widths.reshape(n_states, -1).max(axis=1)
        last = room.cumsum(dtype=np.uint32)
        outcomes = np.empty(last[-1], np.uint32), np.empty(last[-1])
        self.source, self.pairs = source, np.full(n_states, -1, np.int32)
        self.copy = last - room, last, *outcomes, np.empty(n_states)
        self.backups = Backups(*map(shared, self.copy))

    def follow(self, pairs: Array, renumber: Array = UNCHANGED) -> int:
        """Return how many pairs changed."""
        return _copy_rows(self.source, pairs, renumber, self.pairs, self.copy)


def expectation(backups: Backups, pair: int | np.integer, v: Array) -> float:
    first, last, next_state, carry, _ = backups
    i, end = np.uint64(first[np.uint64(pair)]), np.uint64(last[np.uint64(pair)])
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
def settle(
    backups: Backups, gamma: float, v: Array, out: Array, goal: float, can_end: bool, most: int
) -> int:
    """With one pair a state, sweep until the `spread` of the changes meets a goal.

    Leave the last sweep's values in `out`, and those before it in `v`. Return how many there were.
    """
    for sweeps in range(1, most + 2):
        least, greatest = back_up(backups, gamma, v, out)
        if sweeps % 2 and (spread(least, greatest, can_end) <= goal or sweeps >= most):
            break
        v, out = out, v
    return sweeps


def spread(least: float, greatest: float, can_end: bool) -> float:
    """An ended episode is one more state, whose value never changes."""
    return max(greatest, 0.0) - min(least, 0.0) if can_end else greatest - least


@kernel
def improve(
    backups: Backups,
    gamma: float,
    v: Array,
    out: Array,
    policy: Array,
    margin: float,
    share: float,
    begin: int,
    end: int,
) -> tuple[float, float, int]:
    """Back up a range of states by their best actions. The policy changes only for a gain above
    `margin` plus a `share` of the value.

    Return the least and greatest change of value, and the first state with one above `margin`.
    """
    n_actions = len(backups.reward) // len(v)
    least, greatest, moved = np.inf, -np.inf, end
    for s in range(begin, end):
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
            least, greatest = min(least, best - v[s]), max(greatest, best - v[s])
            moved = min(moved, either(abs(best - v[s]) > margin, s, end))
            out[s] = best
    return least, greatest, moved


@kernel
def challenge(
    backups: Backups,
    gamma: float,
    v: Array,
    out: Array,
    chosen: Array,
    bounds: tuple[Array, Array, Array, Array],
    rise: float,
    can_end: bool,
) -> tuple[float, float, float, float]:
    """As `improve`, where `out` already holds the backups of the `chosen` pairs.

    Another pair is worth at most its `ceiling` plus `rise`, so most need no backup at all. Pairs
    that share outcomes share their expectation, in `onward`, unless that is empty.
    Return the new `rise`, the size of the values, and their least and greatest change.
    """
    ceiling, before, candidates, onward = bounds
    growth, size = 0.0 if can_end else -np.inf, 0.0
    for s in range(len(v)):
        growth, size, before[s] = max(growth, v[s] - before[s]), max(size, abs(v[s])), v[s]
    rise += gamma * growth + ROUNDING * size
    for i in range(len(onward)):
        onward[i] = np.nan
    n_actions, count = np.uint32(len(backups.reward) // len(v)), np.uint64(0)
    for s in range(len(v)):
        bar = out[s] - rise
        for pair in range(np.uint64(s * n_actions), np.uint64((s + 1) * n_actions)):
            candidates[count] = pair
            count += np.uint64(ceiling[pair] > bar)
    for pair in candidates[:count]:
        if not len(onward):
            ceiling[pair] = backups.reward[pair] + gamma * expectation(backups, pair, v)
            continue
        first = backups.first[pair]
        if onward[first] != onward[first]:
            onward[first] = expectation(backups, pair, v)
        ceiling[pair] = backups.reward[pair] + gamma * onward[first]
    for pair in candidates[:count]:
        s, q = pair // n_actions, ceiling[pair]
        ceiling[pair] = q - rise
        if q > out[s]:
            ceiling[chosen[s]], ceiling[pair] = out[s] - rise, -np.inf
            chosen[s], out[s] = pair, q
    least, greatest = np.inf, -np.inf
    for s in range(len(v)):
        least, greatest = min(least, out[s] - v[s]), max(greatest, out[s] - v[s])
    return rise, size, least, greatest


@kernel
def _copy_rows(
    source: Backups, pairs: Array, renumber: Array, held: Array, copy: tuple[Array, ...]
) -> int:
    first, last, next_state, carry, reward = copy
    changed = 0
    for row, pair in enumerate(pairs):
        if held[row] != pair:
            j = np.uint64(first[row])
            for i in range(source.first[pair], source.last[pair]):
                after = source.next_state[i]
                next_state[j], carry[j] = (
                    renumber[after] if len(renumber) else after,
                    source.carry[i],
                )
                j += np.uint64(1)
            last[row], reward[row], held[row] = j, source.reward[pair], pair
            changed += 1
    return changed
