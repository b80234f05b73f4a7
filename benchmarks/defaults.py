"""How well `td.train` does with no settings. Seeds run side by side on all cores."""

import statistics
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from common import header, row
from gymnasium.envs.toy_text.frozen_lake import generate_random_map
from problems import delayed_rewards

import tdlab as td
from tdlab.methods.catalogue import builtin_methods

TABLES = [
    ("FrozenLake-v1", {}),
    ("FrozenLake8x8-v1", {}),
    ("CliffWalking-v1", {}),
    ("CliffWalkingSlippery-v1", {}),
    ("Taxi-v4", {}),
    ("Taxi-v4", {"is_rainy": True}),
]
TARGETS = {"CartPole-v1": 490, "MountainCar-v0": -106, "Acrobot-v1": -90, "Pendulum-v1": -180}
# The defaults were chosen on other seeds than these.
FRESH = 2000


def each(work, items):
    with ThreadPoolExecutor(2) as pool:
        return list(pool.map(work, items))


def random_mdp(seed):
    P, R, _ = delayed_rewards(
        FRESH + seed, 20 + 10 * (seed % 7), 2 + seed % 5, 1000.0 ** (seed % 3 - 1)
    )
    return td.MDP.from_arrays(P, R)


def random_map(seed):
    """A slippery maze with a cost a step or only a goal that pays; or else a lake."""
    rows, scale = (
        generate_random_map(6 + seed % 10, 0.85, FRESH + seed),
        1000.0 ** (seed // 3 % 3 - 1),
    )
    if seed % 3 == 0:
        return td.make(
            "FrozenLake-v1",
            desc=rows,
            success_rate=0.8,
            reward_schedule=(scale, 0, 0),
            time_limit=200,
        )
    rewards = (
        {"step_reward": -scale}
        if seed % 3 == 1
        else {"step_reward": 0, "goal_reward": scale, "gamma": 0.99}
    )
    return td.gridworld([line.replace("H", "#") for line in rows], slip=0.2, **rewards)


def gap(env, method, seed, beside_random):
    run = td.train(env, method, seed=FRESH + seed)
    grade = run.grade()
    span = abs(grade.best_value)
    if beside_random:
        span = grade.best_value - td.evaluate(env, "random").value
        if grade.average:  # Nearly undiscounted, the value per step is the average reward.
            span = grade.best_value - 1e-6 * td.evaluate(env, "random", gamma=1 - 1e-6).value
    return max(0.0, grade.best_value - grade.value) / span if span > 1e-12 else 0.0, run.seconds


def report(name, results):
    gaps, times = np.array(results).T
    shares = f"{(gaps <= 0.01).sum()} of {len(gaps)}", f"{np.median(gaps):.2%}", f"{gaps.max():.2%}"
    row(name, *shares, f"{np.median(times):.1f} s")


def tables(method=None):
    header("Environment", "Within 1%", "Median gap", "Worst gap", "Learning")
    for name, options in TABLES:
        env = td.make(name, **options)
        report(
            f"{name} {'rainy' * bool(options)}".strip(),
            each(lambda seed: gap(env, method, seed, False), range(100)),
        )
    report("Random MDPs", each(lambda seed: gap(random_mdp(seed), method, seed, True), range(50)))
    report("Random maps", each(lambda seed: gap(random_map(seed), method, seed, False), range(50)))


def q_learning():
    """The same tables, for Q-learning with its settings left out."""
    tables(td.QLearning())


def methods():
    header("Method", "Within 1%", "Median gap", "Worst gap", "Learning")
    for name, method in builtin_methods().items():
        if not method._predicts:
            report(name, each(lambda seed: gap(random_mdp(seed), method, seed, True), range(12)))


def control():
    header("Environment", "Target", "Seeds that reach it", "Scores", "Learning")
    for name, target in (TARGETS | {"Blackjack-v1": -0.045}).items():
        runs = each(lambda seed: td.train(name, seed=FRESH + seed), range(10))
        if name in TARGETS:
            real = td.make(name, live=True)
            scores = [td.evaluate(real, run, gamma=1, seed=run.seed).value for run in runs]
        else:
            scores = [run.grade().score for run in runs]
        reached, seconds = (
            sum(score >= target for score in scores),
            statistics.median(r.seconds for r in runs),
        )
        row(
            name,
            target,
            f"{reached} of 10",
            f"{min(scores):.4g} to {max(scores):.4g}",
            f"{seconds:.1f} s",
        )


if __name__ == "__main__":
    for section in sys.argv[1:] or ["tables", "q_learning", "methods", "control"]:
        globals()[section]()
