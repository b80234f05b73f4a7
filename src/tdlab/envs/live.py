"""Stepping a Gymnasium environment from inside the compiled loop."""

import copy
import weakref
from collections.abc import Callable
from typing import Any

import numpy as np

from tdlab.core.labels import Labels
from tdlab.core.random import Random
from tdlab.core.signs import sign_of
from tdlab.envs.base import GymEnv
from tdlab.envs.observed import Dynamics
from tdlab.envs.reach import Reach
from tdlab.errors import TdlabError
from tdlab.features.encoder import Encoder, misfit
from tdlab.features.spaces import MASK_KEY, JointActions, flat_mask
from tdlab.jit.parts import Callback
from tdlab.jit.primitives import call_python
from tdlab.util.interrupts import interruptible
from tdlab.util.types import Array, Observation

REWARD, TERMINATED, TRUNCATED, DURATION = range(4)
NO_SEED = -1
OLD_API = (
    "This environment follows the old gym API. Gymnasium's reset(seed=...) returns "
    "(observation, info), and its step returns (observation, reward, terminated, truncated, "
    "info). Update it, or wrap it with the shimmy package."
)
LATE_MASK = (
    f"The environment gave an {MASK_KEY} in step but none in reset. Give it in both, or pass "
    "mask=False to ignore it."
)
IN_USE = (
    "A run is in the middle of an episode of this environment, and it cannot be copied. Pass a "
    "function that makes a new one, with no state in globals, or wait until the run has ended."
)


def mask_in(observation: Any, info: Any) -> Any:
    if isinstance(observation, dict) and MASK_KEY in observation:
        return observation[MASK_KEY]
    return info.get(MASK_KEY)


def checked_reset(env: GymEnv, seed: int | None) -> tuple[Any, dict[str, Any]]:
    result = env.reset(seed=seed)
    if not (isinstance(result, tuple) and len(result) == 2 and isinstance(result[1], dict)):
        raise TdlabError(OLD_API)
    return result


def independent_copy(env: GymEnv) -> "GymEnv | None":
    """Return a copy that is the same problem and shares no state with `env`, or else None."""
    try:
        duplicate = copy.deepcopy(env)
    except Exception:  # Copying runs the user's code, which may fail in any way.
        return None
    ours, theirs = Reach(env), Reach(duplicate)
    return None if ours.shares_state(theirs) or ours.data != theirs.data else duplicate


# Who is stepping each environment now, by the id of its innermost layer.
_users: "weakref.WeakValueDictionary[int, Live]" = weakref.WeakValueDictionary()


def is_in_use(env: GymEnv) -> bool:
    """Say whether a run may be in the middle of an episode of this very object."""
    return id(env.unwrapped) in _users


def undisturbed(env: GymEnv) -> GymEnv:
    """Return `env`, or a copy of it if a run is stepping it."""
    if not is_in_use(env):
        return env
    if (duplicate := independent_copy(env)) is None:
        raise TdlabError(IN_USE)
    return duplicate


class Live(Dynamics):
    """Opens its environment at the first reset, and seeds it then from the run's stream.

    It closes only an environment that it `owns`. `masked` is None where the user drops any mask.
    """

    def __init__(
        self, open_env: Callable[[], GymEnv], owns: bool, actions: Labels, masked: bool | None
    ) -> None:
        self.open_env, self.owns, self.actions = open_env, owns, actions
        self.masked, self.expects_no_mask = bool(masked), masked is False
        self.env: Any = None
        self.seeded = False
        self.outcome = np.zeros(4)
        self.latest: list[Observation] = [None]
        self.allowed = np.ones(len(actions), bool)

    def open(self) -> None:
        opened = self.open_env()
        self.env = undisturbed(opened)
        if self.env is opened:
            _users[id(opened.unwrapped)] = self

    def close(self) -> None:
        env, self.env, self.seeded = self.env, None, False
        # A copy is never closed, as it may hold the original's handles.
        if env is not None and _users.get(id(env.unwrapped)) is self:
            del _users[id(env.unwrapped)]
            if self.owns:
                env.close()

    def forget_seed(self) -> None:
        self.seeded = False

    def reset(self, observation: Array, rng: Random) -> None:
        call_python(self.on_reset, NO_SEED if self.seeded else rng.halves()[0])
        self.seeded = True

    def step(self, observation: Array, a: int, rng: Random) -> tuple[float, bool, bool]:
        call_python(self.on_step, a)
        return self.outcome[REWARD], self.outcome[TERMINATED] != 0, self.outcome[TRUNCATED] != 0

    def duration(self) -> float:
        return self.outcome[DURATION]

    def allows(self, observation: Array, a: int) -> bool:
        return self.allowed[a]

    def attach(self, encoder: Encoder) -> None:
        # These closures run at every step, so they keep what they need in local variables.
        write, write_last = (encoder.writer(encoder.observation, last) for last in (False, True))
        outcome, offered, masked = self.outcome.data, self.allowed, self.masked
        actions, latest, timed = list(self.actions.names), self.latest, self.timed
        mutable, expects_no_mask = isinstance(actions[0], np.ndarray), self.expects_no_mask

        labels, is_flat = self.actions, not isinstance(self.actions, JointActions)

        def read_mask(observation: Any, info: Any, was_checked: bool) -> None:
            mask = mask_in(observation, info)
            if not (is_flat and was_checked and getattr(mask, "shape", None) == offered.shape):
                mask = True if mask is None else flat_mask(mask, labels)
            offered[...] = mask

        @interruptible
        def on_reset(seed: int) -> None:
            if self.env is None:
                self.open()
            observation, info = checked_reset(self.env, None if seed == NO_SEED else seed)
            try:
                write(observation)
            except TdlabError:
                raise
            except (TypeError, ValueError, LookupError) as error:
                raise TdlabError(misfit(observation, error)) from None
            latest[0] = observation
            if masked:
                read_mask(observation, info, seed == NO_SEED)

        @interruptible
        def on_step(a: int) -> None:
            result = self.env.step(actions[a].copy() if mutable else actions[a])
            try:
                observation, outcome[0], outcome[1], outcome[2], info = result
                (write_last if outcome[1] else write)(observation)
            except TdlabError:
                raise
            except (TypeError, ValueError, LookupError) as error:
                raise TdlabError(_fault(result, error)) from None
            latest[0] = observation
            if timed:
                outcome[DURATION] = self.env.duration
            if masked:
                read_mask(observation, info, True)
            elif info and expects_no_mask and info.get(MASK_KEY) is not None:
                raise TdlabError(LATE_MASK)

        self.on_reset, self.on_step = Callback(on_reset), Callback(on_step)


class LiveGame(Live):
    """Its environment keeps its `state`, and `player_in` says who is to move there."""

    is_game = True

    def __init__(
        self,
        player_in: Callable[[Observation], int],
        open_env: Callable[[], GymEnv],
        owns: bool,
        actions: Labels,
        masked: bool | None,
    ) -> None:
        super().__init__(open_env, owns, actions, masked)
        self.player_in, self.turn = player_in, np.zeros(1, np.int64)
        self.on_turn = Callback(self._ask_turn)

    def player(self, observation: Array) -> int:
        call_python(self.on_turn, 0)
        return self.turn[0]

    def position(self, observation: Array) -> Observation:
        return self.env.state

    @interruptible
    def _ask_turn(self, _: int) -> None:
        self.turn[0] = sign_of(self.player_in(self.env.state)) < 0


def _fault(result: Any, error: Exception) -> str:
    if not isinstance(result, (tuple, list)) or len(result) != 5:
        return OLD_API
    for name, value in zip(("reward", "terminated", "truncated"), result[1:4], strict=True):
        if np.ndim(value) or np.asarray(value).dtype.kind not in "biuf":
            return f"The environment's {name} must be a single number, not {value!r}."
    return misfit(result[0], error)
