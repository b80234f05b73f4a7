"""Figure 6.3: early and long-run return on the cliff, against the step size."""

import tdlab as td
from tdlab.experiments.report import Report

ALPHAS = [i / 10 for i in range(1, 11)]


def run(report: Report) -> None:
    env = td.make("cliff", fall="restart", time_limit=100_000)
    methods = [each(epsilon=0.1) for each in (td.Sarsa, td.QLearning, td.ExpectedSarsa)]
    stages = {
        "first 100 episodes": {"episodes": 100, "runs": report.count(50_000, 500)},
        "long run": {"episodes": report.count(100_000, 10_000), "runs": report.count(10, 4)},
    }
    for axes, (stage, size) in zip(report.panels(2, height=4.5), stages.items(), strict=True):
        study = report.compare(env, methods, grid={"alpha": ALPHAS}, points=1, **size)
        study.plot(measure="return", ax=axes)
        axes.set(title=stage, ylabel="return per episode", ylim=(-160, 0))
        sarsa, q_learning, expected = study.sensitivity("return")["mean"].to_numpy().reshape(3, -1)
        lead = min((expected - sarsa).min(), (expected - q_learning).min())
        report.increasing(f"{stage}: Expected Sarsa is best throughout (0, least lead)", 0, lead)
    report.near(
        "Long run: Expected Sarsa at alpha 1, less its best", expected[-1] - expected.max(), 0, 0.5
    )
    report.increasing("Long run: Sarsa degrades (alpha 1, 0.5, 0.1)", sarsa[-1], sarsa[4], sarsa[0])
