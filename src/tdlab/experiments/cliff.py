"""The cliff: Q-learning takes the edge, Sarsa keeps clear, and actor-critic does either."""

import tdlab as td
from tdlab.experiments.grid_lessons import Lesson, learn_lessons, show
from tdlab.experiments.report import Report
from tdlab.util.types import Option


def run(report: Report) -> None:
    env, panels = td.make("cliff"), report.panels(2, 3, width=6.5, height=2.7)
    show(report, panels[0], env, td.solve(env), "Exact optimum")
    bold: dict[str, Option] = {"alpha": 0.5, "epsilon": 0.1}
    lessons = {
        "Sarsa": Lesson(td.Sarsa(alpha=0.05, epsilon=0.1), 10_000, 100, 15, 0.96),
        "Q-learning": Lesson(td.QLearning(**bold), 3000, 100, 13, 1.0),
        "Expected Sarsa": Lesson(td.ExpectedSarsa(**bold), 3000, 100, 15, 1.0),
        "Actor-critic": Lesson(td.ActorCritic(alpha=0.1, beta=0.01), 3000, 100, 15, 0.96),
        "Actor-critic, smaller alpha": Lesson(
            td.ActorCritic(alpha=0.01, beta=0.01), 3000, 100, 13, 0.8
        ),
    }
    learn_lessons(report, env, lessons, panels[1:])

    methods = [td.Sarsa(**bold), td.QLearning(**bold), td.ExpectedSarsa(**bold)]
    study = report.compare(
        env, methods, episodes=3000, points=3000, time_limit=100, runs=report.count(200, 50)
    )
    falls = {name: (study.curve(name) <= -100).mean() for name in ("ExpectedSarsa", "QLearning")}
    report.increasing(
        "Q-learning falls more while learning (Expected Sarsa, Q-learning)", *falls.values()
    )
    on_15 = study.to_frame().groupby("method")["value"].agg(lambda values: (values == -15).mean())
    report.increasing(
        "Sarsa needs a smaller alpha: path of 15 at 0.5 (Sarsa, Expected)",
        on_15["Sarsa"],
        on_15["ExpectedSarsa"],
    )
