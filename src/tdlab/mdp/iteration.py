"""Value iteration, policy iteration, and the faster blend of the two that is the default."""

import math
from typing import NamedTuple

import numpy as np

from tdlab.errors import NoFiniteAnswerError
from tdlab.mdp.chains import Chain
from tdlab.mdp.model import Model
from tdlab.mdp.sweeps import Backups, PolicyRows, back_up, challenge, improve
from tdlab.util.types import Array

ROUNDING = 4 * np.finfo(float).eps
# Policy iteration ignores gains this small beside the largest value, so that ties cannot cycle.
MARGIN = 1e-12
# Then it tries gains above this share of a state's own value, and keeps them if they are real.
SHARE = 1e-10
MAX_EVALUATION_SWEEPS, MAX_SWEEPS = 40, 100_000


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
    sweeps, error, rows = 0, math.inf, PolicyRows(backups, firsts + policy)
    while sweeps < _patience(n_states):
        size = np.abs(v).max()
        margin = 0.0 if gamma < 1 else MARGIN * size
        least, greatest, _ = improve(backups, gamma, v, v, policy, margin, 0.0)
        change = max(-least, greatest)
        enough = max(tolerance / reach if reach else 0.0, ROUNDING * size)
        if change <= enough:
            error = change * reach
            break
        rows.follow(firsts + policy)
        for _ in range(MAX_EVALUATION_SWEEPS // 4):
            sweeps += 1
            least, greatest = back_up(rows.backups, gamma, v, v)
            if max(-least, greatest) <= max(enough / 2, change / 100):
                break
    return Answer(v[place], policy[place], error)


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
    rows = PolicyRows(backups, chosen)
    v, out, before = backups.reward[chosen], np.empty(n_states), np.zeros(n_states)
    ceiling, rise = backups.reward.copy(), 0.0  # Each pair's value while v was 0.
    ceiling[chosen], candidates = -np.inf, np.empty(len(ceiling) + 1, np.uint32)
    reach, sweeps, changed, spread = gamma / (1 - gamma), 0, n_states, float(np.ptp(v))
    enough = tolerance / reach if reach else math.inf
    while sweeps < (_patience(n_states) if evaluating else MAX_SWEEPS):
        # The fewer actions changed, the further it pays to follow this policy.
        goal = max(enough / 2, spread * min(0.1, changed / n_states)) if evaluating else math.inf
        for left in range(MAX_EVALUATION_SWEEPS, -1, -1):
            least, greatest = back_up(rows.backups, gamma, v, out)
            sweeps += 1
            if greatest - least <= goal or not left:
                break
            v, out = out, v
        growth, size = (v - before).max(), np.abs(v).max()
        rise += gamma * (max(growth, 0.0) if can_end else growth) + ROUNDING * size
        onward = np.full(len(model.alike), np.nan)
        challenge(backups, gamma, v, out, chosen, ceiling, rise, candidates, model.alike, onward)
        change, changed = out - v, rows.follow(chosen)
        least, greatest = change.min(), change.max()
        v, out, before, spread = out, before, v, _spread(least, greatest, can_end)
        if spread <= max(enough, ROUNDING * size):
            middle = 0.0 if can_end else reach * (least + greatest) / 2
            return Answer(v + middle, chosen % n_actions, spread * reach)
    return Answer(v, chosen % n_actions, math.inf)


def policy_iteration(
    model: Model, backups: Backups, gamma: float, policy: Array, guess: Array | None = None
) -> Answer:
    """Evaluate exactly and improve, until no action is better. States with no usable action
    keep the value that their action earns.
    """
    live = (backups.reward > -np.inf).reshape(model.mask.shape).any(axis=1)
    tried, settled = set(), None
    while True:
        v, _ = Chain.of(model, policy).values(gamma, guess=guess)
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
        _, gain, changed = improve(backups, gamma, guess, guess.copy(), improved, margin, 0.0)
        answer = Answer(v, policy, max(gain, 0.0) / (1 - gamma if gamma < 1 else 1))
        if not changed:  # One huge value elsewhere must not hide a gain here.
            improve(backups, gamma, guess, guess.copy(), improved, 0.0, SHARE)
            settled = answer
        if hash(improved.tobytes()) in tried:
            return answer
        policy = improved


def _is_better(new: Array, old: Array) -> bool:
    noise = SHARE * (np.abs(old) + np.median(np.abs(old)) * 1e-6)
    return bool((new >= old - MARGIN * np.abs(old).max()).all() and (new > old + noise).any())


def _spread(least: float, greatest: float, can_end: bool) -> float:
    """An ended episode is one more state, whose value never changes."""
    return max(greatest, 0.0) - min(least, 0.0) if can_end else greatest - least


def _patience(n_states: int) -> int:
    """After this many sweeps, exact evaluations are likely to be the quicker way."""
    return min(n_states // 4, 1000 + 2 * math.isqrt(n_states))
