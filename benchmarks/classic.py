"""How the classic methods do with no settings, whatever the rewards' scale and level.

A gap is (best - the policy's exact value) / min(|best|, best - the random policy's value), taken
on the problem as it was before its rewards were scaled and shifted.
"""

import sys

import numpy as np
from common import header, row
from scipy import stats

import tdlab as td
from tdlab.methods.catalogue import builtin_methods

# The defaults were chosen on problems with seeds below this.
FRESH = 5000


def stock(price=5.0):
    """0 to 20 in stock, and Poisson(4) demand. With no `price`, a lost sale costs 5 instead."""
    levels = np.arange(21)
    demand = stats.poisson(4)
    left = demand.pmf(levels[:, None] - levels)
    left[:, 0] = demand.sf(levels - 1)
    stocked, unsold = np.minimum(levels[:, None] + levels, 20), left @ levels
    sold = levels - unsold
    takings = price * sold if price else -5 * (4 - sold)
    rewards = (takings - 0.3 * unsold)[stocked] - 2 * levels - 6 * (levels > 0)
    return left[stocked], rewards, np.eye(21)[0]


def random_problem(seed):
    """Every twelve seeds mix endless and episodic, sparse and dense, and three scales.

    In the episodic ones, a fifth of the pairs may end the episode, and it often pays to avoid them.
    """
    rng = np.random.default_rng(seed)
    n_states, n_actions, outcomes = rng.integers(10, 61), rng.integers(2, 7), rng.integers(2, 5)
    episodic, sparse, size = seed % 2, seed // 2 % 2, seed // 4 % 3 - 1
    P = np.zeros((n_states + 1, n_actions, n_states + 1))
    for s, a in np.ndindex(n_states, n_actions):
        P[s, a, rng.choice(n_states, outcomes, replace=False)] = rng.dirichlet(np.ones(outcomes))
    R = rng.normal(size=P.shape[:2])
    if sparse:
        R[:] = 0
        R[rng.choice(n_states, 1 + n_states // 20, replace=False)] = 1
    if episodic:
        ending = rng.random(R.shape) * (rng.random(R.shape) < 0.2)
        P *= 1 - ending[..., None]
        P[..., -1], P[-1, :, -1], R[-1] = ending, 1, 0
    else:
        P, R = P[:-1, :, :-1], R[:-1]
    shift = 0 if episodic else rng.choice([-100, 100])
    return (P, R, np.eye(len(P))[0]), 1000.0**size, shift


def gap(problem, method, seed, scale=1.0, shift=0.0):
    P, R, start = problem
    plain = td.MDP.from_arrays(P, R, start, time_limit=500)
    run = td.train(
        td.MDP.from_arrays(P, scale * (R + shift), start, time_limit=500), method, seed=seed
    )
    best, aimless = td.solve(plain).value, td.evaluate(plain, "random").value
    return max(0.0, best - td.evaluate(plain, run.policy).value) / min(abs(best), best - aimless)


def stocks(names):
    header("Method", "Stock", "-1000", "+1000", "Costs only", "-1000", "+1000")
    for name in names or [name for name, cls in builtin_methods().items() if not cls._predicts]:
        cases = [(stock(price), shift) for price in (5, 0) for shift in (0, -1000, 1000)]
        row(name, *(f"{gap(case, name, FRESH, shift=shift):.2%}" for case, shift in cases))


def problems(names, seeds=range(FRESH, FRESH + 24)):
    header("Method", "Endless: within 1%", "Worst gap", "Episodic: within 1%", "Worst gap")
    for name in names or ["q-learning", "monte-carlo", "actor-critic"]:
        cases = map(random_problem, seeds)
        gaps = np.array([gap(case, name, FRESH, *change) for case, *change in cases])
        kinds = [gaps[np.array(seeds) % 2 == episodic] for episodic in (0, 1)]
        cells = [(f"{(each <= 0.01).sum()} of {len(each)}", f"{each.max():.2%}") for each in kinds]
        row(name, *cells[0], *cells[1])


if __name__ == "__main__":
    for section in sys.argv[1:2] or ["stocks", "problems"]:
        globals()[section](sys.argv[2:])
