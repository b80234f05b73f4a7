"""What Figures 7.2 and 12.8 share: early error on a 19-state walk, against the step size."""

from collections.abc import Sequence

import tdlab as td
from tdlab.experiments.report import Report

ALPHAS = [0.01, 0.02, 0.05, *(i / 20 for i in range(2, 21))]


def least_errors(
    report: Report, method: td.Method, setting: str, values: Sequence[float]
) -> dict[float, float]:
    """Draw a curve for each value of a setting, and return each curve's lowest point."""
    env, least = td.make("random-walk", states=19, left_reward=-1), {}
    (axes,) = report.panels(width=7.5)
    for value in values:
        methods = {alpha: method.replace(alpha=alpha, **{setting: value}) for alpha in ALPHAS}
        study = report.compare(env, methods, episodes=10, runs=100)
        errors = [study.curve(str(alpha), "error").mean() for alpha in ALPHAS]
        axes.plot(ALPHAS, errors, label=f"{setting} = {value}")
        least[value] = min(errors)
    axes.set(xlabel="alpha", ylabel="RMS error over the first 10 episodes", ylim=(0.24, 0.55))
    axes.legend(frameon=False, fontsize="small", loc="center left", bbox_to_anchor=(1, 0.5))
    return least
