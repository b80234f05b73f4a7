"""The one-step control methods. They differ only in how they value the next state."""

from tdlab.methods.control import ControlMethod, OnPolicyMethod


class Sarsa(OnPolicyMethod):
    """Bootstraps from the action that it takes next (Sutton and Barto, section 6.4)."""

    def learn_step(self, s: int, a: int, r: float, s2: int, discount: float) -> None:
        target = r + discount * self.q[s2, self.commit(s2)] if discount else r
        self.q[s, a] += self.alpha * (target - self.q[s, a])


class QLearning(ControlMethod):
    """Bootstraps from the best next action (Sutton and Barto, section 6.5)."""

    _commits = False

    def learn_step(self, s: int, a: int, r: float, s2: int, discount: float) -> None:
        target = r + discount * self.q.max(s2)
        self.q[s, a] += self.alpha * (target - self.q[s, a])


class ExpectedSarsa(OnPolicyMethod):
    """Bootstraps from the mean over its next actions (Sutton and Barto, section 6.6)."""

    _commits = False

    def learn_step(self, s: int, a: int, r: float, s2: int, discount: float) -> None:
        target = r + discount * self.expected(s2)
        self.q[s, a] += self.alpha * (target - self.q[s, a])
