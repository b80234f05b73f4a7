"""Steps that take unequal times, put in a form that the ordinary solvers can take."""

from dataclasses import replace

import numpy as np

from tdlab.jit.parts import shared
from tdlab.mdp.chains import Chain
from tdlab.mdp.model import Model
from tdlab.util.types import Array

ZERO_TIME = (
    "There is no finite answer: a cycle of steps takes no time, and is followed for ever. "
    "Give one of its steps a duration above 0, or bar it."
)
# Where an average is found by discounting, a step that takes no time is charged this share of the
# mean reward's size. Otherwise a free cycle of them would tie with the best policy.
INSTANT_CHARGE = 1e-5


def split(discounts: Array) -> tuple[float, Array]:
    """Return the greatest discount, which serves as gamma, and each one's share of it."""
    greatest = float(discounts.max()) or 1.0
    return greatest, discounts / greatest


def folded(model: Model, shares: Array) -> Model:
    """Turn each outcome's own share of the discount into a chance of ending, which is alike."""
    carry = model.carry * shares
    ending = model.ending + np.add.reduceat(model.carry - carry, model.offsets[:-1])
    return replace(model, carry=shared(carry), ending=shared(ending), duration=None, _memory={})


def discounted(model: Model, gamma: float) -> tuple[Model, float]:
    """Return a model without durations, and a gamma, that give the same values."""
    if model.duration is None or gamma == 1:
        return model, gamma
    greatest, shares = split(gamma**model.duration * ~model.terminated)
    return folded(model, shares), greatest


def policy_values(
    model: Model,
    policy: Array,
    gamma: float,
    roots: Array | None = None,
    guess: Array | None = None,
) -> tuple[Array, Array]:
    """Return each state's value, and its true probability of ending."""
    same, discount = discounted(model, gamma)
    if same is model:
        v, ends = Chain.of(model, policy).values_and_ends(gamma, roots, guess)
        return v, ends
    _, ends = Chain.of(model, policy).values_and_ends(0.0, roots)
    return Chain.of(same, policy).values(discount, roots, guess), ends
