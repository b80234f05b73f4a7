"""Models from a matrix and a reward a pair, checked and copied in one pass.

Such a model holds only what solvers read, and one copy of long rows that are alike: in stock
control, say, all the ways to reach one stock level. The rest is built when it is first needed.
"""

import copy
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from tdlab.jit.compiler import kernel
from tdlab.jit.parts import shared
from tdlab.jit.primitives import scramble
from tdlab.mdp.model import SUM_TOLERANCE, Model, build_model, checked_start
from tdlab.mdp.sweeps import Backups
from tdlab.util.types import Array

LONG_ROW = 16
BY_OUTCOME = ("offsets", "next_state", "probability", "reward", "terminated", "carry")


class PackedModel(Model):
    _given: Array

    def __getattr__(self, name: str) -> Array:
        if name not in BY_OUTCOME:
            raise AttributeError(name)
        return getattr(self._whole, name)

    def negated(self) -> Model:
        if "reward" in vars(self):  # It was made by `replace`, and holds everything.
            return super().negated()
        changed = copy.copy(self)
        vars(changed).pop("_whole", None)
        vars(changed).update(expected_reward=shared(0.0 - self.expected_reward), _memory={})
        return changed

    @cached_property
    def absorbed(self) -> Array | None:
        return self._whole.absorbed

    @cached_property
    def _whole(self) -> Model:
        first, last, next_state, _ = self.rows
        pair = np.arange(len(first), dtype=np.int32).repeat(widths := last - first)
        i = np.arange(len(pair)) + (last - widths.cumsum(dtype=np.int64))[pair]
        outcomes = next_state[i], self._given[i], self.expected_reward[pair]
        ends = np.zeros(len(pair), bool)
        return build_model((self.n_states, self.n_actions), pair, *outcomes, ends, mask=self.mask)


def packed_model(
    matrix: tuple[Array, Array, Array], reward: Array, mask: Array, start: ArrayLike | None
) -> Model | None:
    """Take a CSR matrix's arrays, with no indices if it is dense. An empty row bars its action.

    Return None if anything is wrong, so that `build_model` can say what.
    """
    reward, allowed = np.where(mask, reward, 0.0).ravel(), mask.copy()
    first, last = np.empty((2, mask.size), np.uint32)
    next_state, given = np.empty(len(matrix[2]), np.uint32), np.empty(len(matrix[2]))
    moves, seen = np.zeros(len(mask), bool), np.zeros((2 * mask.size + 1, 2), np.int64)
    packed = first, last, next_state, given, reward
    size, miss = _pack(*matrix, matrix[2].view(np.int64), allowed, packed, moves, seen)
    if not miss <= SUM_TOLERANCE:
        return None
    rows = Backups(*(shared(x) for x in (first, last, next_state[:size], given[:size], reward)))
    given, ending = rows.carry, 1.0 - allowed.ravel()
    sums = rows._replace(reward=shared(ending))
    if miss > 4e-15 and miss > 5e-16 * np.sqrt((last - first).max()):  # Not the sum's rounding.
        starts = np.unique(first[last > first])
        totals = np.add.reduceat(given, starts).repeat(np.diff(starts, append=size))
        rows = rows._replace(carry=shared(given / totals))
    if not moves.all():  # A state that only returns to itself with reward 0 ends the episode.
        ending = sums._replace(carry=rows.carry).q(1.0, 1.0 - moves).ravel()
        rows = rows._replace(carry=shared(rows.carry * moves.take(rows.next_state)))
    model = object.__new__(PackedModel)
    vars(model).update(
        rows=rows[:4],
        start=shared(checked_start(start, ~moves)),
        mask=shared(allowed),
        expected_reward=rows.reward,
        ending=shared(ending),
        _given=given,
        _memory={},
    )
    return model


@kernel
def _pack(
    offsets: Array,
    indices: Array,
    data: Array,
    bits: Array,
    allowed: Array,
    packed: tuple[Array, Array, Array, Array, Array],
    moves: Array,
    seen: Array,
) -> tuple[int, float]:
    """Return the number of outcomes kept, and how far a row's sum is from 1: infinitely, if
    anything else is wrong. `seen` is a hash table of long rows, with each one's hash and pair.
    """
    first, last, next_state, probability, reward = packed
    (n_states, n_actions), size, miss = allowed.shape, np.uint64(0), 0.0
    for s in range(n_states):
        has_action = False
        for a in range(n_actions):
            alike = number = s * n_actions + a
            pair, start = np.uint64(number), np.uint64(offsets[number])
            end = np.uint64(offsets[number + 1]) if allowed[s, a] else start
            if end - start >= LONG_ROW:
                alike = _first_alike(offsets, indices, bits, number, seen)
            if alike < number:
                first[pair], last[pair] = first[alike], last[alike]
            else:
                first[pair], total, is_wrong = size, 0.0, False
                for i in range(start, end):
                    after = np.int64(indices[i]) if len(indices) else np.int64(i - start)
                    is_wrong |= (not data[i] >= 0) | (after < 0) | (after >= n_states)
                    next_state[size], probability[size] = after & 0xFFFFFFFF, data[i]
                    size, total = size + np.uint64(data[i] != 0), total + data[i]
                last[pair] = size
                miss = np.inf if is_wrong else max(miss, abs(total - 1) if total else 0.0)
            if first[pair] == last[pair]:
                allowed[s, a], reward[pair] = False, 0.0
            elif not abs(reward[pair]) < np.inf:
                return 0, np.inf
            has_action |= allowed[s, a]
            for j in range(first[pair], last[pair]):
                if next_state[j] != s or reward[pair]:
                    moves[s] = True
                    break
        if not has_action:
            return 0, np.inf
    return np.int64(size), miss  # type: ignore[return-value]


def _first_alike(offsets: Array, indices: Array, bits: Array, pair: int, seen: Array) -> int:
    """Look a row up by its length and first entries, and then compare them all."""
    start, end = np.uint64(offsets[pair]), np.uint64(offsets[pair + 1])
    key = scramble(int(indices[start]) if len(indices) else 0) ^ int(np.int64(end - start))
    key = scramble(scramble(key ^ int(bits[start])) ^ int(bits[offsets[pair] + 1]))
    slot = key % len(seen)
    other = seen[slot, 1]
    if seen[slot, 0] == key and offsets[other + 1] - offsets[other] == end - start:
        back, differs = start - np.uint64(offsets[other]), 0
        for i in range(start, end):
            differs |= bits[i] ^ bits[i - back]
        for i in range(start, end if len(indices) else start):
            differs |= indices[i] ^ indices[i - back]
        if other < pair and not differs:
            return other
    seen[slot, 0], seen[slot, 1] = key, pair
    return pair
