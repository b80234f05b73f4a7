"""Steps a second on one core: every method, and every kind of environment and setting."""

from common import header, rate, row, seconds, use_one_core

use_one_core()

import sys
from pathlib import Path

import gymnasium as gym
import numpy as np
from problems import random_sparse

import tdlab as td
from tdlab.methods.catalogue import builtin_methods

sys.path.append(str(Path(__file__).parent.parent / "examples"))
import stock
from own_method import Hysteretic

CONSTANT = {"alpha": 0.1, "epsilon": 0.1}


def speed(env, method, steps=2_000_000, repeats=3):
    return steps / seconds(lambda: td.train(env, method, steps=steps, seed=0), repeats)


def rate_if_possible(env, method, steps):
    """The cell is empty where the method refuses the task."""
    try:
        td.train(env, method, steps=1)
    except td.TdlabError:
        return ""
    is_quadratic = isinstance(method, td.LSTD)  # In the number of weights.
    return rate(speed(env, method, 2000 if is_quadratic else steps, 1))


def methods():
    header("Method", "Table", "MountainCar, tiles")
    for name, cls in builtin_methods().items():
        method = cls()
        table = rate_if_possible(
            "access-control" if method._average else "Taxi-v4", method, 2 * 10**6
        )
        row(
            name,
            table,
            "" if method._average else rate_if_possible("MountainCar-v0", method, 200_000),
        )


def bare_rate(name, steps):
    env = gym.make(name)
    actions = np.random.default_rng(0).integers(env.action_space.n, size=steps).tolist()

    def work():
        env.reset(seed=0)
        for action in actions:
            _, _, terminated, truncated, _ = env.step(action)
            if terminated or truncated:
                env.reset()

    return steps / seconds(work)


def plain_stock_loop(steps=100_000):
    rng, s = np.random.default_rng(0), 0
    q = np.where([[stock.fits(s, a) for a in stock.ORDERS] for s in stock.ORDERS], 0.0, -np.inf)
    for _ in range(steps):
        a = int(rng.integers(stock.CAPACITY + 1 - s) if rng.random() < 0.1 else q[s].argmax())
        s2, r, _ = stock.step(s, a, rng)
        q[s, a] += 0.1 * (r + 0.95 * q[s2].max() - q[s, a])
        s = s2


def beside():
    header("Case", "tdlab", "Beside", "Its rate", "Ratio")

    def compare(case, ours, other, theirs):
        row(case, rate(ours), other, rate(theirs), f"{ours / theirs:.2f}")

    q_learning = td.QLearning(**CONSTANT)
    live = {
        "Taxi-v4": {},
        "FrozenLake-v1": {},
        "Blackjack-v1": {},
        "CartPole-v1": {"bins": (1, 1, 6, 3)},
        "MountainCar-v0": {},
    }
    for name, options in live.items():
        steps = 20_000 if name == "Blackjack-v1" else 100_000
        env = td.make(name, live=True, **options)
        # Acting at random, it resets as often as the bare loop does.
        method = td.SarsaLambda(epsilon=1) if not env.tabular else td.QLearning(epsilon=1)
        compare(
            f"{name}, live", speed(env, method, steps), "its bare `step`", bare_rate(name, steps)
        )
    compare(
        "The stock example",
        speed(stock.shop, q_learning),
        "a plain Python loop",
        100_000 / seconds(plain_stock_loop),
    )
    own, built_in = (
        speed("Taxi-v4", cls(**CONSTANT), 10**7, 7) for cls in (Hysteretic, td.QLearning)
    )
    compare("The example of a user's rule", own, "built-in Q-learning", built_in)


def model(*shape):
    P, R, _ = random_sparse(*shape)
    return td.MDP.from_arrays(P, R)


def long_runs():
    """To measure another version beside this one, put its `src` on PYTHONPATH."""
    header("Ten million steps of", "Steps a second")
    on_taxi = {
        "Q-learning with softmax": td.QLearning(alpha=0.1, temperature=1),
        "Q-learning with epsilon by visits": td.QLearning(alpha=0.1, epsilon=td.Visits()),
        "Double Q-learning": td.DoubleQLearning(),
        "Actor-critic": td.ActorCritic(),
    }
    for name, method in on_taxi.items():
        row(f"{name}, on Taxi", rate(speed("Taxi-v4", method, 10**7, 5)))
    large = speed(model(10**6, 4, 3), td.QLearning(**CONSTANT), 10**7)
    row("Q-learning on a random MDP of a million states", rate(large))


def corners():
    header("Q-learning on", "Steps a second")
    constant = td.QLearning(**CONSTANT)

    def wander(x, a, rng):
        return (x[1], rng.integers(1000)), float(a == x[0] % 4), False

    cases = {
        "Taxi with its mask": lambda: ("Taxi-v4", constant),
        "the same, with linear schedules": lambda: (
            "Taxi-v4",
            td.QLearning(alpha=td.Linear(0.5, 0.01), epsilon=td.Linear(0.1, 0)),
        ),
        "the same, with alpha by visits": lambda: ("Taxi-v4", td.QLearning(epsilon=0.1)),
        "Blackjack": lambda: ("Blackjack-v1", constant),
        "1,000 states with 100 actions": lambda: (model(1000, 100, 3), constant),
        "2,000 states with 500 outcomes an action": lambda: (model(2000, 4, 500), constant),
        "a simulator that finds a million states": lambda: (
            td.simulator(wander, start=(0, 0), actions=range(4)),
            constant,
        ),
        "Acrobot in bins": lambda: (td.make("Acrobot-v1", bins=4), constant),
    }
    for name, case in cases.items():
        row(name, rate(speed(*case(), steps=5_000_000, repeats=1)))


if __name__ == "__main__":
    for section in sys.argv[1:] or ["methods", "beside", "long_runs", "corners"]:
        globals()[section]()
