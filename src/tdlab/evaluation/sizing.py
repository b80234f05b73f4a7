"""How many episodes to roll out, and how long, where the user does not say."""

import functools
import math

from tdlab.core.random import seeds_for_runs
from tdlab.envs.base import Environment
from tdlab.evaluation.playing import (
    FixedPolicy,
    RollOuts,
    discounted_away,
    episode_length,
    first_warm_up,
    roll_out,
)
from tdlab.util.statistics import MIN_SAMPLES, UNSEEN
from tdlab.util.types import Array

# The interval's half-width should be this share of the value, at about this many standard errors.
PRECISION, STANDARD_ERRORS = 0.01, 2.2
# The steps allowed where they are quick, and the fewest where they are not.
COMPILED_STEPS, FEWEST_STEPS = 5_000_000, 2000
PILOT_EPISODES, FEWEST_EPISODES, MOST_EPISODES = 30, 20, 100_000
SHORTEST_WARM_UP = 250
# What discounting leaves beyond this is a hundredth of the precision.
NEGLIGIBLE = PRECISION / 100


def roll_out_enough(
    env: Environment,
    policy: FixedPolicy,
    trained: int,
    seed: int,
    *,
    average: bool,
    compiled: bool,
    checked: bool,
) -> RollOuts:
    """Play until the value is precise. Slow steps are limited to about as many as were `trained`.

    A pilot sets the number and length of fresh episodes. To stop as soon as the episodes' own
    interval looked tight would favour those that had missed a rare outcome.
    """
    is_slow = env.live or not compiled
    steps = max(trained, FEWEST_STEPS) if is_slow else COMPILED_STEPS
    each = steps // (FEWEST_EPISODES + 1)
    whole, short = episode_length(env), discounted_away(env.gamma, NEGLIGIBLE)
    short = whole if env.timed else short
    length = min(whole, max(short, each))
    warm_up = min(first_warm_up(env), max(each // 2, SHORTEST_WARM_UP, env.time_limit or 0))
    play = functools.partial(
        roll_out, env, policy, average=average, warm_up=warm_up, compiled=compiled, checked=checked
    )
    pilot_seed = int(seeds_for_runs(seed, 1)[0])
    pilot = play(PILOT_EPISODES, pilot_seed, length=length, steps=each, fewest=1)
    # Episodes that can end go on beyond their value, for the score's sake.
    if pilot.given_up and not pilot.ends:
        length = min(length, short)
    typical = min(pilot.steps // len(pilot.values), length)
    # Where they are cheap, play enough to meet an outcome that the pilot was likely to miss.
    thorough = min(round(UNSEEN / PRECISION), steps // (4 * typical))
    episodes = max(_needed(pilot.values), thorough, FEWEST_EPISODES)
    left = steps - pilot.steps - typical
    return play(episodes, seed, length=length, steps=max(left, 1), fewest=FEWEST_EPISODES)


def _needed(values: Array) -> int:
    if len(values) < MIN_SAMPLES:
        return MOST_EPISODES
    spread, aim = STANDARD_ERRORS * values.std(ddof=1), PRECISION * abs(values.mean())
    if spread >= aim * math.sqrt(MOST_EPISODES):
        return MOST_EPISODES if spread else 0
    return math.ceil((spread / aim) ** 2)
