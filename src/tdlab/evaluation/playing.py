"""Playing a fixed policy, in the same loop that learns."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from tdlab.core import driver as batch
from tdlab.core.curve import RETURN, Curve
from tdlab.core.failures import explained
from tdlab.core.loop import Loop
from tdlab.core.random import PLAYED_WORLD, PLAYER, Random
from tdlab.core.stopping import EarlyStopping
from tdlab.envs.base import Environment
from tdlab.jit.parts import Part, lengthened, restore
from tdlab.methods.base import Method
from tdlab.methods.prediction import GivenPolicy, RandomPolicy
from tdlab.methods.support.schedules import Budget
from tdlab.util.checks import check_size
from tdlab.util.types import Array
from tdlab.values.task import Task

# What a run has found out about its world's states, which playing needs too.
KNOWN_STATES = ("world.encoder.discretiser.", "world.mask")
STATE, ACTION, NEXT_STATE, TERMINATED, TRUNCATED = range(5)


class Greedy(Part):
    """The first best action or, with probability `epsilon`, any."""

    def __init__(self, task: Task, ranking: Array, epsilon: float) -> None:
        self.store = task.action_values(remembering=False)
        self.store.weights[: len(ranking)] = ranking[:, : task.n_actions]
        self.epsilon = epsilon

    def sample(self, s: int, rng: Random) -> int:
        if self.epsilon and rng.random() < self.epsilon:
            return self.store.any_allowed(s, rng.halves()[1])
        return self.store.ranking(s)[2]


class Player(Method):
    """Learns nothing, and notes each episode's discounted return."""

    def seat(self, behaviour: Part, task: Task, episodes: int, seed: int) -> None:
        self.rng = Random(seed, PLAYER)
        self.behaviour: Any = behaviour
        self.discounted = np.zeros(episodes)
        self.episode, self.weight = 0, 1.0

    def act(self, s: int) -> int:
        return self.behaviour.sample(s, self.rng)

    def learn(self, s: int, a: int, r: float, s2: int, terminated: bool) -> None:
        self.discounted[self.episode] += self.weight * r
        self.weight *= self.gamma

    def end_episode(self, s: int, terminated: bool) -> None:
        self.episode, self.weight = self.episode + 1, 1.0


class Recorder(Player):
    """Keeps every step. With tiles, a state is known by its tile in the first tiling."""

    def seat(self, behaviour: Part, task: Task, episodes: int, seed: int) -> None:
        super().seat(behaviour, task, episodes, seed)
        self.states = task.state_values().store
        self.log, self.rewards = np.zeros((1024, 5), np.int32), np.zeros(1024)
        self.size = 0

    def learn(self, s: int, a: int, r: float, s2: int, terminated: bool) -> None:
        i = self.size
        self.log[i, STATE], self.log[i, NEXT_STATE] = self.states.row(s, 0), self.states.row(s2, 0)
        self.log[i, ACTION], self.log[i, TERMINATED], self.rewards[i] = a, terminated, r
        self.size += 1

    def end_episode(self, s: int, terminated: bool) -> None:
        self.log[self.size - 1, TRUNCATED] = not terminated

    def is_full(self) -> bool:
        return self.size == len(self.rewards)

    def grow(self) -> None:
        check_size(1, 1, 2 * self.size)
        self.log, self.rewards = (lengthened(x, 2 * self.size) for x in (self.log, self.rewards))


@dataclass(frozen=True)
class RollOuts:
    """For each episode, its discounted return (or reward per step) and its plain sum of rewards."""

    gamma: float
    average: bool
    values: Array
    scores: Array
    # The share of episodes that terminated.
    ends: float


def playing_loop(
    env: Environment,
    episodes: int,
    seed: int,
    *,
    ranking: Array | None = None,
    policy: Array | None = None,
    epsilon: float = 0.0,
    state: Mapping[str, Any] | None = None,
    names: dict[Any, int] | None = None,
    time_limit: int | None = None,
    player: type[Player] = Player,
) -> Loop:
    """Play greedily by `ranking`, or by `policy`, or else at random.

    `state` and `names` come from the run whose numbering of states the tables follow.
    """
    world = env.world(Random(seed, PLAYED_WORLD))
    if state is not None and env.n_states is None:
        holder = Part()
        holder.world = world  # type: ignore[attr-defined]
        restore(holder, state, KNOWN_STATES)
    world.open(names or {})
    cap = time_limit or env.cap
    task = env.task(world, cap)
    if ranking is not None:
        behaviour: Part = Greedy(task, ranking, epsilon)
    else:
        behaviour = RandomPolicy(task) if policy is None else GivenPolicy(policy, task)
    agent = player().agent(task, Budget(episodes), seed)
    agent.seat(behaviour, task, episodes, seed)
    loop = Loop(world, agent, Curve(episodes), EarlyStopping(None), cap, restarts=True)
    loop.aim(episodes, None)
    return loop


def play(loop: Loop, compiled: bool = True) -> tuple[Array, Array]:
    """Return each episode's discounted return, and its plain sum of rewards."""
    with explained(loop):
        for _ in batch.run(loop, compiled):
            pass
    return loop.agent.discounted, loop.curve.filled()[:, RETURN]
