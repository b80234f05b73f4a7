"""Methods that pass each TD error back along eligibility traces (Sutton and Barto, chapter 12)."""

from typing import Any

from tdlab.methods.base import Method, Setting
from tdlab.methods.control import ControlMethod, OnPolicyMethod
from tdlab.methods.prediction import PredictionMethod
from tdlab.methods.support.schedules import Budget, Linear
from tdlab.util.checks import one_of
from tdlab.values.task import Task
from tdlab.values.traces import Traces


class Traced(Method):
    """Traces decay by gamma * `lam` a step, and are dropped once they have faded to `cutoff`."""

    lam: Setting = None
    cutoff: float = 0.01

    def defaults(self, task: Task) -> dict[str, Any]:
        on_tiles = {"alpha": Linear(0.1, 0.0), "lam": 0.9}
        return super().defaults(task) | (on_tiles if task.tiled else {"lam": 0.5})

    def effort(self) -> float:
        return 3.0

    def setup(self, task: Task) -> None:
        store = self.v.store if self.predicts else self.q  # type: ignore[attr-defined]
        self.traces = Traces(store, task, self.cutoff)

    def end_episode(self, s: int, terminated: bool) -> None:
        self.traces.clear()


class ChoiceOfTrace(Traced):
    """A second visit renews a `"replacing"` trace, and adds to an `"accumulating"` one."""

    trace: str = "replacing"

    def check(self) -> None:
        super().check()
        one_of("trace", self.trace, ("replacing", "accumulating"))

    def wire(self, task: Task, budget: Budget) -> None:
        super().wire(task, budget)
        self.replacing = self.trace == "replacing"


class TDLambda(ChoiceOfTrace, PredictionMethod):
    """TD(lambda) (section 12.2)."""

    def learn(self, s: int, a: int, r: float, s2: int, terminated: bool) -> None:
        error = (r if terminated else r + self.gamma * self.v[s2]) - self.v[s]
        self.traces.mark(self.v.store, s, 0, self.alpha, self.replacing)
        self.traces.apply(self.v.store, error, self.gamma * self.lam)


class SarsaLambda(ChoiceOfTrace, OnPolicyMethod):
    """Sarsa(lambda) (section 12.7)."""

    def learn(self, s: int, a: int, r: float, s2: int, terminated: bool) -> None:
        error = (r if terminated else r + self.gamma * self.q[s2, self.commit(s2)]) - self.q[s, a]
        self.traces.mark(self.q, s, a, self.alpha, self.replacing)
        self.traces.apply(self.q, error, self.gamma * self.lam)


class QLambda(ChoiceOfTrace, ControlMethod):
    """Watkins's Q(lambda): an exploring action cuts the traces before it (section 12.10)."""

    def learn(self, s: int, a: int, r: float, s2: int, terminated: bool) -> None:
        if self.q[s, a] < self.q.max(s):
            self.traces.clear()
        error = (r if terminated else r + self.gamma * self.q.max(s2)) - self.q[s, a]
        self.traces.mark(self.q, s, a, self.alpha, self.replacing)
        self.traces.apply(self.q, error, self.gamma * self.lam)
