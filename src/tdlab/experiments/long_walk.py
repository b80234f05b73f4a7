"""What Figures 7.2 and 12.8 share: early error on a 19-state walk, against the step size."""

from collections.abc import Sequence

import tdlab as td
from tdlab.experiments.report import Report

ALPHAS = [0.01, 0.02, 0.05, *(i / 20 for i in range(2, 21))]


def least_errors(
    report: Report, method: td.Method, setting: str, values: Sequence[float]
) -> dict[float, float]:
    """Draw a curve for each value of a setting, and return each curve's lowest point."""
    env, grid = (
        td.make("random-walk", states=19, left_reward=-1),
        {"alpha": ALPHAS, setting: values},
    )
    study = report.compare(env, method, grid=grid, episodes=10, runs=100)
    (axes,) = report.panels(width=7.5, height=5)
    study.plot(ax=axes)
    axes.set(ylabel="RMS error over the first 10 episodes", ylim=(0.24, 0.55))
    return dict(study.sensitivity().groupby(setting)["mean"].min())
