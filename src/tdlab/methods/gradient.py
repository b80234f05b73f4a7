"""Gradient TD, which converges off-policy with linear features."""

import numpy as np

from tdlab.errors import TdlabError
from tdlab.jit.parts import Fixed, shared
from tdlab.methods.base import UNDECIDED
from tdlab.methods.prediction import PredictionMethod
from tdlab.methods.support.behaviours import following
from tdlab.methods.support.schedules import Linear
from tdlab.methods.support.settings import Setting
from tdlab.util.types import Array, Option
from tdlab.values.base import ActionMask
from tdlab.values.task import Task

NO_COVERAGE = (
    "behaviour must give some probability to every action that is taken, or that policy takes. "
    "If it is a function, let it return a dict of probabilities, and not draw an action."
)


class TDC(PredictionMethod):
    """TD(0) with gradient correction (Sutton and Barto, section 11.7).

    It learns the values of `policy`, the target, while it follows `behaviour`, which is another
    policy, "random", or by default the same. `beta` is the step size of its estimate of the TD
    error. With `beta=0` there is no correction, and it is semi-gradient off-policy TD(0).
    """

    behaviour: Setting[Option] = Setting(kind=object, table=True)
    beta: Setting[float] = Setting(low=0, high=1, search=(0.001, 0.5))

    def defaults(self, task: Task) -> dict[str, Option]:
        if self.behaviour is None:  # On-policy, TD is stable, and the correction only slows it.
            return {"alpha": Linear(0.1, 0.0), "beta": 0.0, "centring": False}
        # A step times its importance ratio should stay below 1. For a given behaviour, guess.
        most = 1 / task.n_actions if _is_random(self.behaviour) else 0.05
        # The correction may fade only if the step size does.
        beta = Linear(min(0.1, most), 0.0) if self.alpha is None else 0.02
        return {"alpha": Linear(min(0.2, most), 0.0), "beta": beta, "centring": False}

    def _policies(self) -> dict[str, Option]:
        is_given = self.behaviour is not None and not _is_random(self.behaviour)
        return super()._policies() | ({"behaviour": self.behaviour} if is_given else {})

    def _attach(self, task: Task) -> None:
        super()._attach(task)
        self._is_off_policy, self._weighed = Fixed(self.behaviour is not None), UNDECIDED
        behaviour = None if _is_random(self.behaviour) else self.behaviour
        if self._is_off_policy:
            self._behaviour = following(behaviour, task.by_state)
        self._target = _weighable(self.policy if self._is_off_policy else None, task)
        self._followed = _weighable(behaviour, task)

    def setup(self, task: Task) -> None:
        self.errors = task.state_values()

    def act(self, s: int) -> int:
        if self._is_off_policy:
            self.weigh(s)  # Now, while a function can still be shown the state.
        return self._behaviour.sample(s, self.rng)

    def learn_step(self, s: int, a: int, r: float, s2: int, discount: float) -> None:
        ratio = self.ratio(s, a) if self._is_off_policy else 1.0
        error, expected = r + discount * self.v[s2] - self.v[s], self.errors[s]
        self.v[s] += self.alpha * ratio * error
        self.v[s2] -= self.alpha * ratio * discount * expected
        self.errors[s] += self.beta * ratio * (error - expected)

    def weigh(self, s: int) -> None:
        """Find both policies' probabilities in a state."""
        self._target.weigh(s)
        self._followed.weigh(s)
        self._weighed = s

    def ratio(self, s: int, a: int) -> float:
        """Return how many times as likely the target is to take `a` as the behaviour."""
        if self._weighed != s:
            self.weigh(s)
        self._weighed = UNDECIDED
        for b in range(len(self._target.odds)):
            if (self._target.odds[b] > 0 or b == a) and self._followed.odds[b] == 0:
                raise TdlabError(NO_COVERAGE)
        return self._target.odds[a] / self._followed.odds[a]


class Odds(ActionMask):
    """The probabilities of a policy table or, without one, of the random policy."""

    def __init__(self, policy: Array | None, task: Task) -> None:
        super().__init__(task.n_actions, task.mask)
        table = np.zeros((0, task.n_actions)) if policy is None else np.asarray(policy)
        if table.ndim == 1:
            table = table[:, None] == np.arange(task.n_actions)
        self.table, self.odds = shared(table, float), np.zeros(task.n_actions)

    def weigh(self, s: int) -> None:
        for a in range(self.n_actions):
            is_given = len(self.table) > 0
            self.odds[a] = (
                self.table[s, a] if is_given else int(self.allows(s, a)) / self.n_allowed(s)
            )


def _weighable(policy: Option, task: Task) -> Odds:
    """A function's behaviour can already `weigh`."""
    return policy if hasattr(policy, "weigh") else Odds(policy, task)


def _is_random(policy: Option) -> bool:
    return isinstance(policy, str) and policy == "random"
