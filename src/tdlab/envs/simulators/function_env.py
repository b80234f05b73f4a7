"""A user's step function behind Gymnasium's interface, run as ordinary Python."""

import copy
from collections.abc import Callable, Sequence
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from tdlab.core.labels import Labels
from tdlab.envs.gym.export import limited
from tdlab.errors import TdlabError
from tdlab.features.spaces import MASK_KEY, Component

NO_STATE = "step gave None as the next state, though it did not terminate."


def checked_step(result: Any) -> tuple[Any, Any, Any]:
    if not isinstance(result, tuple) or len(result) != 3:
        raise TdlabError(f"step must return (next_state, reward, terminated), not {result!r}.")
    return result


class FunctionEnv(gymnasium.Env[Any, Any]):
    """Observations and actions are the user's own labels."""

    def __init__(self, step: Any, begin: Any, allowed: Any, actions: Labels) -> None:
        self.step_function, self.begin, self.allowed, self.actions = step, begin, allowed, actions
        self.state: Any = None

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        self.state = copy.deepcopy(self.begin(self.np_random))  # `step` may change it in place.
        return self.state, self._info()

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, dict[str, Any]]:
        result = self.step_function(self.state, action, self.np_random)
        state, reward, terminated = checked_step(result)
        if state is not None:
            self.state = state
        elif not terminated:
            raise TdlabError(NO_STATE)
        return self.state, reward, bool(terminated), False, {} if terminated else self._info()

    def _info(self) -> dict[str, Any]:
        if self.allowed is None:
            return {}
        flags = [bool(self.allowed(self.state, action)) for action in self.actions.names]
        return {MASK_KEY: np.array(flags, np.int8)}


class _Numbered(gymnasium.Wrapper[Any, Any, Any, Any]):
    """Gives it real spaces: actions by number, and numeric states as vectors."""

    def __init__(self, env: FunctionEnv, components: Sequence[Component]) -> None:
        super().__init__(env)
        self.actions = env.actions
        self.action_space = spaces.Discrete(len(env.actions))
        shape = (len(components),) if components[0].path else ()
        self.observation_space = spaces.Box(-np.inf, np.inf, shape, np.float64)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        state, info = self.env.reset(seed=seed)
        return np.array(state, float), info

    def step(self, action: int) -> Any:
        state, *rest = self.env.step(self.actions[action])
        return np.array(state, float), *rest


def open_function_env(
    open_env: Callable[[], FunctionEnv],
    components: Sequence[Component] | None,
    time_limit: int | None,
    render_mode: str | None,
) -> gymnasium.Env[Any, Any]:
    if render_mode:
        raise TdlabError("A simulator has no picture. Use run.record() to see its episodes.")
    if components is None:
        raise TdlabError("Only a simulator whose states are numbers has a Gymnasium space.")
    return limited(_Numbered(open_env(), components), time_limit)
