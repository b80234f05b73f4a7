"""Example 6.2: TD(0) against Monte Carlo on a random walk."""

from typing import Any

import tdlab as td
from tdlab.experiments.report import Report


def run(report: Report) -> None:
    estimates, errors = report.panels(2)
    truth = td.solve("random-walk").v[1:6]
    gap = max(abs(truth - [i / 6 for i in range(1, 6)]))
    report.near("Largest gap between the true values and 1/6 to 5/6", gap, 0, 1e-12)
    for episodes in (1, 10, 100):
        learner: Any = td.train(
            "random-walk", td.TD0(alpha=0.1, initial=0.5), episodes=episodes, seed=report.seed
        )
        estimates.plot(list("ABCDE"), learner.v[1:6], "o-", label=f"TD(0) after {episodes}")
    estimates.plot(list("ABCDE"), truth, "k--", label="true values")
    estimates.set(xlabel="state", ylabel="value")
    estimates.legend(frameon=False)

    methods: dict[str, td.Method] = {
        f"TD, alpha {a}": td.TD0(alpha=a, initial=0.5) for a in (0.05, 0.1, 0.15)
    }
    for a in (0.01, 0.02, 0.03, 0.04):
        methods[f"MC, alpha {a}"] = td.MonteCarloPrediction(alpha=a, initial=0.5, first_visit=False)
    study = report.compare("random-walk", methods, episodes=100, runs=100)
    study.plot(ax=errors)
    means = [study.curve(label, "error").mean() for label in methods]
    report.increasing("Mean error (worst TD, best Monte Carlo)", max(means[:3]), min(means[3:]))
