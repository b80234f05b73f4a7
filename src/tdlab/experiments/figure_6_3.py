"""Figure 6.3: early and long-run return on the cliff, against the step size."""

import tdlab as td
from tdlab.experiments.report import Report

ALPHAS = [i / 10 for i in range(1, 11)]


def run(report: Report) -> None:
    env = td.make("cliff", fall="restart", time_limit=100_000)
    (axes,) = report.panels(width=8, height=5)
    stages = {
        "first 100 episodes": {"episodes": 100, "runs": report.count(50_000, 500)},
        "long run": {"episodes": report.count(100_000, 10_000), "runs": report.count(10, 4)},
    }
    for style, (stage, size) in zip((":", "-"), stages.items(), strict=True):
        returns = {}
        for colour, method in enumerate((td.Sarsa, td.QLearning, td.ExpectedSarsa)):
            methods = [method(alpha=alpha, epsilon=0.1) for alpha in ALPHAS]
            study = report.compare(env, methods, points=1, **size)
            returns[method] = study.summary()["mean_return"].to_numpy()
            axes.plot(
                ALPHAS, returns[method], f"C{colour}o{style}", label=f"{method.__name__}, {stage}"
            )
        sarsa, q_learning, expected = returns.values()
        lead = min((expected - sarsa).min(), (expected - q_learning).min())
        report.increasing(f"{stage}: Expected Sarsa is best throughout (0, least lead)", 0, lead)
    report.near(
        "Long run: Expected Sarsa at alpha 1, less its best", expected[-1] - expected.max(), 0, 0.5
    )
    report.increasing("Long run: Sarsa degrades (alpha 1, 0.5, 0.1)", sarsa[-1], sarsa[4], sarsa[0])
    axes.set(xlabel="alpha", ylabel="return per episode", ylim=(-160, 0))
    axes.legend(frameon=False, fontsize="small", ncols=2, loc="lower center")
