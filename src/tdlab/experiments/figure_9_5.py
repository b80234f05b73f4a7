"""Figures 9.5 and 9.10: Fourier features, polynomials and tiles on the 1000-state random walk."""

from collections.abc import Callable, Iterator

import numpy as np

import tdlab as td
from tdlab.experiments.report import Report
from tdlab.util.types import Array

STATES, JUMP, TILE, EVERY = 1000, 100, 200, 250
EPISODES = range(EVERY, 5001, EVERY)


def run(report: Report) -> None:
    walk, shares = _walk()
    truth, last = td.evaluate(walk, "random").v, {}

    def errors(env: td.Environment, alpha: float, seed: int) -> Iterator[float]:
        run = td.train(env, td.MonteCarloPrediction(alpha=alpha), episodes=EVERY, seed=seed)
        for episodes in EPISODES:
            run = run if episodes == EVERY else run.resume(episodes=EVERY)
            yield np.sqrt(shares @ (np.asarray(run.v) - truth) ** 2)

    orders = (10,) if report.quick else (5, 10, 20)
    bases: dict[str, object] = {f"Fourier, order {n}": td.Fourier(n) for n in orders}
    powers = {f"polynomial, order {n}": _powers(n) for n in orders}
    tiles: dict[str, object] = {"50 tilings": _tiles(50), "1 tiling": _tiles(1)}
    # tdlab divides a step size by the largest squared norm, which for powers is their number.
    alphas = {label: 1e-4 * (n + 1) for label, n in zip(powers, orders, strict=True)}
    seeds = range(report.seed, report.seed + report.count(30, 2))
    for axes, entries in zip(report.panels(2), (bases | powers, tiles), strict=True):
        for label, features in entries.items():
            env = td.make(walk, features=features)
            curve = np.mean(
                [list(errors(env, alphas.get(label, 1e-4), seed)) for seed in seeds], axis=0
            )
            axes.plot(EPISODES, curve, label=label)
            last[label] = curve[-5:].mean()
        axes.set(xlabel="episodes", ylabel="RMS error, by time in each state", ylim=(0, 0.4))
        axes.legend(frameon=False, fontsize="small")
    for labels in ("Fourier, order 10", "polynomial, order 10"), ("50 tilings", "1 tiling"):
        report.increasing(f"Late error ({'; '.join(labels)})", *(last[each] for each in labels))
    report.near("Late error with one tiling", last["1 tiling"], 0.115, 0.025)


def _walk() -> tuple[td.MDP, Array]:
    """Each step jumps to one of the 100 states on either side. Beyond an end, it pays -1 or 1.

    Return it with the share of time that is spent in each state.
    """
    states, P = np.arange(1, STATES + 1), np.zeros((STATES + 2, 1, STATES + 2))
    for jump in (*range(-JUMP, 0), *range(1, JUMP + 1)):
        P[states, 0, np.clip(states + jump, 0, STATES + 1)] += 0.5 / JUMP
    start = np.arange(STATES + 2) == STATES // 2
    visits = np.pad(np.linalg.solve(np.eye(STATES) - P[1:-1, 0, 1:-1].T, start[1:-1]), 1)
    R, ends = np.zeros(P.shape), [0, STATES + 1]
    R[1:-1, 0, ends], P[ends, 0, ends] = (-1, 1), 1
    return td.MDP.from_arrays(P, R, start, terminal=ends, gamma=1), visits / visits.sum()


def _powers(order: int) -> Callable[[int], Array]:
    return lambda state: (state / STATES) ** np.arange(order + 1)


def _tiles(tilings: int) -> td.Lookup:
    shifts, each = np.arange(tilings) * TILE // tilings, STATES // TILE + 1
    firsts = each * np.arange(tilings)
    return td.Lookup(lambda state: firsts + (state - 1 + shifts) // TILE, each * tilings)
