"""Example 6.5: Sarsa on the windy gridworld."""

import tdlab as td
from tdlab.experiments.report import Report


def run(report: Report) -> None:
    report.near("Shortest path", -td.solve("windy").value, 15, 1e-9)
    report.near(
        "Shortest path with king's moves", -td.solve(td.make("windy", kings=True)).value, 7, 1e-9
    )

    sarsa, (one, many) = td.Sarsa(alpha=0.5, epsilon=0.1), report.panels(2)
    lengths = td.train("windy", sarsa, steps=8000, time_limit=8000, seed=report.seed).lengths
    one.plot([0, *lengths.cumsum()], range(len(lengths) + 1))
    one.set(xlabel="step", ylabel="episodes finished")

    study = report.compare(
        "windy", sarsa, steps=40_000, time_limit=8000, runs=report.count(1000, 200), points=40
    )
    study.plot(measure="length", ax=many)
    many.set_ylim(10, 60)
    mean = study.curves("length")["mean"]
    report.increasing(
        "Episode length (about 17, after 40,000 steps, after 8,000)", 17, mean[39], mean[7]
    )
