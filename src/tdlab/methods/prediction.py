"""Learning the state values of a given policy."""

from tdlab.methods.base import Method
from tdlab.methods.support.behaviours import following
from tdlab.methods.support.centring import CENTRING
from tdlab.methods.support.schedules import Linear, Visits
from tdlab.methods.support.settings import STEP_SIZE, Setting
from tdlab.util.types import Option
from tdlab.values.base import Estimates
from tdlab.values.task import Task


class PredictionMethod(Method):
    """Follows `policy`, the random one by default, and keeps its values in `self.v`."""

    _predicts = True
    _counts_states = True

    alpha: Setting[float] = STEP_SIZE
    policy: Setting[Option] = Setting(kind=object, table=True)
    initial: Setting[Option] = Setting(0.0, table=True)
    centring: Setting[bool] = CENTRING

    def defaults(self, task: Task) -> dict[str, Option]:
        return {"alpha": Visits(power=0.6) if task.tabular else Linear(0.1, 0.0)}

    def _policies(self) -> dict[str, Option]:
        return {"policy": self.policy}

    def _attach(self, task: Task) -> None:
        super()._attach(task)
        self.v = task.state_values(self.initial)
        self._behaviour = following(self.policy, task.by_state)

    def _estimates(self) -> Estimates:
        return Estimates(v=self.v.table())

    def act(self, s: int) -> int:
        return self._behaviour.sample(s, self.rng)


class TD0(PredictionMethod):
    """Bootstraps from the next state's value (Sutton and Barto, section 6.1)."""

    def learn_step(self, s: int, a: int, r: float, s2: int, discount: float) -> None:
        target = r + discount * self.v[s2]
        self.v[s] += self.alpha * (target - self.v[s])
