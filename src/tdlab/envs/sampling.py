"""Worlds that sample a model's outcomes in constant time."""

import numpy as np

from tdlab.engine.lotteries import Lotteries
from tdlab.engine.parts import Array, Fixed, Part, shared
from tdlab.engine.random import Random
from tdlab.envs.base import World
from tdlab.envs.model import Model

MAX_FACES, MAX_DIE_CELLS = 20, 2**20


class Starts(Part):
    """The model's own start states or, with `anywhere`, all those that are not terminal."""

    def __init__(self, model: Model, anywhere: bool) -> None:
        distribution = model.start
        if anywhere:
            inside = ~model.terminal | (model.start > 0)
            distribution = inside / inside.sum()
        states = np.flatnonzero(distribution)
        self.lottery = Lotteries(np.array([0, len(states)]), distribution[states], states)
        self.only = int(states[0]) if len(states) == 1 else -1

    def draw(self, rng: Random) -> int:
        return self.only if self.only >= 0 else self.lottery.draw(0, rng)[1]


class Outcomes(Part):
    """Samples any model."""

    def __init__(self, model: Model) -> None:
        self.n_actions = model.n_actions
        self.lotteries = Lotteries(model.offsets, model.probability, model.next_state)
        self.reward, self.terminated = model.reward, model.terminated

    def draw(self, s: int, a: int, rng: Random) -> tuple[int, float, bool]:
        i, s2 = self.lotteries.draw(s * self.n_actions + a, rng)
        return s2, self.reward[i], self.terminated[i]


class Dice(Part):
    """A faster sampler, for when every probability is a whole number of a die's faces."""

    def __init__(self, model: Model, faces: int) -> None:
        repeats = np.rint(model.probability * faces).astype(np.int64)

        def by_face(column: Array) -> Array:
            return shared(
                np.repeat(column, repeats).reshape(-1, faces).T.reshape(-1, model.n_actions)
            )

        self.next_state, self.reward = by_face(model.next_state), by_face(model.reward)
        self.terminated = by_face(model.terminated)
        self.n_states = model.n_states
        self.faces = faces
        self.rolls = Fixed(faces > 1)

    def draw(self, s: int, a: int, rng: Random) -> tuple[int, float, bool]:
        row = s + (rng.halves()[1] * self.faces >> 32) * self.n_states if self.rolls else s
        return int(self.next_state[row, a]), self.reward[row, a], self.terminated[row, a]


def sampler(model: Model) -> Dice | Outcomes:
    most_faces = max(1, min(MAX_FACES, MAX_DIE_CELLS // model.mask.size))
    if model.probability.min() * most_faces > 1 - 1e-9:
        distinct = np.unique(model.probability)
        for faces in range(1, most_faces + 1):
            if np.abs(distinct * faces - np.rint(distinct * faces)).max() < 1e-12:
                return Dice(model, faces)
    return Outcomes(model)


class ModelWorld(World):
    def __init__(self, outcomes: Dice | Outcomes, starts: Starts, rng: Random) -> None:
        self.outcomes, self.starts, self.rng = outcomes, starts, rng

    def reset(self) -> int:
        return self.starts.draw(self.rng)

    def step(self, s: int, a: int) -> tuple[int, float, bool, bool]:
        s2, r, terminated = self.outcomes.draw(s, a, self.rng)
        return s2, r, terminated, False


class AliasedWorld(ModelWorld):
    """A model with states that the learner cannot tell from others."""

    def __init__(
        self, outcomes: Dice | Outcomes, starts: Starts, rng: Random, seen_as: Array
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
