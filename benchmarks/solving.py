"""From raw arrays to the answer on one core, beside QuantEcon, both to an error of 1e-6.

Each side's time includes making its model. QuantEcon gets the fastest of its methods and forms,
already converted. Its policy iteration and dense form are tried only on small models: on the others
they take minutes or tens of GB. Name some problems to run only those.
"""

import sys
import time
import timeit
from functools import partial

from common import header, row, use_one_core

use_one_core()

import numpy as np
from problems import random_dense, random_sparse, slippery_grid, stock_control
from quantecon.markov import DiscreteDP
from scipy import sparse

import tdlab as td
from tdlab.jit import patience

PROBLEMS = {
    "grid 400 x 250": slippery_grid,
    "grid 50 x 50": partial(slippery_grid, 50, 50),
    "grid 10 x 10": partial(slippery_grid, 10, 10),
    "random, 5 outcomes": random_sparse,
    "random, 3 outcomes": partial(random_sparse, outcomes=3),
    "random, 30 actions": partial(random_sparse, 5000, 30, 10),
    "random, 2 actions": partial(random_sparse, 20_000, 2, 2),
    "random, medium": partial(random_sparse, 1000, 4, 3),
    "random, small": partial(random_sparse, 100, 4, 3),
    "stock to 300": stock_control,
    "stock to 50": partial(stock_control, 50, 8),
    "dense, large": random_dense,
    "dense, medium": partial(random_dense, 200, 20),
    "dense, small": partial(random_dense, 50, 5),
}
SMALL = 1000


def ours(P, R, mask, gamma):
    return td.solve(td.MDP.from_arrays(P, R, mask=mask, gamma=gamma), tolerance=1e-6).v


def theirs(P, R, indices, gamma, method):
    return DiscreteDP(R, P, gamma, *indices).solve(method, epsilon=1e-6, max_iter=10_000).v


def entrants(P, R, mask, gamma):
    """Return each way to solve it, by name."""
    pairs, is_small = np.flatnonzero(mask), len(R) <= SMALL
    forms = {"sparse": P[pairs]} if sparse.issparse(P) else {"dense": P}
    if is_small and "sparse" in forms:
        forms["dense"] = forms["sparse"].toarray()
    indices = np.divmod(pairs, R.shape[1])
    return {"tdlab": partial(ours, P, R, mask, gamma)} | {
        f"{method}, {form}": partial(theirs, matrix, R.ravel()[pairs], indices, gamma, method)
        for form, matrix in forms.items()
        for method in (("mpi", "pi") if is_small else ("mpi",))
    }


def race(ways, seconds=0.3):
    """Check that all agree. Then take turns of 5 ms or more, and return each one's least time."""
    answers, times = [work() for work in ways.values()], dict.fromkeys(ways, np.inf)
    assert np.ptp(answers, axis=0).max() < 2e-6
    turns, deadline = 0, time.process_time() + seconds
    while turns < 2 or time.process_time() < deadline:
        turns += 1
        for name, work in ways.items():
            if times[name] == np.inf or times[name] < 20 * min(times.values()):
                repeat = 2 + int(0.005 / times[name])
                turn = timeit.repeat(work, timer=time.process_time, number=1, repeat=repeat)
                times[name] = min(times[name], *turn)
    return times


if __name__ == "__main__":
    patience.enabled = False  # Compiling is left out, on both sides.
    header("Problem", "States x actions", "gamma", "tdlab", "QuantEcon", "Its method", "Ratio")
    for name, problem in PROBLEMS.items():
        if not name.startswith(tuple(sys.argv[1:]) or ""):
            continue
        P, R, mask = problem()
        for gamma in (0.9, 0.99, 0.999):
            times = race(entrants(P, R, mask, gamma))
            own, best = times.pop("tdlab"), min(times, key=times.get)
            shown = (f"{1000 * each:.3g} ms" for each in (own, times[best]))
            size = f"{len(R):,} x {R.shape[1]}"
            row(name, size, gamma, *shown, best, f"{times[best] / own:.1f}")
