"""`solve` and what it returns."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from tdlab.core.costs import turned
from tdlab.core.policy import Spaces, fall_back
from tdlab.envs.base import Environment
from tdlab.envs.horizon import EndValues, checked_horizon, final_rewards, lasting
from tdlab.envs.models.mdp import MDP
from tdlab.envs.sources import Source, make
from tdlab.errors import TdlabError
from tdlab.evaluation.shipping import Shippable
from tdlab.mdp.average import best_rate
from tdlab.mdp.durations import discounted
from tdlab.mdp.horizon import backward_induction
from tdlab.mdp.minimax import minimax
from tdlab.mdp.optimal import optimum
from tdlab.mdp.sweeps import Backups
from tdlab.util.checks import MAX_PAIRS, number, one_of, whole
from tdlab.util.progress import waiting
from tdlab.util.types import Array, FilePath, Label, Observation

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

METHODS = ("auto", "value-iteration", "policy-iteration")


@dataclass(frozen=True, eq=False, repr=False)
class Solution(Shippable):
    """The optimal values and a policy that earns them.

    `value` is the mean of `v` over the start states. With a `horizon`, `policy[t]` is the policy
    for step t, and `v` and `q` are those of step 0. For the `average` reward, `value` is the
    reward per step and `v` holds relative values. `error` is the guarantee that `solve` states.
    """

    env: MDP
    gamma: float
    v: Array
    policy: Array
    value: float
    error: float
    horizon: int | None
    average: bool
    # The values that `q` looks ahead to, for all the model's states.
    _ahead: Array
    _final: Array | None = None

    @cached_property
    def v_by_step(self) -> Array:
        """With a horizon, row t has the values before step t, and the last the end values."""
        if self.horizon is None:
            raise TdlabError("Without a horizon, the values are the same at every step: `v`.")
        model, gamma = discounted(self.env.model, self.gamma)
        values = np.zeros((self.horizon + 1, model.n_states))
        values[-1] = 0.0 if self._final is None else self._final
        backups = Backups.of(model)
        backward_induction(backups, model.n_states, gamma, self.horizon, None, self._final, values)
        return turned(values[:, : len(self.v)], self.env.minimise)

    @cached_property
    def q(self) -> Array:
        """Action values, which are -inf where masked (for costs, or a game's player 1, +inf)."""
        charge = self.value * self.env.model.times[: len(self.v)] if self.average else 0
        return turned(look_ahead(self.env, self.gamma, self._ahead), self.env.minimise) - charge

    def act(self, observation: Observation, step: int = 0, *, fallback: Label = None) -> Label:
        """Return the best action in a state, both by their labels.

        A state that the model lacks goes to `fallback`, an action or a rule, or raises.
        """
        if fallback is not None and self.env.states.find(observation) is None:
            return fall_back(fallback, observation, self.env.actions)
        policy = self.policy
        if self.horizon is not None:
            policy = policy[whole("step", step, 0, self.horizon - 1)]
        return self.env.actions[policy[self.env.states.index(observation)]]

    def tabulate(self, spaces: Spaces) -> Array:
        """Return the policy in another model's numbering."""
        rows = spaces.rows_in(self.env.states)
        actions = spaces.numbers_of(self.env.actions)[self.policy[..., rows]]
        return spaces.completed(np.where(rows < 0, -1, actions))

    def plot(self, path: FilePath | None = None, *, ax: "Axes | None" = None) -> "Figure":
        """Draw the values with the policy. Save it to `path`."""
        from tdlab.views.plots import plot_solution

        return plot_solution(self, path, ax)

    def to_dict(self) -> dict[str, object]:
        """Return what `--json` prints."""
        return {
            "env": self.env.name,
            "gamma": self.gamma,
            "horizon": self.horizon,
            "average": self.average,
            "minimise": self.env.minimise,
            "value": self.value,
            "error": self.error,
            "states": list(self.env.states.names),
            "actions": list(self.env.actions.names),
            "v": self.v,
            "policy": self.policy,
        }

    def __repr__(self) -> str:
        from tdlab.views.text import solution_text

        return solution_text(self)


def solve(
    env: Source,
    *,
    gamma: float | None = None,
    horizon: int | None = None,
    end_values: EndValues = None,
    average: bool = False,
    method: str = "auto",
    tolerance: float | None = None,
) -> Solution:
    """Find the optimal values and policy of an environment that has a model.

    For gamma < 1, `v` is within `error` of the optimum in every state, and the policy earns `v`
    to within `error` too. `error` is at most `tolerance` (1e-7, less for rewards below 1) unless
    float64 cannot resolve that. For gamma = 1, `v` is the exact value of the policy, and no single
    action gains more than `error` over it. Horizons and the `average` reward are exact to rounding.

    `end_values` are what states are worth after the last step: an array, a dict or a function.
    A game gets its minimax values, and a policy against which no best response gains over `error`.
    """
    mdp = modelled(make(env, gamma=gamma))
    mdp = lasting(mdp, final := final_rewards(mdp, end_values, horizon))
    model, seen, error = mdp.model, mdp.n_states, 0.0
    one_of("solver method", method, METHODS)
    if tolerance is not None:
        tolerance = number("tolerance", tolerance, 0)
    horizon = checked_horizon(horizon, average, gamma)
    if average or horizon is not None:
        mdp.require_one_player("A horizon or an average", "Use a gamma, or count moves in states.")
    with waiting("Solving"):
        if mdp.signs is not None:
            v, policy, error = minimax(model, mdp.signs, mdp.gamma, method, tolerance)
            ahead, value = v, model.from_start(v)
        elif average:
            rate, v, policy = best_rate(model)
            ahead, value = v, model.from_start(rate)
        elif horizon is None:
            v, policy, error = optimum(model, mdp.gamma, method, tolerance)
            ahead, value = v, model.from_start(v)
        else:
            horizon = whole("horizon", horizon, 1, MAX_PAIRS // model.n_states)
            policy = np.empty((horizon, model.n_states), np.int32)
            same, discount = discounted(model, mdp.gamma)
            v, ahead = backward_induction(
                Backups.of(same), model.n_states, discount, horizon, policy, final
            )
            value = model.from_start(v)
    v, value = turned(v, mdp.minimise), turned(value, mdp.minimise)
    discount = 1.0 if average else mdp.gamma
    return Solution(
        mdp,
        discount,
        v[:seen],
        policy[..., :seen],
        float(value),
        error,
        horizon,
        average,
        ahead,
        final,
    )


def modelled(env: Environment) -> MDP:
    if not isinstance(env, MDP):
        raise TdlabError(
            f"{env.name} has no exact model: it is continuous, wrapped, changed, or not one that "
            "tdlab knows. Learn it with td.train, or import a P table with td.MDP.from_gymnasium."
        )
    return env


def look_ahead(mdp: MDP, gamma: float, v: Array) -> Array:
    """Return action values from state values by one step in the model."""
    (model, gamma), lost = discounted(mdp.model, gamma), v == -np.inf
    usable = None
    if lost.any():
        risky = np.logical_or.reduceat(
            lost[model.next_state] & (model.carry > 0), model.offsets[:-1]
        )
        usable = model.mask.ravel() & ~risky
    q = Backups.of(model, usable).q(gamma, np.where(lost, 0.0, v))[: mdp.n_states]
    # What is masked is the worst there is for whoever moves.
    return q if mdp.signs is None else np.where(model.mask, q, -np.inf * mdp.signs[:, None])
