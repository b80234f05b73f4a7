"""Exact solving on one core, beside QuantEcon's fastest method, both to an error of 1e-6.

Each side's model is built first, and that is not timed. QuantEcon's policy iteration and its
dense form are tried only on the stock model: on the others they take minutes or tens of GB.
"""

from common import header, in_new_process, row, seconds, use_one_core

use_one_core()

import numpy as np
from problems import SOLVING
from quantecon.markov import DiscreteDP

import tdlab as td

MILLION = """
import time, tdlab as td
env = td.gridworld(1000, 1000, goals=[(999, 999)], slip=0.2, gamma=0.99)
started = time.perf_counter()
td.solve(env).q
print(f"{time.perf_counter() - started:.1f}")
"""

if __name__ == "__main__":
    _, megabytes, taken = in_new_process("-c", MILLION)
    print(f"A slippery grid of a million states solves in {taken} s and {megabytes:.0f} MB.")
    header("Problem", "gamma", "tdlab", "QuantEcon", "Its method", "Ratio", "tdlab's build")
    for name, problem in SOLVING.items():
        P, R, mask = problem()
        build = seconds(lambda: td.MDP.from_arrays(P, R, mask=mask), 1)
        env, pairs = td.MDP.from_arrays(P, R, mask=mask), np.flatnonzero(mask)
        is_small = P.shape[1] < 2000
        forms = {"sparse": P[pairs]} | ({"dense": P[pairs].toarray()} if is_small else {})
        for gamma in (0.9, 0.99, 0.999):
            ours, theirs = seconds(lambda: td.solve(env, gamma=gamma, tolerance=1e-6), 5), {}
            for form, matrix in forms.items():
                peer = DiscreteDP(R.ravel()[pairs], matrix, gamma, *np.divmod(pairs, R.shape[1]))
                for method in ("mpi", "pi") if is_small else ("mpi",):
                    settings = {"method": method, "epsilon": 1e-6, "max_iter": 10_000}
                    theirs[f"{method}, {form}"] = seconds(lambda: peer.solve(**settings))
                    gap = peer.solve(**settings).v - td.solve(env, gamma=gamma, tolerance=1e-6).v
                    assert np.abs(gap).max() < 2e-6
            best = min(theirs, key=theirs.get)
            times = (f"{1000 * each:.3g} ms" for each in (ours, theirs[best]))
            row(name, gamma, *times, best, f"{theirs[best] / ours:.1f}", f"{1000 * build:.0f} ms")
