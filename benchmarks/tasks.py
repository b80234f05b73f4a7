"""Tasks on which learning from few steps is measured. Each has a model, for the true gap."""

import math

import numpy as np
from scipy import ndimage, stats

import tdlab as td

GAMMA, LIMIT = 0.99, 500


def stock(scale=1.0, shift=0.0):
    """Hold up to 20 units against a Poisson demand. An order has a fixed cost too."""

    def outcomes(level, order):
        held = min(level + order, 20)
        cost = 2 * order + 6 * (order > 0)
        for sold in range(held + 1):
            p = stats.poisson.pmf(sold, 4) if sold < held else stats.poisson.sf(held - 1, 4)
            yield p, held - sold, scale * (5 * sold - cost - 0.3 * (held - sold)) + shift

    return td.MDP.from_outcomes(outcomes, start=0, actions=21, time_limit=LIMIT, name="stock")


def decoy_maze(size=40, seed=0):
    """The far corner pays 1, and a cell three steps from the start pays 0.02."""
    rng, start, decoy, goal = np.random.default_rng(seed), (0, 0), (0, 3), (size - 1, size - 1)
    while True:
        free = rng.random((size, size)) >= 0.2
        free[0, :4], free[goal], free[decoy] = True, True, False
        region, _ = ndimage.label(free)
        if region[start] == region[goal]:
            break
    free[decoy] = True
    return td.gridworld(
        size,
        size,
        start=start,
        goals=[decoy, goal],
        walls=[tuple(map(int, cell)) for cell in np.argwhere(~free)],
        rewards={decoy: 0.02, goal: 1.0},
        step_reward=0,
        slip=0.1,
        gamma=GAMMA,
        time_limit=1000,
    )


def _made(name, **options):
    def make():
        env = td.make(name, gamma=GAMMA, **options)
        return env.with_settings(time_limit=env.time_limit or LIMIT)

    return make


# The tasks on which the default learner's constants were chosen.
TUNED_ON = {
    "FrozenLake": _made("FrozenLake-v1"),
    "FrozenLake 8x8": _made("FrozenLake8x8-v1"),
    "Slippery cliff": _made("CliffWalkingSlippery-v1"),
    "Stock": stock,
    "RiverSwim 20": _made("riverswim"),
    "Taxi": _made("Taxi-v4", mask=False),
    "Rainy taxi": _made("Taxi-v4", mask=False, is_rainy=True),
    "DeepSea 30": _made("deepsea"),
    "Decoy maze": decoy_maze,
}


def unseen(seed):
    """One of four kinds of random problem. Its rewards are scaled and, if endless, shifted."""
    rng = np.random.default_rng([2027, seed])
    scale, kind = 10.0 ** rng.integers(-3, 4), seed % 4
    n_states, n_actions = int(rng.integers(10, 60)), int(rng.integers(2, 6))
    shift = scale * rng.choice([-20, 0, 20]) * (kind != 3)
    after = rng.integers(n_states, size=(n_states, n_actions, 3))
    chances = rng.dirichlet(np.ones(3), after.shape[:2])
    rewards, ends = rng.normal(size=after.shape), np.zeros(after.shape, bool)
    if kind == 1:  # Few states pay.
        rewards = 1.0 * (after % 17 == 5)
    elif kind == 2:  # A ring, in which each step stays near, and the far side pays most.
        after = (np.arange(n_states)[:, None, None] + rng.integers(-2, 3, after.shape)) % n_states
        rewards = 0.2 * rewards - np.cos(2 * math.pi * after / n_states)
    elif kind == 3:  # Each step costs, until the last state is reached.
        rewards, ends = -rng.random(after.shape), after == n_states - 1

    def outcomes(s, a):
        paid = scale * rewards[s, a] + shift
        return zip(chances[s, a], after[s, a].tolist(), paid, ends[s, a].tolist(), strict=True)

    return td.MDP.from_outcomes(outcomes, start=0, actions=n_actions, time_limit=LIMIT)


class Judge:
    """A policy's shortfall, as a share of the optimum or, if less, of its lead over chance."""

    def __init__(self, env):
        self.env, self.best = env, td.solve(env).value
        mask = env.spaces.mask
        chance = td.evaluate(env, mask / mask.sum(axis=1, keepdims=True)).value
        self.scale = min(abs(self.best), self.best - chance)

    def gap(self, run):
        return (self.best - td.evaluate(self.env, run).value) / self.scale


def lost_sales(lead_time, largest_order=10, shelf=22, compiled=True):
    """Poisson(5) demand, a holding cost of 1 and a penalty of 4 (Zipkin, 2008). It has no model.

    A state is the stock, and then the orders still on their way.
    """

    def step(state, order, rng):
        stock, demand = state[0], rng.poisson(5.0)
        left = max(stock - demand, 0)
        due = (*state[1:], order)
        return (min(left + due[0], shelf), *due[1:]), -(left + 4.0 * max(demand - stock, 0)), False

    orders = range(largest_order + 1)
    return td.simulator(step, start=(0,) * lead_time, actions=orders, compiled=compiled)
