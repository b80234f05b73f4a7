"""Values as sums over overlapping tilings (Sutton and Barto, section 9.5.4)."""

import numpy as np

from tdlab.jit.parts import Fixed
from tdlab.util.types import Array
from tdlab.values.base import ActionValues


class LinearValues(ActionValues):
    """A state is a row of `active`, where the tile discretiser lists the tiles that it falls in.

    Assigning to `q[s, a]` shares the change equally among those tiles. So a rule and its step
    size mean here what they mean in a table: alpha is not divided by the number of tilings.
    """

    def __init__(
        self,
        n_tiles: int,
        n_actions: int,
        initial: float,
        mask: Array | None,
        guarded: bool,
        active: Array,
    ) -> None:
        super().__init__(Fixed(n_actions), mask, guarded)
        self.active = active
        self.width = Fixed(active.shape[1])
        self.weights = np.full((n_tiles, n_actions), initial / self.width)

    def row(self, s: int, i: int) -> int:
        return self.active[s, i]

    def capacity(self) -> int:
        return len(self.active)

    def __getitem__(self, pair: tuple[int, int]) -> float:
        s, a = pair
        self.check(s, a)
        total = 0.0
        for i in range(self.width):
            total += self.weights[self.active[s, i], a]
        return total

    def __setitem__(self, pair: tuple[int, int], value: float) -> None:
        s, a = pair
        share = (value - self[s, a]) / self.width
        for i in range(self.width):
            self.nudge(self.active[s, i], a, share)
