"""Playing a fixed policy, in the same loop that learns."""

import math
from dataclasses import dataclass, replace

import numpy as np

from tdlab.core.curve import Curve
from tdlab.core.driver import Driver
from tdlab.core.loop import NEVER, Actor, Loop, World
from tdlab.core.policy import FunctionPolicy
from tdlab.core.random import PLAYED_WORLD, PLAYER, Random
from tdlab.envs.base import MIN_CAP, Environment
from tdlab.envs.observed import ObservedWorld
from tdlab.errors import NoFiniteAnswerError, TdlabError
from tdlab.evaluation.asking import GUESSES, Asked, asking
from tdlab.evaluation.steady_state import LATE, TIME, Drift, Windows, late_rate
from tdlab.features.encoder import Encoder
from tdlab.mdp.durations import ZERO_TIME
from tdlab.methods.support.behaviours import Behaviour, Greedy, following
from tdlab.util.statistics import Interval, mean_interval
from tdlab.util.types import Array
from tdlab.values.task import Task

ROLL_OUTS, MAX_ROLL_OUTS = 100, 2**21
# An episode with no time limit is played until this share of a reward is left by discounting.
NEGLIGIBLE, LONGEST_EPISODE = 1e-5, 10**6
WARM_UP, LONGEST_WARM_UP, LONGEST_COMPILED_WARM_UP = 1000, 64_000, 1_000_000
# So many episodes are enough to show a strong drift.
FIRST_LOOK = 8
# So many steps in a row that take no time are taken for a cycle.
MOST_INSTANT_STEPS = 10_000
DISCOUNTED, SCORE, LENGTH, ENDED = range(4)


@dataclass(frozen=True)
class FixedPolicy:
    """Greedy by `ranking`, or else `policy`, or else random.

    `encoder` is that of the run whose numbering of states they follow.
    """

    ranking: Array | None = None
    policy: Array | FunctionPolicy | None = None
    encoder: Encoder | None = None
    epsilon: float = 0.0

    def world(self, env: Environment, seed: int) -> World:
        world = env.world(Random(seed, PLAYED_WORLD))
        if self.encoder is not None and isinstance(world, ObservedWorld):
            world.number_states_as(self.encoder)
        return world

    def behaviour(self, env: Environment, world: World, task: Task, steps: int = 0) -> Behaviour:
        """`steps` is the most that compiled code will take."""
        if self.ranking is not None:
            return Greedy(self.ranking, task, self.epsilon)
        if isinstance(self.policy, FunctionPolicy):
            return asking(self.policy, env, world, task, steps)
        return following(self.policy, task)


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
    # For an average: the steps that each episode left out.
    warm_up: int = 0
    # The steps in which the policy had no opinion, and the action was random.
    guesses: int = 0
    drift: Drift = Drift.NONE
    timed: bool = False

    @property
    def interval(self) -> Interval:
        """Undiscounted, the rest of an episode that was given up could be worth anything."""
        is_open = (self.given_up and self.gamma == 1) or self.drift is Drift.REWARD
        return (-math.inf, math.inf) if is_open else mean_interval(self.values)


class Player(Actor):
    """Learns nothing, and sums each episode's rewards. Its score counts the first `scored` steps.

    Step t of episode k gets the same random numbers under every policy.
    """

    def __init__(
        self, behaviour: Behaviour, task: Task, seed: int, scored: int, windows: Windows
    ) -> None:
        self.behaviour, self.scored, self.windows = behaviour, scored, windows
        self.gamma, self.clock, self.instant_steps = task.gamma, task.clock, 0
        # With durations, only the discount so far can tell when to stop.
        self.is_open_ended = task.time_limit == LONGEST_EPISODE
        self.episode_streams = Random(seed, PLAYED_WORLD)
        self.step_streams, self.rng = Random(seed, PLAYER), Random(seed, PLAYER)
        self.sums = np.zeros((len(windows.sums), 4))
        self.episode, self.t, self.weight = 0, 0, 1.0

    def prepare(self, world: World) -> None:
        if self.t == 0:
            self.step_streams.move_to(self.episode_streams.bits())
            self.windows.place(self.step_streams)
            world.forget_seed()
        world.rng.move_to(self.step_streams.bits())
        self.rng.move_to(self.step_streams.bits())

    def decide(self, s: int) -> int:
        self.behaviour.at_step(self.t)
        return self.behaviour.sample(s, self.rng)

    def observe(self, s: int, a: int, r: float, s2: int, terminated: bool) -> None:
        self.sums[self.episode, DISCOUNTED] += self.weight * r
        self.sums[self.episode, SCORE] += r * (self.t < self.scored)
        self.windows.add(self.episode, self.t, r, self.clock.last())
        self.t, self.weight = self.t + 1, self.weight * self.clock.discount(self.gamma)
        if self.clock.active and self.is_open_ended:
            self.instant_steps = 0 if self.clock.last() or terminated else self.instant_steps + 1
            if self.instant_steps > MOST_INSTANT_STEPS:
                raise NoFiniteAnswerError(ZERO_TIME)

    def has_seen_enough(self) -> bool:
        if not self.clock.active:
            return False
        return self.is_open_ended and self.t >= MIN_CAP and self.weight < NEGLIGIBLE

    def end_episode(self, s: int, terminated: bool) -> None:
        self.sums[self.episode, LENGTH], self.sums[self.episode, ENDED] = self.t, terminated
        self.episode, self.t, self.weight = self.episode + 1, 0, 1.0


def playing_loop(
    env: Environment,
    policy: FixedPolicy,
    episodes: int,
    seed: int,
    *,
    horizon: int | None = None,
    warm_up: int = 0,
    compiled: bool = True,
) -> Loop[Player]:
    """With a `warm_up`, each episode measures the reward per step for as long again."""
    world, length = policy.world(env, seed), horizon or 2 * warm_up or episode_length(env)
    task = env.task(world, length)
    scored = min(env.cap, warm_up) if warm_up else length
    behaviour = policy.behaviour(env, world, task, compiled * episodes * length)
    is_watched = warm_up and isinstance(world, ObservedWorld)
    windows = Windows(episodes, warm_up, world.encoder.observation if is_watched else np.zeros(0))  # type: ignore[attr-defined]
    player = Player(behaviour, task, seed, scored, windows)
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
    if player.windows.warm_up:  # An environment that cuts its own episodes off has no steady state.
        windows = runs.actor.windows.sums
        if ((windows[..., LATE, TIME] == 0) & (steps == 2 * player.windows.warm_up)).any():
            raise NoFiniteAnswerError(ZERO_TIME)
        late = late_rate(windows, player.clock)
        values = np.where(np.isnan(late), scores / np.minimum(steps, player.scored), late)
    return values, scores, sums[..., ENDED].mean(axis=-1)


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
    patient: bool = False,
) -> RollOuts:
    """Play episodes. For an `average`, they grow longer until their start no longer shows.

    One ends at a `horizon`, and is given up at `length`. Beyond the `fewest` episodes, none
    begins once `steps` are taken. One that is `patient` waits longer, and for the state too.
    """
    warm_up = (warm_up or first_warm_up(env)) if average else 0
    length = None if average else horizon or length or episode_length(env)
    before = Drift.NONE
    while True:
        loop = playing_loop(
            env, policy, episodes, seed, horizon=length, warm_up=warm_up, compiled=compiled
        )
        player, drift = loop.actor, Drift.NONE
        is_slow = env.live or (type(player.behaviour) is Asked and not player.behaviour.remembers)
        longest = LONGEST_COMPILED_WARM_UP if patient and not is_slow else LONGEST_WARM_UP
        # Rewards may look steady while the state is still on its way.
        of_state = patient or (compiled and not is_slow and 4 * warm_up < LONGEST_WARM_UP)
        with Driver(loop, compiled, checked) as driver:
            for goal in (min(FIRST_LOOK, episodes), episodes) if patient else (episodes,):
                driver.aim(goal, steps)
                driver.finish()
                driver.aim(
                    max(loop.episodes + (loop.steps > loop.episode_start), min(fewest, goal)), None
                )
                driver.finish()
                if drift := player.windows.drift(of_state):
                    break
        # One alarm may be false, so it takes two in a row to give up.
        if not drift or warm_up >= longest * (1 if drift is before else 4):
            return replace(rolled_out(env, driver, horizon), drift=drift)
        warm_up, before = 2 * warm_up, drift


def rolled_out(env: Environment, driver: Driver[Player], horizon: int | None) -> RollOuts:
    """Sum up the episodes that a player has finished."""
    loop, player = driver.loop, driver.loop.actor
    windows, behaviour, length = player.windows, player.behaviour, loop.time_limit
    player.sums, windows.sums = player.sums[: loop.episodes], windows.sums[: loop.episodes]
    (values,), (scores,), (ends,) = measured(driver)
    average = windows.warm_up > 0
    is_cut = ends < 1 and player.sums[:, LENGTH].max() == length and not average
    given_up = length if is_cut and length not in (horizon, env.time_limit) else None
    if env.timed and player.is_open_ended and ends < 1:
        if given_up:
            raise TdlabError(
                f"After {length:,} steps, gamma has not yet discounted what is left. Gamma is per "
                "unit of time, so lower it, or give a horizon or use the average reward."
            )
        given_up = int(player.sums[:, LENGTH].max())
    limit = env.time_limit if loop.cut_offs and not (average or given_up) else None
    guesses = int(behaviour.exchange[GUESSES]) if isinstance(behaviour, Asked) else 0
    found = float(ends), loop.steps, limit, given_up, windows.warm_up, guesses
    return RollOuts(env.gamma, average, values, scores, *found, timed=env.timed)


def discounted_away(gamma: float, share: float) -> int:
    """Return the steps after which discounting leaves only this share of a reward."""
    return NEVER if gamma == 1 else math.ceil(math.log(share, gamma)) if gamma else 1


def episode_length(env: Environment) -> int:
    if env.time_limit or env.gamma == 1:
        return env.cap
    if env.timed:
        return LONGEST_EPISODE
    return max(env.cap, min(discounted_away(env.gamma, NEGLIGIBLE), LONGEST_EPISODE))
