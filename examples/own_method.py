"""An update rule of your own."""

import tdlab as td


class Hysteretic(td.ControlMethod):
    """Q-learning that takes bad news more slowly than good."""

    caution: float = 0.5

    def learn(self, s, a, r, s2, terminated):
        target = r if terminated else r + self.gamma * self.q.max(s2)
        error = target - self.q[s, a]
        self.q[s, a] += self.alpha * max(error, self.caution * error)


if __name__ == "__main__":
    print(td.compare("cliff", [Hysteretic(), td.QLearning()], episodes=1000, seed=0))
