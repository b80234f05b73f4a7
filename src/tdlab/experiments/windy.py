"""The windy gridworld, by four methods."""

import tdlab as td
from tdlab.experiments.grid_lessons import Lesson, learn_lessons, show
from tdlab.experiments.report import Report


def run(report: Report) -> None:
    env, panels = td.make("windy"), report.panels(3, 2, width=5.2, height=4.7)
    show(report, panels[0], env, td.solve(env), "Exact optimum")
    tuned = td.ActorCritic(alpha=0.05, beta=0.05)
    lessons = {
        "Sarsa": Lesson(td.Sarsa(alpha=0.2, epsilon=0.1), 5000, 10, 15, 0.86),
        "Q-learning": Lesson(td.QLearning(alpha=0.5, epsilon=0.1), 3000, 10, 15, 1.0),
        "Expected Sarsa": Lesson(td.ExpectedSarsa(alpha=0.5, epsilon=0.1), 3000, 10, 15, 0.97),
        "Actor-critic": Lesson(tuned, 10_000, 100, 15, 0.82),
        "Actor-critic, gradient": Lesson(tuned.replace(actor="gradient"), 10_000, 100, 15, 0.32),
    }
    learn_lessons(report, env, lessons, panels[1:])
