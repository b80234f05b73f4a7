"""Environments that are known only through their observations."""

import copy
import functools
from collections.abc import Callable, Mapping, Sequence

import numpy as np

from tdlab.core.clock import Clock
from tdlab.core.labels import Labels
from tdlab.core.loop import Actor, OutsideSpace, World
from tdlab.core.random import WORLD, Random
from tdlab.core.signs import BOTH_PLAYERS, Signs, sign_of
from tdlab.core.state import State, Stateful
from tdlab.envs.base import MIN_CAP, Environment, GymEnv
from tdlab.errors import TdlabError
from tdlab.features.bases import Adaptive
from tdlab.features.discretisers import Numbering
from tdlab.features.encoder import Encoder
from tdlab.features.encoding import Encoding, encoding_for, plan_encoding
from tdlab.features.functions import NO_AFTER, NO_FUNCTION, Called, Reader, measured
from tdlab.features.maps import FeatureMap
from tdlab.features.spaces import Component
from tdlab.jit.parts import Fixed, lengthened, parts_within
from tdlab.util.checks import check_size
from tdlab.util.types import Array, Observation, Option
from tdlab.values.base import ActionMask
from tdlab.values.task import Task

EXPLORING_STEPS = 20_000


class Dynamics(Stateful):
    """The source of observations: physics, a user's function or a live environment.

    `reset` and `step` write the observation into the vector that they are given.
    """

    # Whether observations need no checking, and whether `allows` ever says no.
    trusted, masked = False, False
    is_game = timed = False

    def attach(self, encoder: Encoder) -> None:
        """Get ready to write into this encoder."""

    def close(self) -> None:
        pass

    def forget_seed(self) -> None:
        pass

    def reset(self, observation: Array, rng: Random) -> None:
        raise NotImplementedError

    def step(self, observation: Array, a: int, rng: Random) -> tuple[float, bool, bool]:
        """Return the reward, and whether the episode terminated or was truncated."""
        raise NotImplementedError

    def duration(self) -> float:
        """Return how long the last step took, if steps are `timed`."""
        return 1.0

    def allows(self, observation: Array, a: int) -> bool:
        return True

    def after(self, observation: Array, a: int, afterstate: Array) -> float:
        """Write an action's afterstate, where there are such, and return its certain reward."""
        raise NotImplementedError

    def player(self, observation: Array) -> int:
        """In a game, return whoever is to move."""
        return 0

    def position(self, observation: Array) -> Observation:
        """In a game, return the state as its user knows it. This runs in Python."""
        raise NotImplementedError


class ObservedWorld(World):
    saved = {"random": "rng", "dynamics": "dynamics", "encoder": "encoder", "mask": "mask"}

    def __init__(
        self,
        dynamics: Dynamics,
        encoder: Encoder,
        n_actions: int,
        rng: Random,
        minimise: bool = False,
    ) -> None:
        self.dynamics, self.encoder, self.rng = dynamics, encoder, rng
        self.n_actions, self.clock = n_actions, Clock(dynamics.timed)
        self.minimise = Fixed(minimise)
        self.checks, self.masked = Fixed(not dynamics.trusted), Fixed(dynamics.masked)
        features = self.features()
        rows = self.capacity() if features is None else len(features.indices)
        self.mask = np.ones((rows, n_actions) if self.masked else (1, 1), bool)
        self.signs = Signs(np.zeros(rows) if dynamics.is_game else None)
        self.tabular = Fixed(features is None)
        dynamics.attach(encoder)

    def snapshot(self) -> State:
        return super().snapshot() | ({"signs": self.signs.of.copy()} if self.signs.active else {})

    def restore(self, state: State) -> None:
        super().restore(state)
        if self.signs.active:
            self.signs.of = state["signs"].copy()

    def reset(self) -> int:
        self.dynamics.reset(self.encoder.observation, self.rng)
        return self.observe(False)

    def step(self, s: int, a: int) -> tuple[int, float, bool, bool]:
        r, terminated, truncated = self.dynamics.step(self.encoder.observation, a, self.rng)
        if self.checks and not abs(r) < np.inf:
            raise TdlabError("The environment gave a reward that is NaN or infinite.")
        if self.clock.active:
            self.clock.tick(self.dynamics.duration())
        if self.minimise:
            r = 0.0 - r
        return self.observe(terminated), r, terminated, truncated

    def observe(self, terminated: bool) -> int:
        observation = self.encoder.observation
        if self.checks and self.encoder.first_outside(observation, terminated) >= 0:
            raise OutsideSpace
        if self.encoder.discretiser.skips_final and terminated:
            return self.encoder.discretiser.advance()
        s = self.encoder.discretiser.encode(observation)
        if self.masked and not terminated:
            some = False
            for a in range(self.n_actions):
                self.mask[s, a] = offered = self.dynamics.allows(observation, a)
                some |= offered
            if not some:
                raise TdlabError("A state allows no action, though its episode did not terminate.")
        if self.signs.active and not terminated:
            sign = sign_of(self.dynamics.player(observation))
            if self.tabular and self.signs.of[s] == -sign:
                raise TdlabError(BOTH_PLAYERS)
            self.signs.of[s] = sign
        if not terminated:
            self.look_ahead(s)
        return s

    def look_ahead(self, s: int) -> None:
        """Work out a state's afterstates, in a world that has them."""

    def forget_seed(self) -> None:
        self.dynamics.forget_seed()

    def is_full(self) -> bool:
        return self.encoder.discretiser.is_full()

    def complaint(self) -> str:
        return self.encoder.complaint(self.encoder.observation)

    def number_states_as(self, other: Encoder) -> None:
        """Start from the numbers that another world gave to what it saw."""
        self.encoder.number_as(other)
        if isinstance(other.discretiser, Numbering):
            self.signs.resize(self.capacity())
            if self.masked:
                self.mask = np.ones((self.capacity(), self.n_actions), bool)

    def features(self) -> FeatureMap | None:
        discretiser = self.encoder.discretiser
        return discretiser if isinstance(discretiser, FeatureMap) else None

    def close(self) -> None:
        self.dynamics.close()

    def capacity(self) -> int:
        discretiser = self.encoder.discretiser
        return len(discretiser.keys if isinstance(discretiser, Numbering) else self.encoder)

    def grow(self, actor: Actor) -> None:
        assert isinstance(self.encoder.discretiser, Numbering)
        check_size(2 * self.capacity(), self.n_actions)
        capacity, old_mask = self.encoder.discretiser.grow(), self.mask
        self.signs.resize(capacity)
        if self.masked:
            self.mask = lengthened(old_mask, capacity, True)
        for part in parts_within(actor):
            if isinstance(part, Stateful):
                part.resize(capacity)
            if isinstance(part, ActionMask) and part.mask is old_mask:
                part.mask = self.mask

    def task(self, gamma: float, time_limit: int) -> Task:
        return Task(
            self.capacity(),
            self.n_actions,
            gamma,
            time_limit,
            mask=self.mask if self.masked else None,
            features=self.features(),
            numbered=isinstance(self.encoder.discretiser, Numbering),
            signs=self.signs,
            clock=self.clock,
        )


class Observed(Environment):
    """`dynamics` makes a fresh source of observations; `options` say how to encode them.

    `example` gives an observation, on which to try a user's feature function.
    """

    # Set where the dynamics are compiled, so that such a function can be too.
    read_state: Reader | None = None
    read_afterstate: Reader | None = None
    # Whether the dynamics are tdlab's compiled copy of a Gymnasium environment's.
    is_twin = False

    def __init__(
        self,
        name: str,
        dynamics: Callable[[], Dynamics],
        components: Sequence[Component],
        actions: Labels,
        gamma: float,
        time_limit: int | None,
        options: Mapping[str, Option] | Encoding,
        example: Callable[[], Observation] | None = None,
    ) -> None:
        super().__init__(name, actions, gamma, time_limit)
        self.dynamics = dynamics
        if not isinstance(options, Encoding):
            explore = functools.partial(self._explore, components)
            options = plan_encoding(components, len(actions), explore, **options)
        self.use(measured(options, example))

    def use(self, encoding: Encoding) -> None:
        if encoding.function and not encoding.function.f:
            raise TdlabError(NO_AFTER if encoding.after else NO_FUNCTION)
        self.encoding, self.n_states = encoding, encoding.n_states
        self.tabular = encoding.basis is None
        self._encodings: dict[bool, Encoding] = {}
        check_size(self.n_states or 1, self.n_actions)

    def encoding_for(self, adapts: bool) -> Encoding:
        if adapts not in self._encodings:  # Finding bounds takes many steps.
            explore = functools.partial(self._explore, self.encoding.components)
            chosen = encoding_for(adapts, self.encoding, self.n_actions, self.live, explore)
            self._encodings[adapts] = chosen
        return self._encodings[adapts]

    def encoded_for(self, adapts: bool) -> Environment:
        if not isinstance(self.encoding.basis, Adaptive):
            return self
        env = copy.copy(self)
        env.use(self.encoding_for(adapts))
        return env

    @property
    def cap(self) -> int:
        return self.time_limit or (10 * MIN_CAP if self.live else MIN_CAP)

    def describe_states(self) -> str:
        has_function = (self.encoding.after or self.encoding).function
        parts = parts_within(self.new_encoder()) if has_function else ()
        is_called = any(isinstance(part, Called) for part in parts)
        return self.encoding.describe() + " (in Python: they do not compile)" * is_called

    def world(self, rng: Random, random_starts: bool = False, lookback: int = 1) -> ObservedWorld:
        if random_starts:
            raise TdlabError(
                f"starts='random' needs a model, and {self.name} chooses its own starts."
            )
        encoder = self.new_encoder(lookback)
        return ObservedWorld(self.dynamics(), encoder, self.n_actions, rng, self.minimise)

    def new_encoder(self, lookback: int = 1) -> Encoder:
        return Encoder(self.encoding, lookback, self.read_state)

    def encoder(self, world: World) -> Encoder:
        assert isinstance(world, ObservedWorld)
        return world.encoder

    def task(self, world: World, time_limit: int) -> Task:
        assert isinstance(world, ObservedWorld)
        return world.task(self.gamma, time_limit)

    def to_gymnasium(self, render_mode: str | None = None) -> GymEnv:
        self.require_one_player("Gymnasium", "Use run.act in a loop of your own.")
        self.require_equal_steps("Gymnasium", "Use run.act in a loop of your own.")
        assert self.original is not None
        return self.as_rewards(self.original(render_mode=render_mode))

    def _explore(self, components: Sequence[Component]) -> tuple[Array, Array]:
        """Return the least and greatest observations in random steps, with a fixed seed."""
        encoder, rng = Encoder(Encoding.of_one_state(components)), Random(0, WORLD)
        dynamics, observation = self.dynamics(), encoder.observation
        dynamics.attach(encoder)
        seen, left = np.empty((EXPLORING_STEPS, encoder.size)), 0
        for row in seen:
            if left:
                choices = [a for a in range(self.n_actions) if dynamics.allows(observation, a)]
                _, terminated, truncated = dynamics.step(observation, rng.choice(choices), rng)
                left = 0 if terminated or truncated else left - 1
            else:
                dynamics.reset(observation, rng)
                left = self.time_limit or MIN_CAP
            row[:] = observation
        dynamics.close()
        return seen.min(axis=0), seen.max(axis=0)
