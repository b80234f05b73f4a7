"""Double Q-learning."""

from tdlab.jit.primitives import either
from tdlab.methods.control import ControlMethod
from tdlab.values.task import Task


class DoubleQLearning(ControlMethod):
    """One estimate picks the next action and the other values it, which removes the upward bias
    of a maximum over noise (Sutton and Barto, section 6.7). `q` is the mean of the two.
    """

    _commits = False

    def setup(self, task: Task) -> None:
        self.q1 = task.action_values(self.initial)
        self.q2 = task.action_values(self.initial)

    def learn_step(self, s: int, a: int, r: float, s2: int, discount: float) -> None:
        heads = self.rng.random() < 0.5
        mine, other = either(heads, self.q1, self.q2), either(heads, self.q2, self.q1)
        target = r + discount * other[s2, mine.best(s2, self.rng)] if discount else r
        mine[s, a] += self.alpha * (target - mine[s, a])
        self.q.set_exactly(s, a, (self.q1[s, a] + self.q2[s, a]) / 2)
