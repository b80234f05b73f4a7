import subprocess
import sys
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces

import tdlab as td
from tdlab.methods.catalogue import builtin_methods

ROOT = Path(__file__).parent.parent
# Those left out are for features, and have tests of their own.
METHODS = {
    name: cls
    for name, cls in builtin_methods().items()
    if cls not in (td.LSTD, td.LSPI, td.TDC, td.ReplayQLearning)
}
# Runs the loop as Python. A new layout takes as long to compile as 20,000 such steps.
plain = pytest.mark.plain


def compiling(compiled, among):
    """Parameters for a test that is compiled for a few of them, and plain for the rest."""
    return [pytest.param(each, marks=() if each in compiled else plain) for each in among]


def python(*arguments, **options):
    return subprocess.run(
        [sys.executable, *map(str, arguments)],
        capture_output=True,
        text=True,
        check=False,
        **options,
    )


def same_state(one, other):
    """Whether two runs agree bit for bit in all but their goals."""
    goals = {"step_goal": 0, "episode_goal": 0}
    return same(vars(one.snapshot) | goals, vars(other.snapshot) | goals)


def same(one, other):
    if isinstance(one, dict):
        return one.keys() == other.keys() and all(same(one[key], other[key]) for key in one)
    if isinstance(one, list):
        return len(one) == len(other) and all(map(same, one, other))
    return np.array_equal(one, other)


def random_arrays(seed, n_states=6, n_actions=3, ending=True):
    """A sparse P and rewards by transition. If `ending`, the last state is terminal."""
    rng = np.random.default_rng(seed)
    P = np.zeros((n_states, n_actions, n_states))
    for s, a in np.ndindex(n_states, n_actions):
        np.add.at(P[s, a], rng.integers(n_states, size=2), rng.dirichlet([2, 2]))
    R = rng.normal(size=P.shape)
    if ending:
        P[-1], R[-1] = np.eye(n_states)[-1], 0
    return P, R


def delayed_rewards(seed, scale=1.0, n_states=20):
    """Only one state pays, so the best immediate reward is no guide."""
    P, _ = random_arrays(seed, n_states, ending=False)
    R = np.zeros(P.shape[:2])
    R[P.sum(axis=(0, 1)).argsort()[n_states // 2]] = scale
    return td.MDP.from_arrays(P, R, gamma=0.95)


class Scripted(gym.Env):
    """Plays back (observation, reward, terminated, truncated) tuples, and notes the actions."""

    def __init__(self, first, steps, observation_space=None, action_space=None, info=None):
        self.first, self.steps, self.info, self.sent = first, steps, info or {}, []
        self.observation_space = observation_space or spaces.Discrete(3)
        self.action_space = action_space or spaces.Discrete(1)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.t = 0
        return self.first, self.info

    def step(self, action):
        self.sent.append(action)
        self.t += 1
        return *self.steps[(self.t - 1) % len(self.steps)], self.info
