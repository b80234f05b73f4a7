"""Methods that wait n steps before they bootstrap (Sutton and Barto, chapter 7)."""

from tdlab.methods.base import Method
from tdlab.methods.control import ControlMethod, OnPolicyMethod
from tdlab.methods.prediction import PredictionMethod
from tdlab.methods.support.history import History
from tdlab.methods.support.settings import Setting
from tdlab.values.task import Task


class NStep(Method):
    """Updates a step once n have followed it, or its episode is over."""

    n: Setting[int] = Setting(4, low=1, high=10**6, search=[1, 2, 4, 8, 16])

    def _effort(self) -> float:
        return 1 + self.n / 4

    def lookback(self, time_limit: int) -> int:
        return self.n

    def setup(self, task: Task) -> None:
        self.recent = History(self.n)

    def learn_step(self, s: int, a: int, r: float, s2: int, discount: float) -> None:
        self.recent.push(s, a, r, discount)
        if self.recent.size == self.n:
            self.update_oldest(s2, not discount)

    def end_episode(self, s: int, terminated: bool) -> None:
        while self.recent.size:
            self.update_oldest(s, terminated)

    def update_oldest(self, last: int, terminated: bool) -> None:
        """Update the oldest waiting step, and forget it. `last` is the newest state."""
        raise NotImplementedError


class NStepTD(NStep, PredictionMethod):
    """n rewards, then the value of the state reached (section 7.1)."""

    def update_oldest(self, last: int, terminated: bool) -> None:
        target = self.recent.discounted(self.v[last])
        s, a = self.recent.pop_oldest()
        self.v[s] += self.step_size(s, a) * (target - self.v[s])


class NStepControl(NStep, ControlMethod):
    def update_oldest(self, last: int, terminated: bool) -> None:
        target = self.target(0.0 if terminated else self.tail(last))
        s, a = self.recent.pop_oldest()
        self.q[s, a] += self.step_size(s, a) * (target - self.q[s, a])

    def target(self, tail: float) -> float:
        """Return the oldest step's target, where `tail` is the value after the newest."""
        return self.recent.discounted(tail)

    def tail(self, last: int) -> float:
        """Return the value that the target bootstraps from."""
        raise NotImplementedError


class NStepSarsa(NStepControl, OnPolicyMethod):
    """n rewards, then the value of the action taken next (section 7.2)."""

    def tail(self, last: int) -> float:
        return self.q[last, self.commit(last)]


class NStepExpectedSarsa(NStepControl, OnPolicyMethod):
    """n rewards, then the mean value of the next actions (section 7.2)."""

    def tail(self, last: int) -> float:
        return self.expected(last)


class TreeBackup(NStepControl):
    """Learns the greedy policy's values from exploring steps (section 7.5).

    A sampled return counts only as far as the greedy policy would have taken the same actions.
    """

    def tail(self, last: int) -> float:
        return self.q.max(last)

    def target(self, tail: float) -> float:
        for i in range(self.recent.size - 1, 0, -1):
            s, a, r, discount = self.recent.step(i)
            top, ties, _ = self.q.ranking(s)
            share = 1 / ties if self.q[s, a] == top else 0.0
            tail = top + share * (r + discount * tail - top)
        _, _, r, discount = self.recent.step(0)
        return r + discount * tail
