"""Figure 6.5: maximisation bias, and Double Q-learning."""

import tdlab as td
from tdlab.experiments.report import Report


def run(report: Report) -> None:
    methods = [td.QLearning(alpha=0.1, epsilon=0.1), td.DoubleQLearning(alpha=0.1, epsilon=0.1)]
    study = report.compare(
        "maximisation-bias", methods, episodes=300, runs=report.count(10_000, 2000)
    )
    (axes,) = report.panels(width=7)
    for name, expected in {"QLearning": 10, "DoubleQLearning": 5}.items():
        left = 100 * (study.curve(name, "length").mean(axis=0) - 1)  # Going left takes two steps.
        report.near(f"{name}: % left in the last 10 episodes", left[-10:].mean(), expected, 3)
        axes.plot(study.marks, left, label=name)
    axes.axhline(5, color="grey", linestyle="--", label="optimal")
    axes.set(xlabel="episode", ylabel="% of episodes that go left", ylim=(0, 100))
    axes.legend(frameon=False)
