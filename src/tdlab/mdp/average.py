"""The long-run reward per step, or per unit of time, for tasks that never end."""

import numpy as np

from tdlab.errors import NoFiniteAnswerError, TdlabError
from tdlab.jit.parts import shared
from tdlab.mdp.chains import Chain, strong_components
from tdlab.mdp.durations import ZERO_TIME, folded
from tdlab.mdp.graph import Graph
from tdlab.mdp.iteration import USUAL_ROUNDS, policy_iteration
from tdlab.mdp.model import Model
from tdlab.mdp.sweeps import Backups
from tdlab.util.types import Array

MARGIN = 1e-10
MAX_ROUNDS = 10_000
NEARLY_ONE = 1 - 1e-8


def require_endless(model: Model) -> None:
    if model.can_end:
        raise TdlabError(
            "The average reward is for tasks that never end, and this one can, if only in a state "
            "that returns to itself with reward 0. Use a gamma and a discounted method."
        )


def rate_and_bias(model: Model, policy: Array) -> tuple[Array, Array]:
    """Return each state's reward per step, and its extra reward over that of a reference state.

    Each loop that is never left gets one reference state. Its rate is the reward of a round trip
    from there divided by the trip's length, and both are values of a chain that ends on return.
    A state that may lead to a loop in which no time passes gets the rate -inf.
    """
    chain = Chain.of(model, policy).compact()
    first, last, next_state, carry, reward = chain.backups
    reference = _reference_states(chain)
    arriving = carry * reference[next_state]
    cut, ending = shared(carry - arriving), shared(np.add.reduceat(arriving, first))

    def until_return(pay: Array, guess: Array | None = None) -> Array:
        trip = Chain(Backups(first, last, next_state, cut, shared(pay)), ending, chain.rows)
        return trip.values(1, guess=guess)

    def on_arrival(by_state: Array) -> Array:
        pay = np.add.reduceat(arriving * by_state[next_state], first)
        return until_return(pay, np.full(len(pay), by_state[reference].mean()))

    is_mixed = policy.dtype.kind == "f"
    time = (policy * model.times).sum(axis=1) if is_mixed else model.times[chain.rows, policy]
    length, earned = until_return(time), until_return(reward)
    rate = on_arrival(earned / np.where(length, length, 1))
    bias = until_return(reward - rate * time, earned - rate * length)
    return rate if length.all() else np.where(on_arrival(length == 0), -np.inf, rate), bias


def _reference_states(chain: Chain) -> Array:
    """Flag a much-visited state of each closed loop. A rare one would cost precision."""
    matrix = chain.matrix()
    component = strong_components(matrix)
    source, target = (component[states] for states in matrix.nonzero())
    closed = ~np.isin(component, source[source != target])
    mass, backward = closed * 1.0, matrix.T.tocsr()
    for _ in range(100):
        mass = (mass + backward @ mass) / 2
    by_mass = np.argsort(-mass, kind="stable")
    reference = np.zeros(len(mass), bool)
    reference[by_mass[np.unique(component[by_mass], return_index=True)[1]]] = True
    return reference & closed


def best_rate(model: Model) -> tuple[Array, Array, Array]:
    """Multichain policy iteration: return the optimal rates, biases and policy."""
    require_endless(model)
    backups = Backups.of(model)
    no_reward = backups._replace(reward=shared(np.where(model.mask.ravel(), 0.0, -np.inf)))
    policy = backups.reward.reshape(model.mask.shape).argmax(axis=1)
    if not model.times.all():  # If time passes at first, only a loop that pays can stop it.
        takes_time = model.mask & (model.times > 0)
        _, nearer = Graph(model).toward_ends(model.mask.ravel(), takes_time.sum(axis=1) > 0)
        policy = np.where(nearer < 0, (1 * takes_time + model.mask).argmax(axis=1), nearer)
    strictness = MARGIN
    for done in range(MAX_ROUNDS):
        if done == 2 * USUAL_ROUNDS and model.times.all():
            # Gains are creeping along a chain. With a slight discount, they can leap.
            shares = NEARLY_ONE ** model.per_outcome(model.times.ravel() / model.times.mean())
            slight = folded(model, shares)
            policy = policy_iteration(slight, Backups.of(slight), 1.0, policy).policy
        rate, bias = rate_and_bias(model, policy)
        if np.isinf(rate).any():
            raise NoFiniteAnswerError(ZERO_TIME)
        # First move toward better loops; among equals, collect more on the way.
        gain, margin = _gains(no_reward, rate, 0.0, policy, strictness)
        if not (gain > margin).any():
            is_equal = gain >= -margin
            gain, margin = _gains(backups, bias, rate[:, None] * model.times, policy, strictness)
            gain, scale = np.where(is_equal, gain, -np.inf), np.abs(bias).max()
        else:
            scale = np.abs(rate).max()
        gain = np.where(gain > margin, gain, 0.0)
        if not gain.any():
            return rate, bias, policy
        if gain.max() <= MARGIN * scale:  # It may be the rounding of larger values elsewhere.
            strictness *= 2
        policy = np.where(gain.any(axis=1), gain.argmax(axis=1), policy)
    raise TdlabError(f"Average-reward policy iteration did not settle in {MAX_ROUNDS:,} rounds.")


def _gains(
    backups: Backups, v: Array, charge: Array | float, policy: Array, share: float
) -> tuple[Array, Array]:
    """Return what each action gains over the policy's, and a margin for its rounding.

    That is a `share` of the terms in those two backups, so that huge values elsewhere hide nothing.
    """
    worth, chosen = backups.q(1.0, v) - charge, (np.arange(len(v)), policy)
    rewards = np.abs(np.nan_to_num(backups.reward, neginf=0.0))
    size = backups._replace(reward=rewards).q(1.0, np.abs(v)) + np.abs(charge)
    return worth - worth[chosen][:, None], share * np.maximum(size, size[chosen][:, None])
