"""Value iteration, policy iteration, and the faster blend of the two that is the default."""

import math
from typing import NamedTuple

import numpy as np

from tdlab.errors import NoFiniteAnswerError
from tdlab.mdp.chains import Chain
from tdlab.mdp.graph import Graph
from tdlab.mdp.model import Model
from tdlab.mdp.sweeps import ROUNDING, Backups, PolicyRows, challenge, improve, settle, spread
from tdlab.util.types import Array

# Policy iteration ignores gains this small beside the largest value, so that ties cannot cycle.
MARGIN = 1e-12
# Then it tries gains above this share of a state's own value, and keeps them if they are real.
SHARE = 1e-10
MAX_SWEEPS, WORK_PER_CALL = 100_000, 5 * 10**7
# Exact evaluations are likely to be quicker where so many sweeps do not cut the error tenfold.
PATIENCE = 100
# The least number of states by which a wavefront advances.
STRIDE = 128
# Policy iteration seldom needs more rounds, unless its gains creep along a chain.
USUAL_ROUNDS = 6


class Answer(NamedTuple):
    v: Array
    policy: Array
    error: float


def sweep_in_order(
    backups: Backups, gamma: float, v: Array, policy: Array, order: Array, tolerance: float
) -> Answer:
    """Modified policy iteration by Gauss-Seidel sweeps, over states in the given order.

    With the states nearest an end first, one sweep carries values the whole way back. A sweep
    contracts by gamma, so its largest change times gamma / (1 - gamma) bounds the error.
    """
    n_states, n_actions = len(v), len(backups.reward) // len(v)
    place = np.empty(n_states, np.uint32)
    place[order] = np.arange(n_states)
    backups = backups.rows((order[:, None] * n_actions + np.arange(n_actions)).ravel(), place)
    v, policy, firsts = v[order], policy[order], np.arange(n_states) * n_actions
    reach = gamma / (1 - gamma) if gamma < 1 else 0.0
    wanted, resolution = (tolerance / reach, 4 * ROUNDING) if reach else (0.0, MARGIN)
    _wavefront(backups, gamma, v, policy, wanted / 4, ROUNDING if reach else MARGIN / 40)
    patience, rows = _Patience(n_states), None
    while True:
        size = np.abs(v).max()
        margin, enough = 0.0 if gamma < 1 else MARGIN * size, max(wanted, resolution * size)
        least, greatest, _ = improve(backups, gamma, v, v, policy, margin, 0.0, 0, n_states)
        if (change := max(-least, greatest)) <= enough or patience.is_lost(change):
            return Answer(v[place], policy[place], change * reach if change <= enough else math.inf)
        rows = rows or PolicyRows(backups, n_states)
        rows.follow(firsts + policy)
        goal = max(enough / 2, change / 100)
        patience.left -= settle(rows.backups, gamma, v, v, goal, True, _per_call(rows, 10))


def _wavefront(
    backups: Backups, gamma: float, v: Array, policy: Array, enough: float, share: float
) -> None:
    """Sweep a band of states, which takes in those next in order and lets go of the settled.

    A full sweep gets past only one step away from the end, and a long way has many. In the band,
    the states behind have always had more sweeps, so a few dozen do however long the way.
    """
    n_actions, fronts = len(backups.reward) // len(v), [0, min(STRIDE, len(v))]
    while fronts[-1] < len(v):
        begin, end = backups.first[fronts[-2] * n_actions], backups.first[fronts[-1] * n_actions]
        reached = int(backups.next_state[begin:end].max(initial=0)) + 1
        fronts.append(min(max(reached, fronts[-1] + STRIDE), len(v)))
    fronts += fronts[-1:] * min(len(fronts) - 2, PATIENCE)
    rear = 0
    for k, front in enumerate(fronts):
        if (rear := max(rear, fronts[max(k - PATIENCE, 0)])) < front:
            margin = float(max(enough, share * abs(v[rear])))
            _, _, rear = improve(backups, gamma, v, v, policy, margin, 0.0, rear, front)


def sweep_together(
    model: Model, backups: Backups, gamma: float, policy: Array, tolerance: float, evaluating: bool
) -> Answer:
    """Value iteration or, if `evaluating`, modified policy iteration, with MacQueen's bounds.

    After a backup, the optimum and the greedy policy's value both lie between the new values
    plus gamma / (1 - gamma) times the least and the greatest change. Where the chain mixes,
    those close up long before the values settle, however near gamma is to 1.
    """
    n_states, n_actions, can_end = model.n_states, model.n_actions, model.can_end
    chosen = np.arange(n_states) * n_actions + policy
    rows, patience = PolicyRows(backups, n_states), _Patience(n_states)
    changed = rows.follow(chosen)
    v, out = backups.reward[chosen], np.empty(n_states)
    ceiling, rise = backups.reward.copy(), 0.0  # Each pair's value while v was 0.
    ceiling[chosen], candidates = -np.inf, np.empty(len(ceiling) + 1, np.uint32)
    is_shared = (backups.last - backups.first).sum() > 2 * len(backups.carry)
    bounds = ceiling, np.zeros(n_states), candidates, np.empty(len(backups.carry) * is_shared)
    reach, width = gamma / (1 - gamma), float(v.max() - v.min())
    enough = tolerance / reach if reach else math.inf
    most = _per_call(rows, 40 if evaluating else 1)
    for _ in range(MAX_SWEEPS):
        # The fewer actions changed, the further it pays to follow this policy.
        goal = float(max(enough / 2, width * min(0.3, 3 * changed / n_states)))
        patience.left -= settle(rows.backups, gamma, v, out, goal, False, most)
        rise, size, least, greatest = challenge(
            backups, gamma, v, out, chosen, bounds, rise, can_end
        )
        v, out, changed, width = out, v, rows.follow(chosen), spread(least, greatest, can_end)
        if width <= max(enough, ROUNDING * size):
            middle = 0.0 if can_end else reach * (least + greatest) / 2
            return Answer(v + middle, chosen % n_actions, width * reach)
        if evaluating and patience.is_lost(width):
            break
    return Answer(v, chosen % n_actions, math.inf)


def policy_iteration(
    model: Model, backups: Backups, gamma: float, policy: Array, guess: Array | None = None
) -> Answer:
    """Evaluate exactly and improve, until no action is better. States with no usable action
    keep the value that their action earns.
    """
    live = (backups.reward > -np.inf).reshape(model.mask.shape).any(axis=1)
    tried, settled, changed = set(), None, 0
    while True:
        v = Chain.of(model, policy).values(gamma, guess=guess)
        for s in np.flatnonzero(v == np.inf)[:1]:
            raise NoFiniteAnswerError(
                f"There is no finite answer at gamma = 1: from state {s}, a policy can collect "
                "reward for ever. Use gamma < 1, a horizon, or the average reward."
            )
        guess = np.where(live, v, 0.0)
        if settled and not _is_better(guess[live], settled.v[live]):
            return settled
        tried.add(hash(policy.tobytes()))
        improved, margin, settled = policy.copy(), MARGIN * np.abs(guess).max(), None
        ahead = guess.copy()
        _, gain, _ = improve(backups, gamma, guess, ahead, improved, margin, 0.0, 0, len(v))
        answer = Answer(v, policy, max(gain, 0.0) / (1 - gamma if gamma < 1 else 1))
        before, changed = changed, int((improved != policy).sum())
        if not changed:  # One huge value elsewhere must not hide a gain here.
            improve(backups, gamma, guess, ahead, improved, 0.0, SHARE, 0, len(v))
            settled = answer
        elif len(tried) > USUAL_ROUNDS and changed > 0.8 * before:
            # Head for the best of the gains from everywhere, wherever that proves better.
            goals = live & (ahead >= ahead[improved != policy].max())
            _, toward = Graph(model).toward_ends(backups.reward > -np.inf, goals, ends=False)
            toward = np.where(goals | (toward < 0), improved, toward)
            worth = Chain.of(model, toward).values(gamma, guess=guess)
            improved = np.where(worth > ahead + margin, toward, improved)
        if hash(improved.tobytes()) in tried:
            return answer
        policy = improved


def _is_better(new: Array, old: Array) -> bool:
    noise = SHARE * (np.abs(old) + np.median(np.abs(old)) * 1e-6)
    return bool((new >= old - MARGIN * np.abs(old).max()).all() and (new > old + noise).any())


def _per_call(rows: PolicyRows, sweeps: int) -> int:
    """Ctrl-C is heard only between calls."""
    return min(sweeps, 1 + WORK_PER_CALL // (1 + len(rows.backups.carry)))


class _Patience:
    """Counts down the sweeps that are left in which to cut the error tenfold."""

    def __init__(self, n_states: int) -> None:
        self.left = self.sweeps = min(n_states // 4, PATIENCE)
        self.error = math.inf if self.sweeps else 0.0

    def is_lost(self, error: float) -> bool:
        if error < self.error / 10:
            self.error, self.left = error, self.sweeps
        return self.left <= 0
