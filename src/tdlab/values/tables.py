"""Tables of values. The faster kinds remember each row's best actions between steps."""

import functools
import math

import numpy as np

from tdlab.core.state import State
from tdlab.jit.parts import SHORT_ROW, Fixed, aligned_copies, lengthened, shared
from tdlab.jit.primitives import either, rarely, write_and_rank
from tdlab.util.types import Array
from tdlab.values.base import ActionValues, finite, is_safe


class Table(ActionValues):
    """One weight for each state and action. It can grow, and its mask can change."""

    def __init__(
        self, n_states: int, n_actions: int, initial: Array, mask: Array | None, guarded: bool
    ) -> None:
        super().__init__(n_actions, mask, guarded)
        self.width = Fixed(1)
        self.initial = float(initial.flat[0])
        self.weights = np.full((n_states, n_actions), initial)
        self.rank_all()

    def resize(self, n_states: int) -> None:
        self.weights = lengthened(self.weights, n_states, self.initial)

    def row(self, s: int, i: int) -> int:
        return s

    def check_state(self, s: int) -> None:
        if not 0 <= s < len(self.weights):
            raise IndexError("the update rule used a state that does not exist")

    def __getitem__(self, pair: tuple[int, int]) -> float:
        self.check(pair[0], pair[1])
        return self.weights[pair]

    def __setitem__(self, pair: tuple[int, int], value: float) -> None:
        self.check(pair[0], pair[1])
        self.weights[pair] = finite(value)

    def nudge(self, row: int, a: int, amount: float) -> None:
        self[row, a] += amount

    def restore(self, state: State) -> None:
        super().restore(state)
        self.rank_all()

    def rank_all(self) -> None:
        """Work out afresh whatever is remembered about each row."""

    def _best(self) -> tuple[Array, Array]:
        values = self.table()
        if self.masked:
            values = np.where(self.mask, values, -np.inf)
        top = functools.reduce(np.maximum, values.T)  # Far quicker than max() over short rows.
        return top.copy(), values == top[:, None]


class WideTable(Table):
    """For many actions: a row is scanned again only when its best action falls."""

    def rank_all(self) -> None:
        self.top, is_best = self._best()
        self.ties = is_best.sum(axis=1, dtype=np.int64)
        self.first = is_best.argmax(axis=1)

    def __setitem__(self, pair: tuple[int, int], value: float) -> None:
        s, a = pair
        old = self[s, a]
        self.weights[s, a] = finite(value)
        if value == old or not self.allows(s, a):
            return
        if value > self.top[s]:
            self.top[s], self.ties[s], self.first[s] = value, 1, a
        elif old == self.top[s] and a != self.first[s]:
            self.ties[s] -= 1
        elif old == self.top[s] or value == self.top[s]:
            self.top[s], self.ties[s], self.first[s] = self.scan(s)

    def ranking(self, s: int) -> tuple[float, int, int]:
        self.check(s, 0)
        return self.top[s], self.ties[s], self.first[s]


class NarrowTable(Table):
    """For up to eight actions: sets of actions are bits, and choosing never branches."""

    def __init__(
        self, n_states: int, n_actions: int, initial: Array, mask: Array | None, guarded: bool
    ) -> None:
        super().__init__(n_states, n_actions, initial, mask, guarded)
        self.n_actions = Fixed(n_actions)
        self.allowed = shared(_as_bits(self.mask))
        # Where the best actions seldom change, only changes are stored. The processor guesses that
        # there is none, and makes the next choice without waiting for the update.
        self.guesses = Fixed(True)
        self.choices = _even_choices(n_actions)
        self.slots = Fixed(len(self.choices) >> n_actions)
        padded = np.zeros((n_states, 1 << (n_actions - 1).bit_length()))
        padded[:, :n_actions] = self.weights
        self.weights = aligned_copies(padded, 1)[0]

    def table(self) -> Array:
        return self.weights[..., : self.n_actions]

    def rank_all(self) -> None:
        self.top, is_best = self._best()
        self.ties = _as_bits(is_best)

    def __setitem__(self, pair: tuple[int, int], value: float) -> None:
        s, a = pair
        self.check(s, a)
        self.top[s], ties = write_and_rank(self.weights, s, a, finite(value), self.allowed_bits(s))
        if not self.guesses or rarely(ties != self.ties[s]):
            self.ties[s] = ties

    def stop_guessing(self) -> None:
        self.guesses = Fixed(False)

    def allowed_bits(self, s: int) -> int:
        return int(self.allowed[s]) if self.masked else (1 << self.n_actions) - 1

    def max(self, s: int) -> float:
        self.check(s, 0)
        return self.top[s]

    def pick(self, s: int, among_all: bool, bits: int) -> int:
        self.check(s, 0)
        candidates = either(among_all, self.allowed_bits(s), int(self.ties[s]))
        return int(self.choices[(bits * self.slots >> 32 << self.n_actions) + candidates])


class SoftmaxTable(NarrowTable):
    """Also remembers each row's odds, so that a step takes one exponential, after its choice."""

    # Only users' code is compiled with super().
    write, weigh_afresh = NarrowTable.__setitem__, NarrowTable.weigh

    def rank_all(self) -> None:
        super().rank_all()
        self.odds = np.zeros((len(self.weights), self.n_actions))
        # The temperature at which each row's odds hold, or 0 if they do not.
        self.temperatures = np.zeros(len(self.weights))
        self.is_first_write = False

    def __setitem__(self, pair: tuple[int, int], value: float) -> None:
        s, a = pair
        self.write(pair, value)
        temperature = self.temperatures[s]
        # A rule that writes many values a step would spend more on their odds than it saves.
        if self.is_first_write and is_safe(self.top[s], temperature) and self.allows(s, a):
            self.odds[s, a] = math.exp(value / temperature)
        else:
            self.temperatures[s] = 0.0
        self.is_first_write = False

    def weigh(self, s: int, temperature: float, odds: Array) -> None:
        self.check(s, 0)
        self.is_first_write = True
        if rarely(self.temperatures[s] != temperature):
            self.weigh_afresh(s, temperature, odds)
            self.temperatures[s] = temperature if is_safe(self.top[s], temperature) else 0.0
            for a in range(self.n_actions):
                self.odds[s, a] = odds[a]
        for a in range(self.n_actions):
            odds[a] = self.odds[s, a]


def table_class(n_actions: int, changing: bool, softmax: bool) -> type[Table]:
    """Choose the fastest table that is right. `changing` says that states or masks change."""
    if changing or n_actions == 1:
        return Table
    if n_actions > SHORT_ROW:
        return WideTable
    return SoftmaxTable if softmax else NarrowTable


def _as_bits(flags: Array) -> Array:
    return flags.view(np.uint8) @ (1 << np.arange(flags.shape[1])).astype(np.uint8)


@functools.cache
def _even_choices(n_actions: int) -> Array:
    """For each set of actions, a column of slots that its members share equally."""
    slots = math.lcm(*range(1, n_actions + 1))
    choices = np.zeros((1 << n_actions, slots), np.uint8)
    for candidates in range(1, 1 << n_actions):
        members = [a for a in range(n_actions) if candidates >> a & 1]
        choices[candidates] = np.repeat(members, slots // len(members))
    return shared(choices.T.ravel())
