"""Figure 10.5: differential Sarsa decides whom to serve."""

from typing import Any

import tdlab as td
from tdlab.experiments.report import Report

PRIORITIES, FREE = (1, 2, 4, 8), range(1, 11)


def run(report: Report) -> None:
    best = td.solve("access-control", average=True)
    method = td.DifferentialSarsa(alpha=0.01, beta=0.01, epsilon=0.1)
    learner: Any = td.train("access-control", method, steps=2_000_000, seed=report.seed)
    report.near("Exact optimal reward per step", best.value, 2.7476, 1e-4)
    report.near("Exact reward per step of the learned policy", learner.grade().value, 2.7476, 0.1)
    report.say(
        f"The learner's own noisy estimate, exploring included, is {learner.reward_rate:.2f}."
    )

    *maps, values = report.panels(3, width=4.5, height=3.4)
    for axes, (title, policy) in zip(
        maps, {"Learned": learner, "Optimal": best}.items(), strict=True
    ):
        accepts = [[policy.act((free, p)) == "accept" for free in FREE] for p in PRIORITIES]
        axes.imshow(accepts, cmap="Blues", vmax=1.4, extent=(0.5, 10.5, 3.5, -0.5), aspect="auto")
        axes.set(title=f"{title} policy (dark: accept)", xlabel="free servers", ylabel="priority")
        axes.set_yticks(range(4), list(map(str, PRIORITIES)))
    for priority in PRIORITIES:
        values.plot(
            [learner.values((free, priority)).max() for free in range(11)],
            label=f"priority {priority}",
        )
    values.set(xlabel="free servers", ylabel="differential value")
    values.legend(frameon=False, fontsize="small")
