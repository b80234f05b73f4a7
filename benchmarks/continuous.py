"""The default learner on continuous observations, with no settings.

A score is the mean sum of rewards over 100 fresh episodes of the real Gymnasium environment.
It needs Box2D and, for the untuned tasks, MuJoCo.
"""

import math
import sys
import time

from common import header, row, use_one_core

use_one_core()

import gymnasium as gym
import numpy as np

import tdlab as td

# The defaults were chosen with seeds below these.
SEEDS, MORE_SEEDS = range(200, 205), range(200, 209)
GOALS = [
    ("CartPole-v1", 25_000, 490),
    ("MountainCar-v0", 50_000, -106),
    ("MountainCarContinuous-v0", 25_000, 90),
    ("Pendulum-v1", 20_000, -175),
    ("Acrobot-v1", 100_000, -85),
    ("LunarLander-v3", 100_000, 150),
    ("LunarLander-v3", 500_000, 200),
]
UNTUNED = [
    ("InvertedPendulum-v5", 25_000, 950),
    ("LunarLanderContinuous-v3", 100_000, 200),
    ("Hopper-v5", 50_000, 3800),
]


class Disguised(gym.ObservationWrapper):
    """Odd units and no bounds, shuffled among as many useless dimensions, and at least four."""

    def __init__(self, env, persistence=0.0):
        super().__init__(env)
        size, rng = env.observation_space.shape[0], np.random.default_rng(0)
        self.persistence, self.noise = persistence, np.zeros(max(size, 4))
        self.order = rng.permutation(size + len(self.noise))
        self.scale = 10 ** rng.uniform(-3, 3, len(self.order))
        self.shift = self.scale * rng.uniform(-10, 10, len(self.order))
        self.observation_space = gym.spaces.Box(-np.inf, np.inf, self.order.shape, np.float64)

    def observation(self, observation):
        fresh = self.np_random.normal(size=len(self.noise)) * (1 - self.persistence**2) ** 0.5
        self.noise = self.persistence * self.noise + fresh
        return np.concatenate([observation, self.noise])[self.order] * self.scale + self.shift


def measure(name, make, steps, goal=""):
    env, scores, seconds = td.make(make, live=True), [], []
    td.train(env, steps=2000, seed=0)  # Compiles.
    for seed in MORE_SEEDS if steps <= 25_000 else SEEDS:
        started = time.process_time()
        run = td.train(env, steps=steps, seed=seed)
        seconds.append(time.process_time() - started)
        scores.append(td.evaluate(env, run, gamma=1, episodes=100, seed=seed + 1000).value)
    spread = f"{min(scores):.1f} to {max(scores):.1f}"
    row(name, f"{steps:,}", goal, f"{np.median(scores):.1f}", spread, f"{np.median(seconds):.1f} s")


def table(goals, wrap=lambda env: env, factor=1):
    header("Task", "Steps", "Goal", "Median score", "All seeds", "CPU")
    for name, steps, goal in goals:
        measure(name, lambda: wrap(gym.make(name)), factor * steps, goal)


def live():
    table(GOALS[:-1])


def longest():
    table(GOALS[-1:])


def disguised():
    table(GOALS[:-1], Disguised, 2)


def drifting():
    """The useless dimensions change slowly, so they can pass for part of the state."""
    table([GOALS[0], GOALS[3]], lambda env: Disguised(env, 0.99), 2)


def untuned():
    table(UNTUNED)


def exercise_or_hold(state, exercise, rng):
    """An American put with strike 40, at rate 0.06 and volatility 0.2, on 50 dates in a year."""
    price, date = state
    if exercise or date == 50:
        return state, max(40 - price, 0.0), True
    return (price * math.exp(rng.normal(0.04 / 50, 0.2 / 50**0.5)), date + 1), 0.0, False


def put():
    env = td.simulator(
        exercise_or_hold, start=(36.0, 0), actions=[0, 1], gamma=math.exp(-0.06 / 50)
    )
    header("Seed", "Steps", "Learning", "Value", "95% interval")
    for seed in SEEDS:
        run = td.train(env, seed=seed)
        worth = td.evaluate(env, run, episodes=500_000, seed=seed + 1000)
        interval = "{:.3f} to {:.3f}".format(*worth.interval)
        row(seed, f"{run.steps:,}", f"{run.seconds:.1f} s", f"{worth.value:.3f}", interval)


if __name__ == "__main__":
    for section in sys.argv[1:] or ["live", "longest", "disguised", "drifting", "untuned", "put"]:
        globals()[section]()
