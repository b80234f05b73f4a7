"""Figure 7.2: n-step TD is best at a middling n."""

import tdlab as td
from tdlab.experiments.long_walk import least_errors
from tdlab.experiments.report import Report


def run(report: Report) -> None:
    least = least_errors(report, td.NStepTD(), "n", [2**k for k in range(report.count(10, 5))])
    report.near("Least error at n = 1", least[1], 0.35, 0.02)
    report.near("Least error at n = 4", least[4], 0.27, 0.02)
    report.near(
        "Least error at n = 4, above that at any n", least[4] - min(least.values()), 0, 0.01
    )
