"""Speedy Q-learning."""

from tdlab.methods.control import ControlMethod
from tdlab.values.task import Task


class SpeedyQLearning(ControlMethod):
    """Q-learning that also takes in, at once, most of what the last update changed in its target
    (Azar, Munos, Ghavamzadeh and Kappen, 2011). `previous` is `q` before that update.
    """

    def lookback(self, time_limit: int) -> int:
        return 2

    def setup(self, task: Task) -> None:
        self.previous = task.action_values(self.initial)
        self.last_state, self.last_action = -1, 0

    def learn_step(self, s: int, a: int, r: float, s2: int, discount: float) -> None:
        old_target = r + discount * self.previous.max(s2)
        if self.last_state >= 0:
            last = self.last_state, self.last_action
            self.previous[last] = self.q[last]
        self.last_state, self.last_action = s, a
        target = r + discount * self.q.max(s2)
        speed_up = (1 - self.alpha) * (target - old_target)
        self.q[s, a] += self.alpha * (old_target - self.q[s, a]) + speed_up
