"""What may be said of a policy, given its value and its probability of ending."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from tdlab.util.types import Array

SURE = 1 - 1e-9


@dataclass(frozen=True)
class Standard:
    """What a model says of its optimum. Without a model, nothing is known.

    A policy is optimal from the value `good_enough`, which is None if there is no optimum, or if
    gamma discounts every choice to nothing. `best_ends` is the probability that an optimal
    policy ends, and `should_end` says that it is sure to.
    """

    best_value: float | None = None
    good_enough: float | None = None
    should_end: bool = False
    best_ends: float = 0.0

    def judge(self, value: ArrayLike, ends: ArrayLike) -> tuple[Array, Array]:
        """Say of each policy whether it is optimal, and whether it loops. None is both."""
        value, ends = np.asarray(value), np.asarray(ends)
        reaches = value >= (np.nan if self.good_enough is None else self.good_enough)
        # The discount can hide a loop from the value, but not from the probability of ending.
        ends_less = ends < SURE * (1.0 if self.should_end else self.best_ends)
        loops = np.isinf(value) | (ends_less & (self.should_end | reaches))
        return reaches & ~loops, loops
