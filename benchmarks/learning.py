"""Learning steps a second on one core, beside hand-tuned JAX and a plain Gymnasium loop.

tdlab is timed through `td.train` and `td.compare`, whole calls: in float64, with its curves
recorded and, in `compare`, each final policy graded.
"""

from common import header, rate, row, seconds, use_one_core

use_one_core()

import statistics
import sys

import gymnasium as gym
import jax_tuned
import numpy as np

import tdlab as td

PLAIN_STEPS, ROUNDS = 50_000, 5
BOUNDS = [None, None, (-0.41888, 0.41888), (-0.87266, 0.87266)]


def plain_loop(name, sarsa):
    env, rng = gym.make(name), np.random.default_rng(0)

    def state_of(o):
        if name != "CartPole-v1":
            return o
        return 3 * min(max(round((o[2] + 0.41888) / 0.83776 * 5), 0), 5) + min(
            max(round(o[3] / 0.87266 + 1), 0), 2
        )

    def choose(s):
        return int(rng.integers(q.shape[1]) if rng.random() < 0.1 else q[s].argmax())

    q = np.zeros((getattr(env.observation_space, "n", 18), env.action_space.n))
    s = state_of(env.reset(seed=0)[0])
    a = choose(s)
    for _ in range(PLAIN_STEPS):
        observation, r, terminated, truncated, _ = env.step(a)
        s2 = state_of(observation)
        a2 = choose(s2)
        q[s, a] += 0.1 * (
            r + 0.99 * (0 if terminated else q[s2, a2] if sarsa else q[s2].max()) - q[s, a]
        )
        if terminated or truncated:
            s2 = state_of(env.reset()[0])
            a2 = choose(s2)
        s, a = s2, a2


def tdlab_rate(name, method_name, runs):
    options = (
        {"bins": (1, 1, 6, 3), "bounds": BOUNDS, "nearest": True}
        if name == "CartPole-v1"
        else {"mask": False}
    )
    env, steps = td.make(name, **options), jax_tuned.STEPS_PER_RUN[runs]
    method = (td.Sarsa if method_name == "sarsa" else td.QLearning)(alpha=0.1, epsilon=0.1)
    if runs == 1:
        return steps / seconds(lambda: td.train(env, method, steps=steps, seed=0))
    return runs * steps / seconds(lambda: td.compare(env, method, runs=runs, steps=steps, seed=0))


def side_by_side(name, method, runs):
    """The two take turns, so that a busy spell of the machine falls on both."""
    rates = [
        (tdlab_rate(name, method, runs), jax_tuned.measure(name, method, runs)["steps_per_s"])
        for _ in range(ROUNDS)
    ]
    return np.median(rates, axis=0)


if __name__ == "__main__":
    header("Environment", "Method", "Runs", "tdlab", "Tuned JAX", "Ratio", "Plain loop")
    ratios = []
    for name in sys.argv[1:] or jax_tuned.ENVS:
        for method in ["q-learning"] if name == "CartPole-v1" else ["q-learning", "sarsa"]:
            plain = PLAIN_STEPS / seconds(lambda: plain_loop(name, method == "sarsa"), 1)
            for runs in jax_tuned.STEPS_PER_RUN:
                ours, theirs = side_by_side(name, method, runs)
                ratios.append(ours / theirs)
                row(
                    name,
                    method,
                    f"{runs:,}",
                    rate(ours),
                    rate(theirs),
                    f"{ours / theirs:.2f}",
                    rate(plain),
                )
    print(f"\nGeometric mean {statistics.geometric_mean(ratios):.2f}; least {min(ratios):.2f}.")
