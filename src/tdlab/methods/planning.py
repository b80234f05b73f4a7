"""Methods that count a model from their steps and plan in it (Sutton and Barto, chapter 8)."""

from tdlab.errors import TdlabError
from tdlab.mdp.counting import CountedModel
from tdlab.methods.control import ControlMethod
from tdlab.methods.support.queue import NO_LINK, PairQueue, Predecessors
from tdlab.methods.support.settings import Setting
from tdlab.util.types import Option
from tdlab.values.task import Task


class Planner(ControlMethod):
    """Makes up to `planning` updates from the model after each real step."""

    planning: Setting[int] = Setting(5, low=0, high=10**6, search=[1, 2, 5, 10, 20])

    def setup(self, task: Task) -> None:
        task.require_table(f"{type(self).__name__}'s model")
        self.model = CountedModel(task.n_states, task.n_actions, task.afterstates)

    def _effort(self) -> float:
        return 1.0 + self.planning

    def _validate(self) -> None:
        super()._validate()
        if self.centring:
            raise TdlabError("A model needs the true rewards, so leave centring out.")

    def _wants_centring(self, task: Task) -> bool:
        return False  # Planning learns the values' level quickly anyway.

    def _is_full(self) -> bool:
        return self.model.is_full()


class DynaQ(Planner):
    """Q-learning on real steps and on steps sampled from the model (section 8.2)."""

    def learn_step(self, s: int, a: int, r: float, s2: int, discount: float) -> None:
        self.model.record(s, a, r, s2, discount)
        target = r + discount * self.q.max(s2)
        self.q[s, a] += self.alpha * (target - self.q[s, a])
        for _ in range(self.planning):
            s, a = self.model.any_pair(self.rng)
            r, s2, discount = self.model.outcome(s, a, self.model.sample(s, a, self.rng))
            target = r + discount * self.q.max(s2)
            self.q[s, a] += self.step_size(s, a) * (target - self.q[s, a])


class PrioritisedSweeping(Planner):
    """Expected updates, first for the pairs whose successors changed most (section 8.4).

    A pair waits until those changes add up to `threshold` times the largest reward seen.
    """

    threshold: Setting[float] = Setting(1e-4, low=0)

    def defaults(self, task: Task) -> dict[str, Option]:
        return super().defaults(task) | {"alpha": 1.0}

    def setup(self, task: Task) -> None:
        super().setup(task)
        self.queue = PairQueue(task.n_states, task.n_actions)
        self.predecessors = Predecessors(task.n_states)
        self.largest_reward = 0.0

    def learn_step(self, s: int, a: int, r: float, s2: int, discount: float) -> None:
        i = self.model.record(s, a, r, s2, discount)
        if discount and self.model.count[i] == 1:
            self.predecessors.add(s2, s, a, i - self.model.outcomes(s, a)[0])
        self.largest_reward = max(self.largest_reward, abs(r))
        self.back_up(s, a)
        for _ in range(self.planning):
            if self.queue.size:
                s, a = self.queue.pop()
                self.back_up(s, a)

    def back_up(self, s: int, a: int) -> None:
        """Make a pair's expected update, and queue the pairs that lead to its state."""
        target, (first, end) = 0.0, self.model.outcomes(s, a)
        for i in range(end - 1, first - 1, -1):
            r, s2, discount = self.model.outcome(s, a, i)
            target += self.model.probability(s, a, i) * (r + discount * self.q.max(s2))
        before = self.q.max(s)
        self.q[s, a] += self.step_size(s, a) * (target - self.q[s, a])
        change = abs(self.q.max(s) - before)
        link = self.predecessors.latest[s] if change else NO_LINK
        while link != NO_LINK:
            s, a, nth, link = self.predecessors.follow(link)
            i = self.model.outcomes(s, a)[0] + nth
            priority = self.model.probability(s, a, i) * abs(self.model.discount[i] * change)
            self.queue.urge(s, a, priority, self.threshold * self.largest_reward)

    def _is_full(self) -> bool:
        return self.model.is_full() or self.predecessors.is_full()
