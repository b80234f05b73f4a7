"""Reward centring (after Naik, Wan, Tomar and Sutton, 2024)."""

import numpy as np

from tdlab.core.state import Stateful
from tdlab.jit.parts import Fixed
from tdlab.jit.primitives import rarely
from tdlab.methods.support.settings import Setting
from tdlab.util.types import Array
from tdlab.values.base import Estimates

CENTRING: Setting[bool] = Setting(kind=bool)
# The n-th sample moves the level by about RECENCY / n, so that early ones are forgotten.
RECENCY = 5
# Until pairs average this many visits, step sizes are large enough to relearn the level.
YOUNG = 300


class Centring(Stateful):
    """Subtracts `level`, a learned reward per step, from each reward.

    That lowers every value by `level / (1 - gamma)`, the part that TD methods learn slowest. In
    a task that ends, the level has no such meaning. So the first termination drops it or, if
    too much has been learned to do that, fixes it.
    """

    saved = {name: name for name in ("level", "steps", "pairs", "has_ended")}

    def __init__(self, active: bool, gamma: float) -> None:
        self.active = Fixed(active)
        self.horizon = 1 / (1 - gamma) if gamma < 1 else 0.0  # Differential values do not move.
        self.level, self.steps, self.pairs, self.has_ended = 0.0, 0, 0, False

    def centred(self, r: float, terminated: bool) -> float:
        """Return the reward for the rule. An end is worth 0, which is lowered like any value."""
        if rarely(self.steps == 0):
            self.level = r
        if rarely(terminated):
            if not self.has_ended and self.steps <= YOUNG * self.pairs:
                self.level = 0.0
            self.has_ended, self.steps = True, max(self.steps, 1)
            return r - self.level * self.horizon
        return r - self.level

    def follow(self, excess: float, is_new_pair: bool) -> None:
        """Take in a sample of how far the reward per step is above the level."""
        self.level += excess * RECENCY / (self.steps + RECENCY)
        self.steps += 1
        self.pairs += is_new_pair

    def uncentred(self, estimates: Estimates, visits: Array) -> Estimates:
        """Return the true values of the states that were visited. Runs may be stacked."""
        if not np.any(self.level):
            return estimates
        q, v, preferences = estimates
        shift = np.asarray(self.level * self.horizon)[..., None] * visits.any(axis=-1)
        return Estimates(
            None if q is None else q + shift[..., None],
            None if v is None else v + shift,
            preferences,
        )
