"""Example 6.6: cliff walking, where exploring makes the shortest path a bad one."""

import tdlab as td
from tdlab.experiments.report import Report
from tdlab.util.types import Array


def epsilon_greedy(q: Array | None) -> Array:
    assert q is not None
    best = q > q.max(axis=1, keepdims=True) - 1e-9
    return 0.1 / 4 + 0.9 * best / best.sum(axis=1, keepdims=True)


def run(report: Report) -> None:
    env = td.make("cliff", fall="restart")
    exploring = on_the_edge = td.evaluate(env, epsilon_greedy(td.solve(env).q))
    for _ in range(20):  # Policy iteration among epsilon-greedy policies.
        exploring = td.evaluate(env, epsilon_greedy(exploring.q))
    report.near(
        "Exact return, epsilon-greedy on the optimal values", on_the_edge.value, -50.80, 0.005
    )
    report.near("Exact return, best epsilon-greedy policy", exploring.value, -20.71, 0.005)

    methods = [td.Sarsa(alpha=0.5, epsilon=0.1), td.QLearning(alpha=0.5, epsilon=0.1)]
    study = report.compare(env, methods, episodes=500, runs=report.count(1000, 200))
    sarsa, q_learning = (study.curve(name)[:, 300:].mean() for name in ("Sarsa", "QLearning"))
    report.near("Q-learning's late return", q_learning, -50.80, 3)
    report.increasing(
        "Late return (Q-learning, Sarsa, the best)", q_learning, sarsa, exploring.value
    )
    (axes,) = report.panels(width=8)
    study.plot(ax=axes)
    for exact in (on_the_edge, exploring):
        axes.axhline(exact.value, color="grey", linestyle="--", linewidth=1)
    axes.set_ylim(-100, -10)
