"""True online methods: with dutch traces they equal the online lambda-return algorithm."""

from tdlab.methods.control import OnPolicyMethod
from tdlab.methods.prediction import PredictionMethod
from tdlab.methods.support.settings import STEP_SIZE, Setting
from tdlab.methods.traces import Traced
from tdlab.values.base import ActionValues
from tdlab.values.task import Task


class TrueOnline(Traced):
    alpha: Setting[float] = STEP_SIZE

    def setup(self, task: Task) -> None:
        super().setup(task)
        self.old_value = 0.0

    def update(
        self, store: ActionValues, s: int, a: int, r: float, discount: float, next_value: float
    ) -> None:
        value = store[s, a]
        error = r + discount * next_value - value
        # How far this estimate has moved since the last step bootstrapped from it.
        drift = value - self.old_value if self.traces.size else 0.0
        self.traces.mark(store, s, a, self.alpha * (1 - self.traces.at(store, s, a)), False)
        self.traces.apply(store, error + drift, discount * self.lam)
        store[s, a] -= self.alpha * drift
        self.old_value = next_value


class TrueOnlineTDLambda(TrueOnline, PredictionMethod):
    """True online TD(lambda) (Sutton and Barto, section 12.5)."""

    def learn_step(self, s: int, a: int, r: float, s2: int, discount: float) -> None:
        self.update(self.v.store, s, 0, r, discount, self.v[s2])


class TrueOnlineSarsaLambda(TrueOnline, OnPolicyMethod):
    """True online Sarsa(lambda) (Sutton and Barto, section 12.7)."""

    def learn_step(self, s: int, a: int, r: float, s2: int, discount: float) -> None:
        self.update(self.q, s, a, r, discount, self.q[s2, self.commit(s2)] if discount else 0.0)
