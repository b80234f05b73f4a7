"""Methods that count a model from their steps and plan in it (Sutton and Barto, chapter 8)."""

from typing import Any

from tdlab.mdp.counted import CO_PARENT, COUNT, NONE, SIBLING, Experience
from tdlab.methods.control import ControlMethod
from tdlab.methods.support.queue import PairQueue
from tdlab.util.checks import whole
from tdlab.values.task import Task


class Planner(ControlMethod):
    """Makes up to `planning` updates from the model after each real step."""

    planning: int = 5

    def check(self) -> None:
        super().check()
        whole("planning", self.planning, 0, 10**6)

    def effort(self) -> float:
        return 1.0 + self.planning

    def setup(self, task: Task) -> None:
        task.require_table(f"{type(self).__name__}'s model")
        self.model = Experience(task)

    def target(self, r: float, s2: int, terminated: bool) -> float:
        return r if terminated else r + self.gamma * self.q.max(s2)

    def is_full(self) -> bool:
        return self.model.is_full()

    def grow(self) -> None:
        self.model.grow()


class DynaQ(Planner):
    """Q-learning on real steps and on steps sampled from the model (section 8.2)."""

    def learn(self, s: int, a: int, r: float, s2: int, terminated: bool) -> None:
        self.model.record(s, a, r, s2, terminated)
        self.q[s, a] += self.alpha * (self.target(r, s2, terminated) - self.q[s, a])
        for _ in range(self.planning):
            s, a = self.model.any_pair(self.rng)
            r, s2, terminated = self.model.sample(s, a, self.visits.counts[s, a], self.rng)
            self.q[s, a] += self.step_size(s, a) * (self.target(r, s2, terminated) - self.q[s, a])


class PrioritisedSweeping(Planner):
    """Expected updates, first for the pairs whose successors changed most (section 8.4).

    A pair waits until those changes add up to `threshold` times the largest reward seen.
    """

    threshold: float = 1e-4

    def defaults(self, task: Task) -> dict[str, Any]:
        return super().defaults(task) | {"alpha": 1.0}

    def setup(self, task: Task) -> None:
        super().setup(task)
        self.queue = PairQueue(task.n_states, task.n_actions)
        self.largest_reward = 0.0

    def learn(self, s: int, a: int, r: float, s2: int, terminated: bool) -> None:
        self.model.record(s, a, r, s2, terminated)
        self.largest_reward = max(self.largest_reward, abs(r))
        self.back_up(s, a)
        for _ in range(self.planning):
            if self.queue.size:
                s, a = self.queue.pop()
                self.back_up(s, a)

    def back_up(self, s: int, a: int) -> None:
        target, i = 0.0, self.model.first[s, a]
        while i != NONE:
            r, s2, terminated = self.model.result_of(i)
            target += self.likelihood(i) * self.target(r, s2, terminated)
            i = self.model.outcomes[i, SIBLING]
        before = self.q.max(s)
        self.q[s, a] += self.step_size(s, a) * (target - self.q[s, a])
        change = self.gamma * abs(self.q.max(s) - before)
        i = self.model.into[s] if change else NONE
        while i != NONE:
            s, a = self.model.pair_of(i)
            self.queue.urge(s, a, self.likelihood(i) * change, self.threshold * self.largest_reward)
            i = self.model.outcomes[i, CO_PARENT]

    def likelihood(self, i: int) -> float:
        return self.model.outcomes[i, COUNT] / self.visits.counts[self.model.pair_of(i)]
