"""Figures 11.2 and 11.5: on Baird's counterexample, off-policy TD diverges and TDC does not."""

import numpy as np

import tdlab as td
from tdlab.experiments.report import Report
from tdlab.util.types import Array

STEPS, EVERY = 1000, 10
LOWER, DASHED, SOLID = 6, 0, 1
FEATURES = np.column_stack([np.diag([2] * 6 + [1]), [1] * 6 + [2]])


def run(report: Report) -> None:
    P = np.zeros((7, 2, 7))
    P[:, DASHED, :LOWER], P[:, SOLID, LOWER] = 1 / 6, 1
    model = td.MDP.from_arrays(P, np.zeros((7, 2)), gamma=0.99)
    env = td.make(model, features=lambda state: FEATURES[state])
    first = [1, 1, 1, 1, 1, 1, 10, 1]
    method = td.TDC(policy=[SOLID] * 7, behaviour=[[6 / 7, 1 / 7]] * 7, initial=first)
    # tdlab divides a step size by the features' largest squared norm. Here all are 5.
    td_0 = _weights(report, env, method.replace(alpha=5 * 0.01, beta=0))
    tdc = _weights(report, env, method.replace(alpha=5 * 0.005, beta=5 * 0.05))
    # The features can express any values, so the Bellman error is its own projection.
    values = tdc @ FEATURES.T
    error = np.sqrt(np.mean(values**2, axis=1))
    bellman = np.sqrt(np.mean((0.99 * values[:, LOWER:] - values) ** 2, axis=1))
    report.increasing("Semi-gradient TD: w8 at steps 0, 500 and 1,000", *td_0[::50, 7])
    report.increasing("Its largest weight is over 100", 100, td_0[-1].max())
    report.near("TDC: RMS projected Bellman error", bellman[-1], 0, 0.2)
    report.near("TDC: RMS value error", error[-1], 2, 0.3)

    steps, (left, right) = np.arange(0, STEPS + 1, EVERY), report.panels(2)
    right.set_ylim(-3, 13)
    right.plot(steps, error, "k--", label="RMS value error")
    right.plot(steps, bellman, "k:", label="RMS projected Bellman error")
    for axes, weights, title in (left, td_0, "Semi-gradient off-policy TD"), (right, tdc, "TDC"):
        axes.plot(steps, weights[:, :LOWER], color="grey", linewidth=0.7)[0].set_label("w1 to w6")
        axes.plot(steps, weights[:, LOWER:], label=["w7", "w8"])
        axes.set(xlabel="steps", ylabel="weights", title=title)
        axes.legend(frameon=False, fontsize="small")


def _weights(report: Report, env: td.Environment, method: td.TDC) -> Array:
    seen = [method.initial]

    def note(run: td.Run) -> None:
        seen.append(run.memory["v"])

    td.train(env, method, steps=STEPS, seed=report.seed, compiled=False, callback=note, every=EVERY)
    return np.array(seen)
