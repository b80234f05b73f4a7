"""How long steps take, where they are not all alike."""

import numpy as np

from tdlab.core.state import Stateful
from tdlab.errors import TdlabError
from tdlab.jit.parts import Fixed

LAST, TOTAL, STEPS = range(3)
BAD_DURATION = "a duration must be a finite number, 0 or more"
BAD_STEP = f"A step's duration is wrong: {BAD_DURATION}."


class Clock(Stateful):
    """A world writes it and an actor reads it. Unless it is `active`, every step takes 1."""

    saved = {"times": "times"}

    def __init__(self, active: bool = False) -> None:
        self.active, self.times = Fixed(active), np.zeros(3)

    def tick(self, duration: float) -> None:
        if not 0 <= duration < np.inf:
            raise TdlabError(BAD_STEP)
        self.times[LAST] = duration
        self.times[TOTAL] += duration
        self.times[STEPS] += 1

    def last(self) -> float:
        return self.times[LAST] if self.active else 1.0

    def mean(self) -> float:
        """Return the mean duration so far. Defaults use it, to work in any unit of time."""
        return self.times[TOTAL] / self.times[STEPS] if self.active and self.times[TOTAL] else 1.0

    def discount(self, gamma: float) -> float:
        return gamma ** self.times[LAST] if self.active else gamma
