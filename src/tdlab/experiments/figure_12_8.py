"""Figure 12.8: true online TD(lambda) is best at a middling lambda."""

import tdlab as td
from tdlab.experiments.long_walk import least_errors
from tdlab.experiments.report import Report


def run(report: Report) -> None:
    decays = [0, 0.4, 0.8, 0.9, 0.95, 0.975, 0.99, 1]
    least = least_errors(report, td.TrueOnlineTDLambda(cutoff=1e-4), "lam", decays)
    report.near("Least error at lambda 0.8", least[0.8], 0.255, 0.02)
    report.near(
        "Least error at 0.8, above that at any lambda", least[0.8] - min(least.values()), 0, 0.01
    )
