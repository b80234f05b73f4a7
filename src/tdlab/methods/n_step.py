"""Methods that wait n steps before they bootstrap (Sutton and Barto, chapter 7)."""

from tdlab.methods.base import Method
from tdlab.methods.control import ControlMethod, OnPolicyMethod
from tdlab.methods.prediction import PredictionMethod
from tdlab.methods.support.history import History
from tdlab.util.checks import whole
from tdlab.values.task import Task


class NStep(Method):
    """Updates a step once n have followed it, or its episode is over."""

    n: int = 4

    def check(self) -> None:
        super().check()
        whole("n", self.n, 1, 10**6)

    def effort(self) -> float:
        return 1 + self.n / 4

    def lookback(self, time_limit: int) -> int:
        return self.n

    def setup(self, task: Task) -> None:
        self.recent = History(self.n)

    def learn(self, s: int, a: int, r: float, s2: int, terminated: bool) -> None:
        self.recent.push(s, a, r)
        if self.recent.size == self.n:
            self.update_oldest(s2, terminated)

    def end_episode(self, s: int, terminated: bool) -> None:
        while self.recent.size:
            self.update_oldest(s, terminated)

    def update_oldest(self, last: int, terminated: bool) -> None:
        raise NotImplementedError


class NStepTD(NStep, PredictionMethod):
    """n rewards, then the value of the state reached (section 7.1)."""

    def update_oldest(self, last: int, terminated: bool) -> None:
        target = self.recent.discounted(self.gamma, 0.0 if terminated else self.v[last])
        s, a, _ = self.recent.pop_oldest()
        self.v[s] += self.step_size(s, a) * (target - self.v[s])


class NStepControl(NStep, ControlMethod):
    def update_oldest(self, last: int, terminated: bool) -> None:
        target = self.target(0.0 if terminated else self.tail(last))
        s, a, _ = self.recent.pop_oldest()
        self.q[s, a] += self.step_size(s, a) * (target - self.q[s, a])

    def target(self, tail: float) -> float:
        return self.recent.discounted(self.gamma, tail)

    def tail(self, last: int) -> float:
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
            s, a, r = self.recent.step(i)
            top, ties, _ = self.q.ranking(s)
            share = 1 / ties if self.q[s, a] == top else 0.0
            tail = top + share * (r + self.gamma * tail - top)
        return self.recent.step(0)[2] + self.gamma * tail
