"""The tables that a method has learned, and their greedy policy."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from tdlab.core.afterstates import NEVER_MET
from tdlab.core.costs import turned
from tdlab.core.labels import Labels, plain
from tdlab.core.loop import Loop
from tdlab.core.policy import FunctionPolicy, Spaces, fall_back, greedy
from tdlab.core.signs import sign_of, signed
from tdlab.envs.afterstates import AfterstateWorld
from tdlab.envs.base import Environment
from tdlab.envs.models.mdp import MDP
from tdlab.envs.observed import ObservedWorld
from tdlab.errors import TdlabError
from tdlab.evaluation.playing import FixedPolicy
from tdlab.evaluation.solution import look_ahead
from tdlab.features.discretisers import Features
from tdlab.features.encoder import Encoder
from tdlab.features.functions import NO_AFTER
from tdlab.features.spaces import MASK_KEY, flat_mask
from tdlab.methods.learner import Learner
from tdlab.util.checks import whole
from tdlab.util.types import Array, Label, Observation
from tdlab.values.base import Estimates


@dataclass(frozen=True)
class Tables:
    """Rows are states or features. What does not apply is None. A saved file has these names."""

    q: Array | None = None
    v: Array | None = None
    preferences: Array | None = None
    visits: Array | None = None
    # Where any action was ever barred: the last mask seen in each state.
    mask: Array | None = None
    policy: Array | None = None
    # In a game: the sign of each state. `q` and `v` are then in the terms of whoever moves.
    signs: Array | None = None
    # Where `ranking` was worked out for each state from afterstates: what those were worth.
    afterstates: Array | None = None

    @classmethod
    def of(cls, loop: Loop[Learner], env: Environment | None) -> "Tables":
        """Copy them from a loop."""
        world, mask = loop.world, loop.actor.actions.mask
        rows = len(world.encoder) if isinstance(world, ObservedWorld) else None
        estimates, by_afterstate = loop.actor.estimates(), None
        if not isinstance(world, AfterstateWorld):
            estimates = Estimates(*(x if x is None else x[:rows].copy() for x in estimates))
        elif world.tabular:
            by_afterstate = None if estimates.ranking is None else estimates.ranking.copy()
            estimates = Estimates(*(world.by_state(x) for x in estimates))
        else:
            estimates = Estimates(*(x if x is None else x.copy() for x in estimates))
        signs = loop.actor.signs.of[:rows].copy() if loop.actor.signs.active else None
        if isinstance(world, ObservedWorld) and not world.encoder.tabular:
            barred = None if mask.all() else mask[:0].copy()
            return cls(*estimates, mask=barred, signs=None if signs is None else signs[:0])
        barred = None if mask.all() else mask[:rows].copy()
        ranking = estimates.ranking
        if ranking is None and estimates.v is not None and isinstance(env, MDP):
            ranking = look_ahead(env, env.gamma, env.lifted(estimates.v))
        policy = None if ranking is None else greedy(ranking, barred)
        return cls(
            *estimates, loop.actor.visits()[:rows].copy(), barred, policy, signs, by_afterstate
        )

    @property
    def ranking(self) -> Array | None:
        return Estimates(self.q, self.v, self.preferences).ranking


@dataclass(eq=False, repr=False)
class Learned:
    """`q`, `v`, `policy`, `preferences` and `visits` have a row for each state in `states`.

    With features they are None, and `values(observation)` stands in for them. In a game, values are
    player 0's, so player 1 prefers the least, and its masked actions are worth +inf.
    """

    encoder: Encoder | Labels
    actions: Labels
    tables: Tables
    # None if it is the user's own, and was not passed to `load`.
    env: Environment | None
    # For a prediction method, the policy whose values these are. None is the random one.
    followed: Array | FunctionPolicy | None
    # Whether values are costs, so that the least is best and masked actions are worth +inf.
    minimise: bool = field(default=False, kw_only=True)
    # With one, each of `states` is (state, step).
    horizon: int | None = field(default=None, kw_only=True)

    @property
    def tabular(self) -> bool:
        """Whether there is a row for each state."""
        return isinstance(self.encoder, Labels) or self.encoder.tabular

    @cached_property
    def q(self) -> Array | None:
        """Action values, which are -inf where masked."""
        q = self._masked(self.tables.q)
        return None if q is None else turned(signed(q, self.tables.signs), self.minimise)

    @cached_property
    def preferences(self) -> Array | None:
        """An actor's preferences, which are -inf where masked."""
        return self._masked(self.tables.preferences)

    @cached_property
    def v(self) -> Array | None:
        """State values. A state that was never visited still has its initial one."""
        if not self.tabular:
            return None
        v, q = self.tables.v, self._masked(self.tables.q)
        if v is None and q is not None:
            v = q.max(axis=1)
        return None if v is None else turned(signed(v, self.tables.signs), self.minimise)

    @property
    def known_v(self) -> Array:
        """`v` as it is shown: NaN in the states where the method never acted."""
        if self.v is None or self.visits is None:
            raise TdlabError("Features have no table of states. Use run.act, or train with bins.")
        return np.where(self.visits.any(axis=1), self.v, np.nan)

    @property
    def policy(self) -> Array | None:
        """The greedy action in each state; for a prediction method, by look-ahead in the model."""
        return self.tables.policy

    @property
    def visits(self) -> Array | None:
        """How often each action was taken in each state."""
        return self.tables.visits

    @property
    def states(self) -> list[Label] | None:
        """The label of each row."""
        return self.encoder.labels() if self.tabular else None

    def values(self, observation: Observation, step: int = 0) -> Array | float:
        """Return the action values of a raw observation or, if there are none, its state value."""
        observation = self._at(observation, step)
        features = self._features(observation)
        sign = self._sign(observation, features)
        if self.tables.q is None:
            assert self.tables.v is not None
            return sign * float(features.read(self.tables.v))
        allowed = self._allowed(observation, features)
        q = self._read(self.tables.q, observation, features)
        return sign * np.where(True if allowed is None else allowed, q, -np.inf) + 0.0

    def act(
        self,
        observation: Observation,
        step: ArrayLike = 0,
        mask: ArrayLike | None = None,
        *,
        fallback: Label = None,
    ) -> Label:
        """Return the greedy action for a raw observation, ready for `env.step`.

        Without a `mask`, it uses the observation's own, the simulator's, or the last one seen.
        The `step` counts from 0. It matters only with a horizon, so a mask may take its place.
        A state never seen gets the first allowed action, or goes to `fallback`: an action or rule.
        """
        if mask is None and not np.isscalar(step):
            step, mask = 0, step
        raw, observation = observation, self._at(observation, step)
        if fallback is not None and not self._knows(observation):
            if mask is None and isinstance(raw, dict):
                mask = raw.get(MASK_KEY)
            if mask is None and isinstance(self.encoder, Labels):
                if self.encoder.find(observation) is not None:
                    mask = self._allowed(observation, self._features(observation))
            elif mask is None and self.env and self.env.allowed_in:
                mask = self.env.allowed_in(observation)
            offered = None if mask is None else flat_mask(mask, self.actions)
            return fall_back(fallback, raw, self.actions, offered)
        features, ranking = self._features(observation), self.tables.ranking
        if mask is None:
            allowed = self._allowed(observation, features)
        else:
            allowed = flat_mask(mask, self.actions)
        if allowed is None or not allowed.any():
            raise TdlabError(
                f"No action is known to be allowed in {plain(observation)!r}. Pass its mask, as in "
                'act(observation, info["action_mask"]).'
            )
        if ranking is not None:
            return self.actions[int(greedy(self._read(ranking, observation, features), allowed))]
        if self.policy is None:
            raise TdlabError("A prediction method has no policy of its own without a model.")
        a = self.policy[features.rows[0]]
        return self.actions[a if allowed[a] else int(allowed.argmax())]

    def tabulate(self, spaces: Spaces) -> Array:
        """Return the greedy policy in a model's numbering."""
        numbers, ranking = spaces.numbers_of(self.actions), self._masked(self.tables.ranking)
        allowed = spaces.mask[:, numbers] & (numbers >= 0)
        if isinstance(self.encoder, Labels):
            rows = spaces.rows_in(self.encoder)
            assert self.policy is not None
            ranking = np.eye(len(numbers))[self.policy] if ranking is None else ranking
            worth, allowed = ranking[rows], allowed & (rows >= 0)[:, None]
        else:
            if (ranking := self.tables.ranking if ranking is None else ranking) is None:
                raise TdlabError("A prediction method has no policy of its own without a model.")
            acting = np.flatnonzero(~spaces.terminal).tolist()
            worth, known = np.zeros(allowed.shape), np.zeros(len(allowed), bool)
            for s in acting:
                features = self.encoder.features(spaces.states[s])
                worth[s] = self._read(ranking, spaces.states[s], features)
                known[s] = bool(features.rows)
            spaces.require_overlap(known)
        best = greedy(np.maximum(worth, np.finfo(float).min), allowed)
        return spaces.completed(np.where(allowed.any(axis=1), numbers[best], -1))

    def to_play(self, epsilon: float = 0.0) -> FixedPolicy:
        """Return what the loop needs to play it."""
        encoder = self.encoder if isinstance(self.encoder, Encoder) else None
        weights = (
            self.tables.ranking if self.tables.afterstates is None else self.tables.afterstates
        )
        return FixedPolicy(weights, self.followed, encoder, epsilon)

    def _at(self, observation: Observation, step: object) -> Observation:
        if self.horizon is None:
            return observation
        return observation, whole("step", step, 0, self.horizon - 1)

    def _knows(self, observation: Observation) -> bool:
        try:
            rows = self._features(observation).rows
        except TdlabError:
            return False
        return self.visits is None or bool(self.visits[rows].any())

    def _ranking_in(self, observation: Observation) -> Array:
        if self.tables.ranking is None:
            raise TdlabError("A prediction method has no policy of its own to simplify.")
        return self._read(self.tables.ranking, observation, self._features(observation))

    def _features(self, observation: Observation) -> Features:
        if isinstance(self.encoder, Labels):
            return Features([self.encoder.index(observation)])
        if self._after and not self.tabular and self.env is None:
            raise TdlabError(NO_AFTER)
        features = self.encoder.features(observation)
        if not features.rows:
            self.encoder.check_resembles(observation)
        return features

    @property
    def _after(self) -> Encoder | None:
        has_them = isinstance(self.encoder, Encoder) and self.encoder.encoding.after
        return self.encoder.after if has_them else None  # type: ignore[union-attr]

    def _read(self, table: Array, observation: Observation, features: Features) -> Array:
        """Return a number for each action. Afterstates give them even in a state never seen."""
        after, tables, env = self._after, self.tables, self.env
        if after is None or (tables.visits is not None and tables.visits[features.rows].any()):
            return features.read(table)
        if env is None or env.after_in is None:
            raise TdlabError("To work out afterstates, load the run with env=...")
        if tables.afterstates is not None:
            table = tables.afterstates
        sign, worth = self._sign(observation, features), np.zeros(len(self.actions))
        for a in np.flatnonzero(
            env.allowed_in(observation) if env.allowed_in else worth == 0
        ).tolist():
            afterstate, reward = env.after_in(observation, self.actions[a])
            active = after.features(afterstate)
            by_player = (active if active.rows else Features([NEVER_MET])).read(table)
            worth[a] = by_player[int(sign < 0 and not self.minimise)] + sign * reward
        return worth

    def _sign(self, observation: Observation, features: Features) -> float:
        signs = self.tables.signs
        if signs is None:
            return turned(1.0, self.minimise)
        if self.tabular and features.rows and signs[features.rows[0]]:
            return float(signs[features.rows[0]])
        if self.env is None or self.env.player is None:
            raise TdlabError("To tell whose turn it is, load the run with env=...")
        return sign_of(self.env.player(observation))

    def _allowed(self, observation: Observation, features: Features) -> Array | None:
        """Return None if actions may be barred here, and there is no telling which."""
        if isinstance(observation, dict) and MASK_KEY in observation:
            return flat_mask(observation[MASK_KEY], self.actions)
        mask, visits, encoder = self.tables.mask, self.tables.visits, self.encoder
        everything, seen = np.ones(len(self.actions), bool), None
        if visits is not None and features.rows:
            (s,) = features.rows
            last = everything if mask is None else mask[s]
            seen = (
                last if isinstance(encoder, Labels) or visits[s].any() or not last.all() else None
            )
        is_binned = isinstance(encoder, Encoder) and not encoder.encoding.is_exact
        if self.env and self.env.allowed_in and (seen is None or is_binned):
            asked = self.env.allowed_in(observation)
            return asked if asked.any() else everything  # Nothing is done in a terminal state.
        return everything if mask is None else seen

    def _masked(self, table: Array | None) -> Array | None:
        if table is None or not self.tabular:
            return None
        return table if self.tables.mask is None else np.where(self.tables.mask, table, -np.inf)
