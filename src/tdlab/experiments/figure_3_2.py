"""Figures 3.2 and 3.5: the random policy's values, and the optimal ones."""

import tdlab as td
from tdlab.experiments.report import Report
from tdlab.views.grids import best_actions, values_text
from tdlab.views.plots import draw_map


def run(report: Report) -> None:
    best = td.solve("jumps")
    cases = {
        "Random policy": (
            td.evaluate("jumps", "random").v,
            None,
            [3.3090, 8.7893, 4.4276, 5.3224, 1.4922],
        ),
        "Optimal policy": (best.v, best.policy, [21.9775, 24.4194, 21.9775, 19.4194, 17.4775]),
    }
    for axes, (title, (v, policy, top_row)) in zip(
        report.panels(2, width=4.8), cases.items(), strict=True
    ):
        assert best.env.grid is not None and v is not None  # noqa: PT018
        report.say(f"{title}\n{values_text(best.env.grid, v)}")
        for x, expected in enumerate(top_row):
            report.near(f"{title}: top row, column {x}", v[20 + x], expected, 1e-4)
        draw_map(axes, best.env, v, policy, best=best_actions(best))
        axes.set_title(title)
