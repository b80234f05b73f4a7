"""Action values that are shared by all the pairs with one afterstate."""

from tdlab.core.afterstates import Afterstates
from tdlab.jit.parts import Fixed
from tdlab.util.types import Array
from tdlab.values.base import ActionValues


class AfterstateValues(ActionValues):
    """`q[s, a]` is the pair's certain reward, plus its afterstate's value in the `inner` store.

    The weights are those of that store, a table or a linear one. A store of `states` serves only to
    check a rule's indices.
    """

    def __init__(
        self,
        inner: ActionValues,
        afterstates: Afterstates,
        states: ActionValues,
        mask: Array | None,
    ) -> None:
        super().__init__(Fixed(afterstates.numbers.shape[1]), mask, bool(states.guarded))
        self.inner, self.afterstates, self.width = inner, afterstates, inner.width
        self.states, self.reward_scale = states, 1.0

    def owner(self) -> ActionValues:
        return self.inner

    def place(self, s: int, a: int) -> tuple[int, int]:
        self.check(s, a)
        return self.afterstates.place(s, a)

    def scale_rewards(self, scale: float) -> None:
        self.reward_scale = scale

    @property
    def weights(self) -> Array:  # type: ignore[override]
        return self.inner.weights

    def check_state(self, s: int) -> None:
        self.states.check_state(s)

    def __getitem__(self, pair: tuple[int, int]) -> float:
        s, a = pair
        return self.inner[self.place(s, a)] + self.reward_scale * self.afterstates.rewards[s, a]

    def __setitem__(self, pair: tuple[int, int], value: float) -> None:
        s, a = pair
        place = self.place(s, a)
        self.inner[place] = value - self.reward_scale * self.afterstates.rewards[s, a]

    def ranking(self, s: int) -> tuple[float, int, int]:
        for a in range(self.n_actions):  # Waiting for all weights at once is quicker than in turn.
            if self.allows(s, a):
                self.inner.prefetch(self.afterstates.numbers[s, a])
        return self.scan(s)

    def nudge(self, row: int, a: int, amount: float) -> None:
        self.inner.nudge(row, a, amount)
