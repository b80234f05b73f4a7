"""Value iteration, policy iteration, and the faster blend of the two that is the default."""

import math
from typing import NamedTuple

import numpy as np

from tdlab.engine.parts import Array
from tdlab.envs.model import Model
from tdlab.errors import NoFiniteAnswerError
from tdlab.exact.chains import Chain
from tdlab.exact.sweeps import Backups, back_up, improve

ROUNDING = 4 * np.finfo(float).eps
# Policy iteration ignores gains this small beside the largest value, so that ties cannot cycle.
MARGIN = 1e-12
NO_SKIPPING = np.zeros(0)
MAX_EVALUATION_SWEEPS = 40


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
    sweeps, error, chain = 0, math.inf, None
    while sweeps < _patience(n_states):
        size = np.abs(v).max()
        margin = 0.0 if gamma < 1 else MARGIN * size
        least, greatest, changed = improve(*backups, gamma, v, v, policy, margin, NO_SKIPPING, 0.0)
        change = max(-least, greatest)
        enough = max(tolerance / reach if reach else 0.0, ROUNDING * size)
        if change <= enough:
            error = change * reach
            break
        if changed or chain is None:
            chain = backups.rows(firsts + policy)
        for _ in range(MAX_EVALUATION_SWEEPS // 4):
            sweeps += 1
            least, greatest = back_up(*chain, gamma, v, v)
            if max(-least, greatest) <= max(enough / 2, change / 100):
                break
    return Answer(v[place], policy[place], error)


def sweep_together(
    backups: Backups, gamma: float, policy: Array, tolerance: float, can_end: bool, evaluating: bool
) -> Answer:
    """Value iteration or, if `evaluating`, modified policy iteration, with MacQueen's bounds.

    After a backup, the optimum and the greedy policy's value both lie between the new values
    plus gamma / (1 - gamma) times the least and the greatest change. Where the chain mixes,
    those close up long before the values settle, however near gamma is to 1.
    """
    n_states = len(policy)
    firsts = np.arange(n_states) * (len(backups.reward) // n_states)
    v, out, before = backups.reward[firsts + policy], np.empty(n_states), np.zeros(n_states)
    ceiling, rise = backups.reward.copy(), 0.0  # Pairs' values while v was 0.
    reach, sweeps, chain, changed, spread = gamma / (1 - gamma), 0, None, n_states, float(np.ptp(v))
    enough = tolerance / reach if reach else math.inf
    while not evaluating or sweeps < _patience(n_states):
        if evaluating:
            chain = backups.rows(firsts + policy) if changed else chain
            # The fewer actions changed, the further it pays to follow this policy.
            goal = max(enough / 2, spread * min(0.1, changed / n_states))
            for _ in range(MAX_EVALUATION_SWEEPS):
                least, greatest = back_up(*chain, gamma, v, out)  # type: ignore[misc]
                v, out, sweeps = out, v, sweeps + 1
                if greatest - least <= goal:
                    break
        growth = (v - before).max()
        rise += gamma * (max(growth, 0.0) if can_end else growth) + ROUNDING * np.abs(v).max()
        before[:] = v
        least, greatest, changed = improve(
            *backups, gamma, v, out, policy, 0.0, ceiling, rise
        )
        v, out, spread = out, v, _spread(least, greatest, can_end)
        if spread <= max(enough, ROUNDING * np.abs(v).max()):
            return Answer(
                v if can_end else v + reach * (least + greatest) / 2, policy, spread * reach
            )
    return Answer(v, policy, math.inf)


def policy_iteration(
    model: Model, backups: Backups, gamma: float, policy: Array, guess: Array | None = None
) -> Answer:
    """Evaluate exactly and improve, until no action is better. States with no usable action
    keep the value that their action earns.
    """
    live = (backups.reward > -np.inf).reshape(model.mask.shape).any(axis=1)
    tried = set()
    while True:
        v, _ = Chain.of(model, policy).values(gamma, guess=guess)
        for s in np.flatnonzero(v == np.inf)[:1]:
            raise NoFiniteAnswerError(
                f"There is no finite answer at gamma = 1: from state {s}, a policy can collect "
                "reward for ever. Use gamma < 1, a horizon, or the average reward."
            )
        guess = np.where(live, v, 0.0)
        improved, margin = policy.copy(), MARGIN * np.abs(guess).max()
        _, gain, changed = improve(
            *backups, gamma, guess, guess.copy(), improved, margin, NO_SKIPPING, 0.0
        )
        tried.add(hash(policy.tobytes()))
        if not changed or hash(improved.tobytes()) in tried:
            return Answer(v, policy, max(gain, 0.0) / (1 - gamma if gamma < 1 else 1))
        policy = improved


def _spread(least: float, greatest: float, can_end: bool) -> float:
    """An ended episode is one more state, whose value never changes."""
    return max(greatest, 0.0) - min(least, 0.0) if can_end else greatest - least


def _patience(n_states: int) -> int:
    """After this many sweeps, exact evaluations are likely to be the quicker way."""
    return min(n_states // 4, 1000 + 2 * math.isqrt(n_states))
