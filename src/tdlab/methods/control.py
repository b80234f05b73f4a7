"""The base of methods that learn action values."""

from tdlab.errors import TdlabError
from tdlab.jit.parts import Fixed
from tdlab.jit.primitives import assign
from tdlab.methods.base import Method
from tdlab.methods.support.centring import CENTRING
from tdlab.methods.support.exploration import EpsilonGreedy, Softmax
from tdlab.methods.support.schedules import Linear, Schedule, Visits
from tdlab.methods.support.settings import STEP_SIZE, Setting
from tdlab.methods.support.timetable import ByVisits
from tdlab.util.types import Option
from tdlab.values.base import Estimates
from tdlab.values.task import Task

# Until a reward is found, values that start just above 0 steer away from dead ends and toward
# what is untried. Rewards of any scale then swamp them.
TINY_OPTIMISM = 1e-100


class ControlMethod(Method):
    """Keeps action values in `self.q` and explores by them. A subclass adds `learn`.

    Exploration is epsilon-greedy (greedy at `epsilon=0`), or softmax if `temperature` is set.
    """

    _plays = True

    alpha: Setting[float] = STEP_SIZE
    epsilon: Setting[float] = Setting(low=0, high=1, search=(0.01, 0.5), unless="temperature")
    temperature: Setting[float] = Setting(low=0)
    initial: Setting[Option] = Setting(table=True)
    centring: Setting[bool] = CENTRING

    def defaults(self, task: Task) -> dict[str, Option]:
        alpha = Visits(power=0.7, scale=10) if task.tabular else Linear(0.2, 0.0)
        if task.is_game:  # An opponent may lead it anywhere, so it must know bad positions too.
            return {"alpha": alpha, "epsilon": Linear(1.0, 0.5)}
        if not task.tabular:
            return {"alpha": alpha, "epsilon": Linear(0.05, 0.0)}
        is_hopeful = self.epsilon is None or self._wants_centring(task)
        optimism: dict[str, Option] = {"initial": TINY_OPTIMISM} if is_hopeful else {}
        return {"alpha": alpha, "epsilon": Linear(0.5, 0.2)} | optimism

    def act(self, s: int) -> int:
        return self._explorer.sample(self.q, s, self._exploration(s), self.rng)

    def probability(self, s: int, a: int) -> float:
        """Return the probability that `act(s)` chooses `a`."""
        return self._explorer.probability(self.q, s, a, self._exploration(s))

    def expected(self, s: int) -> float:
        """Return the mean of `q[s, act(s)]`."""
        return self._explorer.expectation(self.q, s, self._exploration(s))

    def _validate(self) -> None:
        heat: object = self.temperature
        if isinstance(heat, Schedule):  # A visit count never reaches its end.
            heat = heat.start if isinstance(heat, Visits) else min(heat.start, heat.end)
        if heat == 0:
            raise TdlabError("temperature must stay above 0. Use epsilon=0 to act greedily.")

    def _attach(self, task: Task) -> None:
        super()._attach(task)
        self._softmax = Fixed(self.temperature is not None)
        level = "temperature" if self._softmax else "epsilon"
        self._level = ByVisits(getattr(self, level), self._position(level))
        self._level_position, by_visits = Fixed(self._level.setting), bool(self._level.active)
        self._explorer = Softmax(task.n_actions) if self._softmax else EpsilonGreedy(by_visits)
        self.epsilon, self.temperature = self.epsilon or 0.0, self.temperature or 0.0
        self.initial = 0.0 if self.initial is None else self.initial
        # Odds at the last visit's temperature are not worth remembering.
        self.q = task.action_values(self.initial, softmax=bool(self._softmax) and not by_visits)

    def _estimates(self) -> Estimates:
        return Estimates(q=self.q.table())

    def _rate(self, s: int, a: int, r: float, s2: int) -> float:
        return r + self.q.max(s2) - self.q[s, a]

    def _choose(self, s: int) -> int:
        if self._level.active:
            assign(self, self._level_position, self._exploration(s))
        return self.act(s)

    def _exploration(self, s: int) -> float:
        if self._level.active:
            return self._level.at(self._visits.of_state(s) + 1)
        return self.temperature if self._softmax else self.epsilon


class OnPolicyMethod(ControlMethod):
    """Learns the values of its own behaviour, so by default its exploration fades out.

    Those values move as it does, so its steps shrink more slowly.
    """

    def defaults(self, task: Task) -> dict[str, Option]:
        fading = {"alpha": Visits(power=0.6, scale=10), "epsilon": Linear(0.3, 0.01)}
        chosen = super().defaults(task) | (fading if task.tabular else {})
        return chosen | ({"epsilon": Linear(1.0, 0.0)} if task.is_game else {})

    def _rate(self, s: int, a: int, r: float, s2: int) -> float:
        return r
