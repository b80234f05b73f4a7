"""Figure 10.2: Sarsa with tile encoding on the mountain car."""

import tdlab as td
from tdlab.experiments.report import Report


def run(report: Report) -> None:
    env = td.make("MountainCar-v0", tiles=8, tilings=8, gamma=1, time_limit=10_000)
    # tdlab shares a step among the tilings itself, so the book's 0.5 / 8 is alpha = 0.5.
    methods = {f"alpha {alpha}/8": td.Sarsa(alpha=alpha, epsilon=0) for alpha in (0.5, 0.2, 0.1)}
    study = report.compare(env, methods, episodes=500, runs=report.count(100, 12), roll_outs=1)
    lengths = [study.curve(label, "length").mean() for label in methods]
    report.increasing("Mean episode length (alpha 0.5/8, 0.2/8, 0.1/8)", *lengths)
    (axes,) = report.panels(width=7)
    study.plot(measure="length", ax=axes)
    axes.set(yscale="log", ylim=(100, 1000))
