"""Environments that can say where each action leads before chance has its turn."""

import dataclasses

import numpy as np

from tdlab.core.afterstates import NEVER_MET, Afterstates
from tdlab.core.loop import Actor, OutsideSpace
from tdlab.core.random import Random
from tdlab.envs.observed import Dynamics, Observed, ObservedWorld
from tdlab.errors import TdlabError
from tdlab.features.discretisers import Numbering
from tdlab.features.encoder import Encoder
from tdlab.features.maps import FeatureMap
from tdlab.jit.parts import parts_within
from tdlab.util.types import Array
from tdlab.values.tables import Table
from tdlab.values.task import Task
from tdlab.values.traces import Traces


class AfterstateWorld(ObservedWorld):
    """On observing a state, it works out the afterstate of each action that is allowed there.

    Where both are numbered as seen, there is always as much room for one as for the other.
    """

    saved = ObservedWorld.saved | {"afterstates": "afterstates"}

    def __init__(
        self, dynamics: Dynamics, encoder: Encoder, n_actions: int, rng: Random, minimise: bool
    ) -> None:
        if isinstance(numbering := encoder.after.discretiser, Numbering):
            numbering.reserve(2 * n_actions)  # A step can meet a start state and one more.
            while isinstance(encoder.discretiser, Numbering) and (
                len(encoder.discretiser.keys) < len(numbering.keys)
            ):
                encoder.discretiser.grow()
        super().__init__(dynamics, encoder, n_actions, rng, minimise)
        n_indices = super().task(1.0, 1).n_indices
        self.afterstates = Afterstates((n_indices, n_actions), self.signs)

    def look_ahead(self, s: int) -> None:
        after, afterstates = self.encoder.after, self.afterstates
        for a in range(self.n_actions):
            is_known = self.tabular and afterstates.numbers[s, a] != NEVER_MET
            if is_known or (self.masked and not self.mask[s, a]):
                continue
            reward = self.dynamics.after(self.encoder.observation, a, after.observation)
            if not abs(reward) < np.inf:
                raise TdlabError("after gave a reward that is NaN or infinite.")
            if self.minimise:
                reward = 0.0 - reward
            if after.first_outside(after.observation, False) >= 0:
                raise OutsideSpace
            afterstates.numbers[s, a] = after.discretiser.encode(after.observation)
            afterstates.rewards[s, a] = self.signs.of[s] * reward if self.signs.active else reward

    def is_full(self) -> bool:
        return self.encoder.discretiser.is_full() or self.encoder.after.discretiser.is_full()

    def complaint(self) -> str:
        encoder, after = self.encoder, self.encoder.after
        if encoder.first_outside(encoder.observation, False) >= 0:
            return super().complaint()
        return f"An afterstate is at fault. {after.complaint(after.observation)}"

    def number_states_as(self, other: Encoder) -> None:
        super().number_states_as(other)
        self.encoder.after.number_as(other.after)
        if self.tabular:
            self.afterstates.resize(self.capacity())

    def grow(self, actor: Actor) -> None:
        assert isinstance(self.encoder.after.discretiser, Numbering)
        capacity = self.encoder.after.discretiser.grow()
        if self.tabular:
            super().grow(actor)
            self.afterstates.resize(capacity)
        else:
            for part in parts_within(actor):
                if isinstance(part, (Table, Traces)):
                    part.resize(capacity)

    def by_state(self, table: Array | None) -> Array | None:
        """Return a row for each state so far, from a table by afterstate or one of state values."""
        if table is not None and table.ndim == 2:
            is_met = self.afterstates.numbers != NEVER_MET
            table = (self.afterstates.by_pair(table) + self.afterstates.rewards) * is_met
        return None if table is None else table[: len(self.encoder)].copy()

    def task(self, gamma: float, time_limit: int) -> Task:
        after = self.encoder.after.discretiser
        of_afterstates = Task(
            len(after.keys if isinstance(after, Numbering) else self.encoder.after),
            2 if self.signs.active else 1,
            gamma,
            time_limit,
            features=after if isinstance(after, FeatureMap) else None,
            numbered=isinstance(after, Numbering),
        )
        task = super().task(gamma, time_limit)
        return dataclasses.replace(task, afterstates=self.afterstates, after=of_afterstates)


class WithAfterstates(Observed):
    """A run that learned without its afterstates may still be played on it."""

    def world(self, rng: Random, random_starts: bool = False, lookback: int = 1) -> ObservedWorld:
        world = super().world(rng, random_starts, lookback)
        if self.encoding.after is None:
            return world
        return AfterstateWorld(world.dynamics, world.encoder, self.n_actions, rng, self.minimise)

    def new_encoder(self, lookback: int = 1) -> Encoder:
        encoder = super().new_encoder(lookback)
        if self.encoding.after:
            kept = (lookback + 2) * self.n_actions
            encoder.after = Encoder(self.encoding.after, kept, self.read_afterstate)
        return encoder
