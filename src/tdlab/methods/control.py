"""The base of methods that learn action values."""

from typing import Any

from tdlab.errors import TdlabError
from tdlab.jit.parts import Fixed
from tdlab.methods.base import Method, Setting
from tdlab.methods.support.exploration import EpsilonGreedy, Softmax
from tdlab.methods.support.schedules import Budget, Linear, Schedule, Visits
from tdlab.methods.support.timetable import Decay
from tdlab.values.task import Task

# Until a reward is found, values that start just above 0 steer away from dead ends and toward
# what is untried. Rewards of any scale then swamp them.
TINY_OPTIMISM = 1e-100


class ControlMethod(Method):
    """Keeps action values in `self.q` and explores by them. A subclass adds `learn`.

    Exploration is epsilon-greedy (greedy at `epsilon=0`), or softmax if `temperature` is set.
    """

    alpha: Setting = None
    epsilon: Setting = None
    temperature: Setting = None
    initial: Setting = None

    def check(self) -> None:
        if self.temperature is not None:
            if self.epsilon is not None:
                raise TdlabError("Give epsilon or temperature, not both.")
            heat = self.temperature
            ends = (heat.start, heat.end) if isinstance(heat, Schedule) else (heat,)
            if min(ends[:1] if isinstance(heat, Visits) else ends) <= 0:
                raise TdlabError("temperature must stay above 0. Use epsilon=0 to act greedily.")

    def defaults(self, task: Task) -> dict[str, Any]:
        if task.tiled:
            return {"alpha": Linear(0.2, 0.0), "epsilon": Linear(0.05, 0.0)}
        hope = {"initial": TINY_OPTIMISM} if self.epsilon is None else {}
        return {"alpha": Visits(power=0.7, scale=10), "epsilon": Linear(0.5, 0.2)} | hope

    def resolved(self, task: Task) -> Any:
        if self.temperature is None:
            return super().resolved(task)
        # Softmax takes the place of the default epsilon.
        as_greedy = self.replace(temperature=None).resolved(task)
        return as_greedy.replace(epsilon=None, temperature=self.temperature)

    def wire(self, task: Task, budget: Budget) -> None:
        softmax = self.temperature is not None
        self.explorer = Softmax(task.n_actions) if softmax else EpsilonGreedy()
        self.exploration_decay = Decay(self.temperature if softmax else self.epsilon)
        super().wire(task, budget)
        self.softmax = Fixed(softmax)
        self.epsilon, self.temperature = self.epsilon or 0.0, self.temperature or 0.0
        self.initial = 0.0 if self.initial is None else self.initial
        self.q = task.action_values(self.initial)

    def act(self, s: int) -> int:
        return self.explorer.sample(self.q, s, self.exploration(s), self.rng)

    def probability(self, s: int, a: int) -> float:
        """Return the probability that `act(s)` chooses `a`."""
        return self.explorer.probability(self.q, s, a, self.exploration(s))

    def expected(self, s: int) -> float:
        """Return the mean of `q[s, act(s)]`."""
        return self.explorer.expectation(self.q, s, self.exploration(s))

    def exploration(self, s: int) -> float:
        if self.exploration_decay.active:
            return self.exploration_decay.at(self.visits.of_state(s) + 1)
        return self.temperature if self.softmax else self.epsilon


class OnPolicyMethod(ControlMethod):
    """Learns the values of its own behaviour, so by default its exploration fades out.

    Those values move as it does, so its steps shrink more slowly.
    """

    def defaults(self, task: Task) -> dict[str, Any]:
        fading = {"alpha": Visits(power=0.6, scale=10), "epsilon": Linear(0.3, 0.01)}
        return super().defaults(task) | ({} if task.tiled else fading)
