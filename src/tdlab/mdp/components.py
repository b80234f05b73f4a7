"""Evaluates a Markov chain one strongly connected component at a time, successors first.

Most policies' chains fall into small components, which are solved directly. That also finds
the loops that never end, where a plain linear solve at gamma = 1 would fail.
"""

import numpy as np

from tdlab.jit.compiler import kernel
from tdlab.mdp.sweeps import Backups
from tdlab.util.types import Array

LARGEST_DIRECT = 256
VALUE, ENDS = range(2)
# A state is UNSEEN, on the search stack (its place there, from 1), or one of these.
UNSEEN, SOLVED, DEFERRED = 0, -1, -2
Workspace = tuple[Array, Array, Array, Array]


def workspace(n_states: int, stop: Array) -> Workspace:
    """Another thread may set `stop[0]`, if it no longer wants the results."""
    side = min(n_states, LARGEST_DIRECT)
    indices, means = np.empty((4, n_states), np.int64), np.empty((2, n_states))
    return indices, means, np.empty((side, side + 2)), stop


@kernel
def evaluate_chains(
    backups: Backups,
    ending: Array,
    all_rows: Array,
    roots: Array,
    gamma: float,
    all_results: Array,
    all_status: Array,
    scratch: Workspace,
) -> None:
    """In chain k, state s has the outcomes of row `all_rows[k, s]`. Search from `roots` (Tarjan).

    Write each state's value and probability of ending. Components too large to solve here, and
    the states that lead to them, are DEFERRED. `scratch` comes from `workspace`.
    """
    begin, end, next_state, carry, _ = backups
    indices = scratch[0]
    stack, path, cursor, low = indices[0], indices[1], indices[2], indices[3]
    for k in range(len(all_rows)):
        rows, results, status = all_rows[k], all_results[k], all_status[k]
        for root in roots:
            size, depth, s = 0, 0, root if status[root] == UNSEEN else -1
            while s >= 0 or depth:
                if s >= 0:
                    stack[size], path[depth], cursor[depth] = s, s, begin[rows[s]]
                    size, depth = size + 1, depth + 1
                    status[s] = low[s] = size
                top, s = path[depth - 1], -1
                i, last = cursor[depth - 1], end[rows[top]]
                while i < last and s < 0:
                    after = np.int64(next_state[i])
                    if carry[i] > 0 and status[after] == UNSEEN:
                        s = after
                    elif carry[i] > 0 and status[after] > 0:
                        low[top] = min(low[top], status[after])
                    i += 1
                cursor[depth - 1] = i
                if s < 0:
                    depth -= 1
                    if low[top] == status[top]:
                        first = status[top] - 1
                        component = stack[first:size]
                        _solve(backups, ending, rows, component, gamma, scratch, results, status)
                        size = first
                    else:
                        low[path[depth - 1]] = min(low[path[depth - 1]], low[top])


def _solve(
    backups: Backups,
    ending: Array,
    rows: Array,
    component: Array,
    gamma: float,
    scratch: Workspace,
    results: Array,
    status: Array,
) -> None:
    """Solve a component from the top of the search stack, whose successors are all done."""
    begin, end, next_state, carry, reward = backups
    _, mean, matrix, stop = scratch
    count, first = len(component), status[component[0]]
    deferred, leaves, may_end, may_loop, infinite = count > len(matrix), False, False, False, 0.0
    for s in component:
        row = rows[s]
        leaves |= ending[row] > 0
        may_end |= ending[row] > 0
        for i in range(begin[row], end[row]):
            after = next_state[i]
            if carry[i] > 0 and status[after] < 0:
                leaves = True
                deferred |= status[after] != SOLVED
                may_end |= results[after, ENDS] > 0
                may_loop |= results[after, ENDS] < 1
                if not abs(results[after, VALUE]) < np.inf:
                    infinite += results[after, VALUE]
    endless = not leaves and gamma == 1
    if endless:
        infinite = _sum_for_ever(backups, rows, component, status, mean, stop)

    for column in range(2):
        is_known = (endless or infinite != 0) if column == VALUE else not (may_end and may_loop)
        if is_known or deferred:
            # A deferred probability of ending that is not 0 or 1 is marked by one half.
            known = infinite if column == VALUE else (may_end / 2 if may_loop else may_end * 1.0)
            for s in component:
                results[s, column] = known
            continue
        discount = gamma if column == VALUE else 1.0
        for m in range(count):
            row = rows[component[m]]
            for j in range(count):
                matrix[m, j] = 0.0
            leaving, total = ending[row], reward[row] if column == VALUE else ending[row]
            for i in range(begin[row], end[row]):
                after = next_state[i]
                if carry[i] > 0 and status[after] > 0:
                    matrix[m, status[after] - first] += discount * carry[i]
                elif carry[i] > 0:
                    leaving += carry[i]
                    total += discount * carry[i] * results[after, column]
            matrix[m, count], matrix[m, count + 1] = 1 - discount + discount * leaving, total
        _eliminate(matrix, count)
        for m in range(count):
            results[component[m], column] = matrix[m, count + 1]
    for s in component:
        status[s] = DEFERRED if deferred and not endless else SOLVED


def _eliminate(matrix: Array, count: int) -> None:
    """Solve x = b + P x, given as columns [P, probability of leaving, b]; x replaces b.

    Each pivot is a sum of outflows, not 1 - P[k, k], so nothing cancels however rare the exit.
    """
    for k in range(count):
        pivot = 0.0
        for j in range(k + 1, count + 1):
            pivot += matrix[k, j]
        matrix[k, k] = pivot
        for i in range(k + 1, count):
            if matrix[i, k] > 0:
                share = matrix[i, k] / pivot
                for j in range(k + 1, count + 2):
                    matrix[i, j] += share * matrix[k, j]
    for k in range(count - 1, -1, -1):
        total = matrix[k, count + 1]
        for j in range(k + 1, count):
            total += matrix[k, j] * matrix[j, count + 1]
        matrix[k, count + 1] = total / matrix[k, k]


def _sum_for_ever(
    backups: Backups, rows: Array, component: Array, status: Array, mean: Array, stop: Array
) -> float:
    """Return the total reward in a loop that is never left: 0, infinite, or NaN if it has no sign.

    Averaging the rewards along the chain keeps their long-run mean, and ends with its sign.
    """
    begin, end, next_state, carry, reward = backups
    first = status[component[0]]
    for m, s in enumerate(component):
        mean[0, m] = reward[rows[s]]
    noise = 0.0
    for sweep in range(100_000):
        least, greatest, now = np.inf, -np.inf, sweep & 1
        for m in range(len(component)):
            least, greatest = min(least, mean[now, m]), max(greatest, mean[now, m])
            row, onward = rows[component[m]], 0.0
            for i in range(begin[row], end[row]):
                if carry[i] > 0:
                    onward += carry[i] * mean[now, status[next_state[i]] - first]
            mean[1 - now, m] = (mean[now, m] + onward) / 2
        if sweep == 0 and (least >= 0 or greatest <= 0):
            return 0.0 if least == greatest == 0 else np.inf if least >= 0 else -np.inf
        noise = max(noise, 1e-12 * (greatest - least))
        if least > noise or greatest < -noise:
            return np.inf if least > 0 else -np.inf
        if greatest - least <= noise or stop[0]:
            break
    return np.nan
