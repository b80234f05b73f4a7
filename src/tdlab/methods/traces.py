"""Methods that pass each TD error back along eligibility traces (Sutton and Barto, chapter 12)."""

from tdlab.methods.base import Method
from tdlab.methods.control import ControlMethod, OnPolicyMethod
from tdlab.methods.prediction import PredictionMethod
from tdlab.methods.support.schedules import Linear
from tdlab.methods.support.settings import Setting
from tdlab.util.types import Option
from tdlab.values.task import Task
from tdlab.values.traces import Traces


class Traced(Method):
    """Traces decay by gamma * `lam` a step, and are dropped once they have faded to `cutoff`."""

    lam: Setting[float] = Setting(low=0, high=1, search=(0.0, 0.95))
    cutoff: Setting[float] = Setting(0.01, low=0)

    def defaults(self, task: Task) -> dict[str, Option]:
        on_features = {"alpha": Linear(0.1, 0.0), "lam": 0.9}
        return super().defaults(task) | ({"lam": 0.5} if task.tabular else on_features)

    def _effort(self) -> float:
        return 3.0

    def setup(self, task: Task) -> None:
        store = self.v.store if self._predicts else self.q  # type: ignore[attr-defined]
        self.traces = Traces(store, task, self.cutoff)

    def end_episode(self, s: int, terminated: bool) -> None:
        self.traces.clear()


class ChoiceOfTrace(Traced):
    """A second visit renews a `"replacing"` trace, and adds to an `"accumulating"` one.

    By default they are replacing, except on features with real values.
    """

    trace: Setting[str] = Setting(kind=str, choices=("replacing", "accumulating"))

    def defaults(self, task: Task) -> dict[str, Option]:
        features = (task.after or task).features
        is_binary = features is None or features.binary
        return super().defaults(task) | ({} if is_binary else {"trace": "accumulating"})

    def _attach(self, task: Task) -> None:
        super()._attach(task)
        self._replacing = self.trace != "accumulating"


class TDLambda(ChoiceOfTrace, PredictionMethod):
    """TD(lambda) (section 12.2)."""

    def learn_step(self, s: int, a: int, r: float, s2: int, discount: float) -> None:
        error = r + discount * self.v[s2] - self.v[s]
        self.traces.mark(self.v.store, s, 0, self.alpha, self._replacing)
        self.traces.apply(self.v.store, error, discount * self.lam)


class SarsaLambda(ChoiceOfTrace, OnPolicyMethod):
    """Sarsa(lambda) (section 12.7)."""

    def learn_step(self, s: int, a: int, r: float, s2: int, discount: float) -> None:
        error = (r + discount * self.q[s2, self.commit(s2)] if discount else r) - self.q[s, a]
        self.traces.mark(self.q, s, a, self.alpha, self._replacing)
        self.traces.apply(self.q, error, discount * self.lam)


class QLambda(ChoiceOfTrace, ControlMethod):
    """Watkins's Q(lambda): an exploring action cuts the traces before it (section 12.10)."""

    def learn_step(self, s: int, a: int, r: float, s2: int, discount: float) -> None:
        if self.q[s, a] < self.q.max(s):
            self.traces.clear()
        error = r + discount * self.q.max(s2) - self.q[s, a]
        self.traces.mark(self.q, s, a, self.alpha, self._replacing)
        self.traces.apply(self.q, error, discount * self.lam)
