"""Environments whose transitions are known exactly."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from tdlab.core.costs import either_spelling, turned
from tdlab.core.labels import Labels
from tdlab.core.loop import World
from tdlab.core.policy import Spaces
from tdlab.core.random import Random
from tdlab.core.signs import Signs, sign_of
from tdlab.envs.base import DEFAULT_GAMMA, MIN_CAP, Environment, GymEnv
from tdlab.envs.models import arrays, outcomes
from tdlab.envs.models.sampling import AliasedWorld, ModelWorld, Starts, TimedWorld, sampler
from tdlab.errors import TdlabError
from tdlab.jit.parts import shared
from tdlab.mdp.model import Model
from tdlab.util.types import Array, Label
from tdlab.values.task import Task


class MDP(Environment):
    """A finite Markov decision process, which can be learned, solved and graded exactly.

    A model may have more states than the learner sees. `seen_as` then maps each to a state.
    """

    model: Model
    n_states: int
    # In a game: 1 where player 0 is to move, and -1 where player 1 is.
    signs: Array | None = None

    def __init__(
        self,
        model: Model,
        *,
        name: str = "MDP",
        gamma: float = DEFAULT_GAMMA,
        time_limit: int | None = None,
        states: Sequence[Label] | None = None,
        actions: Sequence[Label] | None = None,
        seen_as: Array | None = None,
    ) -> None:
        actions = range(model.n_actions) if actions is None else actions
        super().__init__(name, Labels(actions, "action"), gamma, time_limit)
        self.model, self.timed = model, model.duration is not None
        self.states = Labels(range(model.n_states) if states is None else states, "state")
        self.n_states = len(self.states)
        self.seen_as = None if seen_as is None else shared(seen_as)

    @classmethod
    @either_spelling
    def from_arrays(
        cls,
        P: ArrayLike | Mapping[Label, Label],
        R: ArrayLike | None = None,
        start: ArrayLike | None = None,
        *,
        terminal: ArrayLike | set[int] | None = None,
        mask: ArrayLike | None = None,
        by_action: bool | None = None,
        minimise: bool = False,
        gamma: float = DEFAULT_GAMMA,
        time_limit: int | None = None,
    ) -> Self:
        """Make an environment from `P[s, a, s2]` and `R[s]`, `R[s, a]` or `R[s, a, s2]`.

        P, and R by transition, may be SciPy sparse with row `s * A + a`, or a matrix an action;
        `by_action` says so where the shapes cannot. A dict `P[s][a]` of outcomes needs no R.
        `start` is a distribution, by default uniform over the states that are not terminal.
        `terminal` is a list of states or a flag for each; a state that only returns to itself with
        reward 0 is terminal anyway. `mask[s, a]` says which actions are allowed: by default, all
        but those with an empty row or a reward of -inf.
        With `minimise`, R holds costs, and +inf bars an action.
        """
        if isinstance(P, Mapping) and not arrays.is_sparse(P):
            if any(each is not None for each in (R, terminal, mask, by_action)):
                raise TdlabError("A dict P holds its own rewards, ends and actions. Give it alone.")
            model, states, actions = arrays.model_from_dict(P, start)
            env = cls(model, gamma=gamma, time_limit=time_limit, states=states, actions=actions)
            return env.with_costs(minimise)
        if R is None:
            raise TdlabError("from_arrays needs the rewards, R.")
        worst = turned(-np.inf, minimise)
        model = arrays.model_from_arrays(P, R, start, terminal, mask, by_action, worst)
        env = cls(model, gamma=gamma, time_limit=time_limit)
        if mask is None and (barred := (~model.mask).sum()):
            env.notes = (
                f"Barred by an empty row or {worst}: {barred:,} of the state-action pairs.",
            )
        return env.with_costs(minimise)

    @classmethod
    @either_spelling
    def from_outcomes(
        cls,
        outcomes_of: Callable[[Label, Label], Iterable[Sequence[Label]]],
        *,
        start: Label,
        actions: int | Iterable[Label] | Callable[[Label], Iterable[Label]],
        allowed: Callable[[Label, Label], bool] | None = None,
        player: Callable[[Label], int] | None = None,
        minimise: bool = False,
        gamma: float = DEFAULT_GAMMA,
        time_limit: int | None = None,
        name: str | None = None,
        max_states: int = 1_000_000,
    ) -> Self:
        """Expand a function into the MDP of every state that the start leads to.

        `outcomes_of(state, action)` lists `(probability, next_state, reward)`, each optionally
        followed by `terminated`, and that by a duration, which is otherwise 1.
        `start` is a state, a list of equally likely states, or a dict
        of probabilities. `actions` is a list, or a function from a state to its list. In a game,
        `player(state)` is 0 or 1, whoever moves; rewards are player 0's, and player 1 minimises.
        With `minimise`, the rewards are costs.
        """
        model, states, labels = outcomes.expand(outcomes_of, start, actions, allowed, max_states)
        name = name or getattr(outcomes_of, "__name__", "MDP")
        mdp = cls(
            model, name=name, gamma=gamma, time_limit=time_limit, states=states, actions=labels
        )
        if player is not None:
            mdp.require_equal_steps("A game's model", "Use td.simulator, or leave them out.")
            mdp.player, signs = player, np.ones(len(states))
            for s in np.flatnonzero(~model.terminal):
                signs[s] = sign_of(player(states[s]))
            mdp.signs = shared(signs)
        return mdp.with_costs(minimise)

    @staticmethod
    def from_gymnasium(
        env: "GymEnv | str",
        *,
        start: ArrayLike | None = None,
        mask: ArrayLike | None = None,
        gamma: float = DEFAULT_GAMMA,
    ) -> "MDP":
        """Import an environment's `P` table, after checking it against 20,000 real steps.

        `start` is needed if starts vary and there is no `initial_state_distrib`, and `mask`
        (an array, or False) if there are masks and no `action_mask(state)` method. Its time
        limit is kept, and a wrapper that could change its steps is refused.
        """
        from tdlab.envs.gym.tables import checked_import

        return checked_import(env, start, mask).with_settings(gamma)

    def __str__(self) -> str:
        from tdlab.views import grids

        if self.grid and grids.fits(self.grid):
            return f"{self!r}\n{grids.map_text(self.grid)}"
        return repr(self)

    @property
    def cap(self) -> int:
        return self.time_limit or max(MIN_CAP, 10 * self.n_states if self.model.can_end else 0)

    def world(self, rng: Random, random_starts: bool = False, lookback: int = 1) -> World:
        model = self.model
        outcomes = model.remembered("sampler", lambda: sampler(model))
        starts = model.remembered(("starts", random_starts), lambda: Starts(model, random_starts))
        if model.duration is not None:
            return TimedWorld(outcomes, starts, rng, model.duration)
        if self.seen_as is None:
            return ModelWorld(outcomes, starts, rng)
        return AliasedWorld(outcomes, starts, rng, self.seen_as)

    def encoder(self, world: World) -> Labels:
        return self.states

    def task(self, world: World, time_limit: int) -> Task:
        mask = self.model.mask[: self.n_states] if self.model.is_masked else None
        sizes, signs = (self.n_states, self.n_actions), Signs(self.signs)
        return Task(*sizes, self.gamma, time_limit, mask, signs=signs, clock=world.clock)

    @property
    def spaces(self) -> Spaces:
        """What a policy must be matched to."""
        seen = slice(self.n_states)
        return Spaces(self.states, self.actions, self.model.mask[seen], self.model.terminal[seen])

    def lifted(self, by_state: Array, axis: int = 0) -> Array:
        """Spread an array over the learner's states to the model's."""
        return by_state if self.seen_as is None else by_state.take(self.seen_as, axis)

    def to_gymnasium(self, render_mode: str | None = None) -> GymEnv:
        """Return it as a Gymnasium environment: the original, or one with numbered states."""
        from tdlab.envs.gym.export import exported

        self.require_one_player("Gymnasium", "Use run.act in a loop of your own.")
        self.require_equal_steps("Gymnasium", "Use run.act in a loop of your own.")
        return exported(self, render_mode)
