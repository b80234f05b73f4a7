"""Example 6.4: batch TD and batch Monte Carlo disagree about eight episodes."""

import tdlab as td
from tdlab.experiments.report import Report


def run(report: Report) -> None:
    import pandas as pd

    rows = [(0, "A", 0), (0, "B", 0), *((i, "B", 1) for i in range(1, 7)), (7, "B", 0)]
    fit = td.fit(
        pd.DataFrame(rows, columns=["episode", "state", "reward"]), gamma=1, ends="terminated"
    )
    report.say(repr(fit))
    values = fit.to_frame().set_index("state")[["value", "monte_carlo"]]
    values.columns = ["batch TD", "batch Monte Carlo"]
    for (state, method), expected in zip(
        values.stack().index, (0.75, 0.0, 0.75, 0.75), strict=True
    ):
        report.near(f"V({state}) by {method}", values.loc[state, method], expected, 1e-12)
    (axes,) = report.panels(width=6.5)
    values.plot.bar(ax=axes, rot=0, ylabel="value", ylim=(0, 1))
    for bars in axes.containers:
        axes.bar_label(bars)  # type: ignore[arg-type]
