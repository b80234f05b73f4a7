"""Environments that are known only through their observations."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from tdlab.engine.parts import Array, Fixed, Part, lengthened, parts_within
from tdlab.engine.random import WORLD, Random
from tdlab.envs.base import MIN_CAP, Environment, World
from tdlab.envs.coders import Numbering, Tiles
from tdlab.envs.coding import Axis, Coding, plan_coding
from tdlab.envs.labels import Labels
from tdlab.envs.senses import OutsideSpace, Senses
from tdlab.envs.spaces import Piece
from tdlab.errors import TdlabError, check_size
from tdlab.stores.base import Offers
from tdlab.stores.task import Task

if TYPE_CHECKING:
    import gymnasium

EXPLORING_STEPS = 20_000


class Dynamics(Part):
    """The source of observations: physics, a user's function or a live environment.

    `reset` and `step` write the observation into the vector that they are given.
    """

    # Whether observations need no checking, and whether `offers` ever says no.
    trusted, masked = False, False

    def attach(self, senses: Senses) -> None:
        """Get ready to write into these senses."""

    def close(self) -> None:
        pass

    def reset(self, observation: Array, rng: Random) -> None:
        raise NotImplementedError

    def step(self, observation: Array, a: int, rng: Random) -> tuple[float, bool, bool]:
        """Return the reward, and whether the episode terminated or was truncated."""
        raise NotImplementedError

    def offers(self, observation: Array, a: int) -> bool:
        return True


class ObservedWorld(World):
    def __init__(self, dynamics: Dynamics, senses: Senses, n_actions: int, rng: Random) -> None:
        self.dynamics, self.senses, self.rng = dynamics, senses, rng
        self.n_actions = n_actions
        self.checks, self.masked = Fixed(not dynamics.trusted), Fixed(dynamics.masked)
        coder = senses.coder
        rows = len(coder.active) if isinstance(coder, Tiles) else self.capacity()
        self.mask = np.ones((rows, n_actions) if self.masked else (1, 1), bool)
        dynamics.attach(senses)

    def reset(self) -> int:
        self.dynamics.reset(self.senses.observation, self.rng)
        return self.observe(False)

    def step(self, s: int, a: int) -> tuple[int, float, bool, bool]:
        r, terminated, truncated = self.dynamics.step(self.senses.observation, a, self.rng)
        if self.checks and not abs(r) < np.inf:
            raise TdlabError("The environment gave a reward that is NaN or infinite.")
        return self.observe(terminated), r, terminated, truncated

    def observe(self, terminated: bool) -> int:
        observation = self.senses.observation
        if self.checks and self.senses.first_outside(observation, terminated) >= 0:
            raise OutsideSpace
        s = self.senses.coder.encode(observation)
        if self.masked and not terminated:
            some = False
            for a in range(self.n_actions):
                self.mask[s, a] = offered = self.dynamics.offers(observation, a)
                some |= offered
            if not some:
                raise TdlabError("A state allows no action, though its episode did not terminate.")
        return s

    def crowded(self) -> bool:
        return self.senses.coder.crowded()

    def open(self, names: dict[Any, int]) -> None:
        self.senses.names.update(names)
        self.dynamics.attach(self.senses)

    def close(self) -> None:
        self.dynamics.close()

    def capacity(self) -> int:
        coder = self.senses.coder
        return len(coder.keys) if isinstance(coder, Numbering) else self.senses.coding.n_states or 0

    def grow(self, agent: Part) -> None:
        """Make room for more states, here and in the agent."""
        assert isinstance(self.senses.coder, Numbering)
        check_size(2 * self.capacity(), self.n_actions)
        capacity, old_mask = self.senses.coder.grow(), self.mask
        if self.masked:
            self.mask = lengthened(old_mask, capacity, True)
        for part in parts_within(agent):
            part.resize(capacity)
            if isinstance(part, Offers) and part.mask is old_mask:
                part.mask = self.mask

    def task(self, gamma: float, time_limit: int) -> Task:
        return Task(
            self.capacity(),
            self.n_actions,
            gamma,
            time_limit,
            mask=self.mask if self.masked else None,
            active_tiles=getattr(self.senses.coder, "active", None),
            numbered=isinstance(self.senses.coder, Numbering),
        )


class Observed(Environment):
    """`dynamics` makes a fresh source of observations; `options` say how to code them."""

    def __init__(
        self,
        name: str,
        dynamics: Callable[[], Dynamics],
        pieces: Sequence[Piece],
        actions: Labels,
        gamma: float,
        time_limit: int | None,
        options: dict[str, Any],
    ) -> None:
        super().__init__(name, actions, gamma, time_limit)
        self.dynamics = dynamics
        self.use(plan_coding(pieces, len(actions), lambda: self._explore(pieces), **options))
        self.original: Callable[..., gymnasium.Env[Any, Any]] | None = None

    def use(self, coding: Coding) -> None:
        self.coding, self.n_states, self.tiled = coding, coding.n_states, coding.kind == "tiles"
        check_size(self.n_states or 1, self.n_actions)

    @property
    def cap(self) -> int:
        return self.time_limit or (10 * MIN_CAP if self.live else MIN_CAP)

    def describe_states(self) -> str:
        return self.coding.describe()

    def world(self, rng: Random, random_starts: bool = False, lookback: int = 1) -> ObservedWorld:
        if random_starts:
            raise TdlabError(
                f"starts='random' needs a model, and {self.name} chooses its own starts."
            )
        return ObservedWorld(self.dynamics(), Senses(self.coding, lookback), self.n_actions, rng)

    def senses(self, world: Any) -> Senses:
        return world.senses

    def task(self, world: Any, time_limit: int) -> Task:
        return world.task(self.gamma, time_limit)

    def to_gymnasium(self, render_mode: str | None = None) -> "gymnasium.Env[Any, Any]":
        assert self.original is not None
        return self.original(render_mode=render_mode)

    def _explore(self, pieces: Sequence[Piece]) -> tuple[Array, Array]:
        """Return the least and greatest observations in random steps, with a fixed seed."""
        one_cell = [Axis(0, 1, 1)] * sum(len(piece.low) for piece in pieces)
        senses, rng = Senses(Coding(pieces, one_cell, "bins")), Random(0, WORLD)
        dynamics, observation = self.dynamics(), senses.observation
        dynamics.attach(senses)
        seen, left = np.empty((EXPLORING_STEPS, senses.size)), 0
        for row in seen:
            if left:
                choices = [a for a in range(self.n_actions) if dynamics.offers(observation, a)]
                _, terminated, truncated = dynamics.step(observation, rng.choice(choices), rng)
                left = 0 if terminated or truncated else left - 1
            else:
                dynamics.reset(observation, rng)
                left = self.time_limit or MIN_CAP
            row[:] = observation
        dynamics.close()
        return seen.min(axis=0), seen.max(axis=0)
