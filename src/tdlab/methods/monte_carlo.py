"""Methods that learn from whole returns (Sutton and Barto, chapter 5)."""

from tdlab.methods.base import Method
from tdlab.methods.control import OnPolicyMethod
from tdlab.methods.prediction import PredictionMethod
from tdlab.methods.support.history import History
from tdlab.methods.support.schedules import Exponential, Visits
from tdlab.methods.support.settings import Setting
from tdlab.methods.support.timetable import VisitCounts
from tdlab.util.types import Option
from tdlab.values.task import Task

AVERAGE = Visits(power=1.0)


class WholeReturns(Method):
    """Walks back through each finished episode. One that was cut off bootstraps at the cut.

    A step size by visit count counts the returns used, so `Visits(power=1)` averages them.
    """

    first_visit: Setting[bool] = Setting(kind=bool)

    def defaults(self, task: Task) -> dict[str, Option]:
        return super().defaults(task) | {"first_visit": task.tabular}

    def lookback(self, time_limit: int) -> int:
        return time_limit

    def setup(self, task: Task) -> None:
        if self.first_visit:
            task.require_table("First-visit Monte Carlo")
        self.episode = History(min(task.time_limit, 1000))
        n_actions = 1 if self._predicts else task.n_actions
        self.waiting = VisitCounts(task.n_indices, n_actions, self._counted_afterstates(task))
        self.used = VisitCounts(task.n_indices, n_actions, self._counted_afterstates(task))

    def learn_step(self, s: int, a: int, r: float, s2: int, discount: float) -> None:
        a = 0 if self._by_state else a
        self.episode.push(s, a, r, discount)
        self.waiting.add(s, a, 1)

    def end_episode(self, s: int, terminated: bool) -> None:
        g = self.tail(s)
        while self.episode.size:
            s, a, r, discount = self.episode.pop_newest()
            g = r + discount * g
            self.waiting.add(s, a, -1)
            if not (self.first_visit and self.waiting.of_pair(s, a)):
                self.used.add(s, a, 1)
                self.update(s, a, g)

    def _times_seen(self, s: int, a: int) -> int:
        return self.used.of_pair(s, 0 if self._by_state else a)

    def _is_full(self) -> bool:
        return self.episode.is_full()

    def tail(self, last: int) -> float:
        """Return the value of the state in which an episode was cut off."""
        raise NotImplementedError

    def update(self, s: int, a: int, target: float) -> None:
        """Move an estimate toward a return."""
        raise NotImplementedError


class MonteCarloPrediction(WholeReturns, PredictionMethod):
    """Moves each state's value toward the return that followed it (section 5.1)."""

    def defaults(self, task: Task) -> dict[str, Option]:
        return super().defaults(task) | ({"alpha": AVERAGE} if task.tabular else {})

    def tail(self, last: int) -> float:
        return self.v[last]

    def update(self, s: int, a: int, target: float) -> None:
        self.v[s] += self.step_size(s, a) * (target - self.v[s])


class MonteCarlo(WholeReturns, OnPolicyMethod):
    """On-policy control from whole returns (section 5.4)."""

    def defaults(self, task: Task) -> dict[str, Option]:
        # Returns are noisy, so all are used. Steps of 12 / n forget those of earlier policies
        # at one pace in every pair, however seldom it is tried.
        patient: dict[str, Option] = {
            "alpha": Visits(power=1.0, scale=12),
            "epsilon": Exponential(1.0, 0.02, over=0.3),
            "first_visit": self.alpha is not None,
        }
        return super().defaults(task) | (patient if task.tabular else {})

    def tail(self, last: int) -> float:
        return self.expected(last)

    def update(self, s: int, a: int, target: float) -> None:
        self.q[s, a] += self.step_size(s, a) * (target - self.q[s, a])
