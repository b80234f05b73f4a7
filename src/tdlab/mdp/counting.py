"""Counting a model one step at a time, in compiled code."""

import numpy as np

from tdlab.core.afterstates import Afterstates
from tdlab.core.random import Random
from tdlab.core.state import State, Stateful
from tdlab.jit.parts import lengthened
from tdlab.mdp.counted import Counts
from tdlab.util.checks import check_size
from tdlab.util.types import Array

FIRST, SIZE, VISITS = range(3)
COLUMNS = ("next_state", "count", "reward", "spread", "discount")


class CountedModel(Stateful):
    """Each distinct outcome of each pair: its count, and the means of its reward and discount.

    `spread` sums the squares of its rewards' deviations. A discount of 0 is an end. A pair's
    outcomes lie side by side, in a block that moves to the free end when it must double.
    Pairs with one afterstate share a block, which holds their rewards less the certain ones.
    """

    def __init__(self, n_states: int, n_actions: int, afterstates: Afterstates) -> None:
        self.n_actions, self.afterstates = n_actions, afterstates
        self.blocks = np.zeros((n_states * n_actions, 3), np.int64)
        # The pair that began each block, in order.
        self.tried = np.zeros(n_states * n_actions, np.int64)
        self.next_state = np.zeros(0, np.int32)
        self.count, self.reward, self.spread, self.discount = (np.zeros(0) for _ in range(4))
        self.n_tried = self.used = self.widest = 0
        self.make_room()

    def block(self, s: int, a: int) -> int:
        row, column = self.afterstates.place(s, a)
        return row * self.n_actions + column

    def outcomes(self, s: int, a: int) -> tuple[int, int]:
        """Return the range of the pair's outcomes."""
        block = self.block(s, a)
        return self.blocks[block, FIRST], self.blocks[block, FIRST] + self.blocks[block, SIZE]

    def visits(self, s: int, a: int) -> int:
        return self.blocks[self.block(s, a), VISITS]

    def outcome(self, s: int, a: int, i: int) -> tuple[float, int, float]:
        return (
            self.reward[i] + self.afterstates.reward(s, a),
            int(self.next_state[i]),
            self.discount[i],
        )

    def probability(self, s: int, a: int, i: int) -> float:
        return self.count[i] / self.visits(s, a)

    def record(self, s: int, a: int, r: float, s2: int, discount: float) -> int:
        """Count a step, and return its outcome."""
        i, end = self.outcomes(s, a)
        while i < end and (self.next_state[i] != s2 or (self.discount[i] == 0) != (discount == 0)):
            i += 1
        if i == end:
            i = self.add(s, a, s2)
        self.blocks[self.block(s, a), VISITS] += 1
        self.count[i] += 1
        r -= self.afterstates.reward(s, a)
        surprise = r - self.reward[i]
        self.reward[i] += surprise / self.count[i]
        self.spread[i] += surprise * (r - self.reward[i])
        self.discount[i] += (discount - self.discount[i]) / self.count[i]
        return i

    def add(self, s: int, a: int, s2: int) -> int:
        block = self.block(s, a)
        first, size = self.blocks[block, FIRST], self.blocks[block, SIZE]
        if size == 0:
            self.tried[self.n_tried] = s * self.n_actions + a
            self.n_tried += 1
        if size & size - 1 == 0:
            for k in range(size):
                i, j = first + k, self.used + k
                self.next_state[j], self.count[j] = self.next_state[i], self.count[i]
                self.reward[j], self.spread[j] = self.reward[i], self.spread[i]
                self.discount[j] = self.discount[i]
            first = self.blocks[block, FIRST] = self.used
            self.used += max(1, 2 * size)
        self.blocks[block, SIZE], self.widest = size + 1, max(self.widest, size + 1)
        self.next_state[first + size] = s2
        return first + size

    def any_pair(self, rng: Random) -> tuple[int, int]:
        pair = int(self.tried[rng.halves()[1] * self.n_tried >> 32])
        return pair // self.n_actions, pair % self.n_actions

    def sample(self, s: int, a: int, rng: Random) -> int:
        """Draw one of a tried pair's outcomes, as often as each was seen."""
        i = self.outcomes(s, a)[1] - 1
        ticket = int(rng.random() * self.visits(s, a)) - self.count[i]
        while ticket >= 0:
            i -= 1
            ticket -= self.count[i]
        return i

    def is_full(self) -> bool:
        return self.used + 2 * self.widest >= len(self.count)

    def make_room(self) -> None:
        if self.is_full():
            self.restore(self.snapshot())

    def resize(self, n_states: int) -> None:
        pairs = n_states * self.n_actions
        self.blocks, self.tried = lengthened(self.blocks, pairs), lengthened(self.tried, pairs)

    def n_outcomes(self) -> int:
        return int(self.blocks[self.all_blocks(), SIZE].sum())

    def all_blocks(self) -> Array:
        return self.afterstates.by_pair(np.arange(len(self.blocks)).reshape(-1, self.n_actions))

    def all_visits(self) -> Array:
        return self.blocks[self.all_blocks(), VISITS]

    def mean_visits(self) -> float:
        return self.blocks[:, VISITS].sum() / self.n_tried

    def outcomes_in(self, states: Array) -> tuple[Array, Array]:
        """Return where the outcomes of some states lie, and the pair of each."""
        blocks, all_states = (
            self.blocks[self.all_blocks().ravel()],
            len(self.blocks) // self.n_actions,
        )
        blocks[:, SIZE] *= np.isin(np.arange(all_states), states).repeat(self.n_actions)
        return _places(blocks), np.arange(len(blocks)).repeat(blocks[:, SIZE])

    def counts(self, states: Array, restart: int, worst: float) -> Counts:
        """Return the counts for the solvers, with the i-th of `states` numbered i.

        Where nothing was tried yet, the first action pays `worst` and leads to number `restart`.
        """
        number = np.zeros(len(self.blocks) // self.n_actions, np.int64)
        number[states] = np.arange(len(states))
        places, pair = self.outcomes_in(states)
        rows, count, mean = number[pair // self.n_actions], self.count[places], self.reward[places]
        if self.afterstates.active:
            mean += self.afterstates.rewards.ravel()[pair]
        stuck = np.flatnonzero(np.bincount(rows, minlength=len(states)) == 0)

        def extended(column: Array, filler: float) -> Array:
            return np.append(column, np.full(len(stuck), filler, column.dtype))

        return Counts.of(
            (len(states), self.n_actions),
            np.append(rows * self.n_actions + pair % self.n_actions, stuck * self.n_actions),
            extended(number[self.next_state[places]], restart),
            extended(self.discount[places] == 0, False),
        ).filled(
            extended(count, 1),
            extended(count * mean, worst),
            extended(self.spread[places] + count * mean**2, worst**2),
        )

    def snapshot(self) -> State:
        """The outcomes come in order of pair, with `sizes` of them for each."""
        places = _places(self.blocks)
        order = {"sizes": self.blocks[:, SIZE].copy(), "tried": self.tried[: self.n_tried].copy()}
        return order | {name: getattr(self, name)[places] for name in COLUMNS}

    def restore(self, state: State) -> None:
        sizes = self.blocks[:, SIZE] = state["sizes"]
        room = np.where(sizes > 0, 2 ** np.ceil(np.log2(np.maximum(sizes, 1))), 0).astype(np.int64)
        self.blocks[:, FIRST] = room.cumsum() - room
        pair = np.arange(len(sizes)).repeat(sizes)
        self.blocks[:, VISITS] = np.bincount(pair, state["count"], len(sizes))
        self.used, self.widest, self.n_tried = (
            int(room.sum()),
            int(sizes.max()),
            len(state["tried"]),
        )
        self.tried[: self.n_tried] = state["tried"]
        check_size(1, 1, len(pair))
        if (state["next_state"].astype(np.uint64) >= len(sizes) // self.n_actions).any():
            raise ValueError("its model leads to a state that does not exist")
        places, capacity = _places(self.blocks), 3 * (self.used + self.widest) + 4096
        for name in COLUMNS:
            column = np.zeros(capacity, getattr(self, name).dtype)
            column[places] = state[name]
            setattr(self, name, column)


def _places(blocks: Array) -> Array:
    first, sizes = blocks[:, FIRST], blocks[:, SIZE]
    return (first - (sizes.cumsum() - sizes)).repeat(sizes) + np.arange(sizes.sum())
