"""Values that are linear in any features (Sutton and Barto, section 9.4)."""

import numpy as np

from tdlab.core.state import State
from tdlab.features.maps import FeatureMap, Listed
from tdlab.jit.parts import Fixed
from tdlab.jit.primitives import prefetch
from tdlab.util.types import Array
from tdlab.values.base import ActionValues

# More weights than this do not stay in a core's own cache.
CACHED_BYTES = 2**20
# With more features than this, time goes on fetching weights, so they have single precision.
MOST_DOUBLES = 2**22


class LinearValues(ActionValues):
    """Adding to `q[s, a]` is a gradient step, divided by the feature map's `scale`.

    So a step size does not depend on the features' number or size. A divisor that varied with the
    state would reweight the states, and TD could diverge on-policy. A weight that is active k times
    moves k times.
    """

    def __init__(
        self,
        shape: tuple[int, int],
        initial: Array,
        mask: Array | None,
        guarded: bool,
        features: FeatureMap,
        lookback: int,
    ) -> None:
        super().__init__(Fixed(shape[1]), mask, guarded)
        self.width, self.binary = features.width, features.binary
        self.rows, self.values, self.latest = features.indices, features.values, features.latest
        self.scale = features.scale
        self.may_repeat = Fixed(features.may_repeat)
        self.by_state = features.by_state if isinstance(features, Listed) else None
        self.lookback = len(self.rows) if self.by_state else lookback
        self.weights = np.full(shape, initial, np.float32 if shape[0] > MOST_DOUBLES else float)
        self.is_large = Fixed(self.weights.nbytes > CACHED_BYTES)

    def table(self) -> Array:
        return self.by_state(self.weights) if self.by_state else self.weights

    def snapshot(self) -> State:
        return self.weights.copy()

    def restore(self, state: State) -> None:
        self.weights[...] = state.reshape(self.weights.shape)

    def row(self, s: int, i: int) -> int:
        return self.rows[s, i]

    def feature(self, s: int, i: int) -> float:
        return 1.0 if self.binary else self.values[s, i]

    def divisor(self) -> float:
        # While no feature has been active, nothing moves anyway.
        return float(self.width) if self.binary else self.scale[0] or 1.0

    def gain(self, s: int) -> float:
        total = 0.0
        for i in range(self.width):
            total += self.feature(s, i) * self.feature(s, i)
            if self.may_repeat:
                for j in range(i):
                    total += 2 * int(self.rows[s, i] == self.rows[s, j])
        return total / self.divisor()

    def prefetch(self, s: int) -> None:
        if self.is_large:
            for i in range(self.width):
                prefetch(self.weights, self.rows[s, i])

    def check_state(self, s: int) -> None:
        if not 0 <= s < len(self.rows):
            raise IndexError("the update rule used a state that does not exist")
        age = self.latest[0] - s
        if (age if age >= 0 else age + len(self.rows)) > self.lookback + 1:
            raise IndexError("the update rule used a state from further back than its lookback()")

    def __getitem__(self, pair: tuple[int, int]) -> float:
        s, a = pair
        self.check(s, a)
        total = 0.0
        for i in range(self.width):
            total += float(self.weights[self.rows[s, i], a]) * self.feature(s, i)
        return total

    def __setitem__(self, pair: tuple[int, int], value: float) -> None:
        s, a = pair
        share = (value - self[s, a]) / self.divisor()
        for i in range(self.width):
            self.nudge(self.rows[s, i], a, share * self.feature(s, i))
