"""Worlds that sample a model's outcomes in constant time."""

import numpy as np

from tdlab.core.alias import AliasTables
from tdlab.core.clock import Clock
from tdlab.core.loop import World
from tdlab.core.random import Random
from tdlab.jit.parts import Fixed, Part, shared
from tdlab.mdp.model import Model
from tdlab.util.types import Array

MAX_SLOTS, MAX_LOOKUP_CELLS = 20, 2**20
# With more outcomes than fit in the processor's cache, and few for each state, it fetches ahead.
CACHED_OUTCOMES, MOST_PREFETCHED = 2**15, 32


class Starts(Part):
    """The model's own start states or, with `anywhere`, all those that are not terminal."""

    def __init__(self, model: Model, anywhere: bool) -> None:
        distribution = model.start
        if anywhere:
            inside = ~model.terminal | (model.start > 0)
            distribution = inside / inside.sum()
        states = np.flatnonzero(distribution)
        self.alias_table = AliasTables(np.array([0, len(states)]), distribution[states], states)
        self.only = int(states[0]) if len(states) == 1 else -1

    def draw(self, rng: Random) -> int:
        return self.only if self.only >= 0 else self.alias_table.draw(0, rng)[1]


class AliasSampler(Part):
    """Samples any model."""

    def __init__(self, model: Model) -> None:
        self.n_actions = model.n_actions
        self.alias_tables = AliasTables(model.offsets, model.probability, model.next_state)
        self.reward, self.terminated = model.reward, model.terminated
        is_short = 0 < self.alias_tables.stride * self.n_actions <= MOST_PREFETCHED
        self.prefetches = is_short and len(self.reward) > CACHED_OUTCOMES

    def draw(self, s: int, a: int, rng: Random) -> tuple[int, float, bool]:
        i, s2 = self.alias_tables.draw(s * self.n_actions + a, rng)
        if self.prefetches:
            self.alias_tables.prefetch(s2 * self.n_actions, self.n_actions)
        return s2, self.reward[i], self.terminated[i]


class LookupSampler(Part):
    """A faster sampler, for when every probability is a whole number of equally likely slots."""

    def __init__(self, model: Model, slots: int) -> None:
        repeats = np.rint(model.probability * slots).astype(np.int64)

        def by_slot(column: Array) -> Array:
            return shared(
                np.repeat(column, repeats).reshape(-1, slots).T.reshape(-1, model.n_actions)
            )

        self.next_state, self.reward = by_slot(model.next_state), by_slot(model.reward)
        self.terminated = by_slot(model.terminated)
        self.n_states = model.n_states
        self.slots = slots
        self.is_random = Fixed(slots > 1)

    def draw(self, s: int, a: int, rng: Random) -> tuple[int, float, bool]:
        row = s + (rng.halves()[1] * self.slots >> 32) * self.n_states if self.is_random else s
        return int(self.next_state[row, a]), self.reward[row, a], self.terminated[row, a]


def sampler(model: Model) -> LookupSampler | AliasSampler:
    most_slots = max(1, min(MAX_SLOTS, MAX_LOOKUP_CELLS // model.mask.size))
    if model.duration is None and model.probability.min() * most_slots > 1 - 1e-9:
        distinct = np.unique(model.probability)
        for slots in range(1, most_slots + 1):
            if np.abs(distinct * slots - np.rint(distinct * slots)).max() < 1e-12:
                return LookupSampler(model, slots)
    return AliasSampler(model)


class ModelWorld(World):
    saved = {"random": "rng"}

    def __init__(self, outcomes: LookupSampler | AliasSampler, starts: Starts, rng: Random) -> None:
        self.outcomes, self.starts, self.rng = outcomes, starts, rng

    def reset(self) -> int:
        return self.starts.draw(self.rng)

    def step(self, s: int, a: int) -> tuple[int, float, bool, bool]:
        s2, r, terminated = self.outcomes.draw(s, a, self.rng)
        return s2, r, terminated, False


class TimedWorld(ModelWorld):
    """A model whose outcomes have durations."""

    outcomes: AliasSampler

    def __init__(
        self, outcomes: LookupSampler | AliasSampler, starts: Starts, rng: Random, duration: Array
    ) -> None:
        super().__init__(outcomes, starts, rng)
        self.clock, self.duration = Clock(True), duration

    def step(self, s: int, a: int) -> tuple[int, float, bool, bool]:
        i, s2 = self.outcomes.alias_tables.draw(s * self.outcomes.n_actions + a, self.rng)
        self.clock.tick(self.duration[i])
        return s2, self.outcomes.reward[i], self.outcomes.terminated[i], False


class AliasedWorld(ModelWorld):
    """A model with states that the learner cannot tell from others."""

    saved = {"random": "rng", "hidden_state": "true_state"}

    def __init__(
        self, outcomes: LookupSampler | AliasSampler, starts: Starts, rng: Random, seen_as: Array
    ) -> None:
        super().__init__(outcomes, starts, rng)
        self.seen_as = seen_as
        self.true_state = 0

    def reset(self) -> int:
        self.true_state = self.starts.draw(self.rng)
        return int(self.seen_as[self.true_state])

    def step(self, s: int, a: int) -> tuple[int, float, bool, bool]:
        self.true_state, r, terminated = self.outcomes.draw(self.true_state, a, self.rng)
        return int(self.seen_as[self.true_state]), r, terminated, False
