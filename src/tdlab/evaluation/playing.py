"""Playing a fixed policy, in the same loop that learns."""

import math
from dataclasses import dataclass

import numpy as np

from tdlab.core.curve import Curve
from tdlab.core.driver import Driver, column
from tdlab.core.loop import NEVER, Actor, Loop, World
from tdlab.core.random import PLAYED_WORLD, PLAYER, Random
from tdlab.envs.base import Environment
from tdlab.envs.observed import ObservedWorld
from tdlab.features.encoder import Encoder
from tdlab.methods.support.behaviours import Behaviour, Greedy, following
from tdlab.util.statistics import Interval, mean_interval
from tdlab.util.types import Array
from tdlab.values.task import Task

ROLL_OUTS, MAX_ROLL_OUTS = 100, 2**21
# An episode with no time limit is played until this share of a reward is left by discounting.
NEGLIGIBLE, LONGEST_EPISODE = 1e-5, 10**6
WARM_UP, LONGEST_WARM_UP = 1000, 64_000
DISCOUNTED, SCORE, EARLY, LATE, LENGTH = range(5)


@dataclass(frozen=True)
class FixedPolicy:
    """Greedy by `ranking`, or else the table `policy`, or else random.

    `encoder` is that of the run whose numbering of states they follow.
    """

    ranking: Array | None = None
    policy: Array | None = None
    encoder: Encoder | None = None
    epsilon: float = 0.0

    def world(self, env: Environment, seed: int) -> World:
        world = env.world(Random(seed, PLAYED_WORLD))
        if self.encoder is not None and isinstance(world, ObservedWorld):
            world.number_states_as(self.encoder)
        return world

    def behaviour(self, task: Task) -> Behaviour:
        if self.ranking is None:
            return following(self.policy, task)
        return Greedy(self.ranking, task, self.epsilon)


@dataclass(frozen=True)
class RollOuts:
    """For each episode, its discounted return (or reward per step) and its plain sum of rewards."""

    gamma: float
    average: bool
    values: Array
    scores: Array
    # The share of episodes that terminated.
    ends: float
    steps: int
    # The environment's time limit, if it cut any episode off.
    time_limit: int | None = None
    # The step at which any episode was given up, short of a time limit.
    given_up: int | None = None

    @property
    def interval(self) -> Interval:
        """Undiscounted, the rest of an episode that was given up could be worth anything."""
        is_open = self.given_up and self.gamma == 1
        return (-math.inf, math.inf) if is_open else mean_interval(self.values)


class Player(Actor):
    """Learns nothing, and sums each episode's rewards.

    Its score counts the first `scored` steps. A reward per step is measured after `warm_up`
    steps (LATE), and over the later half of those (EARLY) to see whether they were enough.
    """

    def __init__(
        self, behaviour: Behaviour, task: Task, episodes: int, seed: int, scored: int, warm_up: int
    ) -> None:
        self.behaviour, self.rng, self.gamma = behaviour, Random(seed, PLAYER), task.gamma
        self.scored, self.warm_up = scored, warm_up
        self.sums = np.zeros((episodes, 5))
        self.episode, self.t, self.weight = 0, 0, 1.0

    def decide(self, s: int) -> int:
        return self.behaviour.sample(s, self.rng)

    def observe(self, s: int, a: int, r: float, s2: int, terminated: bool) -> None:
        self.sums[self.episode, DISCOUNTED] += self.weight * r
        self.sums[self.episode, SCORE] += r * (self.t < self.scored)
        if self.warm_up and 2 * self.t >= self.warm_up:
            self.sums[self.episode, EARLY if self.t < self.warm_up else LATE] += r
        self.t, self.weight = self.t + 1, self.weight * self.gamma

    def end_episode(self, s: int, terminated: bool) -> None:
        self.sums[self.episode, LENGTH] = self.t
        self.episode, self.t, self.weight = self.episode + 1, 0, 1.0


def playing_loop(
    env: Environment,
    policy: FixedPolicy,
    episodes: int,
    seed: int,
    *,
    horizon: int | None = None,
    warm_up: int = 0,
) -> Loop[Player]:
    """With a `warm_up`, each episode measures the reward per step for as long again."""
    world, length = policy.world(env, seed), horizon or 2 * warm_up or episode_length(env)
    task = env.task(world, length)
    scored = min(env.cap, warm_up) if warm_up else length
    player = Player(policy.behaviour(task), task, episodes, seed, scored, warm_up)
    loop = Loop(world, player, Curve(1, episodes), length)
    loop.aim(episodes, None)
    return loop


def first_warm_up(env: Environment) -> int:
    return max(WARM_UP, env.time_limit or 0)


def measured(driver: Driver[Player]) -> tuple[Array, Array, Array]:
    """Return the values and scores, by run and episode, and each run's share that terminated."""
    runs, player = driver.runs(), driver.loop.actor
    sums = runs.actor.sums
    values, scores, steps = sums[..., DISCOUNTED], sums[..., SCORE], sums[..., LENGTH]
    if player.warm_up:  # An environment that cuts its own episodes off has no steady state.
        late = sums[..., LATE] / np.maximum(steps - player.warm_up, 1)
        values = np.where(steps > player.warm_up, late, scores / np.minimum(steps, player.scored))
    return values, scores, 1 - column(runs.cut_offs) / len(player.sums)


def roll_out(
    env: Environment,
    policy: FixedPolicy,
    episodes: int,
    seed: int,
    *,
    horizon: int | None = None,
    length: int | None = None,
    steps: int | None = None,
    fewest: int = 1,
    average: bool = False,
    warm_up: int | None = None,
    compiled: bool = True,
    checked: bool = False,
) -> RollOuts:
    """Play episodes. For an `average`, they grow longer until their start no longer shows.

    One ends at a `horizon`, and is given up at `length`. Beyond the `fewest` episodes, none
    begins once `steps` are taken.
    """
    warm_up = (warm_up or first_warm_up(env)) if average else 0
    length = None if average else horizon or length or episode_length(env)
    while True:
        loop = playing_loop(env, policy, episodes, seed, horizon=length, warm_up=warm_up)
        with Driver(loop, compiled, checked) as driver:
            driver.aim(episodes, steps)
            driver.finish()
            driver.aim(max(loop.episodes + (loop.steps > loop.episode_start), fewest), None)
            driver.finish()
        loop.actor.sums = loop.actor.sums[: loop.episodes]
        if not average or warm_up >= LONGEST_WARM_UP or not _drifts(loop.actor):
            break
        warm_up *= 4
    (values,), (scores,), (ends,) = measured(driver)
    is_cut = ends < 1 and loop.actor.sums[:, LENGTH].max() == length
    given_up = length if is_cut and length not in (horizon, env.time_limit) else None
    limit = env.time_limit if loop.cut_offs and not (average or given_up) else None
    return RollOuts(env.gamma, average, values, scores, float(ends), loop.steps, limit, given_up)


def discounted_away(gamma: float, share: float) -> int:
    """Return the steps after which discounting leaves only this share of a reward."""
    return NEVER if gamma == 1 else math.ceil(math.log(share, gamma)) if gamma else 1


def episode_length(env: Environment) -> int:
    if env.time_limit or env.gamma == 1:
        return env.cap
    return max(env.cap, min(discounted_away(env.gamma, NEGLIGIBLE), LONGEST_EPISODE))


def _drifts(player: Player) -> bool:
    whole = player.sums[player.sums[:, LENGTH] == 2 * player.warm_up]
    change = whole[:, LATE] / player.warm_up - whole[:, EARLY] / (player.warm_up // 2)
    rounding = 1e-9 * np.abs(whole[:, LATE]).max(initial=0) / player.warm_up
    return len(whole) > 4 and abs(change.mean()) > 3 * change.std() / len(whole) ** 0.5 + rounding
