"""Behaviours that ask a function for each action: in Python, or compiled into the loop."""

import copy
from collections.abc import Callable
from types import FunctionType

import numpy as np

from tdlab.core.loop import World
from tdlab.core.policy import FunctionPolicy
from tdlab.core.random import Random
from tdlab.core.state import Stateful
from tdlab.envs.base import Environment
from tdlab.envs.live import Live
from tdlab.envs.models.mdp import MDP
from tdlab.envs.observed import Observed, ObservedWorld
from tdlab.envs.simulators.packing import picker
from tdlab.errors import CompileError
from tdlab.jit.compiler import kernel
from tdlab.jit.parts import Callback, lengthened
from tdlab.jit.primitives import call_python
from tdlab.methods.support.behaviours import Behaviour
from tdlab.util.types import Array, Label, Observation
from tdlab.values.base import ActionMask
from tdlab.values.task import Task

# Compiling takes some seconds, in which Python answers about this many times.
WORTH_COMPILING = 1_000_000
NONE = -1
STEP, DRAW, ANSWER, GUESSES = range(4)


class Asked(Behaviour, Stateful):
    """Calls Python at each step. Only the answers of a table are remembered, in `known`."""

    def __init__(self, policy: FunctionPolicy, env: Environment, world: World, task: Task) -> None:
        self.actions = ActionMask(task.n_actions, task.mask)
        is_exact = isinstance(env, Observed) and env.encoding.is_exact
        self.remembers = policy.is_table and not policy.by_step and task.tabular and is_exact
        self.known = np.full(task.n_indices, NONE)
        self.exchange = exchange = np.zeros(4)
        observe, cells = _observer(env, world), exchange.data
        everything, is_masked = np.ones(task.n_actions, bool), task.mask is not None

        def ask(s: int) -> None:
            allowed = self.actions.mask[s] if is_masked else everything
            shares = policy.shares(observe(s), int(cells[STEP]), env.actions, allowed)
            if not shares:
                cells[GUESSES] += 1
                shares = dict.fromkeys(np.flatnonzero(allowed).tolist(), 1 / allowed.sum())
            elif self.remembers and len(shares) == 1:
                (self.known[s],) = shares
            cells[ANSWER] = _drawn(shares, cells[DRAW])

        def weigh(s: int) -> None:
            allowed = self.actions.mask[s] if is_masked else everything
            shares = policy.shares(observe(s), int(cells[STEP]), env.actions, allowed)
            self.odds[:] = 0.0 if shares else allowed / allowed.sum()
            self.odds[list(shares)] = list(shares.values())

        self.odds = np.zeros(task.n_actions)
        self.ask, self.ask_odds = Callback(ask), Callback(weigh)

    def weigh(self, s: int) -> None:
        """Write the probabilities of the actions into `odds`."""
        call_python(self.ask_odds, s)

    def at_step(self, t: int) -> None:
        self.exchange[STEP] = t

    def proposal(self, s: int) -> int:
        """Return the action if that takes no Python, or else NONE."""
        return int(self.known[s])

    def sample(self, s: int, rng: Random) -> int:
        self.exchange[DRAW], a = rng.random(), self.proposal(s)
        if a != NONE and self.actions.allows(s, a):
            return a
        call_python(self.ask, s)
        return int(self.exchange[ANSWER])

    def resize(self, n_states: int) -> None:
        self.known = lengthened(self.known, n_states, NONE)


def asking(
    policy: FunctionPolicy, env: Environment, world: World, task: Task, steps: int
) -> Behaviour:
    """Compile the function if it can be, and if `steps` compiled steps make that worth while."""
    is_plain = isinstance(getattr(policy.choose, "py_func", policy.choose), FunctionType)
    can_pay = steps >= WORTH_COMPILING and is_plain and not policy.is_table
    if can_pay and isinstance(env, Observed) and not env.live:
        assert isinstance(world, ObservedWorld)
        number = _numbered(policy, env)
        try:
            kernel(number)(world.encoder.observation.copy(), NONE)
        except CompileError:
            pass
        else:
            return _compiled(number)(policy, env, world, task)
    return Asked(policy, env, world, task)


def _numbered(policy: FunctionPolicy, env: Observed) -> Callable[[Array, int], int]:
    """Return a function from a vector and a step to an action's number, or else NONE."""
    choose: Callable[..., Label] = policy.choose
    read, action, count = env.read_state or _itself, picker(env.actions.names), env.n_actions
    at_step = choose if policy.by_step else lambda state, t: choose(state)
    is_own_number = env.actions.names == range(count)

    def search(label: Label) -> int:
        for a in range(count):
            if action(a) == label:
                return a
        return NONE

    def itself(label: Label) -> int:
        return int(label) if 0 <= label < count and label == int(label) else NONE

    find = itself if is_own_number else search

    def number(vector: Array, t: int) -> int:
        return NONE if t == NONE else find(at_step(read(vector), t))

    return number


def _compiled(number: Callable[[Array, int], int]) -> type[Asked]:
    class Compiled(Asked):
        """Python is asked only about a wrong action, to word the error."""

        def __init__(
            self, policy: FunctionPolicy, env: Environment, world: ObservedWorld, task: Task
        ) -> None:
            super().__init__(policy, env, world, task)
            self.observation = world.encoder.observation
            self.shown = self.observation.copy()  # The function may write into what it is given.

        def proposal(self, s: int) -> int:
            for d in range(len(self.shown)):
                self.shown[d] = self.observation[d]
            return number(self.shown, int(self.exchange[STEP]))

    # It holds the user's code, so it must be checked and hashed as theirs.
    Compiled.__module__ = "policy"
    return Compiled


def _observer(env: Environment, world: World) -> Callable[[int], Observation]:
    """Return a function that gives the current state as the user knows it."""
    if isinstance(env, MDP):
        return env.states.__getitem__
    assert isinstance(env, Observed)
    assert isinstance(world, ObservedWorld)
    if isinstance(world.dynamics, Live):
        latest = world.dynamics.latest
        return lambda s: latest[0]
    read, vector = env.read_state or copy.copy, world.encoder.observation
    return lambda s: read(vector)


def _itself(vector: Array) -> Array:
    return vector


def _drawn(shares: dict[int, float], draw: float) -> int:
    for a, share in shares.items():
        if (draw := draw - share) < 0:
            return a
    return a
