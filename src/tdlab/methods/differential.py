"""Methods for tasks that never end. They maximise the reward per step, with no discount."""

from tdlab.errors import TdlabError
from tdlab.methods.control import ControlMethod, OnPolicyMethod
from tdlab.methods.support.schedules import Exponential
from tdlab.methods.support.settings import Setting
from tdlab.util.types import Option
from tdlab.values.task import Task


class Differential(ControlMethod):
    """Values are measured against `reward_rate`, an estimate with its own step size `beta`.

    With durations it is per unit of time, and its steps are divided by their mean.
    """

    _average, _plays = True, False

    beta: Setting[float] = Setting(low=0, search=(1e-4, 0.1))

    def defaults(self, task: Task) -> dict[str, Option]:
        return super().defaults(task) | {"beta": Exponential(0.01, 1e-5)}

    def setup(self, task: Task) -> None:
        self.reward_rate = 0.0

    def learn_step(self, s: int, a: int, r: float, s2: int, discount: float) -> None:
        if not discount:
            raise TdlabError(
                "Differential methods are for tasks that never end, and this one terminated. "
                "Use Q-learning or Sarsa."
            )
        error = r - self.reward_rate * self._clock.last() + self.next_value(s2) - self.q[s, a]
        self.reward_rate += self.beta * error / self._clock.mean()
        self.q[s, a] += self.alpha * error

    def next_value(self, s2: int) -> float:
        """Return the value that the target bootstraps from."""
        raise NotImplementedError


class DifferentialQLearning(Differential):
    """Q-learning for the average reward (after Wan, Naik and Sutton, 2021)."""

    def next_value(self, s2: int) -> float:
        return self.q.max(s2)


class DifferentialSarsa(Differential, OnPolicyMethod):
    """Sarsa for the average reward (Sutton and Barto, section 10.3)."""

    def next_value(self, s2: int) -> float:
        return self.q[s2, self.commit(s2)]
