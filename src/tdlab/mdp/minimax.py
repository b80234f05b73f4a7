"""Games in which two players take turns: `signs` is 1 where player 0 moves, and otherwise -1."""

import contextlib
from dataclasses import replace

import numpy as np

from tdlab.core.signs import signed
from tdlab.errors import NoFiniteAnswerError, TdlabError
from tdlab.jit.compiler import kernel
from tdlab.jit.parts import shared
from tdlab.mdp.chains import Chain, strong_components
from tdlab.mdp.iteration import MARGIN, Answer
from tdlab.mdp.model import Model
from tdlab.mdp.optimal import optimum
from tdlab.mdp.sweeps import Backups, expectation
from tdlab.util.types import Array

# What is best for every gamma near enough to 1 is best at 1 too, and takes its wins at once.
NEARLY_ONE = (1 - 1e-3, 1 - 1e-6, 1 - 1e-9)
SWEEPS, RESOLUTION = 200, 1e-9


def minimax(
    model: Model, signs: Array, gamma: float, method: str = "auto", tolerance: float | None = None
) -> Answer:
    """Return a policy for both players and its values. No best response gains more than `error`."""
    if tolerance is None:
        tolerance = 1e-7 * min(1.0, float(np.abs(model.expected_reward).max()))
    v = np.zeros(model.n_states)
    order = None if method == "policy-iteration" else _successors_first(model)
    for discount in NEARLY_ONE if gamma == 1 else (gamma,):
        v, policy = _strategy_iteration(model, signs, discount, v, order, method)
        with contextlib.suppress(NoFiniteAnswerError), np.errstate(invalid="ignore"):
            low, high = (best_response(model, signs, gamma, policy, seat) for seat in (1, -1))
            error = float(np.abs(high.v - low.v).max()) + low.error + high.error
            if np.isfinite(error) and error <= max(tolerance, RESOLUTION * np.abs(low.v).max()):
                return Answer(Chain.of(model, policy).values(gamma), policy, error)
    if gamma < 1:
        raise TdlabError("This game cannot be solved accurately. Use a smaller gamma.")
    raise NoFiniteAnswerError(
        "There is no finite answer at gamma = 1: from some position, best play goes on for ever "
        "and its rewards never stop. Use gamma < 1."
    )


def facing(model: Model, signs: Array, policy: Array, seat: int) -> Model:
    """Return the opponent's own problem, where `policy` plays the states whose sign is `seat`."""
    chosen = np.arange(model.n_actions) == policy[:, None]
    return replace(
        model,
        mask=shared(np.where((signs == seat)[:, None], chosen, model.mask)),
        reward=shared(-seat * model.reward),
        expected_reward=shared(-seat * model.expected_reward),
        _memory={},
    )


def best_response(
    model: Model, signs: Array, gamma: float, policy: Array, seat: int, method: str = "auto"
) -> Answer:
    """Return player 0's values, and the policy of both, once the opponent of `seat` has adapted."""
    v, both, error = optimum(facing(model, signs, policy, seat), gamma, method, tolerance=0.0)
    return Answer(-seat * v, both, error)


def movers_q(model: Model, signs: Array, gamma: float, v: Array) -> Array:
    """Look one step ahead to player 0's values `v`, in the terms of whoever moves."""
    return np.where(model.mask, signed(Backups.of(model).q(gamma, v), signs), -np.inf)


def _strategy_iteration(
    model: Model, signs: Array, gamma: float, v: Array, order: Array | None, method: str
) -> tuple[Array, Array]:
    """Improve player 0's policy against the best response to it (Hoffman and Karp, 1966)."""
    if order is not None:
        backups, v = Backups.of(model), v.copy()
        for _ in range(SWEEPS):
            if not _sweep(backups, float(gamma), signs, order, v):
                break
    policy, tried = movers_q(model, signs, gamma, v).argmax(axis=1), set()
    while True:
        v, policy, _ = best_response(model, signs, gamma, policy, 1, method)
        q = movers_q(model, signs, gamma, v)
        gains = (signs > 0) & (q.max(axis=1) > q[np.arange(len(q)), policy] + MARGIN * np.abs(v))
        if not gains.any() or hash(policy.tobytes()) in tried:
            return v, policy
        tried.add(hash(policy.tobytes()))
        policy = np.where(gains, q.argmax(axis=1), policy)


def _successors_first(model: Model) -> Array:
    """In this order, one sweep solves a game in which no position can recur."""
    moves = Chain.of(model, model.mask * 1.0).matrix()
    return np.argsort(strong_components(moves), kind="stable")


@kernel
def _sweep(backups: Backups, gamma: float, signs: Array, order: Array, v: Array) -> bool:
    """Give each state its mover's best value, in place. Return whether any changed."""
    n_actions, has_changed = len(backups.reward) // len(v), False
    for s in order:
        best = -np.inf
        for pair in range(s * n_actions, (s + 1) * n_actions):
            if backups.reward[pair] > -np.inf:
                q = backups.reward[pair] + gamma * expectation(backups, pair, v)
                best = max(best, signs[s] * q)
        has_changed |= v[s] != signs[s] * best
        v[s] = signs[s] * best
    return has_changed
