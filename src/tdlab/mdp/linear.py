"""Large systems x = b + P x, by BiCGSTAB with incomplete LU factors.

Chains that mix quickly need few steps, and their factors would be dense. Those that mix slowly,
such as grids, factor well. So steps and ever finer factors take turns, on a growing budget.
Nothing calls BLAS, whose threads stall on a busy machine, and no call keeps Ctrl-C waiting.
"""

import numpy as np

from tdlab.errors import TdlabError
from tdlab.jit.compiler import kernel
from tdlab.mdp.sweeps import Backups, expectation
from tdlab.util.statistics import dot
from tdlab.util.types import Array

# A system is solved when the Bellman residual is this small beside the largest value.
# Where rounding keeps it from the first figure, the second is accepted.
RESIDUAL, LOOSEST_RESIDUAL = 1e-13, 1e-10
# In effect, what happens after 1 / DAMPING steps is left out.
DAMPING = 1e-12
# Factors leave out the probabilities below a threshold, which starts here and falls by this ratio.
FIRST_DROP, FINER = 1e-2, 30
ROUNDS, WORK_PER_CALL, MOST_ENTRIES = 12, 10**7, 2**28


def fixed_point(system: Backups, x: Array, kept: float = 0.97) -> Array:
    """Solve from a guess, with a row a state. Unless rows sum to at most 1, `kept` must be 0."""
    if not system.reward.any():
        return np.zeros(len(x))
    factors, drop, steps = None, FIRST_DROP, 5
    before, is_solved = np.inf, False
    for done in range(ROUNDS):
        residual = system.q(1.0, x).ravel() - x
        size, scale = np.abs(residual).max(), np.abs(x).max()
        is_stuck = is_solved and size > before / 2
        if size <= (LOOSEST_RESIDUAL if is_stuck else RESIDUAL) * scale:
            return x
        if not is_solved:
            steps *= 2
            work = len(system.carry) + (int(factors.last[-1]) if factors else 0)
            if finer := _factored(system, drop, kept, steps * work):
                factors, drop = finer, drop / FINER
        # Damping takes a second round to undo, so it waits until a chain has proved hard.
        damping, longest = (DAMPING, 10 / DAMPING) if done > 1 else (0.0, 0.01 / DAMPING)
        bounds = scale / size, (2 * scale + longest * np.abs(system.reward).max()) / size
        with np.errstate(all="ignore"):
            step, is_solved = _bicgstab(system, factors, residual / size, damping, *bounds, steps)
        x, before = x + size * step, size
    raise TdlabError("A policy's values cannot be computed accurately. Use a smaller gamma.")


def _bicgstab(
    system: Backups,
    factors: Backups | None,
    r: Array,
    damping: float,
    scale: float,
    most: float,
    steps: int,
) -> tuple[Array, bool]:
    """Solve x = r + P x (van der Vorst, 1992), until so many steps fail to gain a digit.

    Return the best x, and whether it is enough to correct values of the size `scale`.
    An entry above `most` shows that the method has broken down.
    """

    def move(direction: Array) -> tuple[Array, Array]:
        y = direction.copy()
        if factors:
            _substitute(factors, y)
        return y, system._replace(reward=y).q(damping - 1, y).ravel()

    shadow = np.random.default_rng(0).random(len(r))  # A sparse one, such as r, breaks down.
    x, best, p = np.zeros(len(r)), np.zeros(len(r)), r.copy()
    rho, least, left = np.float64(dot(shadow, r)), 1 / max(scale, 1.0), steps
    while left := left - 1:
        y, v = move(p)
        alpha = rho / dot(shadow, v)
        largest, miss = _advance(x, r, y, v, alpha)
        if miss > RESIDUAL / 2 * max(scale, largest, 1.0):
            y, t = move(r)
            omega = np.divide(dot(t, r), dot(t, t))
            largest, miss = _advance(x, r, y, t, omega)
        if not largest < most:
            break
        if (miss := miss / max(scale, largest, 1.0)) <= RESIDUAL / 2:
            return x, True
        if miss < least / 10:
            best, least, left = x.copy(), miss, steps
        rho, earlier = np.float64(dot(shadow, r)), rho
        p -= omega * v
        p *= rho / earlier * alpha / omega
        p += r
    return best, False


@kernel
def _advance(x: Array, r: Array, move: Array, effect: Array, size: float) -> tuple[float, float]:
    """Return the largest entries of x and of the residual r, or infinity, after a move."""
    largest = miss = 0.0
    for s in range(len(x)):
        x[s] += size * move[s]
        r[s] -= size * effect[s]
        largest, miss = max(largest, abs(x[s])), max(miss, abs(r[s]))
    return largest if abs(size) < np.inf else np.inf, miss


def _factored(system: Backups, drop: float, kept: float, budget: int) -> Backups | None:
    """Return factors, unless they take more work than the budget.

    Rows 2s and 2s + 1 have state s's entries in L and in U, and its reward is 1 over its pivot.
    """
    n = len(system.reward)
    room = min(budget + 2 * n, MOST_ENTRIES)  # Only what is used takes memory.
    factors = np.zeros(2 * n + 1, np.uint32), np.empty(room, np.uint32), np.empty(room), np.empty(n)
    row, pending, done = np.zeros(n), np.empty(n, np.int64), 0
    allowance = min(budget // 16 + 1, WORK_PER_CALL)
    while done < n:
        if factors[0][2 * done] + allowance + n > room:
            return None
        first, done = done, _factor(system, factors, done, allowance, drop, kept, row, pending)
        budget -= allowance
        if allowance * (n - done) > max(budget, 0) * (done - first):
            return None
    return Backups.packed(*factors)


@kernel
def _factor(
    system: Backups,
    factors: tuple[Array, Array, Array, Array],
    first: int,
    allowance: int,
    drop: float,
    kept: float,
    row: Array,
    pending: Array,
) -> int:
    """Write each state's row in terms of later states (Saad's ILUT). Return how far it got.

    A share `kept` of what is dropped stays in the state, so that slow chains stay slow.
    `pending` lists the row's earlier states in falling order and, from its far end, the later ones.
    """
    offsets, states, weights, scales = factors
    n, size = len(row), np.int64(offsets[2 * first])
    for s in range(first, n):
        if allowance <= 0:
            return s
        earlier, later, lost, share = 0, n, 0.0, 1.0
        targets, chances = system.next_state, system.carry
        start, end = system.first[s], system.last[s]
        while share:
            allowance -= 1 + int(np.int64(end - start))
            for i in range(start, end):
                t, amount = np.int64(targets[i]), share * chances[i]
                if amount and not row[t] and t > s:
                    later -= 1
                    pending[later] = t
                elif amount and not row[t] and t < s:
                    place, earlier = earlier, earlier + 1
                    while place and pending[place - 1] < t:
                        pending[place], place = pending[place - 1], place - 1
                    pending[place] = t
                    allowance -= (earlier - place) >> 3
                row[t] += amount
            share = 0.0
            while earlier and not share:
                earlier -= 1
                t = pending[earlier]
                share, row[t] = row[t], 0.0
                if share < drop * (1 - row[s]):
                    lost, share = lost + share, 0.0
                else:
                    states[size], weights[size], size = t, share, size + 1
                    targets, chances = states, weights
                    start, end = offsets[2 * t + 1], offsets[2 * t + 2]
        offsets[2 * s + 1], pivot, row[s] = size, 1 + DAMPING - row[s], 0.0
        for t in pending[later:]:
            if row[t] < drop * pivot:
                lost += row[t]
            else:
                states[size], weights[size], size = t, row[t], size + 1
            row[t] = 0.0
        offsets[2 * s + 2], scales[s] = size, 1 / max(pivot - kept * lost, DAMPING)
        for i in range(np.int64(offsets[2 * s]), size):
            weights[i] *= scales[s]
    return n


@kernel
def _substitute(factors: Backups, x: Array) -> None:
    for s in range(len(x)):
        x[s] = factors.reward[s] * x[s] + expectation(factors, 2 * s, x)
    for s in range(len(x) - 1, -1, -1):
        x[s] += expectation(factors, 2 * s + 1, x)
