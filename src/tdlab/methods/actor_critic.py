"""A critic learns state values, and its TD errors teach a softmax actor."""

import math

from tdlab.jit.parts import Fixed
from tdlab.jit.primitives import either
from tdlab.methods.base import UNDECIDED, Method
from tdlab.methods.support.centring import CENTRING
from tdlab.methods.support.exploration import Softmax
from tdlab.methods.support.schedules import Exponential, Linear, Visits
from tdlab.methods.support.settings import STEP_SIZE, Setting
from tdlab.methods.traces import ChoiceOfTrace
from tdlab.util.types import Option
from tdlab.values.task import Task
from tdlab.values.traces import Traces

ACTORS = ["taken", "gradient"]


class ActorCritic(Method):
    """One-step actor-critic. `alpha` is the critic's step size and `beta` the actor's.

    The `"taken"` actor moves only the action taken, by beta * error * (1 - pi). The `"gradient"`
    actor also moves each other action, by -beta * error * pi (Sutton and Barto, section 13.5).
    With `relative`, the actor's errors are divided by their recent size, so that beta does not
    depend on the scale of the rewards. That is the default when beta is not given.
    """

    _counts_states = _plays = True
    _commits = False

    alpha: Setting[float] = STEP_SIZE
    beta: Setting[float] = Setting(low=0, search=(0.001, 1.0))
    actor: Setting[str] = Setting("taken", choices=ACTORS, search=ACTORS)
    relative: Setting[bool] = Setting(kind=bool)
    initial: Setting[Option] = Setting(0.0, table=True)
    centring: Setting[bool] = CENTRING

    def defaults(self, task: Task) -> dict[str, Option]:
        if not task.tabular or self.beta is not None:
            alpha = Visits(end=0.01) if task.tabular else Linear(0.1, 0.0)
            return {"alpha": alpha, "beta": 0.005, "relative": self.beta is None or None}
        # An actor that outruns its critic locks into the first fair policy, so it starts slowly.
        return {
            "alpha": Linear(0.0, 0.02, over=0.01),
            "beta": Exponential(0.001, 0.05),
            "relative": True,
        }

    def _effort(self) -> float:
        return 2.0

    def setup(self, task: Task) -> None:
        self.v = task.state_values(self.initial)
        self.preferences = task.action_values(softmax=True)
        self.mean_square = 0.0

    def _attach(self, task: Task) -> None:
        super()._attach(task)
        self._softmax, self._weighed = Softmax(task.n_actions), UNDECIDED
        self._moves_others, self.relative = Fixed(self.actor == "gradient"), bool(self.relative)

    def act(self, s: int) -> int:
        self._weighed = s
        return self._softmax.sample(self.preferences, s, 1.0, self.rng)

    def learn_step(self, s: int, a: int, r: float, s2: int, discount: float) -> None:
        error = r + discount * self.v[s2] - self.v[s]
        self.v[s] += self.alpha * error
        error = self.for_actor(s, error)
        for b in self._moved(a):
            self.preferences[s, b] += self.beta * self.direction(a, b) * error

    def _moved(self, taken: int) -> range:
        """Return the actions whose preferences move."""
        return range(self.preferences.n_actions) if self._moves_others else range(taken, taken + 1)

    def direction(self, taken: int, b: int) -> float:
        """Return the gradient of log pi(taken) by the preference for b."""
        return int(b == taken) - self._softmax.odds[b] / self._softmax.total

    def for_actor(self, s: int, error: float) -> float:
        """Get the policy in s ready, and return the error that the actor learns from."""
        if self._weighed != s:  # Usually `act` has just done this.
            self._softmax.weigh(self.preferences, s, 1.0)
        self._weighed = UNDECIDED
        if not self.relative:
            return error
        square = error * error
        recent = max(0.9999 * self.mean_square + 0.0001 * square, 0.01 * square)
        self.mean_square = either(error == 0, self.mean_square, recent)
        return error / math.sqrt(recent + 1e-300)


class ActorCriticLambda(ChoiceOfTrace, ActorCritic):
    """Actor-critic with traces on both parts (Sutton and Barto, section 13.5)."""

    def _effort(self) -> float:
        return 5.0

    def setup(self, task: Task) -> None:
        ActorCritic.setup(self, task)
        self.traces = Traces(self.v.store, task, self.cutoff)
        self.actor_traces = Traces(self.preferences, task, self.cutoff)

    def learn_step(self, s: int, a: int, r: float, s2: int, discount: float) -> None:
        error = r + discount * self.v[s2] - self.v[s]
        self.traces.mark(self.v.store, s, 0, self.alpha, self._replacing)
        self.traces.apply(self.v.store, error, discount * self.lam)
        error = self.for_actor(s, error)
        for b in self._moved(a):
            step = self.beta * self.direction(a, b)
            self.actor_traces.mark(self.preferences, s, b, step, self._replacing)
        self.actor_traces.apply(self.preferences, error, discount * self.lam)

    def end_episode(self, s: int, terminated: bool) -> None:
        self.traces.clear()
        self.actor_traces.clear()
