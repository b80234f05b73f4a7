"""Figure 8.2: planning speeds up Dyna-Q in a maze."""

import tdlab as td
from tdlab.experiments.report import Report


def run(report: Report) -> None:
    expected = {0: (25, 8), 5: (5, 3), 50: (3, 1)}
    methods = {
        f"{n} planning steps": td.DynaQ(planning=n, alpha=0.1, epsilon=0.1) for n in expected
    }
    study = report.compare("maze", methods, episodes=50, runs=30, time_limit=100_000)
    for label, (episodes, within) in zip(methods, expected.values(), strict=True):
        is_short = study.curve(label, "length").mean(axis=0) < 30  # The shortest path is 14.
        report.near(
            f"{label}: first episode under 30 steps", is_short.argmax() + 1, episodes, within
        )
    (axes,) = report.panels(width=7)
    study.plot(measure="length", ax=axes)
    axes.set(xlim=(2, 50), ylim=(0, 900))
