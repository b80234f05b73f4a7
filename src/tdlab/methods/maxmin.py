"""Maxmin Q-learning."""

from tdlab.methods.control import ControlMethod
from tdlab.methods.support.settings import Setting
from tdlab.values.task import Task


class MaxminQLearning(ControlMethod):
    """`q` is the least of several estimates, which offsets the upward bias of a maximum over
    noise. Each step updates one of them (Lan, Pan, Fyshe and White, 2020).
    """

    estimators: Setting[int] = Setting(2, low=1, high=32, search=[1, 2, 4, 8])

    def setup(self, task: Task) -> None:
        task.require_table("The least of several estimates")
        self.ensemble = tuple(task.action_values(self.initial) for _ in range(self.estimators))

    def learn_step(self, s: int, a: int, r: float, s2: int, discount: float) -> None:
        chosen = self.ensemble[self.rng.integers(self.estimators)]
        target = r + discount * self.q.max(s2)
        chosen[s, a] += self.alpha * (target - chosen[s, a])
        least = chosen[s, a]
        for estimate in self.ensemble:
            least = min(least, estimate[s, a])
        self.q[s, a] = least
