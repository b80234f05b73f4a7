"""Jobs that are hard for exact solvers. Name some sections to run only those.

QuantEcon has no average reward and no durations, so it appears only beside the discounted chain.
"""

import os
import subprocess
import sys
from functools import partial

import numpy as np
import pandas as pd
from common import header, in_new_process, row, seconds
from problems import lost_sales_model, stay_or_move_on
from quantecon.markov import DiscreteDP

import tdlab as td
from tdlab.jit import patience

# A timer's handler runs when Ctrl-C's would, so its longest silence is the longest wait.
GRADING = """
import signal, time, numpy as np, tdlab as td, tdlab.jit.patience
tdlab.jit.patience.enabled = False
def trained(side, steps):
    env = td.gridworld(side, side, goals=[(side - 1, side - 1)], slip=0.2, gamma=0.99)
    return td.train(env, td.QLearning(alpha=0.1, epsilon=0.1), steps=steps, seed=0)
trained(40, 10**4).grade()
run, heard = trained(1000, 10**7), [time.perf_counter()]
signal.signal(signal.SIGALRM, lambda *_: heard.append(time.perf_counter()))
signal.setitimer(signal.ITIMER_REAL, 0.02, 0.02)
run.grade()
signal.setitimer(signal.ITIMER_REAL, 0)
print(heard[-1] - heard[0], np.diff(heard).max())
"""


def timed_model(n_states, seed=0):
    """Three actions, with three random outcomes that take from half a unit of time to three."""
    rng, shape = np.random.default_rng(seed), (n_states, 3, 3)
    chance, after = rng.dirichlet(np.ones(3), shape[:2]), rng.integers(n_states, size=shape)
    columns = chance, after, rng.random(shape), np.zeros(shape, bool), rng.uniform(0.5, 3, shape)
    return td.MDP.from_outcomes(
        lambda s, a: zip(*(each[s, a].tolist() for each in columns), strict=True),
        start=range(n_states),
        actions=3,
    )


def averages():
    for name, env in (
        ("Lost sales at lead time 4", td.MDP.from_arrays(*lost_sales_model()[:2])),
        ("A random model with durations", timed_model(20_000)),
    ):
        solve = partial(td.solve, env, average=True)
        note = f"{solve().value:.3f} a unit of time"
        row(f"{name}, {env.n_states:,} states, on average", f"{seconds(solve, 1):.2f} s", note)


def chains():
    for name, options in (("on average", {"average": True}), ("gamma .99999", {"gamma": 0.99999})):
        before = None
        for n_states in (1000, 10_000, 100_000):
            P, R, mask = stay_or_move_on(n_states)
            taken = seconds(partial(td.solve, td.MDP.from_arrays(P, R), **options))
            note = f"{taken / before:.1f} times the last" if before else ""
            if "gamma" in options and not before:
                peer = DiscreteDP(R.ravel(), P, options["gamma"], *mask.nonzero())
                theirs = seconds(partial(peer.solve, max_iter=2 * n_states), 1)
                note = f"QuantEcon's policy iteration takes {theirs:.2f} s"
            row(f"Stay or move on, {n_states:,} states, {name}", f"{1000 * taken:.3g} ms", note)
            before = taken


def grading():
    _, megabytes, printed = in_new_process("-c", GRADING)
    taken, deaf = map(float, printed.split())
    note = f"The process peaks at {megabytes:.0f} MB; Ctrl-C waits at most {deaf:.2f} s"
    row("Grading a run on a slippery grid of a million states", f"{taken:.1f} s", note)


def walk(moves, rows=100_000, n_states=22_000, seed=0):
    """Return one long log, in which each step adds one of `moves` to the state."""
    rng = np.random.default_rng(seed)
    states, actions = rng.choice(moves, rows + 1).cumsum() % n_states, rng.integers(3, size=rows)
    reward = rng.random(rows) + actions
    return pd.DataFrame(
        {"state": states[:-1], "action": actions, "reward": reward, "next_state": states[1:]}
    )


def fitting():
    for name, moves in (("far", range(22_000)), ("near", range(-20, 23))):
        fit = partial(td.fit, walk(moves), min_count=2)
        quiet, spin = seconds(fit, 1), [sys.executable, "-c", "while True: pass"]
        others = [subprocess.Popen(spin) for _ in os.sched_getaffinity(0)]
        try:
            busy = seconds(fit, 1)
        finally:
            for other in others:
                other.kill()
        job = f"`fit` on 100,000 rows with 22,000 states and {name} moves"
        row(job, f"{quiet:.2f} s", f"{busy:.2f} s with every core busy")


if __name__ == "__main__":
    patience.enabled = False  # Compiling is left out.
    header("Job", "Time", "Notes")
    for section in sys.argv[1:] or ["averages", "chains", "grading", "fitting"]:
        globals()[section]()
