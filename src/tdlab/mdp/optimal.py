"""The optimal values and policy, for any gamma."""

import numpy as np

from tdlab.errors import NoFiniteAnswerError
from tdlab.mdp.chains import Chain
from tdlab.mdp.durations import ZERO_TIME, discounted
from tdlab.mdp.graph import Graph
from tdlab.mdp.iteration import Answer, policy_iteration, sweep_in_order, sweep_together
from tdlab.mdp.model import Model, build_model
from tdlab.mdp.sweeps import Backups
from tdlab.util.types import Array

NOWHERE = np.zeros(0, bool)


def optimum(
    model: Model, gamma: float, method: str = "auto", tolerance: float | None = None
) -> Answer:
    if model.duration is not None and gamma < 1:
        try:
            return optimum(*discounted(model, gamma), method, tolerance)
        except NoFiniteAnswerError:
            raise NoFiniteAnswerError(ZERO_TIME) from None
    if tolerance is None:
        tolerance = 1e-7 * min(1.0, float(np.abs(model.expected_reward).max()))
    if gamma == 1:
        return _undiscounted(model, method)
    backups = Backups.of(model)
    rewards = backups.reward.reshape(model.mask.shape)
    policy, guess = rewards.argmax(axis=1), None
    if method != "policy-iteration":
        if method == "auto" and model.can_end:
            order, action = Graph(model).toward_ends(model.mask.ravel(), NOWHERE)
            # From below, the first sweep already prefers the states that it has updated.
            floor = min(0.0, rewards[np.arange(len(policy)), policy].min()) / (1 - gamma)
            v, policy = np.full(len(policy), floor), np.where(action < 0, policy, action)
            answer = sweep_in_order(backups, gamma, v, policy, _completed(order, len(v)), tolerance)
        else:
            answer = sweep_together(model, backups, gamma, policy, tolerance, method == "auto")
        # Sweeps stop at the rounding of the largest value, which may dwarf all the others.
        if answer.error <= tolerance or answer.error <= 1e-9 * np.median(np.abs(answer.v)):
            return answer
        guess, policy, _ = answer
    return policy_iteration(model, backups, gamma, policy, guess)


def _undiscounted(model: Model, method: str) -> Answer:
    """Policy iteration from a policy whose values are finite wherever that is possible.

    Such a policy surely ends, or comes to rest in a loop that pays nothing. Strict improvements
    keep it so, unless they find a loop that pays for ever.
    """
    graph, allowed = Graph(model), model.mask.ravel()
    idle = graph.closed_within(allowed & (model.expected_reward == 0)).reshape(model.mask.shape)
    rests = idle.sum(axis=1) > 0
    usable = allowed
    while True:
        order, action = graph.toward_ends(usable, rests)
        safe = (action >= 0) | rests
        leaking = usable & ~safe.repeat(model.n_actions)
        if not leaking.any():
            break
        usable = graph.closed_within(usable & ~leaking)
    if not safe.all():
        _check_lost_states(model, safe)
    # Among the ways of resting, prefer one that ends.
    _, quiet_exit = graph.toward_ends(idle.ravel(), NOWHERE)
    action = np.where(rests, np.where(quiet_exit < 0, idle.argmax(axis=1), quiet_exit), action)
    policy, guess = np.where(safe, action, model.mask.argmax(axis=1)), None
    backups = Backups.of(model, usable)
    del graph

    if method != "policy-iteration":
        floor = min(0.0, model.expected_reward.min()) * len(policy)
        v = np.where(rests | ~safe, 0.0, floor)
        guess, swept, _ = sweep_in_order(backups, 1.0, v, policy, _completed(order, len(v)), 0.0)
        guess = np.where(safe & np.isfinite(guess), guess, 0.0)
        worth = Chain.of(model, swept).values(1.0, guess=guess)
        sound = safe & (worth > -np.inf) & ~(rests & (worth < 0))
        policy, guess = np.where(sound, swept, policy), np.where(np.isfinite(worth), worth, 0.0)
    v, policy, error = policy_iteration(model, backups, 1.0, policy, guess)
    return Answer(np.where(safe, v, -np.inf), policy, error)


def _check_lost_states(model: Model, safe: Array) -> None:
    """States that cannot avoid an endless loop are worth -inf, unless such a loop pays."""
    if (model.expected_reward.reshape(model.mask.shape)[~safe] > 0).any():
        _undiscounted(_with_exit(model), "policy-iteration")
    for s in np.flatnonzero(~safe & (model.start > 0))[:1]:
        raise NoFiniteAnswerError(
            f"There is no finite answer at gamma = 1: from start state {s}, no policy is sure to "
            "reach a goal or a terminal state, and the rewards never stop. If episodes should end, "
            "add a goal, or open a way to one. A task that is meant to go on for ever needs "
            "gamma < 1, a horizon, or the average reward."
        )


def _with_exit(model: Model) -> Model:
    """Add an action that ends the episode for nothing."""
    n_states, n_actions = model.mask.shape
    states = np.arange(n_states)
    pair = model.per_outcome(np.arange(model.mask.size))
    return build_model(
        (n_states, n_actions + 1),
        np.append(pair + pair // n_actions, states * (n_actions + 1) + n_actions),
        np.append(model.next_state, states),
        np.append(model.probability, np.ones(n_states)),
        np.append(model.reward, np.zeros(n_states)),
        np.append(model.terminated, np.ones(n_states, bool)),
        mask=np.column_stack([model.mask, np.ones(n_states, bool)]),
    )


def _completed(order: Array, n_states: int) -> Array:
    missing = np.ones(n_states, bool)
    missing[order] = False
    return np.append(order, np.flatnonzero(missing))
